/* Stacking consecutive elements, as they are or padded to one shape. */
#include "kernels/data/stages.h"

#include "kernels/cpu/corner.h"
#include "kernels/data/background.h"

#include <inttypes.h>
#include <string.h>

enum { ROW_NANOSECONDS = 40 }; /* to look at one tensor, and later to free it */

/* A padded batch's arguments are its input, its size, a shape for each component, a value for each,
 * and drop_remainder. */
enum { BATCH_SIZE = 1, FIRST_PADDED_SHAPE };

static bool is_padded(const td_dataset *dataset) {
    return dataset->stage == &td_padded_batch_stage;
}

static int padded_count(const td_dataset *dataset) {
    return (dataset->argument_count - FIRST_PADDED_SHAPE - 1) / 2;
}

static const td_value *padding_of(const td_dataset *dataset, int component) {
    return &dataset->arguments[FIRST_PADDED_SHAPE + padded_count(dataset) + component];
}

static td_status batch_configure(td_dataset *dataset, const td_attr *attrs) {
    (void)attrs;
    TD_TRY(td_dataset_read(dataset, BATCH_SIZE, "batch_size", 1, &dataset->count));
    TD_TRY(td_dataset_read_flag(dataset, -1, "drop_remainder", &dataset->option));
    int64_t all = td_dataset_input(dataset, 0)->cardinality;
    dataset->cardinality =
        all < 0 ? all : all / dataset->count + (all % dataset->count && !dataset->option);
    return TD_OK;
}

static td_status padded_batch_configure(td_dataset *dataset, const td_attr *attrs) {
    if (attrs[0].integer != (int64_t)attrs[1].list.count) {
        return td_invalid("there are %" PRId64 " padded shapes, but %zu padding values",
                          attrs[0].integer, attrs[1].list.count);
    }
    for (int i = 0; i < padded_count(dataset); i++) {
        const td_shape *shape = &dataset->arguments[FIRST_PADDED_SHAPE + i].shape;
        if (shape->rank != 1 || padding_of(dataset, i)->shape.rank != 0) {
            return td_invalid("component %d needs a vector as its padded shape, and a scalar as "
                              "its padding value",
                              i);
        }
    }
    return batch_configure(dataset, attrs);
}

static const td_value *row_of(const td_cursor *cursor, int64_t row, int component) {
    return &td_element_values(td_ring_at(&cursor->rows, row))[component];
}

static td_status check_rows(const td_cursor *cursor, int component, td_effort *effort) {
    const td_value *first = row_of(cursor, 0, component);
    if (first->dtype == TD_RESOURCE) {
        return td_fail(TD_UNIMPLEMENTED, "only dense tensors can be batched");
    }
    for (int64_t i = 0; i < cursor->rows.count; i++) {
        const td_value *row = row_of(cursor, i, component);
        if (row->dtype != first->dtype) {
            return td_invalid("cannot batch %s with %s", td_dtype_name(first->dtype),
                              td_dtype_name(row->dtype));
        }
        if (is_padded(cursor->dataset) ? row->shape.rank != first->shape.rank
                                       : !td_shape_equal(&row->shape, &first->shape)) {
            return td_invalid("Cannot batch tensors with different shapes: the first has %s, and "
                              "element %" PRId64 " has %s",
                              td_shape_text(&first->shape).text, i,
                              td_shape_text(&row->shape).text);
        }
        TD_TRY(td_effort_spend(
            effort, ROW_NANOSECONDS + (row->dtype == TD_STRING ? (double)row->buffer->size : 0)));
    }
    return TD_OK;
}

/* Widens the shape of the first row to that of a padded one. */
static td_status widen(const td_cursor *cursor, int component, td_shape *shape) {
    const td_value *wanted = &cursor->dataset->arguments[FIRST_PADDED_SHAPE + component];
    td_dtype dtype = row_of(cursor, 0, component)->dtype;
    if (padding_of(cursor->dataset, component)->dtype != dtype) {
        return td_invalid("its padding value must be %s", td_dtype_name(dtype));
    }
    if (td_value_count(wanted) != shape->rank) {
        return td_invalid("it has rank %d, but its padded shape has rank %" PRId64, shape->rank,
                          td_value_count(wanted));
    }
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t largest = 0, fixed = td_value_index(wanted, axis);
        for (int64_t i = 0; i < cursor->rows.count; i++) {
            int64_t size = row_of(cursor, i, component)->shape.dims[axis];
            largest = size > largest ? size : largest;
        }
        if (fixed >= 0 && largest > fixed) {
            return td_fail(TD_DATA_LOSS, "cannot pad axis %d from %" PRId64 " down to %" PRId64,
                           axis, largest, fixed);
        }
        shape->dims[axis] = fixed >= 0 ? fixed : largest;
    }
    return TD_OK;
}

