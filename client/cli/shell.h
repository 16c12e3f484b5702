/* The words of a shell's command line, and the quoting of one more. */
#pragma once

#include <stddef.h>

typedef struct shell_line {
    char **words; /* unquoted; the last is the one being typed, and may be empty */
    int count;
    char open_quote; /* that the last word is inside, or 0 */
    char *storage;
} shell_line;

/* It undoes quotes and backslashes, and expands nothing. */
void shell_line_init(shell_line *line, const char *text);
void shell_line_deinit(shell_line *line);

/* Prints the text so that bash reads it back as it is, after `open_quote`. */
void print_quoted(const char *text, char open_quote);
