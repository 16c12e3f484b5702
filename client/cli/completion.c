/* tensorctl completion, which prints a shell's script, and complete, which that script calls.
 *
 * `complete SHELL LINE [WORD]` takes the line up to the cursor and, from bash, the end of it that a
 * candidate will replace. It prints "files" if the shell should offer those, and otherwise "words"
 * and then the candidates, in the form that this shell takes. */
#include "client/cli/completion/scripts.h"
#include "client/cli/entry.h"
#include "client/cli/parse.h"
#include "client/cli/shell.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

/* Someone is waiting at the keyboard. */
enum { MOST_CANDIDATES = 2000, PATIENCE_SECONDS = 2 };

typedef struct offer {
    const char *shell;
    const char *word; /* as far as it is typed */
    size_t start;     /* of the value in it, after "--option=" */
    size_t kept;      /* how much of it the shell leaves in place */
    char open_quote;
    int count;
    time_t deadline;
} offer;

static void print_candidate(offer *made, const char *value, const char *description) {
    char *whole = formatted("%.*s%s", (int)made->start, made->word, value);
    if (strcmp(made->shell, "bash") == 0) {
        print_quoted(whole + made->kept, made->open_quote);
    } else if (strcmp(made->shell, "zsh") == 0) {
        for (const char *at = whole; *at; at++) {
            printf("%s%c", *at == ':' || *at == '\\' ? "\\" : "", *at);
        }
        printf("%s%s", *description ? ":" : "", description);
    } else {
        printf("%s\t%s", whole, description);
    }
    putchar('\n');
    made->count++;
    free(whole);
}

static void propose(offer *made, const char *value, const char *description) {
    const char *typed = made->word + made->start;
    if (strncmp(value, typed, strlen(typed)) == 0) {
        char *shown = escaped(value, strlen(value), false);
        if (strcmp(shown, value) == 0) { /* the shell would print it as it is */
            print_candidate(made, value, description);
        }
        free(shown);
    }
}

static bool is_out_of_time(void *context) {
    return time(NULL) > ((const offer *)context)->deadline;
}

/* Handles and bundles' members would bury the names, so they need the start of one to be typed. */
static td_status propose_entry(void *context, const td_entry_info *entry) {
    offer *made = context;
    const char *typed = made->word + made->start;
    if (made->count >= MOST_CANDIDATES || is_out_of_time(made)) {
        return TD_CANCELLED;
    }
    if (is_mapping(entry) || entry->is_private || (entry->is_member && !strchr(typed, '/'))) {
        return TD_OK;
    }
    if (*entry->name) {
        propose(made, entry->name, entry->kind);
    } else if (strchr(typed, ';')) {
        propose(made, entry->handle, entry->kind);
    }
    return TD_OK;
}

static td_status propose_device(void *made, const td_device_info *device) {
    propose(made, short_device(device->name), "");
    return TD_OK;
}

static td_status propose_op(void *made, const td_op_info *op) {
    propose(made, op->name, op->summary);
    return TD_OK;
}

static void propose_live(offer *made, const char *address, value_kind kind) {
    td_session *session;
    made->deadline = time(NULL) + PATIENCE_SECONDS;
    td_interrupt earlier = td_set_interrupt((td_interrupt){is_out_of_time, made});
    if (td_connect_existing(address, &session) == TD_OK) {
        td_status status = kind == VALUE_NAME     ? td_list_entries(session, propose_entry, made)
                           : kind == VALUE_DEVICE ? td_list_devices(session, propose_device, made)
                                                  : td_list_ops(session, propose_op, made);
        if (status != TD_OK && made->count) {
            /* The shell must not fill in what only this part of the list has in common. */
            print_candidate(made, made->word + made->start, "and more");
        }
        td_disconnect(session);
    }
    td_set_interrupt(earlier);
}

static void propose_values(offer *made, const invocation *typed, value_kind kind,
                           const char *choices) {
    puts(kind == VALUE_FILE ? "files" : "words");
    if (kind == VALUE_NAME || kind == VALUE_DEVICE || kind == VALUE_OP) {
        propose_live(made, option_text(typed, "address"), kind);
    }
    for (td_dtype dtype = TD_FLOAT32; kind == VALUE_DTYPE && dtype <= TD_FLOAT8_E4M3FN; dtype++) {
        if (td_dtype_size(dtype)) {
            propose(made, td_dtype_name(dtype), "");
        }
    }
    if (kind == VALUE_CHOICE) {
        shell_line each;
        shell_line_init(&each, choices);
        for (int i = 0; i < each.count; i++) {
            propose(made, each.words[i], "");
        }
        shell_line_deinit(&each);
    }
}

