/* What a tensorctl command is, and how it ends.
 *
 * A command is declared in its own file, and named in commands.def. Parsing, --help, the manual
 * page and completion all come from that declaration. */
#pragma once

#include "client/cli/option.h"

#include <tensord/tensord.h>

/* docs/tensorctl.md promises these. */
typedef enum exit_code {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_NOT_FOUND = 3,
    EXIT_NO_DAEMON = 4,
    EXIT_INTERRUPTED = 130,
} exit_code;

typedef struct invocation {
    const struct command *chosen; /* NULL if none was named */
    td_session *session;
    bool json;
    int operand_count;
    const char **operands;
    int setting_count;
    setting *settings; /* the options that were given, in order */
} invocation;

typedef enum daemon_need { NEEDS_RUNNING_DAEMON, STARTS_DAEMON, NEEDS_NO_DAEMON } daemon_need;

typedef struct command {
    const char *name;
    const char *operands; /* as the usage line shows them; NULL for none */
    int least_operands, most_operands;
    value_kind completes[2]; /* the first operand, and those after it */
    const char *choices;     /* of an operand that is a VALUE_CHOICE */
    const char *summary;     /* NULL keeps the command out of --help */
    const char *details;     /* paragraphs, one to a line, which are wrapped; may be NULL */
    const char *examples;    /* lines, which are printed as they are; may be NULL */
    const option *options;   /* ends with {0}; may be NULL */
    daemon_need need;
    exit_code (*run)(const invocation *call);
} command;

#define COMMAND(name) extern const command name##_command;
#include "client/cli/commands.def"
#undef COMMAND

/* Ends with NULL. */
extern const command *const commands[];

/* Like a failure of the library's, for one of tensorctl's own: it keeps the message for complain
 * or conclude, and returns the status. An argument may be failure_message(). */
TD_CHECKED td_status failure(td_status status, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Of a failure() that has not been complained of, or else of the library's latest failed call. */
const char *failure_message(void);

/* For a failure() that the command has recovered from. */
void forget_failure(void);

/* Says on standard error why the latest call failed. Of a Ctrl-C it says nothing. */
exit_code complain(td_status status);

/* How a command ends: a failure is complained of and, with --json, is also the output. */
exit_code conclude(const invocation *call, td_status status);

/* Says what is wrong with the command line, and where the help is. Returns EXIT_USAGE. */
exit_code refuse(const invocation *call, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Whether the text fits the shell pattern, or is that very text. */
bool fits_pattern(const char *pattern, const char *text);

/* Whether the text fits one of the command's operands, if it has any. */
bool matches_pattern(const invocation *call, const char *text);
