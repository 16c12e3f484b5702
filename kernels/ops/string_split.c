/* Splitting strings into tokens, and joining tokens along axes. */
#include "kernels/ops/families.h"
#include "kernels/ops/record.h"
#include "kernels/primitives/axes.h"

#include <ctype.h>
#include <limits.h>
#include <string.h>

/* ---- StringSplit and StringSplitV2 ---- */

enum { INDICES, TOKENS, DENSE_SHAPE };

/* Goes over the input twice: to count the tokens, and then to store them. */
typedef struct splitter {
    const td_kernel *kernel;
    td_string separator;
    bool is_delimiter[UCHAR_MAX + 1];
    int64_t row, column, count;
    int64_t *indices; /* NULL while counting */
    td_string *tokens;
} splitter;

typedef td_status split_function(splitter *state, const char *at, const char *end);

static td_status emit(splitter *state, const char *start, const char *end) {
    if (state->indices) {
        state->indices[2 * state->count] = state->row;
        state->indices[2 * state->count + 1] = state->column;
        state->tokens[state->count] = (td_string){start, (size_t)(end - start)};
    }
    state->count++;
    state->column++;
    return td_cancel_check(state->kernel->cancel);
}

static td_status split_bytes(splitter *state, const char *at, const char *end) {
    for (; at < end; at++) {
        TD_TRY(emit(state, at, at + 1));
    }
    return TD_OK;
}

static td_status split_at_any(splitter *state, const char *at, const char *end) {
    enum { SKIP_EMPTY };
    if (at == end) {
        return TD_OK;
    }
    for (const char *start = at;; at++) {
        if (at == end || state->is_delimiter[(unsigned char)*at]) {
            TD_TRY(at == start && state->kernel->attrs[SKIP_EMPTY].flag ? TD_OK
                                                                        : emit(state, start, at));
            if (at == end) {
                return TD_OK;
            }
            start = at + 1;
        }
    }
}

static bool may_split(const splitter *state) {
    enum { MAXSPLIT };
    return state->column != state->kernel->attrs[MAXSPLIT].integer;
}

static const char *skip(const char *at, const char *end, bool spaces) {
    while (at < end && (isspace((unsigned char)*at) != 0) == spaces) {
        at++;
    }
    return at;
}

static td_status split_at_spaces(splitter *state, const char *at, const char *end) {
    for (at = may_split(state) ? skip(at, end, true) : at; may_split(state);) {
        if (at == end) {
            return TD_OK;
        }
        const char *stop = skip(at, end, false);
        TD_TRY(emit(state, at, stop));
        at = skip(stop, end, true);
    }
    return emit(state, at, end);
}

static td_status split_at_separator(splitter *state, const char *at, const char *end) {
    td_string separator = state->separator;
    while (may_split(state)) {
        const char *stop = memmem(at, (size_t)(end - at), separator.data, separator.size);
        if (!stop) {
            break;
        }
        TD_TRY(emit(state, at, stop));
        at = stop + separator.size;
    }
    return emit(state, at, end);
}

static td_status split_rows(splitter *state, split_function *split, int64_t *out_widest) {
    const td_value *input = &state->kernel->inputs[0];
    *out_widest = state->count = 0;
    for (state->row = 0; state->row < input->shape.dims[0]; state->row++) {
        td_string text = ((const td_string *)td_value_data(input))[state->row];
        const char *start = text.size ? text.data : "";
        state->column = 0;
        TD_TRY(split(state, start, start + text.size));
        *out_widest = state->column > *out_widest ? state->column : *out_widest;
    }
    return TD_OK;
}

static td_status split_with(td_kernel *kernel, split_function *if_empty, split_function *split) {
    splitter state = {kernel, *(const td_string *)td_value_data(&kernel->inputs[1])};
    for (size_t i = 0; i < state.separator.size; i++) {
        state.is_delimiter[(unsigned char)state.separator.data[i]] = true;
    }
    split = state.separator.size ? split : if_empty;
    int64_t *dims = td_value_data(&kernel->outputs[DENSE_SHAPE]);
    dims[0] = kernel->inputs[0].shape.dims[0];
    TD_TRY(split_rows(&state, split, &dims[1]));
    TD_TRY(td_kernel_allocate(kernel, INDICES, &(td_shape){2, {state.count, 2}}));
    TD_TRY(td_kernel_allocate(kernel, TOKENS, &(td_shape){1, {state.count}}));
    state.indices = td_value_data(&kernel->outputs[INDICES]);
    state.tokens = td_value_data(&kernel->outputs[TOKENS]);
    return split_rows(&state, split, &dims[1]);
}

static td_status split_run(td_kernel *kernel) {
    return split_with(kernel, split_bytes, split_at_any);
}

static td_status split_v2_run(td_kernel *kernel) {
    return split_with(kernel, split_at_spaces, split_at_separator);
}

static td_status split_shape(td_kernel *kernel) {
    kernel->outputs[INDICES].shape.rank = kernel->outputs[TOKENS].shape.rank = TD_UNKNOWN_SIZE;
    kernel->outputs[DENSE_SHAPE].shape = (td_shape){1, {2}};
    TD_TRY(td_kernel_expect_rank(kernel, 0, "input", 1));
    return td_kernel_expect_rank(kernel, 1, "the separator", 0);
}

