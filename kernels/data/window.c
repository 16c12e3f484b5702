/* Stages that gather elements into small datasets. */
#include "kernels/data/stages.h"

#include "kernels/data/background.h"
#include "proto/base/grow.h"

#include <inttypes.h>

enum { SIZE = 1, SHIFT, STRIDE, DROP_REMAINDER };
enum { ROW_NANOSECONDS = 100, MAX_GROUPS = 4096 };

/* The dataset's `count` is how many elements one window spans. */
static td_status window_configure(td_dataset *dataset, const td_attr *attrs) {
    (void)attrs;
    int64_t size, shift, stride, all = td_dataset_input(dataset, 0)->cardinality;
    TD_TRY(td_dataset_read(dataset, SIZE, "size", 1, &size));
    TD_TRY(td_dataset_read(dataset, SHIFT, "shift", 1, &shift));
    TD_TRY(td_dataset_read(dataset, STRIDE, "stride", 1, &stride));
    TD_TRY(td_dataset_read_flag(dataset, DROP_REMAINDER, "drop_remainder", &dataset->option));
    if (__builtin_mul_overflow(size - 1, stride, &dataset->count) ||
        __builtin_add_overflow(dataset->count, 1, &dataset->count)) {
        dataset->count = INT64_MAX;
    }
    int64_t least = dataset->option ? dataset->count : 1;
    dataset->cardinality = all < 0 ? all : all < least ? 0 : (all - least) / shift + 1;
    return TD_OK;
}

static td_status window_of(const td_cursor *cursor, int component, td_effort *effort,
                           td_value *out_window) {
    const td_dataset *dataset = cursor->dataset;
    uint64_t stride = td_dataset_number(dataset, STRIDE);
    td_ring column = {0};
    td_status status = TD_OK;
    for (uint64_t i = 0; status == TD_OK && i < (uint64_t)cursor->rows.count; i += stride) {
        td_values row = td_element_view(td_ring_at(&cursor->rows, (int64_t)i));
        td_buffer *element;
        status = component < row.count ? td_effort_spend(effort, ROW_NANOSECONDS)
                                       : td_invalid("the elements differ in their components");
        if (status == TD_OK) {
            status =
                td_element_of(dataset->memory, (td_values){row.items + component, 1}, &element);
        }
        if (status == TD_OK) {
            status = td_element_append(&column, element);
        }
    }
    if (status == TD_OK) {
        status = td_dataset_of(dataset->device, &column, out_window);
    }
    td_background_discard(&column);
    return status;
}

/* The cursor's `position` is how many elements are still to be dropped before the next window. */
static td_status window_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    const td_dataset *dataset = cursor->dataset;
    for (; cursor->position > 0; cursor->position--) {
        TD_TRY(td_effort_spend(effort, ROW_NANOSECONDS));
        TD_TRY(td_cursor_gather(cursor, effort, 1));
        if (cursor->rows.count == 0) {
            return TD_OK;
        }
        td_ring_drop_first(&cursor->rows, 1);
    }
    TD_TRY(td_cursor_gather(cursor, effort, dataset->count));
    if (cursor->rows.count < (dataset->option ? dataset->count : 1)) {
        return TD_OK;
    }
    int count = td_element_view(td_ring_at(&cursor->rows, 0)).count;
    td_buffer *element;
    TD_TRY(td_element_create(dataset->memory, count, &element));
    td_status status = TD_OK;
    for (int i = 0; status == TD_OK && i < count; i++) {
        status = window_of(cursor, i, effort, &td_element_values(element)[i]);
    }
    cursor->position = td_is_pause(status) ? 0 : td_dataset_number(dataset, SHIFT);
    return td_element_deliver(status, element, out_element);
}

const td_stage td_window_stage = {1, window_configure, window_next};

enum { KEY_FUNCTION, REDUCE_FUNCTION, SIZE_FUNCTION };

typedef struct group {
    int64_t key, size;
    td_ring rows;
} group;

/* The cursor's `element` is the arguments of a call of the reducing function that is due. */
typedef struct grouping {
    group *groups; /* by descending key, since at the end they go in ascending order */
    size_t count, capacity;
} grouping;

static td_status group_configure(td_dataset *dataset, const td_attr *attrs) {
    for (int callee = 0, first = 1; callee < TD_MAX_CALLEES; callee++, attrs += 2) {
        td_dataset_bind(dataset, callee, attrs, first);
        first += dataset->callees[callee].captured.count;
        TD_TRY(td_dataset_expect_result(dataset, callee,
                                        callee == REDUCE_FUNCTION ? TD_RESOURCE : TD_INT64));
    }
    return TD_OK;
}

