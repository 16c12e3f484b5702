/* Stages that choose among their input's elements by position. */
#include "kernels/data/stages.h"

#include <inttypes.h>

enum { OPEN_NANOSECONDS = 500 }; /* to close one stage's cursor and open another */

static int64_t input_cardinality(const td_dataset *dataset) {
    return td_dataset_input(dataset, 0)->cardinality;
}

static td_status repeat_configure(td_dataset *dataset, const td_attr *attrs) {
    (void)attrs;
    TD_TRY(td_dataset_read(dataset, 1, "count", INT64_MIN, &dataset->count));
    int64_t each = input_cardinality(dataset);
    if (dataset->count == 0 || each == 0) {
        dataset->cardinality = 0;
    } else if (dataset->count < 0) {
        dataset->cardinality = TD_INFINITE_CARDINALITY;
    } else if (each < 0) {
        dataset->cardinality = each;
    } else if (__builtin_mul_overflow(each, dataset->count, &dataset->cardinality)) {
        dataset->cardinality = TD_UNKNOWN_CARDINALITY;
    }
    return TD_OK;
}

static td_status repeat_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    const td_dataset *dataset = cursor->dataset;
    bool *has_given = cursor->state; /* in this pass */
    while (dataset->count < 0 || cursor->position < dataset->count) {
        TD_TRY(cursor->inputs[0] ? TD_OK : td_cursor_open_inputs(cursor));
        TD_TRY(td_cursor_next(cursor->inputs[0], effort, out_element));
        if (*out_element || (dataset->count < 0 && !*has_given)) {
            *has_given = true;
            break;
        }
        TD_TRY(td_effort_spend(effort, (double)dataset->size * OPEN_NANOSECONDS));
        td_cursor_close(&cursor->inputs[0]);
        cursor->position++;
        *has_given = false;
        /* TensorFlow opens its input after the last pass too, which uses up the seeds of any
         * shuffle there, unless it has fused the repeat with a shuffle right before it. */
        if (cursor->position == dataset->count &&
            td_dataset_input(dataset, 0)->stage != &td_shuffle_stage) {
            return td_cursor_open_inputs(cursor);
        }
    }
    return TD_OK;
}

const td_stage td_repeat_stage = {1, repeat_configure, repeat_next, sizeof(bool)};

static td_status take_configure(td_dataset *dataset, const td_attr *attrs) {
    (void)attrs;
    TD_TRY(td_dataset_read(dataset, 1, "count", INT64_MIN, &dataset->count));
    int64_t all = input_cardinality(dataset);
    bool is_cut = dataset->count >= 0 && (all == TD_INFINITE_CARDINALITY || all > dataset->count);
    dataset->cardinality = is_cut ? dataset->count : all;
    return TD_OK;
}

static td_status take_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    if (cursor->position != cursor->dataset->count) {
        TD_TRY(td_cursor_next(cursor->inputs[0], effort, out_element));
        cursor->position++;
    }
    return TD_OK;
}

const td_stage td_take_stage = {1, take_configure, take_next};

/* Gives the input's next element whose position is at least `wanted`. */
static td_status advance_to(td_cursor *cursor, td_effort *effort, int64_t wanted,
                            td_buffer **out_element) {
    do {
        td_element_clear(out_element);
        TD_TRY(td_cursor_next(cursor->inputs[0], effort, out_element));
    } while (*out_element && cursor->position++ < wanted);
    return TD_OK;
}

static td_status skip_configure(td_dataset *dataset, const td_attr *attrs) {
    (void)attrs;
    TD_TRY(td_dataset_read(dataset, 1, "count", INT64_MIN, &dataset->count));
    int64_t all = input_cardinality(dataset);
    bool skips_all = dataset->count < 0 || dataset->count > all;
    dataset->cardinality = all < 0 ? all : skips_all ? 0 : all - dataset->count;
    return TD_OK;
}

static td_status skip_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    int64_t count = cursor->dataset->count;
    return count < 0 ? TD_OK : advance_to(cursor, effort, count, out_element);
}

const td_stage td_skip_stage = {1, skip_configure, skip_next};

static td_status shard_configure(td_dataset *dataset, const td_attr *attrs) {
    int64_t index, all = input_cardinality(dataset);
    TD_TRY(td_dataset_read(dataset, 1, "num_shards", 1, &dataset->count));
    TD_TRY(td_dataset_read(dataset, 2, "index", 0, &index));
    if (index >= dataset->count) {
        return td_invalid("index %" PRId64 " must be less than num_shards, which is %" PRId64,
                          index, dataset->count);
    }
    dataset->option = attrs[0].flag;
    dataset->cardinality = all < 0 ? all : all / dataset->count + (index < all % dataset->count);
    return TD_OK;
}

static td_status shard_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    const td_dataset *dataset = cursor->dataset;
    int64_t gap = td_dataset_number(dataset, 2) - cursor->position % dataset->count, wanted;
    if (__builtin_add_overflow(cursor->position, gap < 0 ? gap + dataset->count : gap, &wanted)) {
        wanted = INT64_MAX;
    }
    TD_TRY(advance_to(cursor, effort, wanted, out_element));
    if (!*out_element && dataset->option && cursor->position < dataset->count) {
        return td_invalid("%" PRId64 " elements are too few for %" PRId64 " shards",
                          cursor->position, dataset->count);
    }
    return TD_OK;
}

const td_stage td_shard_stage = {1, shard_configure, shard_next};

static td_status ignore_errors_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    td_status status;
    do {
        status = td_cursor_next(cursor->inputs[0], effort, out_element);
    } while (td_is_failure(status));
    return status;
}

const td_stage td_ignore_errors_stage = {1, NULL, ignore_errors_next};
