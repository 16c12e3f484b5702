/* Ops that look for elements, so that the size of a result depends on the data. */
#include "kernels/cpu/distinct.h"
#include "kernels/cpu/nonzero.h"
#include "kernels/ops/array.h"
#include "kernels/ops/families.h"

#include <inttypes.h>
#include <string.h>

/* ---- Where ---- */

static td_status where_shape(td_kernel *kernel) {
    if (kernel->inputs[0].shape.rank == 0) {
        return td_invalid("a scalar has no coordinates: the input needs an axis");
    }
    kernel->outputs[0].shape.rank = TD_UNKNOWN_SIZE;
    return TD_OK;
}

static td_status where_run(td_kernel *kernel) {
    return td_list_nonzero(kernel, &kernel->inputs[0], 0);
}

/* If every element has a row. */
static double where_cost(const td_kernel *kernel) {
    const td_value *input = &kernel->inputs[0];
    return (double)td_value_count(input) * (2 + 2 * input->shape.rank);
}

/* ---- Unique and ListDiff ---- */

enum { FOUND, POSITIONS };
enum { PROBE_NANOSECONDS = 10 };

static td_status check_searched(const td_kernel *kernel) {
    TD_TRY(td_kernel_expect_rank(kernel, 0, "x", 1));
    int64_t count = td_value_count(&kernel->inputs[0]);
    if (kernel->outputs[POSITIONS].dtype == TD_INT32 && count > INT32_MAX) {
        return td_invalid("int32 cannot number %" PRId64 " elements: ask for int64", count);
    }
    return TD_OK;
}

/* Makes output FOUND the elements of input 0 at the positions. */
static td_status pick(td_kernel *kernel, td_positions positions) {
    const td_value *input = &kernel->inputs[0];
    if (positions.count == td_value_count(input)) {
        td_kernel_forward(kernel, FOUND, input, NULL);
        return TD_OK;
    }
    TD_TRY(td_kernel_allocate(kernel, FOUND, &(td_shape){1, {positions.count}}));
    size_t size = td_dtype_size(input->dtype);
    char *to = td_value_data(&kernel->outputs[FOUND]);
    const char *from = td_value_data(input);
    for (int64_t i = 0; i < positions.count; i++) {
        memcpy(to + i * size, from + positions.items[i] * size, size);
    }
    return TD_OK;
}

static double hashing_cost(const td_kernel *kernel) {
    double cost = 0;
    for (const td_value *input = kernel->inputs; input < kernel->inputs + kernel->input_count;
         input++) {
        cost += PROBE_NANOSECONDS * (double)td_value_count(input);
    }
    return cost;
}

static td_status unique_shape(td_kernel *kernel) {
    kernel->outputs[FOUND].shape.rank = TD_UNKNOWN_SIZE;
    kernel->outputs[POSITIONS].shape = kernel->inputs[0].shape;
    return check_searched(kernel);
}

static td_status unique_run(td_kernel *kernel) {
    td_positions firsts;
    TD_TRY(td_find_distinct(kernel, &kernel->inputs[0], &kernel->outputs[POSITIONS], &firsts));
    return pick(kernel, firsts);
}

static td_status difference_shape(td_kernel *kernel) {
    kernel->outputs[FOUND].shape.rank = TD_UNKNOWN_SIZE;
    kernel->outputs[POSITIONS].shape.rank = TD_UNKNOWN_SIZE;
    TD_TRY(check_searched(kernel));
    return td_kernel_expect_rank(kernel, 1, "y", 1);
}

static td_status difference_run(td_kernel *kernel) {
    td_positions missing;
    TD_TRY(td_find_missing(kernel, &kernel->inputs[0], &kernel->inputs[1], &missing));
    TD_TRY(td_kernel_allocate(kernel, POSITIONS, &(td_shape){1, {missing.count}}));
    TD_TRY(td_array_write_indices(&kernel->outputs[POSITIONS], missing.items));
    return pick(kernel, missing);
}

static const td_op ops[] = {
    {
        .name = "Where",
        .summary = "The coordinates of the elements that are true or not zero, one to a row.",
        .inputs = "input: T",
        .outputs = "index: int64",
        .attrs = "T: real|complex|bool = bool",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = where_shape,
        .run = {where_run},
        .cost = where_cost,
    },
    {
        .name = "Unique",
        .summary = "A vector's distinct elements, in order, and where each element is among them.",
        .inputs = "x: T",
        .outputs = "y: T, idx: out_idx",
        .attrs = "T: real|bool|string, out_idx: index = int32",
        .shape = unique_shape,
        .run = {unique_run},
        .cost = hashing_cost,
    },
    {
        .name = "ListDiff",
        .summary = "The elements of `x` that are not in `y`, in order, and their positions in `x`.",
        .inputs = "x: T, y: T",
        .outputs = "out: T, idx: out_idx",
        .attrs = "T: real|string, out_idx: index = int32",
        .shape = difference_shape,
        .run = {difference_run},
        .cost = hashing_cost,
    },
};

TD_OP_FAMILY(search, "Searching", ops);
