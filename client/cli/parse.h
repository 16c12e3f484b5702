/* Reading a command line. Options may stand anywhere, except that those of one command's that
 * take a value follow its name. "--" ends them. */
#pragma once

#include "client/cli/command.h"

typedef struct command_line {
    invocation call;
    char *problem;            /* the first mistake, or NULL */
    const option *unfinished; /* the last word, if that is an option that lacks its value */
    bool options_ended;
} command_line;

/* It reads on past a mistake, and does not count the operands. The line borrows the words. */
void command_line_init(command_line *line, int count, const char *const *words);
void command_line_deinit(command_line *line);
