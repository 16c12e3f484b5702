/* Stages that work ahead of their consumer: a prefetch, and a parallel map.
 *
 * Workers take turns to pull from the input. Each element gets the next slot of a buffer, so the
 * order is kept, and a map's function is then called on it while another worker pulls. A worker
 * never waits: when there is no room or no input it ends, and whoever changes that starts another.
 *
 * Locks are taken from the source towards the iterator, as wakeups travel. */
#include "kernels/data/stages.h"

#include "kernels/data/background.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    MOST_SLOTS = 1024,
    AUTOMATIC_SLOTS = 8,
    MOST_BYTES = 256 << 20, /* no more is pulled while the buffer holds this much */
    MOST_WORKERS = TD_MAX_BACKGROUND_THREADS / 2,
};

typedef struct slot {
    bool is_ready;
    td_buffer *element; /* with neither this nor a failure, the sequence ends here */
    td_error failure;
} slot;

/* It outlives its cursor for as long as a worker does. */
typedef struct ahead {
    atomic_int references;
    td_dataset *dataset;
    td_site site;
    td_cancel cancel;
    int most_workers, capacity;

    pthread_mutex_t mutex;
    int call_depth, workers;
    td_cursor *input; /* belongs to the thread that set `is_pulling` */
    bool is_pulling, has_ended;
    bool is_starved; /* the input has parked */
    bool is_poked;   /* the input has called since the pull began */
    bool is_awaited; /* the consumer has parked */
    int head, count;
    size_t bytes;
    slot slots[];
} ahead;

static size_t footprint(int capacity) {
    return sizeof(ahead) + capacity * sizeof(slot);
}

static void release(void *context) {
    ahead *self = context;
    if (--self->references > 0) {
        return;
    }
    td_cursor_close(&self->input);
    for (int i = 0; i < self->capacity; i++) {
        td_element_clear(&self->slots[i].element);
        td_error_deinit(&self->slots[i].failure);
    }
    td_memory_refund(self->dataset->memory, footprint(self->capacity));
    td_resource_release(&self->dataset->resource);
    td_pipeline_release(self->site.pipeline);
    pthread_mutex_destroy(&self->mutex);
    free(self);
}

static bool is_map(const ahead *self) {
    return self->dataset->callees[0].function != NULL;
}

/* The functions from here to `work` need the lock. Some let go of it for a while. */

static bool can_pull(const ahead *self) {
    return !self->cancel.requested && !self->site.pipeline->is_abandoned && !self->is_pulling &&
           !self->is_starved && !self->has_ended && self->count < self->capacity &&
           self->bytes < MOST_BYTES;
}

static void work(void *context);

static void recruit(ahead *self) {
    if (self->workers < self->most_workers && can_pull(self)) {
        self->references++;
        if (td_background_start((td_errand){work, release, self, &self->cancel})) {
            self->workers++;
        } else {
            self->references--;
        }
    }
}

static void wake_consumer(ahead *self) {
    if (self->is_awaited) {
        self->is_awaited = false;
        self->site.consumer.call(self->site.consumer.context);
    }
}

static td_status pull(ahead *self, td_effort *effort, td_buffer **out_element) {
    td_status status;
    self->is_pulling = true;
    do {
        self->is_poked = false;
        pthread_mutex_unlock(&self->mutex);
        status = td_cursor_next(self->input, effort, out_element);
        pthread_mutex_lock(&self->mutex);
    } while (status == TD_PARKED && self->is_poked);
    self->is_pulling = false;
    self->is_starved = status == TD_PARKED;
    return status;
}

/* Replaces the element with what the function makes of it. */
static td_status apply(ahead *self, td_effort *effort, td_buffer **element) {
    td_buffer *argument = *element;
    pthread_mutex_unlock(&self->mutex);
    td_status status = td_map_apply(&self->site, self->dataset, effort, argument, element);
    td_element_destroy(argument);
    pthread_mutex_lock(&self->mutex);
    /* A worker pauses only when the stage is closed, or the daemon stops. */
    return td_is_pause(status) ? td_fail(TD_CANCELLED, "the input pipeline was stopped") : status;
}

static void produce(ahead *self, td_effort *effort) {
    td_buffer *element;
    td_status status = pull(self, effort, &element);
    if (td_is_pause(status)) {
        return;
    }
    slot *last = &self->slots[(self->head + self->count++) % self->capacity];
    if (element && is_map(self)) {
        recruit(self);
        status = apply(self, effort, &element);
    }
    *last = (slot){true, element};
    if (element) {
        self->bytes += td_element_bytes(element);
    } else if (status != TD_OK) {
        td_error_keep(&last->failure, status);
    } else {
        self->has_ended = true;
    }
    if (last == &self->slots[self->head]) {
        wake_consumer(self);
    }
}

static td_status take_first(ahead *self, td_buffer **out_element) {
    slot *first = &self->slots[self->head];
    td_status status = first->failure.status != TD_OK ? td_error_raise(&first->failure) : TD_OK;
    td_error_deinit(&first->failure);
    *out_element = first->element;
    self->bytes -= first->element ? td_element_bytes(first->element) : 0;
    *first = (slot){0};
    self->head = (self->head + 1) % self->capacity;
    /* Waking a thread costs more than a cheap element, so let it find several to make. */
    if (--self->count <= self->capacity / 2) {
        recruit(self);
    }
    return status;
}

