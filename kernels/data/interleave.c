/* Stages that make a dataset of each element, and give the elements of those. */
#include "kernels/data/stages.h"

#include <inttypes.h>
#include <string.h>

enum { MAX_CYCLE_LENGTH = 1024 };

static td_status flat_map_configure(td_dataset *dataset, const td_attr *attrs) {
    td_dataset_bind(dataset, 0, &attrs[0], 1);
    return td_dataset_expect_result(dataset, 0, TD_RESOURCE);
}

/* Opens a cursor that prefetches the dataset, and sets it to work. */
static td_status open_ahead(td_cursor *cursor, td_effort *effort, const td_value *inner,
                            td_cursor **out_cursor) {
    const td_dataset *dataset = cursor->dataset;
    int64_t automatic = TD_AUTOTUNE;
    td_value arguments[2] = {*inner}, prefetch = {0};
    TD_TRY(
        td_value_init_from(&arguments[1], dataset->memory, TD_INT64, &(td_shape){0}, &automatic));
    td_status status = td_dataset_create(&td_prefetch_stage, dataset->device,
                                         (td_values){arguments, 2}, NULL, &prefetch);
    if (status == TD_OK) {
        status = td_cursor_open_inner(cursor, &prefetch, out_cursor);
    }
    if (status == TD_OK) {
        td_ahead_start(*out_cursor, effort);
    }
    td_value_deinit(&prefetch);
    td_value_deinit(&arguments[1]);
    return status;
}

/* Opens a cursor on the dataset of the input's next element, if it has one. */
static td_status open_next(td_cursor *cursor, td_effort *effort, td_cursor **out_cursor) {
    td_buffer *argument, *results;
    TD_TRY(td_cursor_next(cursor->inputs[0], effort, &argument));
    if (!argument) {
        return TD_OK;
    }
    td_status status = td_cursor_call(cursor, 0, effort, argument, &results);
    if (status == TD_OK) {
        const td_value *inner = td_element_values(results);
        status = cursor->dataset->option ? open_ahead(cursor, effort, inner, out_cursor)
                                         : td_cursor_open_inner(cursor, inner, out_cursor);
        td_element_destroy(results);
    }
    return td_cursor_settle(cursor->inputs[0], argument, status);
}

static td_status flat_map_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    for (;;) {
        TD_TRY(cursor->inner ? td_cursor_next(cursor->inner, effort, out_element) : TD_OK);
        if (*out_element || cursor->inputs[0]->has_ended) {
            return TD_OK;
        }
        td_cursor_close(&cursor->inner);
        TD_TRY(open_next(cursor, effort, &cursor->inner));
    }
}

const td_stage td_flat_map_stage = {1, flat_map_configure, flat_map_next};

/* The cursor's `position` is the place in the cycle whose turn it is. */
typedef struct cycle {
    td_buffer *places; /* a cursor or NULL for each */
    int64_t open_count;
    int64_t taken; /* in this turn */
} cycle;

/* The arguments cycle_length and block_length follow the captured ones. */
static int cycle_argument(const td_dataset *dataset) {
    return 1 + dataset->callees[0].captured.count;
}

static td_status interleave_configure(td_dataset *dataset, const td_attr *attrs) {
    TD_TRY(flat_map_configure(dataset, attrs));
    int64_t block_length;
    int first = cycle_argument(dataset);
    TD_TRY(td_dataset_read_parallelism(dataset, first, "cycle_length", &dataset->count));
    if (dataset->count > MAX_CYCLE_LENGTH) {
        return td_invalid("cycle_length is %" PRId64 ", but the limit is %d", dataset->count,
                          MAX_CYCLE_LENGTH);
    }
    return td_dataset_read(dataset, first + 1, "block_length", 1, &block_length);
}

static td_status parallel_interleave_configure(td_dataset *dataset, const td_attr *attrs) {
    dataset->option = true;
    return interleave_configure(dataset, attrs);
}

static td_status interleave_open(td_cursor *cursor) {
    cycle *self = cursor->state;
    TD_TRY(td_buffer_allocate(cursor->dataset->memory, cursor->dataset->count * sizeof(td_cursor *),
                              &self->places));
    memset(self->places->data, 0, self->places->size);
    return td_cursor_open_inputs(cursor);
}

static void interleave_close(td_cursor *cursor) {
    cycle *self = cursor->state;
    for (int64_t i = 0; self->places && i < cursor->dataset->count; i++) {
        td_cursor_close((td_cursor **)self->places->data + i);
    }
    td_buffer_release(self->places);
}

/* Fills the place whose turn it is. To work ahead it fills the others as well, in the order of
 * their turns, so each gets the same dataset either way. */
static td_status fill_places(td_cursor *cursor, td_effort *effort) {
    cycle *self = cursor->state;
    int64_t length = cursor->dataset->count, reach = cursor->dataset->option ? length : 1;
    for (int64_t i = 0; i < reach && self->open_count < length && !cursor->inputs[0]->has_ended;
         i++) {
        td_cursor **place = (td_cursor **)self->places->data + (cursor->position + i) % length;
        if (!*place) {
            TD_TRY(open_next(cursor, effort, place));
            self->open_count += *place != NULL;
        }
    }
    return TD_OK;
}

static td_status interleave_next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    const td_dataset *dataset = cursor->dataset;
    int64_t block_length = td_dataset_number(dataset, cycle_argument(dataset) + 1);
    cycle *self = cursor->state;
    while (!*out_element && (self->open_count > 0 || !cursor->inputs[0]->has_ended)) {
        TD_TRY(fill_places(cursor, effort));
        td_cursor **place = (td_cursor **)self->places->data + cursor->position;
        TD_TRY(*place ? td_cursor_next(*place, effort, out_element) : TD_OK);
        if (*place && !*out_element) {
            td_cursor_close(place);
            self->open_count--;
        }
        if (!*out_element || ++self->taken == block_length) {
            self->taken = 0;
            cursor->position = (cursor->position + 1) % dataset->count;
        }
    }
    return TD_OK;
}

const td_stage td_interleave_stage = {
    1, interleave_configure, interleave_next, sizeof(cycle), interleave_open, interleave_close};
const td_stage td_parallel_interleave_stage = {1,
                                               parallel_interleave_configure,
                                               interleave_next,
                                               sizeof(cycle),
                                               interleave_open,
                                               interleave_close};
