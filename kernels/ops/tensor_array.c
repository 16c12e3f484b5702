/* Tensor arrays, as graphs with Enter and Exit nodes use them. A `flow` only orders the ops. */
#include "kernels/containers/tensor_array.h"

#include "kernels/containers/tensors.h"
#include "kernels/ops/array.h"
#include "kernels/ops/families.h"
#include "kernels/ops/state.h"

#include <inttypes.h>
#include <math.h>

static td_status locked_run(td_kernel *kernel) {
    return td_guarded_apply(kernel, &td_tensor_array_type);
}

static td_status create_run(td_kernel *kernel) {
    int64_t size;
    TD_TRY(td_kernel_read_scalar(kernel, 0, "the size", &size));
    if (size < 0) {
        return td_invalid("the size cannot be %" PRId64, size);
    }
    TD_TRY(td_guarded_create(kernel, &td_tensor_array_type, sizeof(td_tensor_array),
                             &kernel->outputs[0]));
    td_tensor_array *array = (td_tensor_array *)kernel->outputs[0].resource;
    array->guarded.items.count = size;
    array->guarded.items.dtype = kernel->attrs[0].dtype;
    array->guarded.items.element_shape = *kernel->attrs[1].shape;
    array->is_dynamic = kernel->attrs[2].flag;
    array->clears_after_read = kernel->attrs[3].flag;
    array->has_identical_shapes = kernel->attrs[4].flag;
    array->split_count = -1;
    return td_value_init_from(&kernel->outputs[1], kernel->device->host_memory, TD_FLOAT32,
                              &(td_shape){0}, td_zero_element);
}

static td_status find_gradient(td_kernel *kernel, td_guarded *guarded) {
    td_shape prefix = {0};
    TD_TRY(kernel->input_count > 2 ? td_kernel_read_shape(kernel, 2, "shape_to_prepend", &prefix)
                                   : TD_OK);
    td_kernel_forward(kernel, 1, &kernel->inputs[1], NULL);
    return td_tensor_array_gradient(kernel, (td_tensor_array *)guarded, kernel->attrs[0].text,
                                    &prefix);
}

static td_status tell_size(td_kernel *kernel, td_guarded *guarded) {
    TD_TRY(td_kernel_allocate(kernel, 0, &(td_shape){0}));
    return td_array_write_indices(&kernel->outputs[0], &guarded->items.count);
}

/* ---- Writing ---- */

static td_status write_item(td_kernel *kernel, td_guarded *guarded) {
    td_tensor_array *array = (td_tensor_array *)guarded;
    int64_t index;
    TD_TRY(td_kernel_read_scalar(kernel, 1, "the index", &index));
    const td_value *value = &kernel->inputs[2];
    if (value->dtype != TD_RESOURCE && !td_value_is_on_host(value)) {
        TD_TRY(array->is_gradient ? td_state_afford(kernel, INFINITY)
                                  : TD_OK); /* it may be moved */
    }
    TD_TRY(td_tensor_array_reserve(kernel, array, index, index + 1));
    td_kernel_forward(kernel, 0, &kernel->inputs[3], NULL);
    return td_tensor_array_write(kernel, array, index, value);
}

static td_status write_pieces(td_kernel *kernel, td_tensor_array *array, td_cutter *cutter,
                              const td_selection *selection) {
    TD_TRY(td_container_check_dtype(&array->guarded.items, cutter->whole->dtype));
    TD_TRY(td_cutter_check_count(cutter, selection));
    TD_TRY(td_tensor_array_reserve(kernel, array, selection->begin, selection->end));
    for (int64_t position = 0; position < selection->count; position++) {
        td_value piece;
        td_status status = td_cutter_next(cutter, kernel, &piece);
        if (status == TD_OK) {
            status = td_tensor_array_write(kernel, array, td_selected(selection, position), &piece);
        }
        td_value_deinit(&piece);
        TD_TRY(status);
    }
    td_kernel_forward(kernel, 0, &kernel->inputs[3], NULL);
    return TD_OK;
}

static td_status scatter(td_kernel *kernel, td_guarded *guarded) {
    td_selection selection;
    td_cutter cutter;
    TD_TRY(td_selection_read(kernel, 1, &selection));
    TD_TRY(td_cutter_init(&cutter, kernel, &kernel->inputs[2], NULL));
    return write_pieces(kernel, (td_tensor_array *)guarded, &cutter, &selection);
}

static td_status split(td_kernel *kernel, td_guarded *guarded) {
    td_tensor_array *array = (td_tensor_array *)guarded;
    td_cutter cutter;
    TD_TRY(td_cutter_init(&cutter, kernel, &kernel->inputs[1], &kernel->inputs[2]));
    if (cutter.count < guarded->items.count) {
        return td_invalid("there are %" PRId64 " lengths for a tensor array of size %" PRId64,
                          cutter.count, guarded->items.count);
    }
    td_selection all = td_select_first(cutter.count);
    TD_TRY(write_pieces(kernel, array, &cutter, &all));
    array->split_count = cutter.count;
    return TD_OK;
}

/* ---- Reading ---- */

static td_status read_item(td_kernel *kernel, td_guarded *guarded) {
    td_tensor_array *array = (td_tensor_array *)guarded;
    const td_container *items = &guarded->items;
    int64_t index;
    TD_TRY(td_kernel_read_scalar(kernel, 1, "the index", &index));
    TD_TRY(td_container_check_dtype(items, kernel->outputs[0].dtype));
    TD_TRY(td_tensor_array_check_readable(array, index));
    TD_TRY(td_item_output(kernel, 0, td_container_get(items, index), &items->element_shape));
    td_tensor_array_mark_read(array, index);
    return TD_OK;
}

