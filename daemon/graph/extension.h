/* Adds nodes and functions to a program, all or none. It keeps the program's lock from begin to
 * end. */
#pragma once

#include "daemon/graph/program.h"

typedef struct td_extension {
    td_program *program;
    td_scratch scratch; /* for what the new nodes point to */
    td_constant *constants;
    td_node **nodes;
    size_t count, capacity;
    size_t old_function_count;
} td_extension;

void td_extension_begin(td_extension *extension, td_program *program);
/* Commits if `status` is TD_OK, and otherwise undoes everything. Returns `status`. */
TD_CHECKED td_status td_extension_end(td_extension *extension, td_status status);

/* Adds a node on the default device, with room for its inputs and controls. */
TD_CHECKED td_status td_extension_add(td_extension *extension, const char *name, const char *op,
                                      size_t input_count, size_t control_count, td_node **out_node);

/* Type-checks a node whose inputs are filled in, and have been bound or have failed. The
 * attributes must last as long as the program. */
TD_CHECKED td_status td_extension_bind(td_extension *extension, td_node *node, td_attrs attrs);

/* Adds and binds a Const node that shares the value. */
TD_CHECKED td_status td_extension_add_constant(td_extension *extension, const char *name,
                                               const td_value *value, td_node **out_node);

/* Charges for what has been added. Fails once the program, or its session, is over a limit. */
TD_CHECKED td_status td_extension_check_size(const td_extension *extension);
