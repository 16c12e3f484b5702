#include "options.h"

#include <err.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_USAGE = 2 };

static void print_help(const char *summary, const flag *flags) {
    printf("Usage: %s [OPTIONS]\n\n%s\n\n", program_invocation_short_name, summary);
    for (const flag *each = flags; each->name; each++) {
        int width = printf("  %s %s", each->name, each->value_name);
        printf("%*s%s\n", 24 - width, "", each->help);
    }
    puts("\nThe daemon is at $TENSORD_ADDRESS, or else at your private socket.");
}

static void set_flag(const flag *chosen, const char *value) {
    if (chosen->text) {
        *chosen->text = value;
        return;
    }
    char *end;
    double number = strtod(value, &end);
    if (end == value || *end || !(number >= chosen->least && number <= chosen->most)) {
        errx(EXIT_USAGE, "%s takes a number from %g to %g, not '%s'", chosen->name, chosen->least,
             chosen->most, value);
    }
    *chosen->number = number;
}

void parse_flags(int argc, char **argv, const char *summary, const flag *flags) {
    for (int i = 1; i < argc; i += 2) {
        if (strcmp(argv[i], "--help") == 0) {
            print_help(summary, flags);
            exit(EXIT_SUCCESS);
        }
        const flag *chosen = flags;
        while (chosen->name && strcmp(chosen->name, argv[i]) != 0) {
            chosen++;
        }
        if (!chosen->name) {
            errx(EXIT_USAGE, "unknown option '%s'; try --help", argv[i]);
        }
        if (i + 1 == argc) {
            errx(EXIT_USAGE, "%s needs a value", chosen->name);
        }
        set_flag(chosen, argv[i + 1]);
    }
}
