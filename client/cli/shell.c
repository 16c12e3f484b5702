#include "client/cli/shell.h"

#include "client/cli/text.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#define SPECIAL_IN_DOUBLE_QUOTES "\"\\$`"

void shell_line_init(shell_line *line, const char *text) {
    size_t size = strlen(text) + 1;
    *line = (shell_line){allocate(size * sizeof(char *)), .storage = allocate(size)};
    char *out = line->storage;
    line->words[line->count++] = out;
    for (const char *at = text + strspn(text, " \t\n"); *at; at++) {
        char quote = line->open_quote;
        if (*at == '\\' && quote != '\'' && (!quote || strchr(SPECIAL_IN_DOUBLE_QUOTES, at[1]))) {
            if (at[1]) {
                *out++ = *++at;
            }
        } else if (quote ? *at == quote : *at == '\'' || *at == '"') {
            line->open_quote = (char)(quote ? 0 : *at);
        } else if (!quote && strchr(" \t\n", *at)) {
            at += strspn(at, " \t\n") - 1;
            *out++ = '\0';
            line->words[line->count++] = out;
        } else {
            *out++ = *at;
        }
    }
    *out = '\0';
}

void shell_line_deinit(shell_line *line) {
    free(line->words);
    free(line->storage);
}

void print_quoted(const char *text, char open_quote) {
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        if ((open_quote == '\'' && *at == '\'') || (open_quote == '"' && *at == '!')) {
            printf("%c\\%c%c", open_quote, *at, open_quote);
            continue;
        }
        bool is_plain = isalnum(*at) || *at > 0x7f || strchr("-_./:=+,%", *at);
        if (open_quote ? open_quote == '"' && strchr(SPECIAL_IN_DOUBLE_QUOTES, *at) : !is_plain) {
            putchar('\\');
        }
        putchar(*at);
    }
}