static td_status call_for_number(const td_cursor *cursor, int callee, td_effort *effort,
                                 const td_buffer *argument, int64_t *out_number) {
    td_buffer *results;
    TD_TRY(td_cursor_call(cursor, callee, effort, argument, &results));
    bool is_scalar = td_value_count(td_element_values(results)) == 1;
    *out_number = is_scalar ? td_value_index(td_element_values(results), 0) : 0;
    td_element_destroy(results);
    return is_scalar ? TD_OK : td_invalid("a key or a window's size must be a scalar");
}

static td_status add_group(td_cursor *cursor, td_effort *effort, int64_t key, size_t at) {
    grouping *self = cursor->state;
    if (self->count == MAX_GROUPS) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "more than %d windows are being filled", MAX_GROUPS);
    }
    td_buffer *argument;
    int64_t size;
    TD_TRY(td_element_of_scalar(cursor->dataset->memory, TD_INT64, &key, &argument));
    td_status status = call_for_number(cursor, SIZE_FUNCTION, effort, argument, &size);
    td_element_destroy(argument);
    TD_TRY(status);
    if (size < 1) {
        return td_invalid("a window's size must be positive, not %" PRId64, size);
    }
    TD_TRY(td_grow(&self->groups, &self->capacity, self->count + 1));
    memmove(self->groups + at + 1, self->groups + at, (self->count++ - at) * sizeof(group));
    self->groups[at] = (group){key, size};
    return TD_OK;
}

static td_status find_group(td_cursor *cursor, td_effort *effort, const td_buffer *element,
                            group **out_group) {
    grouping *self = cursor->state;
    int64_t key;
    TD_TRY(call_for_number(cursor, KEY_FUNCTION, effort, element, &key));
    size_t low = 0;
    for (size_t high = self->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (self->groups[middle].key > key) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    if (low == self->count || self->groups[low].key != key) {
        TD_TRY(add_group(cursor, effort, key, low));
    }
    *out_group = &self->groups[low];
    return TD_OK;
}

/* Removes the group, and makes its reduction due. */
static td_status finish_group(td_cursor *cursor, group *full) {
    const td_dataset *dataset = cursor->dataset;
    grouping *self = cursor->state;
    td_value arguments[2] = {0};
    td_status status =
        td_value_init_from(&arguments[0], dataset->memory, TD_INT64, &(td_shape){0}, &full->key);
    if (status == TD_OK) {
        status = td_dataset_of(dataset->device, &full->rows, &arguments[1]);
    }
    if (status == TD_OK) {
        status = td_element_of(dataset->memory, (td_values){arguments, 2}, &cursor->element);
    }
    td_values_deinit(arguments, 2);
    td_background_discard(&full->rows);
    memmove(full, full + 1, (self->groups + --self->count - full) * sizeof(group));
    return status;
}

/* Sorts elements into groups until a reduction is due, or there are no more of either. */
static td_status fill_groups(td_cursor *cursor, td_effort *effort) {
    grouping *self = cursor->state;
    while (!cursor->element) {
        td_buffer *element;
        TD_TRY(td_cursor_next(cursor->inputs[0], effort, &element));
        if (!element) {
            return self->count ? finish_group(cursor, &self->groups[self->count - 1]) : TD_OK;
        }
        group *home;
        td_status status = find_group(cursor, effort, element, &home);
        if (status != TD_OK) {
            return td_cursor_settle(cursor->inputs[0], element, status);
        }
        TD_TRY(td_element_append(&home->rows, element));
        TD_TRY(home->rows.count == home->size ? finish_group(cursor, home) : TD_OK);
    }
    return TD_OK;
}

static td_status reduce_group(td_cursor *cursor, td_effort *effort) {
    td_buffer *results;
    td_status status = td_cursor_call(cursor, REDUCE_FUNCTION, effort, cursor->element, &results);
    if (status == TD_OK) {
        status = td_cursor_open_inner(cursor, td_element_values(results), &cursor->inner);
        td_element_destroy(results);
    }
    if (!td_is_pause(status)) {
        td_element_clear(&cursor->element);
    }
    return status;
}

static td_status group_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    for (;;) {
        TD_TRY(cursor->inner ? td_cursor_next(cursor->inner, effort, out_element) : TD_OK);
        if (*out_element) {
            return TD_OK;
        }
        td_cursor_close(&cursor->inner);
        TD_TRY(fill_groups(cursor, effort));
        if (!cursor->element) {
            return TD_OK;
        }
        TD_TRY(reduce_group(cursor, effort));
    }
}

static void group_close(td_cursor *cursor) {
    grouping *self = cursor->state;
    for (size_t i = 0; i < self->count; i++) {
        td_background_discard(&self->groups[i].rows);
    }
    free(self->groups);
}

const td_stage td_group_by_window_stage = {1, group_configure, group_next, sizeof(grouping),
                                           .close = group_close};
