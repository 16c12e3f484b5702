#include "kernels/containers/tensors.h"

#include "kernels/containers/variant.h"
#include "kernels/ops/array.h"
#include "kernels/ops/state.h"

#include <inttypes.h>

/* Small copies do not look for cancellation, so a pass over items does, this often. */
enum { ITEMS_PER_CHECK = 1024 };

static td_status check_cancel(const td_kernel *kernel, int64_t position) {
    return (position + 1) % ITEMS_PER_CHECK ? TD_OK : td_cancel_check(kernel->cancel);
}

bool td_pattern_is_complete(const td_shape *pattern) {
    bool is_complete = pattern->rank != TD_UNKNOWN_SIZE;
    for (int axis = 0; axis < pattern->rank; axis++) {
        is_complete &= pattern->dims[axis] != TD_UNKNOWN_SIZE;
    }
    return is_complete;
}

static td_status expect_complete(const td_shape *pattern) {
    return td_pattern_is_complete(pattern)
               ? td_shape_check(pattern)
               : td_invalid("nothing was stored, and zeros cannot stand for it: the items' shape "
                            "is only known to be %s; give a full element_shape",
                            td_shape_text(pattern).text);
}

/* `more_cost` is that of filling it, apart from writing its bytes. */
static td_status allocate(td_kernel *kernel, int output, const td_shape *shape, double more_cost) {
    TD_TRY(td_shape_check(shape));
    size_t element_size = td_dtype_size(kernel->outputs[output].dtype);
    TD_TRY(
        td_state_afford(kernel, more_cost + (double)td_shape_count(shape) * (double)element_size));
    return td_kernel_allocate(kernel, output, shape);
}

td_status td_item_output(td_kernel *kernel, int output, const td_value *item,
                         const td_shape *pattern) {
    td_value *result = &kernel->outputs[output];
    if (!td_value_is_empty(item)) {
        *result = td_value_share(item);
        return TD_OK;
    }
    if (result->dtype == TD_RESOURCE) {
        return td_container_create(kernel, &td_optional_type, sizeof(td_container), result);
    }
    const td_shape *shape = td_item_is_set(item) ? &item->shape : pattern;
    TD_TRY(expect_complete(shape));
    TD_TRY(allocate(kernel, output, shape, 0));
    return td_fill_value(kernel, result, td_zero_element);
}

td_status td_selection_read(const td_kernel *kernel, int input, td_selection *out_selection) {
    TD_TRY(td_kernel_expect_rank(kernel, input, "the indices", 1));
    const int32_t *indices = td_value_data(&kernel->inputs[input]);
    int64_t count = td_value_count(&kernel->inputs[input]), begin = count ? indices[0] : 0, end = 0;
    TD_TRY(td_state_afford(kernel, (double)count));
    for (int64_t position = 0; position < count; position++) {
        int64_t index = indices[position];
        begin = index < begin ? index : begin;
        end = index >= end ? index + 1 : end;
    }
    *out_selection = (td_selection){indices, count, begin, end};
    return begin >= 0 ? TD_OK : td_invalid("index %" PRId64 " is negative", begin);
}

/* ---- Joining ---- */

td_status td_items_find_shape(const td_kernel *kernel, const td_container *container,
                              const td_selection *selection, td_shape *pattern) {
    int64_t begin = 0, end = selection->count;
    if (!selection->indices) { /* of billions of items, only those in the window can be set */
        begin = container->first;
        end = td_container_end(container) < end ? td_container_end(container) : end;
    }
    TD_TRY(td_state_afford(kernel, (double)selection->count * TD_ITEM_COST));
    for (int64_t position = begin; position < end; position++) {
        const td_value *item = td_container_get(container, td_selected(selection, position));
        TD_TRY(td_item_is_set(item) ? td_pattern_merge(pattern, &item->shape) : TD_OK);
        TD_TRY(check_cancel(kernel, position));
    }
    return TD_OK;
}

