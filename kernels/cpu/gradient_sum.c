#include "kernels/cpu/gradient_sum.h"

#include "handles/account.h"
#include "kernels/cpu/slice_merge.h"
#include "kernels/primitives/rows.h"
#include "proto/base/grow.h"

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

/* It overwrites the list. */
static td_status add_to_values(td_kernel *kernel, td_gradient_sum *sum, const td_row_list *list,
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
        td_row_tally_note(&sum->index.tallies[list->rows[i]], sum->count);
    }
    return TD_OK;
}

static td_row_list list_of(const td_slices *gradient) {
    return (td_row_list){td_value_data(&gradient->indices), td_value_count(&gradient->indices)};
}

static td_status add_copy(td_kernel *kernel, td_gradient_sum *sum, const td_slices *gradient) {
    td_row_list list = list_of(gradient);
    TD_TRY(td_kernel_host_temporary(kernel, list.count, sizeof *list.rows, &list.rows));
    memcpy(list.rows, td_value_data(&gradient->indices), td_value_size(&gradient->indices));
    return add_to_values(kernel, sum, &list, &gradient->rows);
}

/* Changes the sum's form, and not its value. */
static td_status add_waiting(td_kernel *kernel, td_gradient_sum *sum) {
    const td_cancel *cancel = kernel->cancel;
    td_gradient_sum total = {.index.seed = sum->index.seed};
    td_status status = TD_OK;
    for (int64_t i = 0; status == TD_OK && i < sum->count; i++) {
        status = add_copy(kernel, &total, &sum->waiting[i]);
        kernel->cancel = cancel; /* nothing is committed yet */
    }
    td_gradient_sum_clear(status == TD_OK ? sum : &total);
    if (status == TD_OK) {
        *sum = total;
    }
    return status;
}

td_status td_sparse_sum_add(td_kernel *kernel, td_gradient_sum *sum, const td_slices *gradient) {
    TD_TRY(sum->waiting ? add_waiting(kernel, sum) : TD_OK);
    td_row_list list = list_of(gradient);
    return add_to_values(kernel, sum, &list, &gradient->rows);
}

bool td_sparse_sum_may_wait(const td_kernel *kernel, const td_gradient_sum *sum,
                            const td_value *rows) {
    enum {
        /* Repeated rows take memory while they wait. Past this they leave the cache too. */
        MOST_BYTES = 32 << 20,
        /* Adding them up later takes up to four times their size, and must not be what fails. */
        SHARE_OF_ROOM = 8,
    };
    if ((sum->count > 0 && !sum->waiting) || sum->count == TD_MAX_MERGE_SOURCES) {
        return false;
    }
    size_t bytes = td_gradient_sum_bytes(sum) + rows->buffer->size +
                   (size_t)rows->shape.dims[0] * sizeof(int64_t);
    return bytes <= MOST_BYTES &&
           bytes <=
               td_account_room(td_account_current(), kernel->device->host_memory) / SHARE_OF_ROOM;
}

td_status td_sparse_sum_put_off(td_gradient_sum *sum, const td_slices *gradient) {
    TD_TRY(td_grow(&sum->waiting, &sum->waiting_capacity, (size_t)sum->count + 1));
    sum->waiting[sum->count++] =
        (td_slices){td_value_share(&gradient->indices), td_value_share(&gradient->rows)};
    return TD_OK;
}

td_status td_sparse_sum_take(td_kernel *kernel, const td_gradient_sum *sum, bool is_mean,
                             td_value *out_indices, td_value *out_values) {
    const td_row_index *index = &sum->index;
    td_merge_source sources[TD_MAX_MERGE_SOURCES] = {
        {{index->rows, index->count}, &sum->values, index->tallies}};
    int count = sum->waiting ? (int)sum->count : 1;
    for (int i = 0; sum->waiting && i < count; i++) {
        sources[i] = (td_merge_source){list_of(&sum->waiting[i]), &sum->waiting[i].rows};
    }
    return td_merge_slices(kernel, sources, count, is_mean, out_indices, out_values);
}
