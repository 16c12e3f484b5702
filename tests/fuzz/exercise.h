/* What the targets `ops` and `graph` do with a graph. */
#pragma once

#include "proto/base/dtype.h"
#include "proto/graph.pb-c.h"

#include <stdbool.h>
#include <tensord/status.h>

/* Opens the sandbox with a small memory limit, and a files root in fuzz_folder. */
void exercise_setup(void);

/* Imports the graph. Runs, in turn, each node that no other needs, goes through the datasets that
 * those give, and then adds and runs gradients. Aborts if an op gives a malformed or unwritten
 * tensor, if a vast block is asked of the heap, or if anything is left afterwards. Returns the
 * first failure, gradients aside. */
td_status exercise(const Td__GraphDef *definition, bool has_deadline);
/* The same, for a graph as text. */
td_status exercise_script(td_string text, bool has_deadline);