/* Writes an item, or zeros, as elements [offset, offset + count) of output 0. */
static td_status write_item(td_kernel *kernel, const td_value *item, int64_t offset,
                            int64_t count) {
    const td_value *output = &kernel->outputs[0];
    size_t size = td_dtype_size(output->dtype);
    td_layout to = {td_value_data(output), offset, {1}};
    if (td_value_is_empty(item)) {
        return td_strided_fill(kernel, size, 1, &count, &to, td_zero_element);
    }
    if (count == 1 && td_value_is_on_host(item)) { /* such as a counter, which needs no upload */
        return td_strided_spread(kernel, 1, &count, &to, item);
    }
    td_value near = td_value_share(item);
    bool is_near = td_value_is_on_host(item) && td_value_is_on_host(output);
    td_status status =
        is_near ? TD_OK : td_value_move(&near, output->buffer->memory, kernel->cancel);
    if (status == TD_OK) {
        td_layout from = {td_value_data(&near), 0, {1}};
        status = td_strided_copy(kernel, size, 1, &count, &to, &from);
    }
    td_value_deinit(&near);
    return status;
}

/* The items may be freed before the op ends: by a read that clears them, or by another run. */
static td_status keep_text(td_value *output) {
    return output->dtype == TD_STRING ? td_value_gather_strings(output) : TD_OK;
}

td_status td_items_stack(td_kernel *kernel, const td_container *container,
                         const td_selection *selection, const td_shape *pattern) {
    td_shape shape = container->element_shape;
    TD_TRY(td_pattern_merge(&shape, pattern));
    TD_TRY(td_items_find_shape(kernel, container, selection, &shape));
    TD_TRY(expect_complete(&shape));
    int64_t span = td_shape_count(&shape);
    TD_TRY(td_array_insert_axis(&shape, 0, selection->count));
    /* The text of strings is copied too, and any item may be chosen again and again. */
    bool may_repeat_text = container->dtype == TD_STRING && selection->indices;
    TD_TRY(allocate(kernel, 0, &shape,
                    container->weight * (may_repeat_text ? (double)selection->count : 1)));
    for (int64_t position = 0; span > 0 && position < selection->count; position++) {
        const td_value *item = td_container_get(container, td_selected(selection, position));
        TD_TRY(write_item(kernel, item, position * span, span));
        TD_TRY(check_cancel(kernel, position));
    }
    return keep_text(&kernel->outputs[0]);
}

/* Narrows `rows`, which has an unknown first axis if it has any, by the rest of `shape`. */
static td_status merge_rows(td_shape *rows, const td_shape *shape) {
    if (shape->rank == 0) {
        return td_invalid("scalars cannot be concatenated: stack them");
    }
    td_shape loose = *shape;
    loose.dims[0] = TD_UNKNOWN_SIZE;
    return td_pattern_merge(rows, &loose);
}

/* Fills in the length of each item that is set, and -1 for the rest. `out_usual` is the length that
 * all those that are set have, or -1. */
static td_status measure_items(const td_kernel *kernel, const td_container *container,
                               td_shape *rows, int64_t *out_usual) {
    int64_t *sizes = td_value_data(&kernel->outputs[1]);
    bool is_first = true;
    *out_usual = TD_UNKNOWN_SIZE;
    for (int64_t index = 0; index < kernel->outputs[1].shape.dims[0]; index++) {
        const td_value *item = td_container_get(container, index);
        sizes[index] = TD_UNKNOWN_SIZE;
        if (td_item_is_set(item)) {
            TD_TRY(merge_rows(rows, &item->shape));
            sizes[index] = item->shape.dims[0];
            *out_usual = is_first || *out_usual == sizes[index] ? sizes[index] : TD_UNKNOWN_SIZE;
            is_first = false;
        }
        TD_TRY(check_cancel(kernel, index));
    }
    return TD_OK;
}

/* Fills output 1, and finds the shape of output 0. */
static td_status measure_whole(const td_kernel *kernel, const td_container *container,
                               const td_shape *pattern, const td_value *lengths,
                               td_shape *out_shape) {
    td_shape known = container->element_shape;
    TD_TRY(td_pattern_merge(&known, pattern));
    *out_shape = (td_shape){TD_UNKNOWN_SIZE};
    TD_TRY(merge_rows(out_shape, &known));
    int64_t usual, total = 0, *sizes = td_value_data(&kernel->outputs[1]);
    TD_TRY(measure_items(kernel, container, out_shape, &usual));
    usual = known.rank > 0 && known.dims[0] != TD_UNKNOWN_SIZE ? known.dims[0] : usual;
    for (int64_t index = 0; index < kernel->outputs[1].shape.dims[0]; index++) {
        if (sizes[index] < 0) {
            bool is_given = lengths && index < td_value_count(lengths);
            sizes[index] = is_given ? td_value_index(lengths, index) : usual;
        }
        if (sizes[index] < 0) {
            return td_invalid("item %" PRId64 " was never stored, and its length is unknown",
                              index);
        }
        if (__builtin_add_overflow(total, sizes[index], &total)) {
            return td_invalid("the items are too long to concatenate");
        }
    }
    out_shape->dims[0] = total;
    return expect_complete(out_shape);
}

