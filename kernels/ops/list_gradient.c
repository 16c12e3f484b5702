#include "kernels/ops/list_gradient.h"

static td_edge emit_typed(td_gradient *gradient, const char *op, td_edges inputs, td_edge like) {
    return td_emit_with(
        gradient, op, inputs,
        TD_ATTRS({"element_dtype", TD_TYPE_ATTR(td_gradient_dtype(gradient, like))}));
}

static td_edge emit_shape(td_gradient *gradient, td_edge edge) {
    return td_emit(gradient, "Shape", edge);
}

static td_edge emit_length(td_gradient *gradient) {
    return td_emit(gradient, "TensorListLength", gradient->inputs[0]);
}

void td_list_push_gradient(td_gradient *gradient) {
    td_edge item = gradient->inputs[1];
    gradient->results[0] =
        emit_typed(gradient, "TensorListPopBack",
                   TD_EDGES(gradient->upstream[0], emit_shape(gradient, item)), item);
    gradient->results[1] = td_edge_sibling(gradient->results[0], 1);
}

void td_list_pop_gradient(td_gradient *gradient) {
    gradient->results[0] = td_emit(gradient, "TensorListPushBack", td_emit_upstream(gradient, 0),
                                   td_emit_upstream(gradient, 1));
}

void td_list_set_gradient(td_gradient *gradient) {
    td_edge list = gradient->upstream[0], index = gradient->inputs[1], item = gradient->inputs[2];
    gradient->results[2] = emit_typed(gradient, "TensorListGetItem",
                                      TD_EDGES(list, index, emit_shape(gradient, item)), item);
    /* Made from what was read, so that the read comes first and the list need not be copied. */
    td_edge zeros = td_emit(gradient, "ZerosLike", gradient->results[2]);
    list = td_emit(gradient, "TensorListSetItem", list, index, zeros);
    gradient->results[0] = gradient->attrs[TD_LIST_MAY_RESIZE].flag
                               ? td_emit(gradient, "TensorListResize", list, emit_length(gradient))
                               : list;
}

void td_list_get_gradient(td_gradient *gradient) {
    td_edge item = gradient->upstream[0];
    td_edge zeros = emit_typed(gradient, "TensorListReserve",
                               TD_EDGES(td_emit_int(gradient, -1), emit_length(gradient)), item);
    gradient->results[0] = td_emit(gradient, "TensorListSetItem", zeros, gradient->inputs[1], item);
}

void td_list_stack_gradient(td_gradient *gradient) {
    gradient->results[0] =
        td_emit(gradient, "TensorListFromTensor", gradient->upstream[0], td_emit_int(gradient, -1));
}

void td_list_from_tensor_gradient(td_gradient *gradient) {
    td_edge whole = gradient->inputs[0];
    td_edge row = td_emit(gradient, "Slice", emit_shape(gradient, whole),
                          td_emit_ints(gradient, &(int32_t){1}, 1),
                          td_emit_ints(gradient, &(int32_t){-1}, 1));
    gradient->results[0] =
        emit_typed(gradient, "TensorListStack", TD_EDGES(gradient->upstream[0], row), whole);
}

bool td_op_fills_list(const td_op *op, const td_attr *attrs) {
    return op->gradient == td_list_push_gradient ||
           (op->gradient == td_list_set_gradient && !attrs[TD_LIST_MAY_RESIZE].flag);
}
