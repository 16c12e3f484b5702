#include "kernels/cpu/gradient_sum.h"

#include "kernels/cpu/row_order.h"
#include "kernels/primitives/rows.h"

#include <string.h>

/* The last chance to be cancelled: what follows must not stop halfway. */
static td_status commit(td_kernel *kernel) {
    TD_TRY(td_cancel_check(kernel->cancel));
    kernel->cancel = NULL;
    return TD_OK;
}

/* out_result = formula(x, y). It takes the place of `donor`, which has the shape of `x`, if nothing
 * else shares that. */
static td_status combine(td_kernel *kernel, td_formula formula, const td_value *x, td_array y,
                         const td_value *donor, td_value *out_result) {
    td_value result;
    if (td_buffer_is_exclusive(donor->buffer)) {
        TD_TRY(commit(kernel));
        result = td_value_share(donor);
    } else {
        TD_TRY(td_value_init(&result, kernel->device->host_memory, x->dtype, &x->shape));
    }
    td_mapping map = {formula, 2, {td_array_computed(x), y}, td_array_computed(&result)};
    td_status status = td_cpu_map(&map, kernel);
    if (status == TD_OK) {
        *out_result = td_value_take(&result);
    }
    td_value_deinit(&result);
    return status;
}

/* ---- Dense ---- */

td_status td_dense_sum_add(td_kernel *kernel, td_gradient_sum *sum, const td_value *gradient) {
    td_value total;
    if (sum->count == 0) {
        total = td_value_share(gradient);
    } else {
        const td_value *held = &sum->values;
        TD_TRY(combine(kernel, TD_FORMULA_add, held, td_array_computed(gradient),
                       td_buffer_is_exclusive(held->buffer) ? held : gradient, &total));
    }
    td_value_deinit(&sum->values);
    sum->values = total;
    sum->count++;
    return TD_OK;
}

td_status td_dense_sum_take(td_kernel *kernel, const td_gradient_sum *sum, bool is_mean,
                            td_value *out_values) {
    const td_value *held = &sum->values;
    if (!is_mean || sum->count == 1) {
        *out_values = td_value_share(held);
        return TD_OK;
    }
    td_array divisor = td_array_scalar(&sum->count, TD_INT64, td_compute_dtype(held->dtype));
    return combine(kernel, TD_FORMULA_divide, held, divisor, held, out_values);
}

/* ---- Sparse ---- */

static int64_t width_of(const td_value *rows) {
    return td_shape_span(&rows->shape, 1, rows->shape.rank);
}

/* Gives the sum a buffer of its own, with rows like `like`'s for all that its index names. The
 * first `kept` stay, and the new ones are zero. */
static td_status make_room(td_kernel *kernel, td_gradient_sum *sum, const td_value *like,
                           int64_t kept) {
    td_value *held = &sum->values;
    size_t row_size = (size_t)width_of(like) * td_dtype_size(like->dtype);
    int64_t needed = sum->index.count, room = td_value_is_empty(held) ? 0 : held->shape.dims[0];
    if (needed > room || td_value_is_empty(held) || !td_buffer_is_exclusive(held->buffer)) {
        td_value grown;
        td_shape shape = like->shape;
        shape.dims[0] = needed > room && needed < 2 * room ? 2 * room : needed;
        TD_TRY(td_value_init(&grown, kernel->device->host_memory, like->dtype, &shape));
        if (!td_value_is_empty(held)) {
            memcpy(td_value_data(&grown), td_value_data(held), kept * row_size);
        }
        td_value_deinit(held);
        *held = grown;
    }
    memset((char *)td_value_data(held) + kept * row_size, 0, (needed - kept) * row_size);
    return TD_OK;
}

/* The list holds numbers of the index, of which those from `kept` on are new. */
static td_status add_rows(td_kernel *kernel, td_gradient_sum *sum, const td_row_list *numbers,
                          const td_value *values, int64_t kept) {
    if (kept == 0 && sum->index.count == numbers->count) { /* so they are 0, 1, 2, ... */
        td_value_deinit(&sum->values);
        sum->values = td_value_share(values);
        return TD_OK;
    }
    TD_TRY(commit(kernel));
    TD_TRY(make_room(kernel, sum, values, kept));
    td_scatter scatter = {TD_FORMULA_add, td_array_computed(&sum->values),
                          td_array_computed(values), width_of(values), *numbers};
    return td_cpu_scatter(&scatter, kernel);
}