td_status td_items_concatenate(td_kernel *kernel, const td_container *container, int64_t count,
                               const td_shape *pattern, const td_value *lengths) {
    TD_TRY(td_state_afford(kernel, (double)count * TD_ITEM_COST));
    TD_TRY(td_value_init(&kernel->outputs[1], kernel->device->host_memory, TD_INT64,
                         &(td_shape){1, {count}}));
    td_shape shape;
    TD_TRY(measure_whole(kernel, container, pattern, lengths, &shape));
    TD_TRY(allocate(kernel, 0, &shape, container->weight));
    const int64_t *sizes = td_value_data(&kernel->outputs[1]);
    int64_t row = td_shape_span(&shape, 1, shape.rank), offset = 0;
    for (int64_t index = 0; index < count; index++) {
        TD_TRY(write_item(kernel, td_container_get(container, index), offset, sizes[index] * row));
        offset += sizes[index] * row;
        TD_TRY(check_cancel(kernel, index));
    }
    return keep_text(&kernel->outputs[0]);
}

/* ---- Cutting ---- */

static td_status check_lengths(const td_cutter *cutter) {
    int64_t rows = cutter->whole->shape.dims[0], left = rows;
    for (int64_t index = 0; index < cutter->count && left >= 0; index++) {
        if (cutter->lengths[index] < 0) {
            return td_invalid("length %" PRId64 " is negative", cutter->lengths[index]);
        }
        left -= cutter->lengths[index];
    }
    return left == 0 ? TD_OK
                     : td_invalid("the lengths must add up to the tensor's %" PRId64 " rows", rows);
}

td_status td_cutter_init(td_cutter *cutter, const td_kernel *kernel, const td_value *whole,
                         const td_value *lengths) {
    const td_shape *shape = &whole->shape;
    if (shape->rank == 0) {
        return td_invalid("a scalar cannot be cut into items");
    }
    if (lengths && lengths->shape.rank != 1) {
        return td_invalid("the lengths must be a vector, not of shape %s",
                          td_shape_text(&lengths->shape).text);
    }
    *cutter = (td_cutter){whole, lengths ? td_value_data(lengths) : NULL,
                          (lengths ? lengths : whole)->shape.dims[0], *shape};
    TD_TRY(td_state_afford(kernel, (double)whole->buffer->size +
                                       2.0 * TD_ITEM_COST * (double)cutter->count));
    if (lengths) {
        cutter->pattern.dims[0] = TD_UNKNOWN_SIZE;
        return check_lengths(cutter);
    }
    cutter->pattern.rank--;
    for (int axis = 0; axis < cutter->pattern.rank; axis++) {
        cutter->pattern.dims[axis] = shape->dims[axis + 1];
    }
    return TD_OK;
}

td_status td_cutter_next(td_cutter *cutter, const td_kernel *kernel, td_value *out_piece) {
    const td_value *whole = cutter->whole;
    td_shape shape = cutter->pattern;
    if (cutter->lengths) {
        shape.dims[0] = cutter->lengths[cutter->next];
    }
    *out_piece = (td_value){0};
    TD_TRY(check_cancel(kernel, cutter->next++));
    TD_TRY(td_value_init(out_piece, &kernel->device->memory, whole->dtype, &shape));
    TD_TRY(td_kernel_charge(kernel, out_piece->buffer));
    int64_t count = td_shape_count(&shape);
    td_layout to = {td_value_data(out_piece), 0, {1}};
    td_layout from = {td_value_data(whole), cutter->offset, {1}};
    cutter->offset += count;
    TD_TRY(td_strided_copy(kernel, td_dtype_size(whole->dtype), 1, &count, &to, &from));
    return whole->dtype == TD_STRING ? td_value_gather_strings(out_piece) : TD_OK;
}

td_status td_cutter_check_count(const td_cutter *cutter, const td_selection *selection) {
    return cutter->count == selection->count
               ? TD_OK
               : td_invalid("there are %" PRId64 " indices for %" PRId64 " rows", selection->count,
                            cutter->count);
}
