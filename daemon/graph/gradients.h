/* Reverse-mode differentiation, as an extension of the graph. */
#pragma once

#include "daemon/graph/extension.h"

/* Adds, under "prefix/", the gradient of the sum of y's elements with respect to each x. Fails,
 * naming it, if y does not depend on an x. */
TD_CHECKED td_status td_differentiate(td_extension *extension, const char *prefix, td_edge y,
                                      td_edges xs, td_edge *out_gradients);

bool td_op_has_gradient(const td_op *op);
