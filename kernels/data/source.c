/* Datasets of tensors, of their rows, and of numbers. */
#include "kernels/data/stages.h"

#include <inttypes.h>

static td_values arguments_of(const td_dataset *dataset) {
    return (td_values){dataset->arguments, dataset->argument_count};
}

static td_status tensors_configure(td_dataset *dataset, const td_attr *attrs) {
    (void)attrs;
    dataset->cardinality = 1;
    return TD_OK;
}

static td_status tensors_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    (void)effort;
    const td_dataset *dataset = cursor->dataset;
    return cursor->position++ > 0
               ? TD_OK
               : td_element_of(dataset->memory, arguments_of(dataset), out_element);
}

const td_stage td_tensors_stage = {0, tensors_configure, tensors_next};

static td_status count_rows(td_values tensors, int64_t *out_count) {
    *out_count = 0;
    for (int i = 0; i < tensors.count; i++) {
        const td_value *tensor = &tensors.items[i];
        if (tensor->dtype == TD_RESOURCE || tensor->shape.rank == 0) {
            return td_invalid("component %d is a scalar, so it has no rows", i);
        }
        if (i > 0 && tensor->shape.dims[0] != *out_count) {
            return td_invalid("component %d has %" PRId64 " rows, but component 0 has %" PRId64, i,
                              tensor->shape.dims[0], *out_count);
        }
        *out_count = tensor->shape.dims[0];
    }
    return TD_OK;
}

static td_status copy_row(const td_value *tensor, int64_t row, td_effort *effort, td_memory *memory,
                          td_value *out_row) {
    td_shape shape;
    TD_TRY(td_shape_init(&shape, tensor->shape.rank - 1, tensor->shape.dims + 1));
    int64_t count = td_shape_count(&shape);
    size_t size = count * td_dtype_size(tensor->dtype);
    const void *start = (const char *)td_value_data(tensor) + row * size;
    TD_TRY(td_effort_spend(effort, (double)size));
    for (int64_t i = 0; tensor->dtype == TD_STRING && !effort->may_block && i < count; i++) {
        TD_TRY(td_effort_spend(effort, (double)((const td_string *)start)[i].size));
    }
    return td_value_init_from(out_row, memory, tensor->dtype, &shape, start);
}

/* Gives the row at the cursor's position, and moves on. */
static td_status next_row(td_cursor *cursor, td_values tensors, td_effort *effort,
                          td_buffer **out_element) {
    td_memory *memory = cursor->dataset->memory;
    td_buffer *element;
    TD_TRY(td_element_create(memory, tensors.count, &element));
    td_status status = TD_OK;
    for (int i = 0; status == TD_OK && i < tensors.count; i++) {
        status = copy_row(&tensors.items[i], cursor->position, effort, memory,
                          &td_element_values(element)[i]);
    }
    cursor->position += status == TD_OK;
    return td_element_deliver(status, element, out_element);
}

static td_status slices_configure(td_dataset *dataset, const td_attr *attrs) {
    (void)attrs;
    return count_rows(arguments_of(dataset), &dataset->cardinality);
}

static td_status slices_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    return cursor->position == cursor->dataset->cardinality
               ? TD_OK
               : next_row(cursor, arguments_of(cursor->dataset), effort, out_element);
}

const td_stage td_slices_stage = {0, slices_configure, slices_next};

static td_status unbatch_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    int64_t *row_count = cursor->state;
    while (cursor->position == *row_count) {
        td_element_clear(&cursor->element);
        TD_TRY(td_cursor_next(cursor->inputs[0], effort, &cursor->element));
        if (!cursor->element) {
            return TD_OK;
        }
        int64_t count;
        TD_TRY(count_rows(td_element_view(cursor->element), &count));
        cursor->position = 0;
        *row_count = count;
    }
    return next_row(cursor, td_element_view(cursor->element), effort, out_element);
}

const td_stage td_unbatch_stage = {1, NULL, unbatch_next, sizeof(int64_t)};

enum { START, STOP, STEP };

static td_status range_configure(td_dataset *dataset, const td_attr *attrs) {
    int64_t start, stop, step;
    TD_TRY(td_dataset_read(dataset, START, "start", INT64_MIN, &start));
    TD_TRY(td_dataset_read(dataset, STOP, "stop", INT64_MIN, &stop));
    TD_TRY(td_dataset_read(dataset, STEP, "step", INT64_MIN, &step));
    if (step == 0) {
        return td_invalid("step must not be 0");
    }
    if (attrs[0].list.count != 1) {
        return td_invalid("output_types must have one dtype");
    }
    dataset->dtype = attrs[0].list.items[0].dtype;
    uint64_t count = 0;
    if (step > 0 && start < stop) {
        count = ((uint64_t)stop - start - 1) / step + 1;
    } else if (step < 0 && start > stop) {
        count = ((uint64_t)start - stop - 1) / -(uint64_t)step + 1;
    }
    dataset->count = count > INT64_MAX ? INT64_MAX : (int64_t)count;
    /* This is how `enumerate` asks for numbers without end. */
    dataset->cardinality = stop == INT64_MAX ? TD_INFINITE_CARDINALITY : dataset->count;
    return TD_OK;
}

static td_status range_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    (void)effort;
    const td_dataset *dataset = cursor->dataset;
    if (cursor->position == dataset->count) {
        return TD_OK;
    }
    int64_t number = (int64_t)(td_dataset_number(dataset, START) +
                               (uint64_t)cursor->position * td_dataset_number(dataset, STEP));
    float narrow = (float)number;
    double wide = (double)number;
    const void *data = dataset->dtype == TD_FLOAT32   ? (void *)&narrow
                       : dataset->dtype == TD_FLOAT64 ? (void *)&wide
                                                      : &number; /* whose low bytes come first */
    TD_TRY(td_element_of_scalar(dataset->memory, dataset->dtype, data, out_element));
    cursor->position++;
    return TD_OK;
}

const td_stage td_range_stage = {0, range_configure, range_next};
