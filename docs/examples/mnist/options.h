/* Command lines of the form --name VALUE. */
#pragma once

/* Set either `text`, or `number` with its range. What they point to starts as the default. */
typedef struct flag {
    const char *name, *value_name, *help;
    const char **text;
    double *number, least, most;
} flag;

/* The list ends with {0}. Exits after --help, and with status 2 after a mistake. */
void parse_flags(int argc, char **argv, const char *summary, const flag *flags);
