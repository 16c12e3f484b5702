/* Between dense tensors and sparse ones, which are indices, values and a shape. */
#include "kernels/cpu/convert.h"
#include "kernels/ops/families.h"
#include "kernels/ops/record.h"
#include "kernels/primitives/strided.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* ---- SparseToDense ---- */

enum { INDICES, OUTPUT_SHAPE, VALUES, DEFAULT_VALUE };
enum { VALIDATE_INDICES };

static int64_t count_entries(const td_kernel *kernel) {
    const td_shape *indices = &kernel->inputs[INDICES].shape;
    return indices->rank ? indices->dims[0] : 1;
}

static td_status densify_shape(td_kernel *kernel) {
    const td_shape *indices = &kernel->inputs[INDICES].shape;
    const td_shape *values = &kernel->inputs[VALUES].shape;
    td_shape *dense = &kernel->outputs[0].shape;
    TD_TRY(td_kernel_read_shape(kernel, OUTPUT_SHAPE, "output_shape", dense));
    if (indices->rank > 2 || (indices->rank == 2 ? indices->dims[1] : 1) != dense->rank) {
        return td_invalid("sparse_indices of shape %s do not index a tensor of shape %s",
                          td_shape_text(indices).text, td_shape_text(dense).text);
    }
    if (values->rank && !td_shape_equal(values, &(td_shape){1, {count_entries(kernel)}})) {
        return td_invalid("sparse_values must be a scalar or have shape [%" PRId64 "], not %s",
                          count_entries(kernel), td_shape_text(values).text);
    }
    return td_kernel_expect_rank(kernel, DEFAULT_VALUE, "default_value", 0);
}

static td_status locate(const td_kernel *kernel, int64_t entry, int64_t *out_offset) {
    const td_shape *dense = &kernel->outputs[0].shape;
    *out_offset = 0;
    for (int axis = 0; axis < dense->rank; axis++) {
        int64_t index = td_value_index(&kernel->inputs[INDICES], entry * dense->rank + axis);
        if (index < 0 || index >= dense->dims[axis]) {
            return td_invalid("indices[%" PRId64 "] is out of bounds: it has %" PRId64
                              " on axis %d of %s",
                              entry, index, axis, td_shape_text(dense).text);
        }
        *out_offset = *out_offset * dense->dims[axis] + index;
    }
    return TD_OK;
}

static td_status densify_run(td_kernel *kernel) {
    const td_value *values = &kernel->inputs[VALUES];
    size_t width = td_dtype_size(values->dtype), step = values->shape.rank ? width : 0;
    char *out = td_value_data(&kernel->outputs[0]);
    TD_TRY(td_spread_over_value(kernel, &kernel->outputs[0], &kernel->inputs[DEFAULT_VALUE]));
    for (int64_t i = 0, count = count_entries(kernel), offset, last = -1; i < count; i++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        TD_TRY(locate(kernel, i, &offset));
        if (kernel->attrs[VALIDATE_INDICES].flag && offset <= last) {
            return td_invalid("indices[%" PRId64 "] is %s", i,
                              offset == last ? "repeated" : "out of order");
        }
        memcpy(out + offset * width, (const char *)td_value_data(values) + i * step, width);
        last = offset;
    }
    return TD_OK;
}

/* Indices of rank 2 with no columns have rows without limit, and no elements. */
static double densify_cost(const td_kernel *kernel) {
    const td_value *dense = &kernel->outputs[0];
    return (double)td_value_count(dense) + (double)count_entries(kernel) * (dense->shape.rank + 8);
}

/* ---- DenseToDenseSetOperation ---- */

enum { RESULT_INDICES, RESULT_VALUES, RESULT_SHAPE };
enum { SET_OPERATION };
enum { ONLY_IN_A = 1, ONLY_IN_B = 2, IN_BOTH = 4 };
enum { SORT_NANOSECONDS = 100 }; /* for each element */

static td_status parse_operation(const td_kernel *kernel, int *out_kept) {
    static const struct {
        const char *name;
        int kept;
    } operations[] = {{"a-b", ONLY_IN_A},
                      {"b-a", ONLY_IN_B},
                      {"intersection", IN_BOTH},
                      {"union", ONLY_IN_A | ONLY_IN_B | IN_BOTH}};
    td_string name = kernel->attrs[SET_OPERATION].text;
    for (size_t i = 0; i < sizeof operations / sizeof *operations; i++) {
        if (strcasecmp(name.data, operations[i].name) == 0) {
            *out_kept = operations[i].kept;
            return TD_OK;
        }
    }
    return td_invalid("set_operation must be a-b, b-a, intersection or union, not \"%s\"",
                      td_record_quote(name).text);
}

static td_status sets_shape(td_kernel *kernel) {
    const td_shape *a = &kernel->inputs[0].shape, *b = &kernel->inputs[1].shape;
    if (a->rank < 2 || a->rank != b->rank ||
        memcmp(a->dims, b->dims, (a->rank - 1) * sizeof *a->dims) != 0) {
        return td_invalid("the sets must have rank 2 or more, and differ only in their last axis, "
                          "but are %s and %s",
                          td_shape_text(a).text, td_shape_text(b).text);
    }
    kernel->outputs[RESULT_INDICES].shape.rank = TD_UNKNOWN_SIZE;
    kernel->outputs[RESULT_VALUES].shape.rank = TD_UNKNOWN_SIZE;
    kernel->outputs[RESULT_SHAPE].shape = (td_shape){1, {a->rank}};
    return TD_OK;
}

