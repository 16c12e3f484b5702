#include "client/cli/parse.h"

#include "client/cli/text.h"

#include <stdlib.h>
#include <string.h>

static void note_problem(command_line *line, char *problem) {
    if (line->problem) {
        free(problem);
    } else {
        line->problem = problem;
    }
}

static bool is_option(const char *word) {
    return word[0] == '-' && word[1];
}

/* The place of the word that should name the command, or `count`. */
static int locate_command(int count, const char *const *words) {
    int at = 0;
    while (at < count && is_option(words[at])) {
        if (strcmp(words[at], "--") == 0) {
            return at + 1;
        }
        const option *common = find_option(&(invocation){0}, words[at] + 2, strlen(words[at] + 2));
        at += common && common->argument ? 2 : 1;
    }
    return at < count ? at : count;
}

static void choose_command(command_line *line, const char *name) {
    for (const command *const *at = commands; *at; at++) {
        if (strcmp(name, (*at)->name) == 0) {
            line->call.chosen = *at;
            return;
        }
    }
    note_problem(line, formatted("unknown command '%s'", name));
}

/* `text` is NULL if the line ended first. */
static void add_setting(command_line *line, const option *declared, const char *text) {
    if (!text) {
        line->unfinished = declared;
        note_problem(line, formatted("a value must follow '--%s'", declared->name));
        return;
    }
    invocation *call = &line->call;
    call->settings =
        allocated(reallocarray(call->settings, call->setting_count + 1, sizeof(setting)));
    setting *given = &call->settings[call->setting_count++];
    *given = (setting){declared, text};
    const char *expected = check_setting(given);
    if (expected) {
        note_problem(line,
                     formatted("'%s' is no value for --%s, which takes %s%s", text, declared->name,
                               declared->kind == VALUE_CHOICE ? "one of: " : "", expected));
    }
}

/* These two say whether they took the next word, which may be NULL, as a value. */

static bool read_long_option(command_line *line, const char *word, const char *next) {
    int length = (int)strcspn(word, "=");
    const char *attached = word[length] ? word + length + 1 : NULL;
    const option *declared = find_option(&line->call, word + 2, length - 2);
    if (!declared) {
        note_problem(line, formatted("unknown option '%.*s'", length, word));
    } else if (declared->argument) {
        add_setting(line, declared, attached ? attached : next);
        return !attached;
    } else if (attached) {
        note_problem(line, formatted("--%s takes no value", declared->name));
    } else {
        add_setting(line, declared, "");
    }
    return false;
}

static bool read_letters(command_line *line, const char *word, const char *next) {
    for (const char *letter = word + 1; *letter; letter++) {
        const option *declared = find_option_letter(&line->call, *letter);
        if (!declared) {
            note_problem(line, formatted("unknown option '-%c'", *letter));
            return false;
        }
        if (declared->argument) {
            add_setting(line, declared, letter[1] ? letter + 1 : next);
            return !letter[1];
        }
        add_setting(line, declared, "");
    }
    return false;
}

void command_line_init(command_line *line, int count, const char *const *words) {
    *line = (command_line){.call.operands = allocate(count * sizeof *words)};
    int command_place = locate_command(count, words);
    if (command_place < count) {
        choose_command(line, words[command_place]);
    }
    for (int i = 0; i < count; i++) {
        const char *word = words[i], *next = i + 1 < count ? words[i + 1] : NULL;
        if (i == command_place) {
            continue;
        }
        if (line->options_ended || !is_option(word)) {
            line->call.operands[line->call.operand_count++] = word;
        } else if (strcmp(word, "--") == 0) {
            line->options_ended = true;
        } else {
            i += (word[1] == '-' ? read_long_option : read_letters)(line, word, next);
        }
    }
    line->call.json = option_given(&line->call, "json");
}

void command_line_deinit(command_line *line) {
    free(line->call.operands);
    free(line->call.settings);
    free(line->problem);
}
