/* What a tensorctl command is, and the commands that there are. */
#pragma once

#include <stdbool.h>
#include <tensord/tensord.h>

/* docs/tensorctl.md promises these. */
typedef enum exit_code {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,
    EXIT_NOT_FOUND = 3,
    EXIT_NO_DAEMON = 4,
} exit_code;

typedef struct invocation {
    td_session *session;
    bool json;
    bool all;
    int operand_count;
    char *const *operands;
} invocation;

typedef struct command {
    const char *name;
    const char *operands; /* as the usage line shows them */
    int least_operands, most_operands;
    const char *summary;
    const char *details;  /* lines that follow the summary in --help; may be NULL */
    const char *all_help; /* what --all does; NULL if the command does not take it */
    exit_code (*run)(const invocation *call);
} command;

exit_code command_ls(const invocation *call);
exit_code command_show(const invocation *call);
exit_code command_rm(const invocation *call);
exit_code command_stats(const invocation *call);
exit_code command_devices(const invocation *call);
exit_code command_health(const invocation *call);
exit_code command_ops(const invocation *call);
exit_code command_stop(const invocation *call);

/* Says on standard error why the library's latest call failed. */
exit_code complain(td_status status);

/* How a command ends: a failure is complained of and, with --json, is also the output. */
exit_code conclude(const invocation *call, td_status status);

/* Whether the text fits the command's pattern, which is its optional first operand. */
bool matches_pattern(const invocation *call, const char *text);