static int compare_numbers(const void *a, const void *b) {
    int64_t x = *(const int64_t *)a, y = *(const int64_t *)b;
    return (x > y) - (x < y);
}

/* Members are strings, or integers widened to int64. */
typedef struct combination {
    int kept;
    size_t width;
    int (*compare)(const void *a, const void *b);
    char *sets[2], *members;
    int64_t sizes[2], count;
    int64_t *groups; /* of each member of the result */
} combination;

static void combine(combination *state, int64_t group) {
    char *at[2], *end[2];
    for (int i = 0; i < 2; i++) {
        at[i] = state->sets[i] + group * state->sizes[i] * state->width;
        end[i] = at[i] + state->sizes[i] * state->width;
        qsort(at[i], (size_t)state->sizes[i], state->width, state->compare);
    }
    while (at[0] < end[0] || at[1] < end[1]) {
        int order = at[0] == end[0] ? 1 : at[1] == end[1] ? -1 : state->compare(at[0], at[1]);
        const char *least = at[order > 0];
        if (state->kept & (order < 0 ? ONLY_IN_A : order > 0 ? ONLY_IN_B : IN_BOTH)) {
            memcpy(state->members + state->count * state->width, least, state->width);
            state->groups[state->count++] = group;
        }
        for (int i = 0; i < 2; i++) {
            while (at[i] < end[i] && state->compare(at[i], least) == 0) {
                at[i] += state->width;
            }
        }
    }
}

static void write_indices(const td_kernel *kernel, const combination *state) {
    const td_shape *shape = &kernel->inputs[0].shape;
    int last = shape->rank - 1;
    int64_t *index = td_value_data(&kernel->outputs[RESULT_INDICES]), widest = 0;
    for (int64_t i = 0, place = 0; i < state->count; i++, index += shape->rank) {
        int64_t group = state->groups[i];
        place = i > 0 && group == state->groups[i - 1] ? place + 1 : 0;
        widest = place < widest ? widest : place + 1;
        index[last] = place;
        for (int axis = last - 1; axis >= 0; axis--) {
            index[axis] = group % shape->dims[axis];
            group /= shape->dims[axis];
        }
    }
    int64_t *dims = td_value_data(&kernel->outputs[RESULT_SHAPE]);
    memcpy(dims, shape->dims, last * sizeof *dims);
    dims[last] = widest;
}

static td_status sets_run(td_kernel *kernel) {
    const td_value *inputs = kernel->inputs;
    td_dtype dtype = inputs[0].dtype, wide = dtype == TD_STRING ? TD_STRING : TD_INT64;
    combination state = {.width = td_dtype_size(wide),
                         .compare = wide == TD_STRING ? td_record_compare_bytes : compare_numbers};
    TD_TRY(parse_operation(kernel, &state.kept));
    int rank = inputs[0].shape.rank;
    for (int i = 0; i < 2; i++) {
        TD_TRY(
            td_kernel_temporary(kernel, td_value_count(&inputs[i]), state.width, &state.sets[i]));
        td_convert(state.sets[i], wide, td_value_data(&inputs[i]), dtype,
                   td_value_count(&inputs[i]));
        state.sizes[i] = inputs[i].shape.dims[rank - 1];
    }
    int64_t total = td_value_count(&inputs[0]) + td_value_count(&inputs[1]);
    TD_TRY(td_kernel_temporary(kernel, total, state.width, &state.members));
    TD_TRY(td_kernel_temporary(kernel, total, sizeof *state.groups, &state.groups));
    int64_t groups = total ? td_shape_span(&inputs[0].shape, 0, rank - 1) : 0;
    for (int64_t group = 0; group < groups; group++) {
        TD_TRY(td_cancel_check(kernel->cancel));
        combine(&state, group);
    }
    TD_TRY(td_kernel_allocate(kernel, RESULT_INDICES, &(td_shape){2, {state.count, rank}}));
    TD_TRY(td_kernel_allocate(kernel, RESULT_VALUES, &(td_shape){1, {state.count}}));
    td_convert(td_value_data(&kernel->outputs[RESULT_VALUES]), dtype, state.members, wide,
               state.count);
    write_indices(kernel, &state);
    return TD_OK;
}

static double sets_cost(const td_kernel *kernel) {
    const td_value *inputs = kernel->inputs;
    return td_record_cost(kernel) +
           (double)(td_value_count(&inputs[0]) + td_value_count(&inputs[1])) * SORT_NANOSECONDS;
}

static const td_op ops[] = {
    {
        .name = "SparseToDense",
        .summary = "A tensor of a default value, with other values at some indices.",
        .inputs = "sparse_indices: host Tindices, output_shape: host Tindices, sparse_values: T, "
                  "default_value: T",
        .outputs = "dense: T",
        .attrs = "validate_indices: bool = true, T: any, Tindices: index",
        .shape = densify_shape,
        .run = {densify_run},
        .cost = densify_cost,
    },
    {
        .name = "DenseToDenseSetOperation",
        .summary = "The a-b, b-a, intersection or union of the sets along two tensors' last axes, "
                   "sorted, as a sparse tensor.",
        .inputs = "set1: T, set2: T",
        .outputs = "result_indices: int64, result_values: T, result_shape: int64",
        .attrs = "set_operation: string, T: uint8|uint16|signed|string",
        .flags = TD_OP_STOPS_GRADIENT,
        .shape = sets_shape,
        .run = {sets_run},
        .cost = sets_cost,
    },
};

TD_OP_FAMILY(sparse, "Sparse tensors", ops);