/* `size` is a positive multiple of the value's. */
static void fill(char *row, size_t size, const td_value *value) {
    size_t done = td_value_size(value);
    memcpy(row, td_value_data(value), done);
    for (; done < size; done *= 2) {
        memcpy(row + done, row, done < size - done ? done : size - done);
    }
}

static td_status copy_rows(const td_cursor *cursor, int component, td_effort *effort,
                           td_value *batch) {
    size_t row_size = td_value_size(batch) / cursor->rows.count;
    for (int64_t i = 0; row_size > 0 && i < cursor->rows.count; i++) {
        TD_TRY(td_effort_spend(effort, 0));
        const td_value *value = row_of(cursor, i, component);
        char *row = (char *)td_value_data(batch) + i * row_size;
        if (td_value_size(value) == row_size) {
            memcpy(row, td_value_data(value), row_size);
        } else {
            fill(row, row_size, padding_of(cursor->dataset, component));
            td_copy_to_corner(row, &batch->shape, value);
        }
    }
    return batch->dtype == TD_STRING ? td_value_gather_strings(batch) : TD_OK;
}

static td_status stack(const td_cursor *cursor, int component, td_effort *effort,
                       td_value *out_batch) {
    const td_dataset *dataset = cursor->dataset;
    const td_value *first = row_of(cursor, 0, component);
    td_shape row = first->shape, shape = {1, {cursor->rows.count}};
    TD_TRY(check_rows(cursor, component, effort));
    TD_TRY(is_padded(dataset) ? widen(cursor, component, &row) : TD_OK);
    for (int axis = 0; axis < row.rank; axis++) {
        TD_TRY(td_shape_append(&shape, row.dims[axis]));
    }
    TD_TRY(td_shape_check(&shape));
    size_t size = is_padded(dataset) ? padding_of(dataset, component)->buffer->size
                                     : td_dtype_size(first->dtype);
    TD_TRY(td_effort_spend(effort, (double)td_shape_count(&shape) * (double)size));
    TD_TRY(td_value_init(out_batch, dataset->memory, first->dtype, &shape));
    return copy_rows(cursor, component, effort, out_batch);
}

static td_status stack_all(const td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    const td_dataset *dataset = cursor->dataset;
    int count = is_padded(dataset) ? padded_count(dataset)
                                   : td_element_view(td_ring_at(&cursor->rows, 0)).count;
    TD_TRY(td_effort_spend(effort, (double)cursor->rows.count));
    for (int64_t i = 0; i < cursor->rows.count; i++) {
        if (td_element_view(td_ring_at(&cursor->rows, i)).count != count) {
            return td_invalid("every element of the batch must have %d components", count);
        }
    }
    td_buffer *element;
    TD_TRY(td_element_create(dataset->memory, count, &element));
    td_status status = TD_OK;
    for (int i = 0; status == TD_OK && i < count; i++) {
        status = td_annotate(stack(cursor, i, effort, &td_element_values(element)[i]),
                             "component %d", i);
    }
    return td_element_deliver(status, element, out_element);
}

/* As in TensorFlow, a failure takes with it the rows that were gathered before it. */
static td_status batch_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    const td_dataset *dataset = cursor->dataset;
    td_status status = td_cursor_gather(cursor, effort, dataset->count);
    if (status == TD_OK && cursor->rows.count >= (dataset->option ? dataset->count : 1)) {
        status = stack_all(cursor, effort, out_element);
    }
    if (status == TD_OK) {
        td_ring_drop_first(&cursor->rows, *out_element ? cursor->rows.count : 0);
    } else if (!td_is_pause(status)) {
        td_background_discard(&cursor->rows);
    }
    return status;
}

const td_stage td_batch_stage = {1, batch_configure, batch_next};
const td_stage td_padded_batch_stage = {1, padded_batch_configure, batch_next};