static td_status number_rows(const td_kernel *kernel, td_row_index *index,
                             const td_row_list *list) {
    enum { BATCH = 1 << 16 }; /* a few milliseconds */
    for (int64_t done = 0; done < list->count; done += BATCH) {
        int64_t count = list->count - done < BATCH ? list->count - done : BATCH;
        TD_TRY(td_cancel_check(kernel->cancel));
        TD_TRY(td_row_index_reserve(index, kernel->device->host_memory, index->count + count));
        td_row_index_number(index, list->rows + done, count);
    }
    return TD_OK;
}

td_status td_sparse_sum_add(td_kernel *kernel, td_gradient_sum *sum, const td_row_list *list,
                            const td_value *values) {
    int64_t kept = sum->index.count;
    td_status status = number_rows(kernel, &sum->index, list);
    if (status == TD_OK) {
        status = add_rows(kernel, sum, list, values, kept);
    }
    if (status != TD_OK) {
        if (kept == 0) {
            td_row_index_deinit(&sum->index);
        }
        td_row_index_truncate(&sum->index, kept);
        return status;
    }
    sum->count++;
    for (int64_t i = 0; i < list->count; i++) {
        td_row_tally *tally = &sum->index.tallies[list->rows[i]];
        tally->gradient_count += tally->latest != sum->count;
        tally->latest = sum->count;
    }
    return TD_OK;
}

/* Gives the rows in ascending order, and their numbers in that order. */
static td_status sort_rows(td_kernel *kernel, const td_row_index *index, td_value *out_indices,
                           td_row_list *out_numbers, bool *out_was_sorted) {
    td_row_order order;
    TD_TRY(td_row_list_sort(kernel, &(td_row_list){index->rows, index->count}, &order));
    TD_TRY(td_value_init(out_indices, kernel->device->host_memory, TD_INT64,
                         &(td_shape){1, {order.count}}));
    int64_t *indices = td_value_data(out_indices), *numbers;
    TD_TRY(td_kernel_host_temporary(kernel, order.count, sizeof *numbers, &numbers));
    for (int64_t i = 0; i < order.count; i++) {
        indices[i] = order.entries[i].row;
        numbers[i] = order.entries[i].position;
    }
    *out_numbers = (td_row_list){numbers, order.count};
    *out_was_sorted = order.is_as_listed;
    return TD_OK;
}

/* Divides each row by the number of gradients that held it. It overwrites the list. */
static td_status average_rows(td_kernel *kernel, const td_row_index *index,
                              const td_row_list *numbers, const td_value *rows,
                              td_value *out_means) {
    td_shape column = {rows->shape.rank, {numbers->count}};
    for (int axis = 1; axis < column.rank; axis++) {
        column.dims[axis] = 1;
    }
    for (int64_t i = 0; i < numbers->count; i++) {
        numbers->rows[i] = index->tallies[numbers->rows[i]].gradient_count;
    }
    td_array divisors = {numbers->rows, &column, TD_INT64, td_compute_dtype(rows->dtype), true};
    return combine(kernel, TD_FORMULA_divide, rows, divisors, rows, out_means);
}

td_status td_sparse_sum_take(td_kernel *kernel, const td_gradient_sum *sum, bool is_mean,
                             td_value *out_indices, td_value *out_values) {
    td_row_list numbers;
    bool was_sorted;
    TD_TRY(sort_rows(kernel, &sum->index, out_indices, &numbers, &was_sorted));
    const td_value *held = &sum->values, *rows = held;
    td_value sorted = {0};
    td_status status = TD_OK;
    if (!was_sorted || held->shape.dims[0] != numbers.count) {
        td_shape shape = held->shape;
        shape.dims[0] = numbers.count;
        TD_TRY(td_value_init(&sorted, kernel->device->host_memory, held->dtype, &shape));
        td_gather gather = {&sorted, held, numbers, 1, 1, held->shape.dims[0], width_of(held)};
        status = td_cpu_gather(&gather, kernel);
        rows = &sorted;
    }
    if (status == TD_OK && is_mean && sum->count > 1) {
        status = average_rows(kernel, &sum->index, &numbers, rows, out_values);
    } else if (status == TD_OK) {
        *out_values = td_value_share(rows);
    }
    td_value_deinit(&sorted);
    return status;
}