/* Marks the items that output 0 was made from, and fails if any had been cleared. */
static td_status finish_reading(td_tensor_array *array, const td_selection *selection) {
    for (int64_t position = 0; position < selection->count; position++) {
        TD_TRY(td_tensor_array_check_readable(array, td_selected(selection, position)));
        td_tensor_array_mark_read(array, td_selected(selection, position));
    }
    return TD_OK;
}

static td_status gather(td_kernel *kernel, td_guarded *guarded) {
    td_tensor_array *array = (td_tensor_array *)guarded;
    td_selection selection;
    TD_TRY(td_container_check_dtype(&guarded->items, kernel->outputs[0].dtype));
    TD_TRY(td_selection_read(kernel, 1, &selection));
    TD_TRY(selection.count ? td_tensor_array_check_readable(array, selection.end - 1) : TD_OK);
    TD_TRY(td_items_stack(kernel, &guarded->items, &selection, kernel->attrs[0].shape));
    return finish_reading(array, &selection);
}

static td_status concatenate(td_kernel *kernel, td_guarded *guarded) {
    td_tensor_array *array = (td_tensor_array *)guarded;
    TD_TRY(td_container_check_dtype(&guarded->items, kernel->outputs[0].dtype));
    td_shape pattern = *kernel->attrs[0].shape;
    if (pattern.rank != TD_UNKNOWN_SIZE) {
        TD_TRY(td_array_insert_axis(&pattern, 0, TD_UNKNOWN_SIZE));
    }
    /* The gradient of a split leaves out what was written after it. */
    bool undoes_split = array->is_gradient && array->split_count >= 0;
    td_selection all = td_select_first(undoes_split ? array->split_count : guarded->items.count);
    TD_TRY(td_items_concatenate(kernel, &guarded->items, all.count, &pattern, NULL));
    return finish_reading(array, &all);
}

#define ON_HOST(action) TD_CONTAINER_KERNEL(locked_run), TD_GUARDED_ACTION(action)
#define ON_DEVICE(action) TD_CONTAINER_DEVICE_KERNEL(locked_run), TD_GUARDED_ACTION(action)

#define FLOW_IN "flow_in: shape float32"
#define FLOW_OUT "flow_out: float32"

static const td_op ops[] = {
    {"TensorArrayV3", "A new array of items that are each written once, and its first flow.",
     "size: host int32", "handle: resource, flow: float32",
     "dtype: type, element_shape: shape = unknown, dynamic_size: bool = false, "
     "clear_after_read: bool = true, identical_element_shapes: bool = false",
     TD_OP_STATEFUL, TD_CONTAINER_KERNEL(create_run)},
    {"TensorArrayGradV3", "The array, one for each `source`, that adds up an array's gradients.",
     "handle: resource, " FLOW_IN, "grad_handle: resource, " FLOW_OUT, "source: string",
     TD_OP_STATEFUL, ON_HOST(find_gradient)},
    {"TensorArrayGradWithShape", "TensorArrayGradV3, for gradients that have more leading axes.",
     "handle: resource, " FLOW_IN ", shape_to_prepend: host int32",
     "grad_handle: resource, " FLOW_OUT, "source: string", TD_OP_STATEFUL, ON_HOST(find_gradient)},
    {"TensorArraySizeV3", "The number of items in an array.", "handle: resource, " FLOW_IN,
     "size: host int32", NULL, TD_OP_STATEFUL, ON_HOST(tell_size)},
    {"TensorArrayCloseV3", "Frees an array's items before its run is done with it.",
     "handle: resource", NULL, NULL, TD_OP_STATEFUL, ON_HOST(td_guarded_close)},
    {"TensorArrayWriteV3", "Writes one item.",
     "handle: resource, index: host int32, value: T, " FLOW_IN, FLOW_OUT, "T: type",
     TD_OP_STATEFUL | TD_OP_KEEPS_INPUTS, ON_DEVICE(write_item)},
    {"TensorArrayScatterV3", "Writes a tensor's rows at some indices.",
     "handle: resource, indices: host int32, value: T, " FLOW_IN, FLOW_OUT, "T: any",
     TD_OP_STATEFUL, ON_DEVICE(scatter)},
    {"TensorArraySplitV3", "Writes a tensor's pieces, each of so many rows.",
     "handle: resource, value: T, lengths: host int64, " FLOW_IN, FLOW_OUT, "T: any",
     TD_OP_STATEFUL, ON_DEVICE(split)},
    {"TensorArrayReadV3", "One item, or zeros if it was not written.",
     "handle: resource, index: host int32, " FLOW_IN, "value: dtype", "dtype: type", TD_OP_STATEFUL,
     ON_DEVICE(read_item)},
    {"TensorArrayGatherV3", "Some items, as the rows of a tensor.",
     "handle: resource, indices: host int32, " FLOW_IN, "value: dtype",
     "element_shape: shape = unknown, dtype: any", TD_OP_STATEFUL, ON_DEVICE(gather)},
    {"TensorArrayConcatV3", "The items joined along their first axis, and the length of each.",
     "handle: resource, " FLOW_IN, "value: dtype, lengths: host int64",
     "element_shape_except0: shape = unknown, dtype: any", TD_OP_STATEFUL, ON_DEVICE(concatenate)},
};

TD_OP_FAMILY(tensor_array, "Tensor arrays", ops);
