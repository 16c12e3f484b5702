/* Reads a GraphDef into an extension. Protobuf's structures go no further than this. */
#pragma once

#include "daemon/graph/extension.h"
#include "proto/graph.pb-c.h"

/* The nodes may come in any order. A bad name, an input that does not exist, a cycle or a lack of
 * memory fails the import; any other fault is kept in its node. */
TD_CHECKED td_status td_import(td_extension *extension, const Td__GraphDef *graph);
