/* What it takes to pad a ragged tensor, which is flat values and the partitions that cut them into
 * rows: counting the rows' lengths, and laying the rows out. */
#include "kernels/ops/array.h"
#include "kernels/ops/families.h"

#include <inttypes.h>
#include <string.h>

/* ---- DenseBincount ---- */

enum { NUMBERS, BIN_COUNT, WEIGHTS };
enum { BINARY_OUTPUT };
enum { COUNT_NANOSECONDS = 8 };

static td_status count_shape(td_kernel *kernel) {
    const td_shape *numbers = &kernel->inputs[NUMBERS].shape;
    const td_value *weights = &kernel->inputs[WEIGHTS];
    int64_t size;
    TD_TRY(td_kernel_read_scalar(kernel, BIN_COUNT, "size", &size));
    if (size < 0) {
        return td_invalid("size must not be negative, but is %" PRId64, size);
    }
    if (numbers->rank > 2) {
        return td_invalid("input must have rank 2 at most, not %d", numbers->rank);
    }
    if (td_value_count(weights) > 0 && !td_shape_equal(&weights->shape, numbers)) {
        return td_invalid("weights must be empty or have shape %s, not %s",
                          td_shape_text(numbers).text, td_shape_text(&weights->shape).text);
    }
    kernel->outputs[0].shape =
        numbers->rank == 2 ? (td_shape){2, {numbers->dims[0], size}} : (td_shape){1, {size}};
    return TD_OK;
}

/* Integers are added as unsigned, so that they wrap. */
static void add_to_bin(const td_kernel *kernel, int64_t bin, int64_t element) {
    void *bins = td_value_data(&kernel->outputs[0]);
    const td_value *given = &kernel->inputs[WEIGHTS];
    const void *weights = td_value_count(given) > 0 ? td_value_data(given) : NULL;
    bool is_binary = kernel->attrs[BINARY_OUTPUT].flag;
#define ADD(type)                                                                                  \
    ((type *)bins)[bin] =                                                                          \
        is_binary ? 1 : ((type *)bins)[bin] + (weights ? ((const type *)weights)[element] : 1)
    switch (given->dtype) {
    case TD_INT32:
        ADD(uint32_t);
        break;
    case TD_INT64:
        ADD(uint64_t);
        break;
    case TD_FLOAT32:
        ADD(float);
        break;
    default:
        ADD(double);
    }
#undef ADD
}

static td_status count_run(td_kernel *kernel) {
    const td_value *numbers = &kernel->inputs[NUMBERS];
    int64_t size = td_value_index(&kernel->inputs[BIN_COUNT], 0), count = td_value_count(numbers);
    int64_t row_length = numbers->shape.rank == 2 ? numbers->shape.dims[1] : count;
    TD_TRY(td_fill_value(kernel, &kernel->outputs[0], td_zero_element));
    for (int64_t i = 0; i < count; i++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        int64_t number = td_value_index(numbers, i);
        if (number < 0) {
            return td_invalid("input must not be negative, but has %" PRId64, number);
        }
        if (number < size) {
            add_to_bin(kernel, i / row_length * size + number, i);
        }
    }
    return TD_OK;
}

static double count_cost(const td_kernel *kernel) {
    return (double)td_value_count(&kernel->inputs[NUMBERS]) * COUNT_NANOSECONDS +
           (double)td_value_count(&kernel->outputs[0]);
}

/* ---- RaggedTensorToTensor ---- */

enum { SHAPE, VALUES, DEFAULT_VALUE, FIRST_PARTITION };
enum { ROW_PARTITION_TYPES };
enum { CUT_OFF = -1 };

/* The items along one axis: the rows of the next partition, or else the values. */
typedef struct level {
    int64_t count;
    int64_t *places; /* at first the row of each item, and later its place in the output */
} level;

typedef struct padding {
    td_kernel *kernel;
    level levels[TD_MAX_RANK]; /* the first has no places, since it has no rows */
    td_shape ragged;           /* the output's sizes, with an axis for each level */
} padding;

static bool partition_is(const td_kernel *kernel, size_t partition, const char *type) {
    return strcmp(kernel->attrs[ROW_PARTITION_TYPES].list.items[partition].text.data, type) == 0;
}

static td_status allocate_level(td_kernel *kernel, int64_t count, level *out_level) {
    out_level->count = count;
    return td_kernel_temporary(kernel, count, sizeof *out_level->places,
                               (void *)&out_level->places);
}

