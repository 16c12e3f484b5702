#include "kernels/primitives/segments.h"

#include "kernels/cpu/fold.h"
#include "kernels/primitives/place.h"
#include "kernels/primitives/strided.h"

#include <float.h>
#include <math.h>

/* Room for an element of any dtype that arithmetic is done in. */
typedef union element {
    double real;
    int64_t integer;
} element;

static int64_t width_of(const td_array *array) {
    return td_shape_span(array->shape, 1, array->shape->rank);
}

static td_status fill(const td_kernel *kernel, const td_array *array, const void *value) {
    return td_strided_fill(kernel, td_dtype_size(array->stored), 1,
                           (int64_t[]){td_shape_count(array->shape)},
                           &(td_layout){array->data, 0, {1}}, value);
}

/* Gives the array new storage, in its computed dtype. */
static td_status use_temporary(td_kernel *kernel, td_array *array) {
    array->stored = array->computed;
    return td_kernel_temporary(kernel, td_shape_count(array->shape), td_dtype_size(array->stored),
                               &array->data);
}

/* Where the totals for `output` add up. */
static td_status make_totals(td_kernel *kernel, const td_array *output, td_array *out_totals) {
    *out_totals = *output;
    return output->stored == output->computed ? TD_OK : use_temporary(kernel, out_totals);
}

static td_status store_totals(const td_kernel *kernel, const td_array *totals,
                              const td_array *output) {
    if (totals->data == output->data) {
        return TD_OK;
    }
    td_mapping map = {TD_FORMULA_identity, 1, .operands = {*totals}, .result = *output};
    return td_mapping_run(&map, kernel);
}

/* Gives `divisors`, which has an element for each segment, its data. */
static td_status find_divisors(td_kernel *kernel, const td_segments *segments, td_array *divisors) {
    int64_t count = td_shape_count(divisors->shape);
    double *sizes;
    TD_TRY(td_kernel_host_temporary(kernel, count, sizeof *sizes, &sizes));
    for (int64_t i = 0; i < count; i++) {
        TD_TRY(td_row_check_cancel(kernel, i));
        sizes[i] = 0;
    }
    for (int64_t i = 0; i < segments->ids.count; i++) {
        sizes[segments->ids.rows[i]]++;
    }
    for (int64_t i = 0; i < count; i++) {
        sizes[i] = sizes[i] == 0 ? 1 : segments->divisor == TD_BY_COUNT ? sizes[i] : sqrt(sizes[i]);
    }
    TD_TRY(
        td_kernel_host_temporary(kernel, count, td_dtype_size(divisors->stored), &divisors->data));
    td_convert(divisors->data, divisors->stored, sizes, TD_FLOAT64, count);
    return td_array_place(kernel, divisors);
}

/* Divides each row by what its segment calls for. */
static td_status divide_rows(td_kernel *kernel, const td_segments *segments, const td_array *rows,
                             const td_array *quotients) {
    int64_t count = rows->shape->dims[0];
    td_shape matrix = {2, {count, width_of(rows)}}, column = {2, {count, 1}};
    td_array divisors = {NULL, &column, rows->computed, rows->computed};
    TD_TRY(find_divisors(kernel, segments, &divisors));
    td_mapping map = {TD_FORMULA_divide, 2, .operands = {*rows, divisors}, .result = *quotients};
    map.operands[0].shape = map.result.shape = &matrix;
    return td_mapping_run(&map, kernel);
}

static double greatest_finite(td_dtype dtype) {
    static const double limits[TD_DTYPE_LIMIT] = {[TD_FLOAT16] = 0x1.ffcp15,
                                                  [TD_BFLOAT16] = 0x1.fep127,
                                                  [TD_FLOAT32] = FLT_MAX,
                                                  [TD_FLOAT64] = DBL_MAX};
    return limits[dtype];
}

