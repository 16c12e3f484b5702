#include "kernels/data/background.h"

#include <pthread.h>
#include <stdlib.h>

enum { MOST_ELEMENTS_FREED_AT_ONCE = 256 };

typedef struct berth {
    td_task task;
    td_errand errand; /* zeroed while it is free */
} berth;

typedef struct rubbish {
    td_task task;
    void (*destroy)(void *object);
    void *object;
} rubbish;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static td_pool *open_pool;
static berth berths[TD_MAX_BACKGROUND_THREADS];
static _Thread_local bool is_loop_thread;

void td_background_open(td_pool *pool) {
    pthread_mutex_lock(&mutex);
    open_pool = pool;
    pthread_mutex_unlock(&mutex);
}

void td_background_close(void) {
    pthread_mutex_lock(&mutex);
    open_pool = NULL;
    for (size_t i = 0; i < TD_LENGTH(berths); i++) {
        if (berths[i].errand.run) {
            berths[i].errand.cancel->requested = true;
        }
    }
    pthread_mutex_unlock(&mutex);
}

static void run_errand(td_task *task) {
    berth *taken = TD_CONTAINER(task, berth, task);
    td_errand errand = taken->errand;
    errand.run(errand.context);
    pthread_mutex_lock(&mutex);
    taken->errand = (td_errand){0};
    pthread_mutex_unlock(&mutex);
    errand.end(errand.context);
}

bool td_background_start(td_errand errand) {
    bool has_started = false;
    pthread_mutex_lock(&mutex);
    for (size_t i = 0; open_pool && !has_started && i < TD_LENGTH(berths); i++) {
        if (!berths[i].errand.run) {
            berths[i] = (berth){{run_errand}, errand};
            td_pool_submit(open_pool, &berths[i].task);
            has_started = true;
        }
    }
    pthread_mutex_unlock(&mutex);
    return has_started;
}

static void destroy_rubbish(td_task *task) {
    rubbish *heap = TD_CONTAINER(task, rubbish, task);
    heap->destroy(heap->object);
    free(heap);
}

bool td_background_destroy(void (*destroy)(void *object), void *object) {
    pthread_mutex_lock(&mutex);
    rubbish *heap = open_pool ? malloc(sizeof *heap) : NULL;
    bool is_taken = heap != NULL;
    if (is_taken) {
        *heap = (rubbish){{destroy_rubbish}, destroy, object};
        td_pool_submit(open_pool, &heap->task);
    }
    pthread_mutex_unlock(&mutex);
    return is_taken;
}

void td_mark_loop_thread(void) {
    is_loop_thread = true;
}

bool td_is_loop_thread(void) {
    return is_loop_thread;
}

static void destroy_ring(void *ring) {
    td_ring_deinit(ring);
    free(ring);
}

void td_background_discard(td_ring *ring) {
    td_ring *moved = ring->count > MOST_ELEMENTS_FREED_AT_ONCE ? malloc(sizeof *moved) : NULL;
    if (!moved) {
        td_ring_deinit(ring);
        return;
    }
    *moved = *ring;
    *ring = (td_ring){0};
    if (!td_background_destroy(destroy_ring, moved)) {
        destroy_ring(moved);
    }
}
