/* For a command that goes on to its next operand after a failure, as rm(1) does. */
#pragma once

#include "client/cli/command.h"
#include "client/cli/json.h"

/* What to do to one operand. It sets `*out_subject`, which stands for that in --json's output. */
typedef td_status operand_action(td_session *session, const char *operand, json_t **out_subject);

/* With --json it prints {DONE_KEY: [SUBJECT...], "failed": [{SUBJECT_KEY, "error"}...]}. Any other
 * failure sets the exit code ahead of NotFound, which a script may choose to ignore. */
exit_code act_on_each(const invocation *call, operand_action *act, const char *done_key,
                      const char *subject_key);
