/* Tensor lists. They are values: an op that changes one gives a new list, which is the old one's
 * storage if nothing else refers to that. */
#include "kernels/containers/tensors.h"
#include "kernels/containers/variant.h"
#include "kernels/ops/array.h"
#include "kernels/ops/families.h"
#include "kernels/ops/list_gradient.h"
#include "kernels/ops/state.h"

#include <inttypes.h>

/* Reads an `element_shape`: a vector in which -1 is any size, or the scalar -1 for any rank. */
static td_status read_pattern(const td_kernel *kernel, int input, td_shape *out_pattern) {
    const td_value *value = &kernel->inputs[input];
    if (value->shape.rank == 0 && td_value_index(value, 0) == TD_UNKNOWN_SIZE) {
        *out_pattern = (td_shape){TD_UNKNOWN_SIZE};
        return TD_OK;
    }
    TD_TRY(td_kernel_read_vector(kernel, input, "an element_shape other than -1", out_pattern));
    for (int axis = 0; axis < out_pattern->rank; axis++) {
        if (out_pattern->dims[axis] < TD_UNKNOWN_SIZE) {
            return td_invalid("element_shape has a size of %" PRId64, out_pattern->dims[axis]);
        }
    }
    return TD_OK;
}

static td_status read_count(const td_kernel *kernel, int input, const char *what, int64_t least,
                            int64_t *out_count) {
    TD_TRY(td_kernel_read_scalar(kernel, input, what, out_count));
    return *out_count >= least ? TD_OK : td_invalid("%s cannot be %" PRId64, what, *out_count);
}

/* The list of input 0, which must hold the dtype of attribute 0. */
static td_status open_list(const td_kernel *kernel, const td_container **out_list) {
    TD_TRY(td_state_from(kernel, &td_list_type, out_list));
    return td_container_check_dtype(*out_list, kernel->attrs[0].dtype);
}

/* Makes output 0 the list of input 0, which has been opened, in a state to be changed. */
static td_status edit_list(td_kernel *kernel, td_container **out_list) {
    TD_TRY(td_variant_edit(kernel, &kernel->inputs[0], &kernel->outputs[0]));
    *out_list = td_container_of(&kernel->outputs[0]);
    return TD_OK;
}

/* Makes output 0 an empty list of the dtype of attribute 0. */
static td_status create_list(td_kernel *kernel, int pattern_input, td_container **out_list) {
    TD_TRY(td_container_create(kernel, &td_list_type, sizeof **out_list, &kernel->outputs[0]));
    *out_list = td_container_of(&kernel->outputs[0]);
    (*out_list)->dtype = kernel->attrs[0].dtype;
    return read_pattern(kernel, pattern_input, &(*out_list)->element_shape);
}

/* ---- Whole lists ---- */

static td_status empty_run(td_kernel *kernel) {
    td_container *list;
    TD_TRY(create_list(kernel, 0, &list));
    return read_count(kernel, 1, "max_num_elements", -1, &list->limit);
}

static td_status reserve_run(td_kernel *kernel) {
    td_container *list;
    TD_TRY(create_list(kernel, 0, &list));
    return read_count(kernel, 1, "num_elements", 0, &list->count);
}

static td_status resize_run(td_kernel *kernel) {
    td_container *list;
    int64_t count;
    TD_TRY(td_state_from(kernel, &td_list_type, &list));
    TD_TRY(read_count(kernel, 1, "the size", 0, &count));
    TD_TRY(td_state_afford(kernel, (double)(td_container_end(list) - count) * TD_ITEM_COST));
    TD_TRY(edit_list(kernel, &list));
    td_container_resize(list, count);
    return TD_OK;
}

static td_status length_run(td_kernel *kernel) {
    const td_container *list;
    TD_TRY(td_state_from(kernel, &td_list_type, &list));
    return td_array_write_indices(&kernel->outputs[0], &list->count);
}

static td_status element_shape_run(td_kernel *kernel) {
    const td_container *list;
    TD_TRY(td_state_from(kernel, &td_list_type, &list));
    const td_shape *pattern = &list->element_shape;
    bool has_rank = pattern->rank != TD_UNKNOWN_SIZE;
    TD_TRY(td_kernel_allocate(kernel, 0, &(td_shape){has_rank, {pattern->rank}}));
    return td_array_write_indices(&kernel->outputs[0],
                                  has_rank ? pattern->dims : &(int64_t){TD_UNKNOWN_SIZE});
}

