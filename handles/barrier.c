#include "handles/barrier.h"

#include "proto/base/entropy.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* What fits the loop thread's budget: rebuilding a table of so many keys, copying so many bytes. */
enum { SMALL_TABLE = 1024, SMALL_COPY = 16 << 10 };
enum { ROWS_PER_POLL = 256 }; /* a poll for cancellation reads the clock */
enum { MAX_KEY_SHOWN = 200 };

/* An op checks out a copy of the contents, works on it with no lock, and checks it in. Meanwhile
 * others may read the numbers as they were, but follow no pointer. */
struct td_barrier {
    td_resource resource;
    td_memory *memory;
    pthread_mutex_t mutex;
    pthread_cond_t checked_in;
    bool is_checked_out;
    td_barrier_contents contents;
    td_line takers;
    td_component components[];
};

static td_status check_exists(const td_barrier *barrier) {
    return barrier->resource.is_deleted
               ? td_fail(TD_CANCELLED, "barrier \"%s\" was deleted during the run",
                         barrier->resource.name)
               : TD_OK;
}

td_status td_barrier_check_out(td_barrier *barrier, bool may_block,
                               td_barrier_contents *out_contents) {
    pthread_mutex_lock(&barrier->mutex);
    while (barrier->is_checked_out && may_block) {
        pthread_cond_wait(&barrier->checked_in, &barrier->mutex);
    }
    td_status status = barrier->is_checked_out ? TD_DEFERRED : check_exists(barrier);
    barrier->is_checked_out |= status == TD_OK;
    *out_contents = barrier->contents;
    pthread_mutex_unlock(&barrier->mutex);
    return status;
}

static void retire(td_resource *resource) {
    td_barrier *barrier = (td_barrier *)resource;
    td_tuples tuples = {0};
    pthread_mutex_lock(&barrier->mutex);
    if (!barrier->is_checked_out) { /* otherwise checking in retires it again */
        tuples = barrier->contents.tuples;
        barrier->contents = (td_barrier_contents){0};
    }
    td_line_wake_all(&barrier->takers);
    pthread_mutex_unlock(&barrier->mutex);
    td_tuples_deinit(&tuples);
}

void td_barrier_check_in(td_barrier *barrier, const td_barrier_contents *changed) {
    pthread_mutex_lock(&barrier->mutex);
    barrier->contents = *changed;
    barrier->is_checked_out = false;
    pthread_cond_broadcast(&barrier->checked_in);
    td_line_wake(&barrier->takers);
    pthread_mutex_unlock(&barrier->mutex);
    if (barrier->resource.is_deleted) {
        retire(&barrier->resource);
    }
}

static void destroy(td_resource *resource) {
    td_barrier *barrier = (td_barrier *)resource;
    td_tuples_deinit(&barrier->contents.tuples);
    pthread_cond_destroy(&barrier->checked_in);
    pthread_mutex_destroy(&barrier->mutex);
    free(barrier);
}

static void summarise(td_resource *resource, td_summary *summary) {
    td_barrier *barrier = (td_barrier *)resource;
    summary->dtype = barrier->components[0].dtype;
    summary->shape = barrier->components[0].shape;
    summary->device = barrier->memory->device;
    pthread_mutex_lock(&barrier->mutex);
    const td_tuples *tuples = &barrier->contents.tuples;
    summary->bytes = barrier->contents.bytes;
    summary->item_count = (size_t)(tuples->ready_count + tuples->incomplete_count);
    summary->waiter_count = barrier->takers.count;
    pthread_mutex_unlock(&barrier->mutex);
}

/* Besides its parts, a tuple has a buffer for itself and one for its key. */
static bool is_slow_to_empty(td_resource *resource) {
    td_barrier *barrier = (td_barrier *)resource;
    pthread_mutex_lock(&barrier->mutex);
    const td_tuples *tuples = &barrier->contents.tuples;
    int64_t count = tuples->ready_count + tuples->incomplete_count;
    pthread_mutex_unlock(&barrier->mutex);
    return count * (resource->component_count + 2) > TD_MOST_FREED_AT_ONCE;
}

const td_resource_type td_barrier_type = {"barrier", retire, destroy, summarise,
                                          .is_slow_to_empty = is_slow_to_empty};

