/* The gradients of the ops with which a loop collects values in a list, and reads them from one. A
 * list's gradient is a list of the same length, in which an unset item is zeros. */
#include "daemon/graph/gradients/differentiation.h"

#include <string.h>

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

static void push_gradient(td_gradient *gradient) {
    td_edge item = gradient->inputs[1];
    gradient->results[0] =
        emit_typed(gradient, "TensorListPopBack",
                   TD_EDGES(gradient->upstream[0], emit_shape(gradient, item)), item);
    gradient->results[1] = td_edge_sibling(gradient->results[0], 1);
}

static void pop_gradient(td_gradient *gradient) {
    gradient->results[0] = td_emit(gradient, "TensorListPushBack", td_emit_upstream(gradient, 0),
                                   td_emit_upstream(gradient, 1));
}

static bool may_resize(const td_node *node) {
    return td_binding_attr(&node->binding, "resize_if_index_out_of_bounds")->flag;
}

static void set_gradient(td_gradient *gradient) {
    td_edge list = gradient->upstream[0], index = gradient->inputs[1], item = gradient->inputs[2];
    gradient->results[2] = emit_typed(gradient, "TensorListGetItem",
                                      TD_EDGES(list, index, emit_shape(gradient, item)), item);
    /* Made from what was read, so that the read comes first and the list need not be copied. */
    td_edge zeros = td_emit(gradient, "ZerosLike", gradient->results[2]);
    list = td_emit(gradient, "TensorListSetItem", list, index, zeros);
    gradient->results[0] = may_resize(gradient->outputs[0].node)
                               ? td_emit(gradient, "TensorListResize", list, emit_length(gradient))
                               : list;
}

static void get_gradient(td_gradient *gradient) {
    td_edge item = gradient->upstream[0];
    td_edge zeros = emit_typed(gradient, "TensorListReserve",
                               TD_EDGES(td_emit_int(gradient, -1), emit_length(gradient)), item);
    gradient->results[0] = td_emit(gradient, "TensorListSetItem", zeros, gradient->inputs[1], item);
}

static void stack_gradient(td_gradient *gradient) {
    gradient->results[0] =
        td_emit(gradient, "TensorListFromTensor", gradient->upstream[0], td_emit_int(gradient, -1));
}

static void from_tensor_gradient(td_gradient *gradient) {
    td_edge whole = gradient->inputs[0];
    td_edge row = td_emit(gradient, "Slice", emit_shape(gradient, whole),
                          td_emit_ints(gradient, &(int32_t){1}, 1),
                          td_emit_ints(gradient, &(int32_t){-1}, 1));
    gradient->results[0] =
        emit_typed(gradient, "TensorListStack", TD_EDGES(gradient->upstream[0], row), whole);
}

td_gradient_function *td_list_gradient(const td_op *op) {
    static const struct {
        const char *op;
        td_gradient_function *function;
    } gradients[] = {
        {"TensorListPushBack", push_gradient}, {"TensorListPopBack", pop_gradient},
        {"TensorListSetItem", set_gradient},   {"TensorListGetItem", get_gradient},
        {"TensorListStack", stack_gradient},   {"TensorListFromTensor", from_tensor_gradient},
    };
    for (size_t i = 0; i < TD_LENGTH(gradients); i++) {
        if (strcmp(gradients[i].op, op->name) == 0) {
            return gradients[i].function;
        }
    }
    return NULL;
}

bool td_node_fills_list(const td_node *node) {
    td_gradient_function *function = td_list_gradient(node->binding.signature->op);
    return function == push_gradient || (function == set_gradient && !may_resize(node));
}
