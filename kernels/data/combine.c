/* Stages with several inputs. */
#include "kernels/data/stages.h"

#include "kernels/binding.h"

#include <string.h>

static td_status zip_configure(td_dataset *dataset, const td_attr *attrs) {
    (void)attrs;
    int64_t *least = &dataset->cardinality;
    *least = TD_INFINITE_CARDINALITY;
    for (int i = 0; i < dataset->input_count && *least != TD_UNKNOWN_CARDINALITY; i++) {
        int64_t each = td_dataset_input(dataset, i)->cardinality;
        if (each != TD_INFINITE_CARDINALITY && (*least < 0 || each < *least)) {
            *least = each;
        }
    }
    return TD_OK;
}

/* Moves the components of all the rows into one element. */
static td_status merge_rows(td_cursor *cursor, td_buffer **out_element) {
    int64_t count = 0;
    for (int64_t i = 0; i < cursor->rows.count; i++) {
        count += td_element_view(td_ring_at(&cursor->rows, i)).count;
    }
    if (count > TD_MAX_ARGUMENTS) {
        return td_invalid("an element cannot have more than %d components", TD_MAX_ARGUMENTS);
    }
    TD_TRY(td_element_create(cursor->dataset->memory, (int)count, out_element));
    char *next = (*out_element)->data;
    while (cursor->rows.count > 0) {
        td_buffer *row = td_ring_take_first(&cursor->rows);
        next = mempcpy(next, row->data, row->size);
        memset(row->data, 0, row->size);
        td_element_destroy(row);
    }
    return TD_OK;
}

/* If one input fails the others are still pulled, so that they stay in step. */
static td_status zip_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    const td_dataset *dataset = cursor->dataset;
    td_error *failure = cursor->state;
    TD_TRY(td_ring_reserve(&cursor->rows, dataset->memory, dataset->input_count));
    for (; cursor->position < dataset->input_count; cursor->position++) {
        td_buffer *row;
        td_status status = td_cursor_next(cursor->inputs[cursor->position], effort, &row);
        if (row) {
            td_ring_push(&cursor->rows, row);
        } else if (td_is_failure(status)) {
            td_error_keep(failure, status);
        } else if (status != TD_OK || failure->status == TD_OK) {
            return status;
        }
    }
    td_status status =
        failure->status != TD_OK ? td_error_raise(failure) : merge_rows(cursor, out_element);
    td_error_deinit(failure);
    td_ring_drop_first(&cursor->rows, cursor->rows.count);
    cursor->position = 0;
    return status;
}

static void zip_close(td_cursor *cursor) {
    td_error_deinit(cursor->state);
}

const td_stage td_zip_stage = {TD_ALL_ARGUMENTS, zip_configure, zip_next, sizeof(td_error),
                               .close = zip_close};

static td_status concatenate_configure(td_dataset *dataset, const td_attr *attrs) {
    (void)attrs;
    int64_t first = td_dataset_input(dataset, 0)->cardinality, sum;
    int64_t second = td_dataset_input(dataset, 1)->cardinality;
    if (first == TD_INFINITE_CARDINALITY || second == TD_INFINITE_CARDINALITY) {
        dataset->cardinality = TD_INFINITE_CARDINALITY;
    } else if (first >= 0 && second >= 0 && !__builtin_add_overflow(first, second, &sum)) {
        dataset->cardinality = sum;
    }
    return TD_OK;
}

static td_status concatenate_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    TD_TRY(td_cursor_next(cursor->inputs[0], effort, out_element));
    return *out_element ? TD_OK : td_cursor_next(cursor->inputs[1], effort, out_element);
}

const td_stage td_concatenate_stage = {2, concatenate_configure, concatenate_next};
