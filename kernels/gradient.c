#include "kernels/gradient.h"

#include "proto/base/error.h"

#include <stdlib.h>

td_edge *td_gradient_allocate_edges(td_gradient *gradient, int count) {
    td_edge *edges = calloc((size_t)count, sizeof *edges);
    if (!edges) {
        td_gradient_fail(gradient, td_out_of_memory());
    }
    return edges;
}

td_edge td_emit_int(td_gradient *gradient, int32_t number) {
    return gradient->builder->constant(gradient, TD_INT32, &(td_shape){0}, &number);
}

td_edge td_emit_ints(td_gradient *gradient, const int32_t *numbers, size_t count) {
    return gradient->builder->constant(gradient, TD_INT32, &(td_shape){1, {(int64_t)count}},
                                       numbers);
}

td_edge td_emit_scalar(td_gradient *gradient, double number, td_edge like) {
    td_edge exact = gradient->builder->constant(gradient, TD_FLOAT64, &(td_shape){0}, &number);
    return td_emit_cast(gradient, exact, td_gradient_dtype(gradient, like));
}

td_edge td_emit_cast(td_gradient *gradient, td_edge edge, td_dtype dtype) {
    if (td_gradient_dtype(gradient, edge) == dtype) {
        return edge;
    }
    return td_emit_with(gradient, "Cast", TD_EDGES(edge), TD_ATTRS({"DstT", TD_TYPE_ATTR(dtype)}));
}

td_edge td_emit_dims(td_gradient *gradient, td_edge edge) {
    return td_emit_with(gradient, "Shape", TD_EDGES(edge),
                        TD_ATTRS({"out_type", TD_TYPE_ATTR(TD_INT64)}));
}

td_edge td_emit_reshape_like(td_gradient *gradient, td_edge edge, td_edge like) {
    return td_emit(gradient, "Reshape", edge, td_emit_dims(gradient, like));
}

td_edge td_emit_unbroadcast(td_gradient *gradient, td_edge edge, td_edge like) {
    td_edge shape = td_emit_dims(gradient, like);
    td_edge axes = td_emit(gradient, "BroadcastGradientArgs", shape, td_emit_dims(gradient, edge));
    return td_emit(gradient, "Reshape", td_emit(gradient, "Sum", edge, axes), shape);
}

td_edge td_emit_upstream(td_gradient *gradient, int output) {
    td_edge upstream = gradient->upstream[output];
    return upstream.node ? upstream : td_emit(gradient, "ZerosLike", gradient->outputs[output]);
}

void td_gradient_identity(td_gradient *gradient) {
    gradient->results[0] = gradient->upstream[0];
}
