/* The ops that the read-only token allows: those that reach no file, write no log, and change
 * nothing that another session could use. Any thread. */
#pragma once

#include "daemon/graph/node.h"

/* For a node that has a binding. The functions that it calls are checked as they are planned. */
TD_CHECKED td_status td_read_only_check(const td_node *node);