static td_status read_row_ids(td_kernel *kernel, const td_value *ids, int64_t rows,
                              level *out_level) {
    TD_TRY(allocate_level(kernel, td_value_count(ids), out_level));
    for (int64_t i = 0, last = 0; i < out_level->count; last = out_level->places[i++]) {
        TD_TRY(td_cancel_check(kernel->cancel));
        out_level->places[i] = td_value_index(ids, i);
        if (out_level->places[i] < last || out_level->places[i] >= rows) {
            return td_invalid("row ids must be sorted, and name one of %" PRId64 " rows", rows);
        }
    }
    return TD_OK;
}

static td_status read_row_splits(td_kernel *kernel, const td_value *splits, int64_t rows,
                                 level *out_level) {
    bool is_valid = td_value_count(splits) == rows + 1 && td_value_index(splits, 0) == 0;
    for (int64_t row = 0; is_valid && row < rows; row++) {
        is_valid = td_value_index(splits, row) <= td_value_index(splits, row + 1);
    }
    if (!is_valid) {
        return td_invalid("the splits of %" PRId64 " rows must be one more, sorted from 0", rows);
    }
    TD_TRY(allocate_level(kernel, td_value_index(splits, rows), out_level));
    for (int64_t i = 0, row = 0; i < out_level->count; i++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        while (td_value_index(splits, row + 1) == i) {
            row++;
        }
        out_level->places[i] = row;
    }
    return TD_OK;
}

static int64_t longest_row(const level *items) {
    int64_t longest = 0;
    for (int64_t i = 0, length = 0; i < items->count; i++) {
        length = i > 0 && items->places[i] == items->places[i - 1] ? length + 1 : 1;
        longest = length > longest ? length : longest;
    }
    return longest;
}

static td_status read_partition(padding *job, size_t partition) {
    td_kernel *kernel = job->kernel;
    int input = FIRST_PARTITION + (int)partition;
    bool has_splits = partition_is(kernel, partition, "ROW_SPLITS");
    if (!has_splits && !partition_is(kernel, partition, "VALUE_ROWIDS")) {
        return td_invalid("partition %zu must be ROW_SPLITS or VALUE_ROWIDS", partition);
    }
    TD_TRY(td_kernel_expect_rank(kernel, input, "a partition", 1));
    TD_TRY(td_shape_append(&job->ragged, 0));
    int axis = job->ragged.rank - 1;
    TD_TRY((has_splits ? read_row_splits : read_row_ids)(
        kernel, &kernel->inputs[input], job->levels[axis - 1].count, &job->levels[axis]));
    job->ragged.dims[axis] = longest_row(&job->levels[axis]);
    return TD_OK;
}

static td_status read_partitions(padding *job) {
    const td_kernel *kernel = job->kernel;
    size_t count = (size_t)kernel->input_count - FIRST_PARTITION;
    if (kernel->attrs[ROW_PARTITION_TYPES].list.count != count) {
        return td_invalid("row_partition_types must have a type for each of %zu partitions", count);
    }
    bool is_counted = partition_is(kernel, 0, "FIRST_DIM_SIZE");
    int64_t rows = td_value_count(&kernel->inputs[FIRST_PARTITION]) - 1;
    TD_TRY(is_counted ? td_kernel_read_scalar(kernel, FIRST_PARTITION, "the number of rows", &rows)
                      : TD_OK);
    if (rows < 0 || rows > TD_MAX_COUNT ||
        (is_counted ? count == 1 : !partition_is(kernel, 0, "ROW_SPLITS"))) {
        return td_invalid("the partitions must start with row splits, or with a number of rows "
                          "and another partition");
    }
    job->levels[0].count = rows;
    job->ragged = (td_shape){1, {rows}};
    for (size_t partition = is_counted; partition < count; partition++) {
        TD_TRY(read_partition(job, partition));
    }
    return TD_OK;
}

