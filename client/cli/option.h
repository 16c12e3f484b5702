/* A command's options: how they are declared, and how it reads those that were given. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What an option's value or an operand is, and so what completes it. The last five are checked
 * before the command runs. */
typedef enum value_kind {
    VALUE_TEXT, /* nothing completes it */
    VALUE_FILE,
    VALUE_NAME, /* of something in the daemon */
    VALUE_DEVICE,
    VALUE_OP,
    VALUE_DTYPE,
    VALUE_CHOICE,
    VALUE_COUNT,   /* a whole number, 0 or more */
    VALUE_SIZE,    /* 512, 64K, 1.5GiB */
    VALUE_SECONDS, /* 0.5, 90s, 10m, 2h, 7d */
} value_kind;

typedef struct option {
    const char *name;     /* without the dashes */
    char letter;          /* 0 for none */
    const char *argument; /* as --help shows it; NULL for a switch */
    const char *help;     /* one line, which is wrapped */
    value_kind kind;
    const char *choices; /* of a VALUE_CHOICE, with a space between them */
} option;

/* One use of an option. */
typedef struct setting {
    const option *declared;
    const char *text; /* empty for a switch */
    double number;    /* of a count, a size or seconds */
} setting;

struct invocation;

/* Each takes the name of an option that the command declares. Of several uses, the last counts. */
bool option_given(const struct invocation *call, const char *name);
/* NULL if it was not given. */
const char *option_text(const struct invocation *call, const char *name);
double option_number(const struct invocation *call, const char *name, double otherwise);

/* The text of each use in turn, and NULL past the last. */
const char *option_text_at(const struct invocation *call, const char *name, int index);

/* The option of the command, or of every command, that has this name; or NULL. */
const option *find_option(const struct invocation *call, const char *name, size_t length);
const option *find_option_letter(const struct invocation *call, char letter);

/* Those that every command takes. Ends with {0}. */
extern const option common_options[];

/* Checks a value and reads its number. Returns NULL, or what it should have been. */
const char *check_setting(setting *given);

bool is_choice(const char *choices, const char *text);