/* ---- Single items ---- */

/* Opens the list of input 0 to be changed, if it may hold `item`. */
static td_status edit_list_for(td_kernel *kernel, const td_value *item, td_container **out_list) {
    const td_container *list;
    TD_TRY(open_list(kernel, &list));
    TD_TRY(td_container_check_shape(list, &item->shape));
    TD_TRY(td_variant_check_item(item));
    return edit_list(kernel, out_list);
}

static td_status push_run(td_kernel *kernel) {
    td_container *list;
    TD_TRY(edit_list_for(kernel, &kernel->inputs[1], &list));
    return td_container_push(kernel, list, &kernel->inputs[1]);
}

static td_status set_run(td_kernel *kernel) {
    td_container *list;
    int64_t index;
    TD_TRY(read_count(kernel, 1, "the index", 0, &index));
    TD_TRY(edit_list_for(kernel, &kernel->inputs[2], &list));
    TD_TRY(kernel->attrs[TD_LIST_MAY_RESIZE].flag ? TD_OK : td_container_check_index(list, index));
    TD_TRY(td_container_reserve(kernel, list, index, index + 1));
    td_value item = td_value_share(&kernel->inputs[2]);
    td_container_put(list, index, &item);
    return TD_OK;
}

/* Gives an item as the last output. If it is unset, the last input helps to shape its zeros. */
static td_status output_item(td_kernel *kernel, const td_container *list, int64_t index) {
    const td_value *item = td_container_get(list, index);
    td_shape pattern;
    if (!td_item_is_set(item)) {
        TD_TRY(read_pattern(kernel, kernel->input_count - 1, &pattern));
        TD_TRY(td_pattern_merge(&pattern, &list->element_shape));
        td_selection others = td_select_first(td_container_end(list));
        TD_TRY(td_pattern_is_complete(&pattern)
                   ? TD_OK
                   : td_items_find_shape(kernel, list, &others, &pattern));
    }
    return td_item_output(kernel, kernel->output_count - 1, item, &pattern);
}

static td_status get_run(td_kernel *kernel) {
    const td_container *list;
    int64_t index;
    TD_TRY(open_list(kernel, &list));
    TD_TRY(td_kernel_read_scalar(kernel, 1, "the index", &index));
    TD_TRY(td_container_check_index(list, index));
    return output_item(kernel, list, index);
}

static td_status pop_run(td_kernel *kernel) {
    const td_container *list;
    TD_TRY(open_list(kernel, &list));
    if (list->count == 0) {
        return td_invalid("cannot pop from an empty tensor list");
    }
    TD_TRY(output_item(kernel, list, list->count - 1));
    td_container *rest;
    TD_TRY(edit_list(kernel, &rest));
    td_container_resize(rest, rest->count - 1);
    return TD_OK;
}

/* ---- From a tensor ---- */

/* Cuts `whole` into the items that input `indices` selects, or with -1 there, the first ones. */
static td_status store_pieces(td_kernel *kernel, td_container *list, const td_value *whole,
                              const td_value *lengths, int indices) {
    td_cutter cutter;
    TD_TRY(td_cutter_init(&cutter, kernel, whole, lengths));
    td_selection selection = td_select_first(cutter.count);
    TD_TRY(indices < 0 ? TD_OK : td_selection_read(kernel, indices, &selection));
    TD_TRY(td_cutter_check_count(&cutter, &selection));
    td_shape pattern = list->element_shape;
    TD_TRY(td_pattern_merge(&pattern, &cutter.pattern));
    TD_TRY(td_container_reserve(kernel, list, selection.begin, selection.end));
    for (int64_t position = 0; position < selection.count; position++) {
        td_value piece;
        td_status status = td_cutter_next(&cutter, kernel, &piece);
        td_container_put(list, td_selected(&selection, position), &piece);
        TD_TRY(status);
        TD_TRY(td_container_check_shape(list, &piece.shape));
    }
    return TD_OK;
}