/* ---- ReduceJoin ---- */

enum { KEEP_DIMS, SEPARATOR };

/* Some axes of the input, the fastest first. */
typedef struct walk {
    td_shape sizes;
    int64_t strides[TD_MAX_RANK];
} walk;

typedef struct joining {
    walk joined, kept;
    td_shape output;
} joining;

static void add_axis(walk *axes, const td_shape *shape, int axis) {
    axes->strides[axes->sizes.rank] = td_shape_span(shape, axis + 1, shape->rank);
    axes->sizes.dims[axes->sizes.rank++] = shape->dims[axis];
}

static int64_t offset_of(const walk *axes, int64_t step) {
    int64_t offset = 0;
    for (int i = 0; i < axes->sizes.rank; i++) {
        offset += step % axes->sizes.dims[i] * axes->strides[i];
        step /= axes->sizes.dims[i];
    }
    return offset;
}

static td_status plan_join(const td_kernel *kernel, joining *out_plan) {
    const td_shape *shape = &kernel->inputs[0].shape;
    *out_plan = (joining){0};
    td_axes seen = 0;
    for (int64_t i = 0, count = td_value_count(&kernel->inputs[1]); i < count; i++) {
        int axis;
        if (td_axis_resolve(td_value_index(&kernel->inputs[1], i), shape->rank, &axis) != TD_OK) {
            return TD_OUT_OF_RANGE; /* as in TensorFlow */
        }
        if (seen >> axis & 1) {
            return td_invalid("axis %d is given twice", axis);
        }
        seen |= 1U << axis;
        add_axis(&out_plan->joined, shape, axis);
    }
    for (int axis = 0, back = shape->rank - 1; axis < shape->rank; axis++, back--) {
        if (!(seen >> back & 1)) {
            add_axis(&out_plan->kept, shape, back);
        }
        bool is_joined = seen >> axis & 1;
        if (!is_joined || kernel->attrs[KEEP_DIMS].flag) {
            TD_TRY(td_shape_append(&out_plan->output, is_joined ? 1 : shape->dims[axis]));
        }
    }
    return TD_OK;
}

static td_status join_shape(td_kernel *kernel) {
    joining plan;
    TD_TRY(plan_join(kernel, &plan));
    kernel->outputs[0].shape = plan.output;
    return TD_OK;
}

static td_status join_run(td_kernel *kernel) {
    joining plan;
    TD_TRY(plan_join(kernel, &plan));
    const td_value *input = &kernel->inputs[0];
    const td_string *parts = td_value_data(input), separator = kernel->attrs[SEPARATOR].text;
    if ((double)td_value_count(input) * (double)separator.size > (double)TD_MAX_COUNT) {
        return td_out_of_memory();
    }
    char *at;
    size_t total = td_record_total_size(input) + (size_t)td_value_count(input) * separator.size;
    TD_TRY(td_kernel_temporary(kernel, (int64_t)total + 1, 1, &at));
    td_string *results = td_value_data(&kernel->outputs[0]);
    int64_t length = td_shape_count(&plan.joined.sizes);
    for (int64_t i = 0, count = td_shape_count(&plan.output); i < count; i++) {
        const char *start = at;
        for (int64_t step = 0, base = offset_of(&plan.kept, i); step < length; step++) {
            TD_TRY(td_cancel_check(kernel->cancel));
            td_string part = parts[base + offset_of(&plan.joined, step)];
            at = mempcpy(at, separator.data, step ? separator.size : 0);
            at = part.size ? mempcpy(at, part.data, part.size) : at;
        }
        results[i] = (td_string){start, (size_t)(at - start)};
    }
    return TD_OK;
}

static double join_cost(const td_kernel *kernel) {
    return td_record_cost(kernel) + (double)td_value_count(&kernel->outputs[0]) +
           (double)td_value_count(&kernel->inputs[0]) * (double)kernel->attrs[SEPARATOR].text.size;
}

#define SPARSE_TOKENS "indices: int64, values: string, shape: int64"

static const td_op ops[] = {
    {
        .name = "StringSplit",
        .summary = "A sparse matrix of the tokens between any of the delimiter's bytes, or with no "
                   "delimiter, of single bytes.",
        .inputs = "input: string, delimiter: string",
        .outputs = SPARSE_TOKENS,
        .attrs = "skip_empty: bool = true",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = split_shape,
        .run = {split_run},
        .cost = td_record_cost,
    },
    {
        .name = "StringSplitV2",
        .summary = "A sparse matrix of the tokens between copies of `sep`, or with none, between "
                   "runs of white space.",
        .inputs = "input: string, sep: string",
        .outputs = SPARSE_TOKENS,
        .attrs = "maxsplit: int = -1",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = split_shape,
        .run = {split_v2_run},
        .cost = td_record_cost,
    },
    {
        .name = "ReduceJoin",
        .summary = "Joins strings along axes, in the order in which those are given.",
        .inputs = "inputs: string, reduction_indices: host int32",
        .outputs = "output: string",
        .attrs = "keep_dims: bool = false, separator: string = \"\"",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = join_shape,
        .run = {join_run},
        .cost = join_cost,
    },
};

TD_OP_FAMILY(string_split, "Splitting and joining strings", ops);
