/* tensorctl: looks at a running daemon, and tidies it. */
#include "client/cli/command.h"
#include "client/cli/json.h"
#include "client/cli/text.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <locale.h>
#include <stdlib.h>
#include <string.h>

static const command commands[] = {
    {"ls", "[PATTERN]", 0, 1, "List what is resident, and who holds or maps it",
     "PATTERN is a shell pattern for names and handles, such as 'model*'.",
     "also list the members of bundles", command_ls},
    {"show", "NAME", 1, 1, "Print a tensor's values, or describe what else has that name",
     "NAME is a handle, a name, BUNDLE/KEY, or CONTAINER/NAME.\n"
     "Quote a handle: it has semicolons.",
     "print every value of a large tensor, as --json does", command_show},
    {"rm", "NAME...", 1, INT_MAX, "Remove handles, names, bundles or shared state",
     "They go for every holder. A process that has one mapped keeps its view.", NULL, command_rm},
    {"stats", "", 0, 0, "Print the daemon's counters", NULL, NULL, command_stats},
    {"devices", "", 0, 0, "List the devices and their memory", NULL, NULL, command_devices},
    {"health", "", 0, 0, "Check that the daemon answers, and that its devices work",
     "The exit status is 1 if a device has failed.", NULL, command_health},
    {"ops", "[PATTERN]", 0, 1, "List the ops that a graph can hold",
     "PATTERN is a shell pattern for ops' names, such as 'Assign*'.",
     "also print inputs, outputs and attributes, as --json does", command_ops},
    {"stop", "", 0, 0, "Stop the daemon, which frees everything in it", NULL, NULL, command_stop},
};

enum { COMMAND_COUNT = sizeof commands / sizeof *commands };

typedef struct command_line {
    const command *chosen; /* NULL if none was named */
    const char *address;
    bool help, version;
    invocation call;
} command_line;

static void print_common_options(void) {
    puts("      --address ADDRESS  the daemon's socket; by default $TENSORD_ADDRESS, then\n"
         "                         your private socket\n"
         "      --json             print JSON\n"
         "  -h, --help             print this help");
}

static void print_help(void) {
    puts("Usage: tensorctl [--address ADDRESS] [--json] COMMAND\n\nCommands:");
    for (int i = 0; i < COMMAND_COUNT; i++) {
        printf("  %-9s%s\n", commands[i].name, commands[i].summary);
    }
    puts("\nOptions:");
    print_common_options();
    puts("      --version          print the version\n\n"
         "Exit status: 0 done, 1 failed, 2 bad usage, 3 not found, 4 no daemon.\n"
         "Run 'tensorctl COMMAND --help' for more on a command.");
}

static void print_command_help(const command *chosen) {
    printf("Usage: tensorctl %s [OPTIONS]%s%s\n\n%s.\n", chosen->name, *chosen->operands ? " " : "",
           chosen->operands, chosen->summary);
    if (chosen->details) {
        puts(chosen->details);
    }
    puts("\nOptions:");
    if (chosen->all_help) {
        printf("  -a, --all              %s\n", chosen->all_help);
    }
    print_common_options();
}

static exit_code refuse(const command *chosen, const char *problem, const char *word) {
    char *shown = escaped(word, strlen(word), false);
    fprintf(stderr, "tensorctl: %s '%s'\nRun 'tensorctl %s%s--help' for usage.\n", problem, shown,
            chosen ? chosen->name : "", chosen ? " " : "");
    free(shown);
    return EXIT_USAGE;
}

/* Options may stand anywhere: getopt_long moves the other words to the end. */
static exit_code parse_options(int argc, char **argv, command_line *line) {
    enum { ADDRESS = UCHAR_MAX + 1, JSON, VERSION, ALL, HELP };
    static const struct option options[] = {{"address", required_argument, NULL, ADDRESS},
                                            {"json", no_argument, NULL, JSON},
                                            {"version", no_argument, NULL, VERSION},
                                            {"all", no_argument, NULL, ALL},
                                            {"help", no_argument, NULL, HELP},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, ":ah", options, NULL)) != -1;) {
        if (option == ':') {
            return refuse(NULL, "a value must follow", argv[optind - 1]);
        }
        if (option == '?') {
            const char letter[] = {'-', (char)optopt, '\0'};
            return refuse(NULL, "unknown option",
                          optopt && optopt < ADDRESS ? letter : argv[optind - 1]);
        }
        line->address = option == ADDRESS ? optarg : line->address;
        line->call.json |= option == JSON;
        line->call.all |= option == ALL || option == 'a';
        line->help |= option == HELP || option == 'h';
        line->version |= option == VERSION;
    }
    return EXIT_OK;
}

static exit_code parse_command(int word_count, char **words, command_line *line) {
    for (int i = 0; i < COMMAND_COUNT; i++) {
        if (strcmp(words[0], commands[i].name) == 0) {
            line->chosen = &commands[i];
        }
    }
    const command *chosen = line->chosen;
    if (!chosen) {
        return refuse(NULL, "unknown command", words[0]);
    }
    line->call.operand_count = word_count - 1;
    line->call.operands = words + 1;
    if (line->help) {
        return EXIT_OK;
    }
    if (line->call.all && !chosen->all_help) {
        return refuse(chosen, "--all does not go with", chosen->name);
    }
    if (line->call.operand_count < chosen->least_operands) {
        return refuse(chosen, "a name or a handle must follow", chosen->name);
    }
    if (line->call.operand_count > chosen->most_operands) {
        return refuse(chosen, "unexpected argument", line->call.operands[chosen->most_operands]);
    }
    return EXIT_OK;
}

static exit_code execute(command_line *line) {
    if (line->version) {
        printf("tensorctl %s\n", td_version());
        return EXIT_OK;
    }
    if (!line->chosen) {
        print_help();
        return line->help ? EXIT_OK : EXIT_USAGE;
    }
    if (line->help) {
        print_command_help(line->chosen);
        return EXIT_OK;
    }
    td_status status = td_connect_existing(line->address, &line->call.session);
    if (status != TD_OK) {
        return conclude(&line->call, status);
    }
    exit_code code = line->chosen->run(&line->call);
    td_disconnect(line->call.session);
    return code;
}

int main(int argc, char **argv) {
    setlocale(LC_CTYPE, "C.UTF-8"); /* the daemon's text is UTF-8, whatever the user's locale */
    json_set_alloc_funcs(allocate, free);

    command_line line = {0};
    exit_code code = parse_options(argc, argv, &line);
    if (code == EXIT_OK && optind < argc) {
        code = parse_command(argc - optind, argv + optind, &line);
    }
    if (code == EXIT_OK) {
        code = execute(&line);
    }
    if (fflush(stdout) != 0 || ferror(stdout)) {
        fprintf(stderr, "tensorctl: cannot write the output: %s\n", strerror(errno));
        return EXIT_FAILED;
    }
    return code;
}
