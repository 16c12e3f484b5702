/* Writes the manual pages, as part of the build. With no argument it prints tensorctl's, from the
 * commands' declarations. Given a file with the output of `tensord --help`, it prints tensord's. */
#include "client/cli/command.h"
#include "client/cli/text.h"

#include <stdlib.h>
#include <string.h>

/* One line of text, in which nothing means anything to roff. */
static void print_line(const char *text, size_t length) {
    fputs("\\&", stdout);
    for (const char *at = text; at < text + length; at++) {
        static const char special[] = "\\-'`~^";
        static const char *const escapes[] = {"\\e", "\\-", "\\(aq", "\\(ga", "\\(ti", "\\(ha"};
        const char *found = strchr(special, *at);
        if (found) {
            fputs(escapes[found - special], stdout);
        } else {
            putchar(*at);
        }
    }
    putchar('\n');
}

static void print_lines(const char *before_each, const char *text) {
    while (*text) {
        size_t length = strcspn(text, "\n");
        fputs(before_each, stdout);
        print_line(text, length);
        text += length + (text[length] == '\n');
    }
}

/* Starts an indented paragraph, under a label in bold. */
static void print_label(char *label) {
    print_lines(".TP\n.B\n", label);
    free(label);
}

static void print_options(const option *options) {
    for (const option *at = options; at && at->name; at++) {
        const char letter[] = {'-', at->letter, ',', ' ', '\0'};
        print_label(formatted("%s--%s%s%s", at->letter ? letter : "", at->name,
                              at->argument ? " " : "", at->argument ? at->argument : ""));
        char *help = formatted("%s%s%s", at->help, at->choices ? "; one of: " : "",
                               at->choices ? at->choices : "");
        print_lines("", help);
        free(help);
    }
}

static void print_command(const command *shown) {
    printf(".SS \"tensorctl %s%s%s%s\"\n", shown->name, shown->options ? " [OPTIONS]" : "",
           shown->operands ? " " : "", shown->operands ? shown->operands : "");
    char *summary = formatted("%s.", shown->summary);
    print_lines("", summary);
    free(summary);
    print_lines(".PP\n", shown->details ? shown->details : "");
    print_options(shown->options);
    if (shown->examples) {
        puts(".PP\n.EX");
        print_lines("", shown->examples);
        puts(".EE");
    }
}

static void print_title(const char *name, const char *purpose) {
    printf(".TH %s 1 \"\" \"tensord %s\"\n.nh\n.ad l\n.SH NAME\n%s \\- %s\n.SH SYNOPSIS\n", name,
           td_version(), name, purpose);
}

static void print_tensorctl_page(void) {
    print_title("tensorctl", "look at a tensord daemon, and operate it");
    puts(".B tensorctl\n[\\-\\-address ADDRESS] [\\-\\-json] COMMAND\n.SH OPTIONS\n"
         "Options may stand before or after operands, and \\-\\- ends them. Every command takes "
         "these:");
    print_options(common_options);
    puts(".SH COMMANDS");
    for (const command *const *at = commands; *at; at++) {
        if ((*at)->summary) {
            print_command(*at);
        }
    }
    puts(".SH EXIT STATUS\n"
         "0 done, 1 failed, 2 bad usage, 3 not found, 4 no daemon, 130 interrupted.\n"
         ".SH ENVIRONMENT\n"
         ".TP\n.B TENSORD_ADDRESS\nthe default for \\-\\-address\n"
         ".TP\n.B NO_COLOR\nunless it is empty, turns off colour on a terminal\n"
         ".SH SEE ALSO\n.BR tensord (1)");
}

/* Of a flag and its argument, which is in capitals. */
static size_t label_length(const char *text) {
    size_t flag = strcspn(text, " ");
    size_t argument = text[flag] ? strspn(text + flag + 1, "ABCDEFGHIJKLMNOPQRSTUVWXYZ:") : 0;
    return argument ? flag + 1 + argument : flag;
}

/* An option's line is indented by two. One that is indented further goes on with its help. */
static void print_help_line(const char *line, bool *has_options) {
    const char *text = line + strspn(line, " ");
    if (strncmp(line, "Usage: ", strlen("Usage: ")) == 0) {
        print_lines("", line + strlen("Usage: "));
        puts(".SH DESCRIPTION");
    } else if (strncmp(line, "  --", strlen("  --")) == 0) {
        const char *help = text + label_length(text);
        fputs(*has_options ? "" : ".SH OPTIONS\n", stdout);
        *has_options = true;
        print_label(formatted("%.*s", (int)(help - text), text));
        print_lines("", help + strspn(help, " "));
    } else {
        print_lines("", text);
    }
}

static int print_tensord_page(const char *help_path) {
    FILE *help = fopen(help_path, "r");
    if (!help) {
        perror(help_path);
        return EXIT_FAILED;
    }
    print_title("tensord", "keep tensors, and run graphs on them, for other processes");
    char *line = NULL;
    bool has_options = false, follows_gap = false;
    for (size_t capacity = 0; getline(&line, &capacity, help) > 0; follows_gap = !*line) {
        line[strcspn(line, "\n")] = '\0';
        fputs(follows_gap && *line && *line != ' ' ? ".PP\n" : "", stdout);
        print_help_line(line, &has_options);
    }
    puts(".SH SEE ALSO\n.BR tensorctl (1)");
    free(line);
    fclose(help);
    return has_options ? EXIT_OK : EXIT_FAILED;
}

int main(int argc, char **argv) {
    if (argc > 1) {
        return print_tensord_page(argv[1]);
    }
    print_tensorctl_page();
    return EXIT_OK;
}