static td_status from_tensor_run(td_kernel *kernel) {
    td_container *list;
    TD_TRY(create_list(kernel, 1, &list));
    return store_pieces(kernel, list, &kernel->inputs[0], NULL, -1);
}

static td_status split_run(td_kernel *kernel) {
    td_container *list;
    TD_TRY(create_list(kernel, 1, &list));
    return store_pieces(kernel, list, &kernel->inputs[0], &kernel->inputs[2], -1);
}

static td_status scatter_run(td_kernel *kernel) {
    int64_t count = -1;
    TD_TRY(kernel->input_count > 3 ? read_count(kernel, 3, "num_elements", -1, &count) : TD_OK);
    td_container *list;
    TD_TRY(create_list(kernel, 2, &list));
    TD_TRY(store_pieces(kernel, list, &kernel->inputs[0], NULL, 1));
    if (count < 0) {
        return TD_OK;
    }
    int64_t last = list->count - 1;
    list->count = count > last ? count : list->count;
    return count > last
               ? TD_OK
               : td_invalid("index %" PRId64 " is not below num_elements, %" PRId64, last, count);
}

static td_status scatter_into_run(td_kernel *kernel) {
    td_container *list;
    TD_TRY(open_list(kernel, &(const td_container *){NULL}));
    TD_TRY(edit_list(kernel, &list));
    return store_pieces(kernel, list, &kernel->inputs[1], NULL, 2);
}

/* ---- To a tensor ---- */

static td_status stack_run(td_kernel *kernel) {
    const td_container *list;
    td_shape pattern;
    TD_TRY(open_list(kernel, &list));
    TD_TRY(read_pattern(kernel, 1, &pattern));
    int64_t expected = kernel->attrs[1].integer;
    if (expected != -1 && expected != list->count) {
        return td_invalid("the tensor list has %" PRId64 " items, but num_elements is %" PRId64,
                          list->count, expected);
    }
    td_selection all = td_select_first(list->count);
    return td_items_stack(kernel, list, &all, &pattern);
}

static td_status gather_run(td_kernel *kernel) {
    const td_container *list;
    td_selection selection;
    td_shape pattern;
    TD_TRY(open_list(kernel, &list));
    TD_TRY(td_selection_read(kernel, 1, &selection));
    TD_TRY(selection.count ? td_container_check_index(list, selection.end - 1) : TD_OK);
    TD_TRY(read_pattern(kernel, 2, &pattern));
    return td_items_stack(kernel, list, &selection, &pattern);
}

static td_status concat_run(td_kernel *kernel) {
    const td_container *list;
    TD_TRY(open_list(kernel, &list));
    if (kernel->input_count == 1) {
        return td_items_concatenate(kernel, list, list->count, kernel->attrs[1].shape, NULL);
    }
    td_shape pattern;
    TD_TRY(read_pattern(kernel, 1, &pattern));
    return td_items_concatenate(kernel, list, list->count, &pattern, &kernel->inputs[2]);
}

#define LIST_IN "input_handle: resource"
#define LIST_OUT "output_handle: resource"
#define ELEMENT_SHAPE "element_shape: host shape_type"
#define CONCATENATED "tensor: element_dtype, lengths: host int64"