td_status td_barrier_create(const char *name, const td_component *components, int count,
                            td_memory *memory, td_resource **out_resource) {
    td_barrier *barrier = malloc(sizeof *barrier + (size_t)count * sizeof *components);
    if (!barrier) {
        return td_out_of_memory();
    }
    *barrier =
        (td_barrier){.memory = memory,
                     .mutex = PTHREAD_MUTEX_INITIALIZER,
                     .checked_in = PTHREAD_COND_INITIALIZER,
                     .contents = {.tuples.seed = td_entropy_seed(), .next_index = INT64_MIN}};
    td_status status = td_resource_init(&barrier->resource, &td_barrier_type, name);
    if (status != TD_OK) {
        free(barrier);
        return status;
    }
    td_line_init(&barrier->takers, &barrier->mutex);
    barrier->resource.components =
        memcpy(barrier->components, components, (size_t)count * sizeof *components);
    barrier->resource.component_count = count;
    *out_resource = &barrier->resource;
    return TD_OK;
}

td_status td_barrier_count(td_barrier *barrier, td_barrier_sizes *out_sizes) {
    pthread_mutex_lock(&barrier->mutex);
    const td_tuples *tuples = &barrier->contents.tuples;
    *out_sizes = (td_barrier_sizes){tuples->ready_count, tuples->incomplete_count};
    pthread_mutex_unlock(&barrier->mutex);
    return check_exists(barrier);
}

uint64_t td_barrier_revision(td_barrier *barrier) {
    pthread_mutex_lock(&barrier->mutex);
    uint64_t revision = barrier->contents.revision;
    pthread_mutex_unlock(&barrier->mutex);
    return revision;
}

static size_t row_size(const td_component *component) {
    return (size_t)td_shape_count(&component->shape) * td_dtype_size(component->dtype);
}

/* ---- Inserting ---- */

typedef struct insertion {
    td_barrier *barrier;
    td_barrier_contents contents;
    int component;
    const td_value *keys, *values;
    td_tuple **touched; /* the tuple of each row that is in so far */
    int64_t count, done;
} insertion;

static int shown_size(td_string key) {
    return key.size < MAX_KEY_SHOWN ? (int)key.size : MAX_KEY_SHOWN;
}

static td_status find_tuple(insertion *job, td_string key, td_tuple **out_tuple) {
    const td_resource *resource = &job->barrier->resource;
    *out_tuple = td_tuples_find(&job->contents.tuples, key);
    if (*out_tuple) {
        return !(*out_tuple)->parts[job->component].buffer
                   ? TD_OK
                   : td_invalid("Key %.*s already has a value for component %d in barrier \"%s\"",
                                shown_size(key), key.data, job->component, resource->name);
    }
    if (job->contents.phase != TD_BARRIER_OPEN) {
        return td_fail(TD_CANCELLED,
                       "Barrier \"%s\" is closed, but attempted to insert a brand new key: %.*s",
                       resource->name, shown_size(key), key.data);
    }
    TD_TRY(td_tuple_create(job->barrier->memory, resource->component_count, job->keys->buffer, key,
                           out_tuple));
    (*out_tuple)->index = job->contents.next_index;
    td_tuples_add(&job->contents.tuples, *out_tuple);
    return TD_OK;
}

/* A tuple gives up its key as soon as it is whole, so a later row may start another under it. */
static td_status insert_rows(insertion *job) {
    const td_string *keys = td_value_data(job->keys);
    const char *rows = td_value_data(job->values);
    size_t size = row_size(&job->barrier->components[job->component]);
    for (; job->done < job->count; job->done++) {
        td_tuple *tuple;
        TD_TRY(find_tuple(job, keys[job->done], &tuple));
        tuple->parts[job->component] =
            (td_tuple_part){td_buffer_retain(job->values->buffer), rows + (size_t)job->done * size};
        if (--tuple->missing_count == 0) {
            td_tuples_remove(&job->contents.tuples, tuple);
        }
        job->touched[job->done] = tuple;
    }
    return TD_OK;
}

static void undo_rows(insertion *job) {
    while (job->done > 0) {
        td_tuple *tuple = job->touched[--job->done];
        td_buffer_release(tuple->parts[job->component].buffer);
        tuple->parts[job->component] = (td_tuple_part){0};
        if (tuple->missing_count++ == 0) {
            td_tuples_add(&job->contents.tuples, tuple);
        }
        if (tuple->missing_count == tuple->part_count) {
            td_tuples_remove(&job->contents.tuples, tuple);
            td_tuple_destroy(tuple);
        }
    }
}

