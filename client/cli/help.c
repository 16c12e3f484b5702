#include "client/cli/help.h"

#include "client/cli/terminal.h"
#include "client/cli/text.h"

#include <stdlib.h>
#include <string.h>

enum { NAME_COLUMN = 14, OPTION_COLUMN = 27, PIPED_WIDTH = 80, MOST_WIDTH = 100 };

/* Goes on from column `indent`, to which later lines are indented too. */
static void print_wrapped(FILE *file, const char *text, int indent) {
    int width = terminal_width(file), column = indent;
    width = width == 0 ? PIPED_WIDTH : width > MOST_WIDTH ? MOST_WIDTH : width;
    while (*text) {
        int length = (int)strcspn(text, " \n");
        if (column > indent && column + 1 + length > width) {
            column = fprintf(file, "\n%*s", indent, "") - 1;
        }
        column += fprintf(file, "%s%.*s", column > indent ? " " : "", length, text);
        text += length;
        if (*text == '\n') {
            column = fprintf(file, "\n\n%*s", indent, "") - 2;
        }
        text += *text != '\0';
    }
    fputc('\n', file);
}

static void print_heading(FILE *file, const char *heading) {
    fprintf(file, "\n%s%s:%s\n", colour(file, COLOUR_BOLD), heading, colour(file, COLOUR_PLAIN));
}

static void print_options(FILE *file, const char *heading, const option *options) {
    print_heading(file, heading);
    for (const option *at = options; at->name; at++) {
        int column = at->letter ? fprintf(file, "  -%c, ", at->letter) : fprintf(file, "      ");
        column += fprintf(file, "--%s%s%s", at->name, at->argument ? " " : "",
                          at->argument ? at->argument : "");
        if (column + 2 > OPTION_COLUMN) {
            column = fprintf(file, "\n") - 1;
        }
        fprintf(file, "%*s", OPTION_COLUMN - column, "");
        char *help = at->choices ? formatted("%s; one of: %s", at->help, at->choices)
                                 : formatted("%s", at->help);
        print_wrapped(file, help, OPTION_COLUMN);
        free(help);
    }
}

void print_help(FILE *file) {
    fputs("Usage: tensorctl [--address ADDRESS] [--json] COMMAND\n", file);
    print_heading(file, "Commands");
    for (const command *const *at = commands; *at; at++) {
        if ((*at)->summary) {
            fprintf(file, "  %-*s", NAME_COLUMN - 2, (*at)->name);
            print_wrapped(file, (*at)->summary, NAME_COLUMN);
        }
    }
    print_options(file, "Options", common_options);
    fputs("\nExit status: 0 done, 1 failed, 2 bad usage, 3 not found, 4 no daemon.\n"
          "Run 'tensorctl COMMAND --help' for more on a command.\n",
          file);
}

void print_command_help(const command *chosen) {
    printf("Usage: tensorctl %s [OPTIONS]%s%s\n", chosen->name, chosen->operands ? " " : "",
           chosen->operands ? chosen->operands : "");
    if (chosen->summary) {
        printf("\n%s.\n", chosen->summary);
    }
    if (chosen->details) {
        putchar('\n');
        print_wrapped(stdout, chosen->details, 0);
    }
    if (chosen->options) {
        print_options(stdout, "Options", chosen->options);
    }
    print_options(stdout, "Common options", common_options);
    if (chosen->examples) {
        print_heading(stdout, "Examples");
        for (const char *line = chosen->examples; *line;) {
            int length = (int)strcspn(line, "\n");
            printf("  %.*s\n", length, line);
            line += length + (line[length] == '\n');
        }
    }
}