/* The wanted shape may pad or cut the ragged axes. Those within a value must stay as they are. */
static td_status choose_shape(padding *job, td_shape *out_shape) {
    const td_kernel *kernel = job->kernel;
    const td_shape *values = &kernel->inputs[VALUES].shape;
    int64_t count = job->levels[job->ragged.rank - 1].count;
    if (values->rank == 0 || values->dims[0] != count) {
        return td_invalid("the partitions are for %" PRId64 " values, not for a tensor of shape %s",
                          count, td_shape_text(values).text);
    }
    *out_shape = job->ragged;
    for (int axis = 1; axis < values->rank; axis++) {
        TD_TRY(td_shape_append(out_shape, values->dims[axis]));
    }
    if (kernel->inputs[SHAPE].shape.rank == 0 &&
        td_value_index(&kernel->inputs[SHAPE], 0) == TD_UNKNOWN_SIZE) {
        return TD_OK;
    }
    td_shape wanted;
    TD_TRY(td_kernel_read_vector(kernel, SHAPE, "a shape other than -1", &wanted));
    for (int axis = 0; axis < wanted.rank && axis < job->ragged.rank; axis++) {
        if (wanted.dims[axis] >= 0) {
            out_shape->dims[axis] = job->ragged.dims[axis] = wanted.dims[axis];
        }
    }
    return td_shape_matches(out_shape, &wanted)
               ? TD_OK
               : td_invalid("values of shape %s cannot be padded to %s", td_shape_text(values).text,
                            td_shape_text(&wanted).text);
}

static td_status check_default(const td_kernel *kernel) {
    const td_shape *given = &kernel->inputs[DEFAULT_VALUE].shape;
    const td_shape *values = &kernel->inputs[VALUES].shape;
    return given->rank < values->rank && td_array_stretches_to(given, values)
               ? TD_OK
               : td_invalid("a default_value of shape %s cannot stand for one of the values, %s",
                            td_shape_text(given).text, td_shape_text(values).text);
}

/* Needs the places of the level above. */
static void find_places(padding *job, int axis) {
    level *items = &job->levels[axis];
    const int64_t *sizes = job->ragged.dims;
    for (int64_t i = 0, last_row = -1, column = 0; i < items->count; i++) {
        int64_t row = items->places[i];
        int64_t start = axis > 1 ? items[-1].places[row] : row < sizes[0] ? row : CUT_OFF;
        column = row == last_row ? column + 1 : 0;
        last_row = row;
        items->places[i] =
            start == CUT_OFF || column >= sizes[axis] ? CUT_OFF : start * sizes[axis] + column;
    }
}

static td_status lay_out(padding *job) {
    td_kernel *kernel = job->kernel;
    const td_value *output = &kernel->outputs[0];
    td_layout defaults;
    td_layout_init_broadcast(&defaults, &kernel->inputs[DEFAULT_VALUE], output->shape.rank);
    TD_TRY(td_array_copy_to_output(kernel, &defaults));
    for (int axis = 1; axis < job->ragged.rank; axis++) {
        find_places(job, axis);
    }
    const level *items = &job->levels[job->ragged.rank - 1];
    const char *values = td_value_data(&kernel->inputs[VALUES]);
    size_t size = td_value_size(output) / td_shape_count(&job->ragged);
    for (int64_t i = 0; i < items->count; i++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        if (items->places[i] != CUT_OFF) {
            memcpy((char *)td_value_data(output) + items->places[i] * size, values + i * size,
                   size);
        }
    }
    return TD_OK;
}

static td_status pad_shape(td_kernel *kernel) {
    kernel->outputs[0].shape.rank = TD_UNKNOWN_SIZE;
    return check_default(kernel);
}

static td_status pad_run(td_kernel *kernel) {
    padding job = {kernel};
    td_shape shape;
    TD_TRY(read_partitions(&job));
    TD_TRY(choose_shape(&job, &shape));
    TD_TRY(td_shape_check(&shape));
    TD_TRY(td_kernel_allocate(kernel, 0, &shape));
    return td_shape_count(&shape) > 0 ? lay_out(&job) : TD_OK;
}

static const td_op ops[] = {
    {
        .name = "DenseBincount",
        .summary = "How often each number below `size` occurs, or the sum of its weights; for a "
                   "matrix, in each row.",
        .inputs = "input: Tidx, size: host Tidx, weights: T",
        .outputs = "output: T",
        .attrs = "binary_output: bool = false, Tidx: index, T: int32|int64|float32|float64",
        .shape = count_shape,
        .run = {count_run},
        .cost = count_cost,
    },
    {
        .name = "RaggedTensorToTensor",
        .summary =
            "A ragged tensor, padded or cut to a shape in which -1 is the longest row's size.",
        .inputs = "shape: host Tshape, values: T, default_value: T, "
                  "row_partition_tensors: host num_row_partition_tensors * Tindex",
        .outputs = "result: T",
        .attrs = "row_partition_types: list of string, T: any, Tindex: index, Tshape: index, "
                 "num_row_partition_tensors: int",
        .shape = pad_shape,
        .run = {pad_run},
        .cost = td_cost_blocking,
    },
};

TD_OP_FAMILY(ragged, "Ragged tensors", ops);