/* With the text of its strings. */
static size_t row_bytes(const insertion *job, const void *row) {
    const td_component *component = &job->barrier->components[job->component];
    size_t bytes = row_size(component);
    int64_t string_count = component->dtype == TD_STRING ? td_shape_count(&component->shape) : 0;
    for (int64_t i = 0; i < string_count; i++) {
        bytes += ((const td_string *)row)[i].size;
    }
    return bytes;
}

static void commit_rows(insertion *job) {
    td_barrier_contents *changed = &job->contents;
    bool has_new_key = false;
    for (int64_t i = 0; i < job->count; i++) {
        td_tuple *tuple = job->touched[i];
        size_t share = row_bytes(job, tuple->parts[job->component].data);
        bool is_new = tuple->index == changed->next_index;
        has_new_key |= is_new;
        changed->bytes += share + (is_new ? tuple->bytes : 0);
        tuple->bytes += share;
        if (tuple->missing_count == 0) {
            tuple->serial = changed->next_serial++;
            td_tuples_push_ready(&changed->tuples, tuple);
        }
    }
    changed->next_index += has_new_key;
}

static td_status insert(insertion *job, bool may_block) {
    td_tuples *tuples = &job->contents.tuples;
    td_barrier_phase now = job->contents.phase;
    if (now == TD_BARRIER_CANCELLED ||
        (now == TD_BARRIER_CLOSED && job->count > 0 && tuples->incomplete_count == 0)) {
        return td_fail(TD_CANCELLED, "Barrier \"%s\" is closed, and has no incomplete keys",
                       job->barrier->resource.name);
    }
    if (job->count == 0) {
        return TD_OK;
    }
    if (!may_block && tuples->incomplete_count > SMALL_TABLE &&
        !td_tuples_have_room(tuples, job->count)) {
        return TD_DEFERRED;
    }
    td_buffer *touched;
    TD_TRY(td_tuples_reserve(tuples, job->barrier->memory, job->count));
    TD_TRY(td_buffer_allocate(job->barrier->memory, (size_t)job->count * sizeof(td_tuple *),
                              &touched));
    job->touched = touched->data;
    td_status status = insert_rows(job);
    if (status == TD_OK) {
        commit_rows(job);
    } else {
        undo_rows(job);
    }
    td_buffer_release(touched);
    return status;
}

td_status td_barrier_add_rows(td_barrier *barrier, int component, const td_value *keys,
                              const td_value *values, bool may_block) {
    insertion job = {barrier, .component = component, .keys = keys, .values = values,
                     .count = td_value_count(keys)};
    TD_TRY(td_barrier_check_out(barrier, may_block, &job.contents));
    td_status status = insert(&job, may_block);
    td_tuples *tuples = &job.contents.tuples;
    if (tuples->incomplete_count == 0) {
        td_tuples_drop_incomplete(tuples); /* the table, which may have grown large */
    }
    job.contents.revision++;
    td_barrier_check_in(barrier, &job.contents);
    return status;
}

/* ---- Taking ---- */

static td_status insufficient(const td_barrier *barrier, int64_t requested, int64_t available) {
    return td_fail(TD_OUT_OF_RANGE,
                   "Barrier \"%s\" is closed and has insufficient elements (requested %" PRId64
                   ", total size %" PRId64 ")",
                   barrier->resource.name, requested, available);
}

/* A take that comes after the close is judged at once: a short batch is cut to what is ready, and
 * does not wait for the incomplete tuples, though one that came earlier does. */
static td_status admit(const td_barrier *barrier, int64_t count, bool may_be_short,
                       int64_t *out_demand) {
    const td_tuples *tuples = &barrier->contents.tuples;
    *out_demand = count;
    if (barrier->contents.phase == TD_BARRIER_OPEN) {
        return TD_OK;
    }
    int64_t available = tuples->ready_count + (may_be_short ? 0 : tuples->incomplete_count);
    if (may_be_short && available < count) {
        *out_demand = available;
    }
    return available > 0 && available >= *out_demand ? TD_OK
                                                     : insufficient(barrier, count, available);
}