static void propose_options(offer *made, const option *options) {
    for (const option *at = options; at && at->name; at++) {
        char *flag = formatted("--%s", at->name);
        propose(made, flag, at->help);
        free(flag);
    }
}

static void propose_next(offer *made, const command_line *line) {
    const invocation *typed = &line->call;
    const command *chosen = typed->chosen;
    const option *valued = line->unfinished;
    bool is_option = !valued && !line->options_ended && made->word[0] == '-';
    size_t length = strcspn(made->word, "=");
    if (is_option && made->word[1] == '-' && made->word[length]) {
        valued = find_option(typed, made->word + 2, length - 2);
        made->start = valued ? length + 1 : 0;
    }
    if (valued) {
        propose_values(made, typed, valued->kind, valued->choices);
    } else if (is_option) {
        puts("words");
        propose_options(made, chosen ? chosen->options : NULL);
        propose_options(made, common_options);
    } else if (chosen && typed->operand_count < chosen->most_operands) {
        propose_values(made, typed, chosen->completes[typed->operand_count > 0], chosen->choices);
    } else {
        puts("words");
        for (const command *const *at = commands; !chosen && !line->problem && *at; at++) {
            if ((*at)->summary) {
                propose(made, (*at)->name, (*at)->summary);
            }
        }
    }
}

/* Bash replaces only what follows an open quote, or a character such as ':' or '='. */
static size_t kept_length(const char *text, const char *replaced) {
    size_t length = strlen(text), replaced_length = strlen(replaced);
    char *before =
        allocated(strndup(text, replaced_length < length ? length - replaced_length : 0));
    shell_line line;
    shell_line_init(&line, before);
    size_t kept = strlen(line.words[line.count - 1]);
    shell_line_deinit(&line);
    free(before);
    return kept;
}

static exit_code run_complete(const invocation *call) {
    shell_line typed;
    shell_line_init(&typed, call->operands[1]);
    offer made = {call->operands[0], typed.words[typed.count - 1], .open_quote = typed.open_quote};
    size_t kept = call->operand_count > 2 ? kept_length(call->operands[1], call->operands[2]) : 0;
    made.kept = strnlen(made.word, kept);
    if (typed.count > 1) {
        command_line line;
        command_line_init(&line, typed.count - 2, (const char *const *)typed.words + 1);
        propose_next(&made, &line);
        command_line_deinit(&line);
    }
    shell_line_deinit(&typed);
    return EXIT_OK;
}

const command complete_command = {
    .name = "complete",
    .operands = "SHELL LINE [WORD]",
    .least_operands = 2,
    .most_operands = 3,
    .need = NEEDS_NO_DAEMON,
    .run = run_complete,
};

static exit_code run_completion(const invocation *call) {
    const char *shell = call->operands[0];
    if (!is_choice(call->chosen->choices, shell)) {
        return refuse(call, "'%s' is not one of: %s", shell, call->chosen->choices);
    }
    const char *script = strcmp(shell, "bash") == 0  ? bash_script
                         : strcmp(shell, "zsh") == 0 ? zsh_script
                                                     : fish_script;
    if (call->json) {
        print_json(json_pack("{s:s}", "script", script));
    } else {
        fputs(script, stdout);
    }
    return EXIT_OK;
}

const command completion_command = {
    .name = "completion",
    .operands = "SHELL",
    .least_operands = 1,
    .most_operands = 1,
    .completes = {VALUE_CHOICE},
    .choices = "bash zsh fish",
    .summary = "Print the completion script for bash, zsh or fish",
    .details = "It completes commands, options, and the daemon's names, devices and ops.",
    .examples = "source <(tensorctl completion bash)    # in ~/.bashrc\n"
                "source <(tensorctl completion zsh)     # in ~/.zshrc, after compinit\n"
                "tensorctl completion fish | source     # in config.fish",
    .need = NEEDS_NO_DAEMON,
    .run = run_completion,
};
