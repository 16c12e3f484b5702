/* Adds the nodes and functions of a gradient to an extension. Like the builder in
 * kernels/gradient.h, which it implements, it keeps its first failure and then does nothing. */
#pragma once

#include "daemon/graph/outline.h"
#include "proto/base/error.h"

typedef struct td_emitter {
    td_gradient gradient; /* first, so that the builder's functions can find the rest */
    td_extension *extension;
    const char *prefix;
    const td_node *forward; /* the node that new ones are named after, and placed with */
    size_t function_count;
    td_scratch scratch;
    td_error error;
} td_emitter;

void td_emitter_init(td_emitter *emitter, td_extension *extension, const char *prefix,
                     const td_node *forward);
void td_emitter_deinit(td_emitter *emitter);

static inline bool td_emitter_has_failed(const td_emitter *emitter) {
    return emitter->error.status != TD_OK;
}

static inline td_edges td_edges_of(td_edge_list list) {
    return (td_edges){list.items, list.count};
}

/* The list grows in the emitter's scratch. */
void td_emitter_append(td_emitter *emitter, td_edge_list *list, td_edge edge);
/* `first` and then `second`. */
td_edges td_emitter_join(td_emitter *emitter, td_edges first, td_edges second);
/* `count` outputs of one node, from this one on. */
td_edges td_emitter_outputs(td_emitter *emitter, td_edge first, size_t count);

/* An attribute that lists the edges' dtypes. */
td_attr td_emitter_dtypes(td_emitter *emitter, td_edges edges);

td_edge td_emitter_placeholder(td_emitter *emitter, td_dtype dtype);
/* The gradient of something that does not depend on `edge`. */
td_edge td_emitter_zeros(td_emitter *emitter, td_edge edge);

/* An attribute that holds a new function. */
td_attr td_emitter_function(td_emitter *emitter, td_ends outline);

/* A node with the op of `model`, but these inputs, and these functions in the order of its own. */
td_edge td_emitter_call_like(td_emitter *emitter, const td_node *model, td_edges inputs,
                             const td_attr *functions);