static td_status await_locked(td_barrier *barrier, td_waiter *waiter, int64_t count,
                              bool may_be_short) {
    TD_TRY(check_exists(barrier));
    if (!waiter->progress) {
        TD_TRY(admit(barrier, count, may_be_short, &waiter->demand));
        waiter->progress = 1;
    }
    if (waiter->demand == 0) {
        return TD_OK;
    }
    const td_tuples *tuples = &barrier->contents.tuples;
    bool may_grow = barrier->contents.phase == TD_BARRIER_OPEN || tuples->incomplete_count > 0;
    bool is_short = tuples->ready_count < waiter->demand;
    if (!td_line_is_first(&barrier->takers, waiter) || (is_short && may_grow)) {
        return td_line_wait(&barrier->takers, waiter);
    }
    if (is_short) {
        if (!may_be_short || tuples->ready_count == 0) {
            return insufficient(barrier, count, tuples->ready_count);
        }
        waiter->demand = tuples->ready_count;
    }
    td_line_join(&barrier->takers, waiter);
    return TD_OK;
}

td_status td_barrier_await(td_barrier *barrier, td_waiter *waiter, int64_t count, bool may_be_short,
                           int64_t *out_count) {
    pthread_mutex_lock(&barrier->mutex);
    td_status status = await_locked(barrier, waiter, count, may_be_short);
    *out_count = waiter->demand;
    pthread_mutex_unlock(&barrier->mutex);
    return status;
}

static void copy_tuple(const td_barrier *barrier, const td_tuple *tuple, td_value *outputs,
                       int64_t row) {
    ((int64_t *)td_value_data(&outputs[0]))[row] = tuple->index;
    ((td_string *)td_value_data(&outputs[1]))[row] = tuple->key;
    for (int i = 0; i < tuple->part_count; i++) {
        size_t size = row_size(&barrier->components[i]);
        memcpy((char *)td_value_data(&outputs[2 + i]) + (size_t)row * size, tuple->parts[i].data,
               size);
    }
}

/* Chains the tuples that it pops on `taken`, even if it fails. */
static td_status copy_out(const td_barrier *barrier, td_tuples *tuples, td_value *outputs,
                          const td_cancel *cancel, bool may_block, td_tuple **taken) {
    size_t bytes = 0;
    for (int64_t row = 0; row < outputs[0].shape.dims[0]; row++) {
        td_tuple *tuple = td_tuples_pop_ready(tuples);
        tuple->next = *taken;
        *taken = tuple;
        bytes += tuple->bytes;
        if (!may_block && bytes > SMALL_COPY) {
            return TD_DEFERRED;
        }
        copy_tuple(barrier, tuple, outputs, row);
        if (row % ROWS_PER_POLL == 0) {
            TD_TRY(td_cancel_check(cancel));
        }
    }
    for (int i = 0; i < 2 + barrier->resource.component_count; i++) {
        if (outputs[i].dtype == TD_STRING) {
            TD_TRY(td_value_gather_strings(&outputs[i]));
        }
    }
    return td_cancel_check(cancel);
}

td_status td_barrier_move_out(td_barrier *barrier, td_value *outputs, const td_cancel *cancel,
                              bool may_block) {
    td_barrier_contents changed;
    TD_TRY(td_barrier_check_out(barrier, may_block, &changed));
    td_tuple *tuple = NULL;
    td_status status = copy_out(barrier, &changed.tuples, outputs, cancel, may_block, &tuple);
    for (td_tuple *next; tuple; tuple = next) {
        next = tuple->next;
        if (status == TD_OK) {
            changed.bytes -= tuple->bytes;
            td_tuple_destroy(tuple);
        } else {
            td_tuples_push_ready(&changed.tuples, tuple);
        }
    }
    changed.revision++;
    td_barrier_check_in(barrier, &changed);
    return status;
}

td_status td_barrier_close(td_barrier *barrier, bool cancels, bool may_block) {
    if (cancels && !may_block) {
        return TD_DEFERRED; /* it may free any number of tuples */
    }
    td_barrier_contents changed;
    TD_TRY(td_barrier_check_out(barrier, may_block, &changed));
    td_barrier_phase wanted = cancels ? TD_BARRIER_CANCELLED : TD_BARRIER_CLOSED;
    bool is_repeat = changed.phase >= wanted;
    if (!is_repeat) {
        changed.phase = wanted;
        changed.bytes -= cancels ? td_tuples_drop_incomplete(&changed.tuples) : 0;
    }
    changed.revision++;
    td_barrier_check_in(barrier, &changed);
    return is_repeat
               ? td_fail(TD_CANCELLED, "Barrier \"%s\" is already closed", barrier->resource.name)
               : TD_OK;
}