/* Sets the rows of the segments that have any members. */
static td_status fill_occupied(td_kernel *kernel, const td_row_list *sorted, const td_array *totals,
                               element *value) {
    td_scatter scatter = {TD_FORMULA_replace,
                          *totals,
                          {value, &(td_shape){0}, totals->stored, totals->stored},
                          width_of(totals)};
    td_row_list *distinct = &scatter.targets;
    int64_t most = sorted->count < totals->shape->dims[0] ? sorted->count : totals->shape->dims[0];
    TD_TRY(td_kernel_host_temporary(kernel, most, sizeof(int64_t), &distinct->rows));
    for (int64_t i = 0; i < sorted->count; i++) {
        if (i == 0 || sorted->rows[i] != sorted->rows[i - 1]) {
            distinct->rows[distinct->count++] = sorted->rows[i];
        }
    }
    TD_TRY(td_array_place(kernel, &scatter.from));
    return td_scatter_run(&scatter, kernel);
}

static td_status start_totals(td_kernel *kernel, const td_segments *segments, td_dtype dtype,
                              const td_array *totals) {
    td_formula formula = segments->formula;
    bool is_extreme = formula == TD_FORMULA_maximum || formula == TD_FORMULA_minimum;
    element start;
    td_fold_rows(formula, totals->computed, &start, td_zero_element, 1, 0);
    if (is_extreme && segments->is_sorted) {
        TD_TRY(fill(kernel, totals, td_zero_element));
        return fill_occupied(kernel, &segments->ids, totals, &start);
    }
    if (is_extreme && td_dtype_in(dtype, TD_FLOATS)) {
        double limit = greatest_finite(dtype) * (formula == TD_FORMULA_maximum ? -1 : 1);
        td_convert(&start, totals->computed, &limit, TD_FLOAT64, 1);
    }
    return fill(kernel, totals, &start);
}

td_status td_segments_reduce(td_kernel *kernel, const td_segments *segments, const td_value *data,
                             td_value *output) {
    if (td_value_count(output) == 0) {
        return TD_OK;
    }
    td_array result = td_array_computed(output);
    td_scatter scatter = {
        segments->formula,        .from = td_array_computed(data), .width = width_of(&result),
        .targets = segments->ids, .sources = segments->sources,    .may_regroup = true};
    if (segments->divisor != TD_UNDIVIDED && td_dtype_in(data->dtype, TD_INTEGERS)) {
        /* A mean fits the dtype even if the sum and the count do not. */
        result.computed = scatter.from.computed = data->dtype == TD_UINT64 ? TD_UINT64 : TD_INT64;
    }
    TD_TRY(make_totals(kernel, &result, &scatter.to));
    TD_TRY(start_totals(kernel, segments, data->dtype, &scatter.to));
    TD_TRY(td_scatter_run(&scatter, kernel));
    return segments->divisor == TD_UNDIVIDED ? store_totals(kernel, &scatter.to, &result)
                                             : divide_rows(kernel, segments, &scatter.to, &result);
}

td_status td_segments_spread(td_kernel *kernel, const td_segments *segments, const td_value *data,
                             td_value *output) {
    if (td_value_count(output) == 0) {
        return TD_OK;
    }
    td_array result = td_array_computed(output), rows = td_array_computed(data);
    td_scatter scatter = {TD_FORMULA_add,
                          .from = rows,
                          .width = width_of(&result),
                          .targets = {segments->sources, segments->ids.count},
                          .sources = segments->ids.rows,
                          .may_regroup = true};
    if (segments->divisor != TD_UNDIVIDED) {
        TD_TRY(use_temporary(kernel, &scatter.from));
        TD_TRY(divide_rows(kernel, segments, &rows, &scatter.from));
    }
    TD_TRY(make_totals(kernel, &result, &scatter.to));
    TD_TRY(fill(kernel, &scatter.to, td_zero_element));
    TD_TRY(td_scatter_run(&scatter, kernel));
    return store_totals(kernel, &scatter.to, &result);
}
