/* Turns a NodeDef's attributes into plain C. */
#pragma once

#include "daemon/graph/extension.h"
#include "proto/graph.pb-c.h"

/* Takes only those that the node's op declares. What they point to belongs to the extension; the
 * array is in `temporary`. */
TD_CHECKED td_status td_attrs_import(td_extension *extension, const td_node *node,
                                     const Td__NodeDef *definition, td_scratch *temporary,
                                     td_attrs *out_attrs);

/* From TensorFlow's number. A ref gives what it holds, and a variant gives TD_RESOURCE. */
td_dtype td_edge_dtype_import(int32_t number);