/* Those that make a list from constants are stateful, so as not to be folded. */
static const td_op ops[] = {
    {"EmptyTensorList", "A list with no items, and a limit on pushes unless that is -1.",
     ELEMENT_SHAPE ", max_num_elements: host int32", "handle: resource",
     "element_dtype: type, shape_type: index", TD_OP_STATEFUL, TD_CONTAINER_KERNEL(empty_run)},
    {"TensorListReserve", "A list of unset items, which read as zeros.",
     ELEMENT_SHAPE ", num_elements: host int32", "handle: resource",
     "element_dtype: type, shape_type: index", TD_OP_STATEFUL, TD_CONTAINER_KERNEL(reserve_run)},
    {"TensorListResize", "A list cut short, or lengthened with unset items.",
     LIST_IN ", size: host int32", LIST_OUT, TD_CONTAINER_KERNEL(resize_run)},
    {"TensorListLength", "The number of items in a list.", LIST_IN, "length: host int32",
     .run = {length_run}},
    {"TensorListElementShape", "The shape that a list was made for; -1 stands for what is unknown.",
     LIST_IN, ELEMENT_SHAPE, "shape_type: index", TD_CONTAINER_KERNEL(element_shape_run)},
    {"TensorListPushBack", "A list with one more item at its end.",
     LIST_IN ", tensor: element_dtype", LIST_OUT, "element_dtype: type", TD_OP_KEEPS_INPUTS,
     TD_CONTAINER_KERNEL(push_run), .gradient = td_list_push_gradient},
    {"TensorListPopBack", "A list without its last item, and that item.",
     LIST_IN ", element_shape: host int32", LIST_OUT ", tensor: element_dtype",
     "element_dtype: type", TD_CONTAINER_DEVICE_KERNEL(pop_run), .gradient = td_list_pop_gradient},
    {"TensorListSetItem", "A list with one item replaced.",
     LIST_IN ", index: host int32, item: element_dtype", LIST_OUT,
     "element_dtype: type, resize_if_index_out_of_bounds: bool = false", TD_OP_KEEPS_INPUTS,
     TD_CONTAINER_KERNEL(set_run), .gradient = td_list_set_gradient},
    {"TensorListGetItem", "One item of a list.",
     LIST_IN ", index: host int32, element_shape: host int32", "item: element_dtype",
     "element_dtype: type", TD_CONTAINER_DEVICE_KERNEL(get_run), .gradient = td_list_get_gradient},
    {"TensorListFromTensor", "The list of a tensor's rows.",
     "tensor: element_dtype, " ELEMENT_SHAPE, LIST_OUT, "element_dtype: any, shape_type: index",
     TD_OP_STATEFUL, TD_CONTAINER_DEVICE_KERNEL(from_tensor_run),
     .gradient = td_list_from_tensor_gradient},
    {"TensorListSplit", "The list of a tensor's pieces, each of so many rows.",
     "tensor: element_dtype, " ELEMENT_SHAPE ", lengths: host int64", LIST_OUT,
     "element_dtype: any, shape_type: index", TD_OP_STATEFUL,
     TD_CONTAINER_DEVICE_KERNEL(split_run)},
    {"TensorListScatter", "A list with a tensor's rows at some indices.",
     "tensor: element_dtype, indices: host int32, " ELEMENT_SHAPE, LIST_OUT,
     "element_dtype: any, shape_type: index", TD_OP_STATEFUL,
     TD_CONTAINER_DEVICE_KERNEL(scatter_run)},
    {"TensorListScatterV2", "TensorListScatter, into a list of a given length unless that is -1.",
     "tensor: element_dtype, indices: host int32, " ELEMENT_SHAPE ", num_elements: host int32",
     LIST_OUT, "element_dtype: any, shape_type: index", TD_OP_STATEFUL,
     TD_CONTAINER_DEVICE_KERNEL(scatter_run)},
    {"TensorListScatterIntoExistingList", "A list with some items replaced by a tensor's rows.",
     LIST_IN ", tensor: element_dtype, indices: host int32", LIST_OUT, "element_dtype: any",
     TD_CONTAINER_DEVICE_KERNEL(scatter_into_run)},
    {"TensorListStack", "A list's items, as the rows of a tensor.",
     LIST_IN ", element_shape: host int32", "tensor: element_dtype",
     "element_dtype: any, num_elements: int = -1", TD_CONTAINER_DEVICE_KERNEL(stack_run),
     .gradient = td_list_stack_gradient},
    {"TensorListGather", "Some of a list's items, as the rows of a tensor.",
     LIST_IN ", indices: host int32, element_shape: host int32", "values: element_dtype",
     "element_dtype: any", TD_CONTAINER_DEVICE_KERNEL(gather_run)},
    {"TensorListConcat", "A list's items joined along their first axis, and the length of each.",
     LIST_IN, CONCATENATED, "element_dtype: any, element_shape: shape = unknown",
     TD_CONTAINER_DEVICE_KERNEL(concat_run)},
    {"TensorListConcatV2", "TensorListConcat, where `leading_dims` has the unset items' lengths.",
     LIST_IN ", " ELEMENT_SHAPE ", leading_dims: host int64", CONCATENATED,
     "element_dtype: any, shape_type: index", TD_CONTAINER_DEVICE_KERNEL(concat_run)},
};

TD_OP_FAMILY(list, "Tensor lists", ops);
