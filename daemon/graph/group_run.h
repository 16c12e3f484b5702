/* Runs a group's kernel in place of its members. */
#pragma once

#include "daemon/graph/execution.h"

/* For the group that starts with the agenda's next step. If it runs, the agenda moves past its
 * members; if not, they are left to run one by one. */
TD_CHECKED td_status td_group_run(td_execution *execution, td_activation *activation,
                                  const struct td_group *group, bool *out_has_run);