/* With no worker to be had, the consumer makes the element itself. */
static td_status make_unaided(ahead *self, td_effort *effort, td_buffer **out_element) {
    td_status status = pull(self, effort, out_element);
    td_buffer *argument = *out_element;
    if (argument && is_map(self)) {
        self->is_pulling = true; /* the argument may have to go back */
        pthread_mutex_unlock(&self->mutex);
        status = td_cursor_settle(
            self->input, argument,
            td_map_apply(&self->site, self->dataset, effort, argument, out_element));
        pthread_mutex_lock(&self->mutex);
        self->is_pulling = false;
    }
    return status;
}

static void work(void *context) {
    ahead *self = context;
    td_account *previous = td_account_enter(self->site.pipeline->account);
    pthread_mutex_lock(&self->mutex);
    td_effort effort = {&self->cancel, .may_block = true, .call_depth = self->call_depth};
    while (can_pull(self)) {
        produce(self, &effort);
    }
    if (--self->workers == 0 && !self->is_starved) {
        wake_consumer(self);
    }
    pthread_mutex_unlock(&self->mutex);
    td_account_enter(previous);
}

/* The input's wakeup. */
static void poke(void *context) {
    ahead *self = context;
    pthread_mutex_lock(&self->mutex);
    self->is_poked = true;
    self->is_starved = false;
    recruit(self);
    if (self->workers == 0) {
        wake_consumer(self);
    }
    pthread_mutex_unlock(&self->mutex);
}

void td_ahead_start(td_cursor *cursor, const td_effort *effort) {
    ahead *self = *(ahead **)cursor->state;
    pthread_mutex_lock(&self->mutex);
    self->call_depth = effort->call_depth;
    recruit(self);
    pthread_mutex_unlock(&self->mutex);
}

static td_status next(td_cursor *cursor, td_effort *effort, td_buffer **out_element) {
    ahead *self = *(ahead **)cursor->state;
    td_status status = TD_PARKED;
    pthread_mutex_lock(&self->mutex);
    self->call_depth = effort->call_depth;
    if (self->count > 0 && self->slots[self->head].is_ready) {
        status = take_first(self, out_element);
    } else {
        recruit(self);
        if (self->workers == 0 && !self->is_starved) {
            status = make_unaided(self, effort, out_element);
        }
    }
    self->is_awaited = status == TD_PARKED;
    pthread_mutex_unlock(&self->mutex);
    return status;
}

/* Nothing starts before the first pull: the run that initialises an iterator often initialises the
 * tables and variables of its functions too. */
static td_status open_with(td_cursor *cursor, int most_workers, int capacity) {
    td_dataset *dataset = cursor->dataset;
    TD_TRY(td_memory_charge(dataset->memory, footprint(capacity)));
    ahead *self = calloc(1, footprint(capacity));
    if (!self) {
        td_memory_refund(dataset->memory, footprint(capacity));
        return td_out_of_memory();
    }
    *self = (ahead){1,
                    dataset,
                    cursor->site,
                    {.deadline = TD_NEVER},
                    most_workers,
                    capacity,
                    PTHREAD_MUTEX_INITIALIZER};
    td_resource_retain(&dataset->resource);
    td_pipeline_retain(cursor->site.pipeline);
    *(ahead **)cursor->state = self;
    td_site below = td_site_below(cursor->site);
    below.consumer = (td_wakeup){poke, self};
    return td_cursor_open(td_dataset_input(dataset, 0), below, &self->input);
}

static void close_ahead(td_cursor *cursor) {
    ahead *self = *(ahead **)cursor->state;
    if (self) {
        pthread_mutex_lock(&self->mutex);
        self->cancel.requested = true;
        self->is_awaited = false;
        pthread_mutex_unlock(&self->mutex);
        release(self);
    }
}

static td_status prefetch_configure(td_dataset *dataset, const td_attr *attrs) {
    int64_t size;
    TD_TRY(td_dataset_read(dataset, 1, "buffer_size", TD_AUTOTUNE, &size));
    dataset->count = size == TD_AUTOTUNE ? AUTOMATIC_SLOTS : size < MOST_SLOTS ? size : MOST_SLOTS;
    return td_dataset_keep_cardinality(dataset, attrs);
}

static td_status prefetch_open(td_cursor *cursor) {
    return open_with(cursor, 1, (int)cursor->dataset->count);
}

const td_stage td_prefetch_stage = {
    1, prefetch_configure, next, sizeof(ahead *), prefetch_open, close_ahead};

static td_status map_configure(td_dataset *dataset, const td_attr *attrs) {
    int64_t calls;
    TD_TRY(td_dataset_read_parallelism(dataset, -1, "num_parallel_calls", &calls));
    dataset->count = calls < MOST_WORKERS ? calls : MOST_WORKERS;
    return td_map_stage.configure(dataset, attrs);
}

/* The slots outnumber the workers, so that one slow call does not leave the others idle. */
static td_status map_open(td_cursor *cursor) {
    int workers = (int)cursor->dataset->count;
    return open_with(cursor, workers, 4 * workers);
}

const td_stage td_parallel_map_stage = {1,        map_configure, next, sizeof(ahead *),
                                        map_open, close_ahead};
