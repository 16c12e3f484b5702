/* What an op's gradient function works with. It adds nodes to the graph; it computes nothing.
 *
 * Nothing here returns a status. After a failure, edges are absent and further calls do nothing,
 * and the failure is reported when the function returns. Emit freely: a run executes only the
 * nodes that it needs. */
#pragma once

#include "kernels/attr.h"
#include "kernels/op.h"

/* One output of a node. Zeroed is absent. */
typedef struct td_edge {
    struct td_node *node;
    int index;
} td_edge;

typedef struct td_edges {
    const td_edge *items;
    size_t count;
} td_edges;

#define TD_EDGES(...)                                                                              \
    ((td_edges){(const td_edge[]){__VA_ARGS__},                                                    \
                sizeof((const td_edge[]){__VA_ARGS__}) / sizeof(td_edge)})

/* What the graph supplies. */
typedef struct td_graph_builder {
    td_edge (*emit)(td_gradient *gradient, const char *op, td_edges inputs, td_attrs attrs);
    td_edge (*constant)(td_gradient *gradient, td_dtype dtype, const td_shape *shape,
                        const void *elements);
    td_dtype (*dtype)(td_edge edge);
    void (*fail)(td_gradient *gradient, td_status status);
} td_graph_builder;

struct td_gradient {
    const td_graph_builder *builder;

    /* The node being differentiated. */
    const td_op *op;
    const td_attr *attrs;
    const td_edge *inputs, *outputs;
    int input_count, output_count;

    /* For each output, its gradient. One that the loss does not depend on is absent; at least one
     * is present. */
    const td_edge *upstream;
    /* To fill: for each input, its gradient. They start absent, which means none. */
    td_edge *results;
};

/* Adds a node, and returns its first output. */
static inline td_edge td_emit_with(td_gradient *gradient, const char *op, td_edges inputs,
                                   td_attrs attrs) {
    return gradient->builder->emit(gradient, op, inputs, attrs);
}

#define td_emit(gradient, op, ...) td_emit_with(gradient, op, TD_EDGES(__VA_ARGS__), TD_NO_ATTRS)

/* Another output of the same node. */
static inline td_edge td_edge_sibling(td_edge edge, int index) {
    return (td_edge){edge.node, index};
}

/* TD_NO_DTYPE for an absent edge. */
static inline td_dtype td_gradient_dtype(const td_gradient *gradient, td_edge edge) {
    return gradient->builder->dtype(edge);
}

/* For example: td_gradient_fail(gradient, td_out_of_memory()). */
static inline void td_gradient_fail(td_gradient *gradient, td_status status) {
    gradient->builder->fail(gradient, status);
}

/* Room for a list of inputs, which the caller frees. NULL has failed the gradient. */
td_edge *td_gradient_allocate_edges(td_gradient *gradient, int count);

/* An int32 scalar, and an int32 vector. */
td_edge td_emit_int(td_gradient *gradient, int32_t number);
td_edge td_emit_ints(td_gradient *gradient, const int32_t *numbers, size_t count);
/* A scalar with the dtype of `like`. */
td_edge td_emit_scalar(td_gradient *gradient, double number, td_edge like);
td_edge td_emit_cast(td_gradient *gradient, td_edge edge, td_dtype dtype);
/* Its shape, as int64. */
td_edge td_emit_dims(td_gradient *gradient, td_edge edge);
/* `edge`, under the shape of `like`. */
td_edge td_emit_reshape_like(td_gradient *gradient, td_edge edge, td_edge like);
/* Undoes broadcasting: sums `edge` over the axes along which `like` was stretched to match it. */
td_edge td_emit_unbroadcast(td_gradient *gradient, td_edge edge, td_edge like);
/* An output's gradient, or zeros if that is absent. */
td_edge td_emit_upstream(td_gradient *gradient, int output);

/* A gradient function: input 0 gets the gradient of output 0, unchanged. */
void td_gradient_identity(td_gradient *gradient);
