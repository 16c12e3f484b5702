/* Reads a GraphDef into an extension. Protobuf's structures go no further than this. */
#pragma once

#include "daemon/graph/extension.h"
#include "proto/graph.pb-c.h"

/* The nodes may come in any order. A bad name, an input that does not exist, a cycle or a lack of
 * memory fails the import; any other fault is kept in its node. */
TD_CHECKED td_status td_import(td_extension *extension, const Td__GraphDef *graph);

/* The parts of that, which the body of a function needs too. */
TD_CHECKED td_status td_import_nodes(td_extension *extension, Td__NodeDef *const *definitions,
                                     size_t count);
/* td_program_find_edge, which in a body also takes "node:output:1". */
TD_CHECKED td_status td_import_find_edge(td_program *program, const char *name, td_edge *out_edge);
