/* Work reaches an idle thread through its mailbox, so starting it takes no lock, and an offer
 * that has not been accepted can be taken back. The mutex is for when no thread is idle. */
#include "kernels/cpu/pool.h"

#include "proto/base/error.h"
#include "proto/base/processor.h"

#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
    MAX_LANES = 256, /* the threads in one loop; each takes a cache line of the caller's stack */
    POLLS_PER_YIELD = 32,
    WAKING_COST = 16, /* against that of handing work to a thread that is spinning */
};

/* Covers the gap between kernels, and between the runs of a client that sends one after another.
 * Waking a thread on a sleeping core takes about a quarter of this. */
#define SPIN_TIME (200 * TD_MICROSECOND)

/* A helper that is this late has probably lost its core to another process. Keeping it off its
 * caller's core would then keep it on the busy one, so for a while the scheduler decides. */
#define STALL_TIME TD_MILLISECOND
#define CROWDED_TIME (500 * TD_MILLISECOND)

/* A mailbox holds IDLE, BUSY, the address of a lane on offer, or that of a task with IS_TASK. */
enum { IDLE = 0, IS_TASK = 1, BUSY = 2 };

enum { NO_CORE = -1 };

typedef struct worker {
    alignas(TD_CACHE_LINE) atomic_uintptr_t mailbox;
    atomic_int asleep;
    atomic_int avoided_core; /* see keep_apart; NO_CORE if it may run anywhere */
    td_pool *pool;
    pthread_t thread;
} worker;

struct td_pool {
    int threads;
    worker *workers;
    atomic_int started; /* workers; it only grows, under the lock */
    atomic_int queued;  /* the length of `queue`, for reading without the lock */
    atomic_bool stopping;
    _Atomic int64_t crowded_until;

    pthread_mutex_t lock;
    td_list queue; /* tasks for which no thread could be started */

    atomic_int unfinished; /* the number of tasks, and WAITER_ASLEEP */
    atomic_int busy;       /* workers that run a task, or have been offered a lane */
};

/* One thread's share of a loop. Shares are contiguous and go to the same threads each time, so
 * data tends to stay in one core's cache. A thread that finishes its own goes on to the others. */
typedef struct lane {
    alignas(TD_CACHE_LINE) _Atomic int64_t next; /* in grains */
    int64_t end;
    struct loop *loop;
    worker *helper;       /* who was last offered it; only the loop's caller uses this */
    atomic_bool is_taken; /* it is the caller's, is on offer, or has a helper */
} lane;

typedef struct loop {
    td_pool *pool;
    const td_cancel *cancel;
    td_range_function *function;
    void *context;
    int64_t count, grain;
    lane *lanes;
    int lane_count;
    atomic_bool stopped;
    atomic_int helpers; /* their number, and WAITER_ASLEEP */
} loop;

enum { WAITER_ASLEEP = 1 << 30 };

static _Thread_local int worker_index;

static void futex_wait(atomic_int *word, int expected) {
    syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, expected, NULL, NULL, 0);
}

static void futex_wake(atomic_int *word) {
    syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

/* Zeroed is not begun. */
typedef struct spin {
    unsigned polls;
    int64_t deadline;
} spin;

/* Waits for a moment, or says that it is time to sleep. It yields about once a microsecond, so a
 * spinning thread only has a core that nothing else wants. */
static bool keep_spinning(spin *state) {
    if (++state->polls % POLLS_PER_YIELD) {
        td_spin_pause();
        return true;
    }
    int64_t now = td_now();
    if (!state->deadline) {
        state->deadline = now + SPIN_TIME;
    }
    if (now >= state->deadline) {
        return false;
    }
    sched_yield();
    return true;
}

static void wait_for_zero(atomic_int *counter) {
    for (spin state = {0}; atomic_load(counter) & ~WAITER_ASLEEP;) {
        if (!keep_spinning(&state)) {
            int seen = atomic_fetch_or(counter, WAITER_ASLEEP) | WAITER_ASLEEP;
            if (seen != WAITER_ASLEEP) {
                futex_wait(counter, seen);
            }
        }
    }
}

static void count_down(atomic_int *counter) {
    if (atomic_fetch_sub(counter, 1) == WAITER_ASLEEP + 1) {
        futex_wake(counter); /* the counter may be gone, but a stray wake-up is harmless */
    }
}

static void wake(worker *sleeper) {
    if (atomic_load(&sleeper->asleep) && atomic_exchange(&sleeper->asleep, 0)) {
        futex_wake(&sleeper->asleep);
    }
}

static bool replace_mail(worker *target, uintptr_t expected, uintptr_t mail) {
    return atomic_load(&target->mailbox) == expected &&
           atomic_compare_exchange_strong(&target->mailbox, &expected, mail);
}

/* Lets a worker run on any core of the process but `core`.
 *
 * The scheduler often wakes a helper on the core of the thread that it is to help, at least in a
 * virtual machine, and may leave the two there for a second while another core is idle. */
static void keep_apart(worker *target, int core) {
    if (atomic_load_explicit(&target->avoided_core, memory_order_relaxed) == core) {
        return;
    }
    cpu_set_t cores;
    if (sched_getaffinity(getpid(), sizeof cores, &cores) == 0) {
        if (core != NO_CORE && CPU_COUNT(&cores) > 1) {
            CPU_CLR(core, &cores);
        }
        pthread_setaffinity_np(target->thread, sizeof cores, &cores); /* only speed depends on it */
    }
    atomic_store_explicit(&target->avoided_core, core, memory_order_relaxed);
}

static bool is_crowded(td_pool *pool) {
    return td_now() < atomic_load_explicit(&pool->crowded_until, memory_order_relaxed);
}

/* Posts to the first idle worker from `first` on. Always trying in one order keeps work on few
 * threads, which are then awake and have warm caches. */
static worker *post(td_pool *pool, worker *first, uintptr_t mail) {
    const worker *end = pool->workers + atomic_load(&pool->started);
    for (worker *target = first; target < end; target++) {
        if (replace_mail(target, IDLE, mail)) {
            if (!(mail & IS_TASK)) {
                keep_apart(target, is_crowded(pool) ? NO_CORE : sched_getcpu());
            }
            wake(target);
            return target;
        }
    }
    return NULL;
}

/* Runs one piece, from `*source` or else a later lane. False when there is none to run. */
static bool run_piece(loop *work, const lane *own, lane **source) {
    do {
        lane *from = *source;
        if (atomic_load_explicit(&from->next, memory_order_relaxed) < from->end) {
            if (td_cancel_check(work->cancel) != TD_OK) {
                atomic_store(&work->stopped, true);
                return false;
            }
            int64_t piece = atomic_fetch_add_explicit(&from->next, 1, memory_order_relaxed);
            if (piece < from->end) {
                int64_t begin = piece * work->grain, left = work->count - begin;
                work->function(work->context, begin,
                               begin + (left < work->grain ? left : work->grain));
                return true;
            }
        }
        *source = from + 1 < work->lanes + work->lane_count ? from + 1 : work->lanes;
    } while (*source != own);
    return false;
}

static void help(worker *self, lane *own) {
    td_pool *pool = self->pool;
    loop *work = own->loop;
    for (lane *source = own; run_piece(work, own, &source);) {
        if (atomic_load_explicit(&pool->busy, memory_order_relaxed) > pool->threads) {
            atomic_store(&own->is_taken, false); /* a new task needs the core */
            break;
        }
    }
    /* Idle before the caller goes on, so that its next loop finds this thread. */
    atomic_fetch_sub(&pool->busy, 1);
    atomic_store(&self->mailbox, IDLE);
    count_down(&work->helpers);
}

static td_task *dequeue(td_pool *pool) {
    pthread_mutex_lock(&pool->lock);
    td_list *link = td_list_pop(&pool->queue);
    atomic_fetch_sub(&pool->queued, link != NULL);
    pthread_mutex_unlock(&pool->lock);
    return link ? TD_CONTAINER(link, td_task, link) : NULL;
}

/* `task` is NULL if another worker emptied the queue first. */
static void run_task(worker *self, td_task *task) {
    td_pool *pool = self->pool;
    if (task) {
        atomic_fetch_add(&pool->busy, 1);
        keep_apart(self, NO_CORE);
        task->run(task);
        atomic_fetch_sub(&pool->busy, 1);
        count_down(&pool->unfinished);
    }
    atomic_store(&self->mailbox, IDLE);
}

/* A task may have been queued while no worker was idle, so the queue counts as well as mail. */
static bool is_wanted(const worker *self) {
    return atomic_load(&self->mailbox) != IDLE || atomic_load(&self->pool->queued) ||
           atomic_load(&self->pool->stopping);
}

static void wait_until_wanted(worker *self) {
    for (spin state = {0}; !is_wanted(self);) {
        if (!keep_spinning(&state)) {
            atomic_store(&self->asleep, 1);
            if (!is_wanted(self)) {
                futex_wait(&self->asleep, 1);
            }
            atomic_store(&self->asleep, 0);
            /* If the offer is already withdrawn, another is likely to follow. */
            state = (spin){0};
        }
    }
}

static void *worker_main(void *argument) {
    worker *self = argument;
    td_pool *pool = self->pool;
    worker_index = (int)(self - pool->workers);
    pthread_setname_np(pthread_self(), "td-compute");
    while (!atomic_load(&pool->stopping)) {
        uintptr_t mail = atomic_load(&self->mailbox);
        if (mail == IDLE && !atomic_load(&pool->queued)) {
            wait_until_wanted(self);
        } else if (replace_mail(self, mail, BUSY)) {
            if (mail == IDLE) {
                run_task(self, dequeue(pool));
            } else if (mail & IS_TASK) {
                run_task(self, (td_task *)(mail - IS_TASK));
            } else {
                help(self, (lane *)mail);
            }
        }
    }
    return NULL;
}

/* Needs the lock. Returns 0 or an error number. */
static int start_worker(td_pool *pool, uintptr_t mail) {
    int index = atomic_load(&pool->started);
    if (index == pool->threads + TD_POOL_MAX_EXTRA_THREADS) {
        return EAGAIN;
    }
    worker *fresh = &pool->workers[index];
    *fresh = (worker){.mailbox = mail, .avoided_core = NO_CORE, .pool = pool};

    /* A thread inherits its mask, so no signal can reach it before it has blocked them. Faults
     * stay open: blocked, they would kill the process with no report. */
    sigset_t blocked, previous;
    sigfillset(&blocked);
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL};
    for (size_t i = 0; i < TD_LENGTH(faults); i++) {
        sigdelset(&blocked, faults[i]);
    }
    pthread_sigmask(SIG_SETMASK, &blocked, &previous);
    int error = pthread_create(&fresh->thread, NULL, worker_main, fresh);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (!error) {
        atomic_store(&pool->started, index + 1);
    }
    return error;
}

td_status td_pool_create(int threads, td_pool **out_pool) {
    if (threads < 1 || threads > TD_POOL_MAX_THREADS) {
        return td_invalid("the number of threads must be from 1 to %d, not %d", TD_POOL_MAX_THREADS,
                          threads);
    }
    td_pool *pool = malloc(sizeof *pool);
    worker *workers = aligned_alloc(TD_CACHE_LINE, (size_t)(threads + TD_POOL_MAX_EXTRA_THREADS) *
                                                       sizeof *workers);
    if (!pool || !workers) {
        free(pool);
        free(workers);
        return td_out_of_memory();
    }
    *pool = (td_pool){.threads = threads, .workers = workers, .lock = PTHREAD_MUTEX_INITIALIZER};
    td_list_init(&pool->queue);

    int error = 0;
    pthread_mutex_lock(&pool->lock);
    for (int i = 0; i < threads && !error; i++) {
        error = start_worker(pool, IDLE);
    }
    pthread_mutex_unlock(&pool->lock);
    if (error) {
        td_pool_destroy(pool);
        errno = error;
        return td_fail_errno(TD_RESOURCE_EXHAUSTED, "cannot start %d compute threads", threads);
    }
    *out_pool = pool;
    return TD_OK;
}

void td_pool_destroy(td_pool *pool) {
    if (!pool) {
        return;
    }
    wait_for_zero(&pool->unfinished);
    /* The last task may have finished before its submitter had counted the thread it started. */
    pthread_mutex_lock(&pool->lock);
    int started = atomic_load(&pool->started);
    pthread_mutex_unlock(&pool->lock);

    atomic_store(&pool->stopping, true);
    for (int i = 0; i < started; i++) {
        wake(&pool->workers[i]);
        pthread_join(pool->workers[i].thread, NULL);
    }
    pthread_mutex_destroy(&pool->lock);
    free(pool->workers);
    free(pool);
}

int td_pool_threads(const td_pool *pool) {
    return pool->threads;
}

void td_pool_submit(td_pool *pool, td_task *task) {
    atomic_fetch_add(&pool->unfinished, 1);
    uintptr_t mail = (uintptr_t)task | IS_TASK;
    if (post(pool, pool->workers, mail)) {
        return;
    }
    pthread_mutex_lock(&pool->lock);
    if (start_worker(pool, mail) != 0) {
        td_list_append(&pool->queue, &task->link);
        atomic_fetch_add(&pool->queued, 1);
        /* A worker that has become idle since the search may have seen an empty queue. */
        for (int i = 0; i < atomic_load(&pool->started); i++) {
            wake(&pool->workers[i]);
        }
    }
    pthread_mutex_unlock(&pool->lock);
}

/* Offers the lanes that have nobody to idle workers, while there are cores to spare. */
static void recruit(loop *work) {
    td_pool *pool = work->pool;
    worker *candidate = pool->workers;
    for (lane *offer = work->lanes; offer < work->lanes + work->lane_count; offer++) {
        if (atomic_load_explicit(&pool->busy, memory_order_relaxed) >= pool->threads) {
            return;
        }
        if (atomic_load_explicit(&offer->is_taken, memory_order_relaxed)) {
            continue;
        }
        atomic_store(&offer->is_taken, true);
        atomic_fetch_add(&pool->busy, 1);
        atomic_fetch_add(&work->helpers, 1);
        candidate = offer->helper = post(pool, candidate, (uintptr_t)offer);
        if (!candidate) {
            atomic_store(&offer->is_taken, false);
            atomic_fetch_sub(&pool->busy, 1);
            atomic_fetch_sub(&work->helpers, 1);
            return;
        }
    }
}

/* Withdraws the offers that were not accepted, and waits for the helpers that did begin. */
static void dismiss(loop *work) {
    for (lane *offer = work->lanes; offer < work->lanes + work->lane_count; offer++) {
        if (offer->helper && replace_mail(offer->helper, (uintptr_t)offer, IDLE)) {
            atomic_fetch_sub(&work->pool->busy, 1);
            atomic_fetch_sub(&work->helpers, 1);
        }
    }
    int64_t began = atomic_load(&work->helpers) ? td_now() : 0;
    wait_for_zero(&work->helpers);
    int64_t now = began ? td_now() : 0;
    if (now - began > STALL_TIME) {
        atomic_store_explicit(&work->pool->crowded_until, now + CROWDED_TIME, memory_order_relaxed);
    }
}

/* Work goes to the first idle worker, so the others do not matter. */
static bool has_wakeful_helper(const td_pool *pool) {
    for (const worker *each = pool->workers; each < pool->workers + pool->threads; each++) {
        if (atomic_load_explicit(&each->mailbox, memory_order_relaxed) == IDLE) {
            return !atomic_load_explicit(&each->asleep, memory_order_relaxed);
        }
    }
    return false;
}

int64_t td_pool_grain(const td_pool *pool, int64_t count, int64_t waking_grain) {
    int64_t least = (waking_grain - 1) / WAKING_COST + 1;
    if (count < 2 * least || count / pool->threads >= waking_grain || !has_wakeful_helper(pool)) {
        return waking_grain;
    }
    int64_t units = (count - 1) / least + 1;
    return ((units - 1) / pool->threads + 1) * least;
}

td_status td_pool_for(td_pool *pool, const td_cancel *cancel, int64_t count, int64_t grain,
                      td_range_function *function, void *context) {
    grain = grain < 1 ? 1 : grain;
    if (count <= grain) {
        if (count > 0) {
            function(context, 0, count);
        }
        return TD_OK;
    }
    int64_t pieces = (count - 1) / grain + 1;
    int lane_count = pool->threads < MAX_LANES ? pool->threads : MAX_LANES;
    lane_count = pieces < lane_count ? (int)pieces : lane_count;

    lane lanes[MAX_LANES];
    loop work = {pool, cancel, function, context, count, grain, lanes, lane_count};
    int64_t share = pieces / lane_count, spare = pieces % lane_count, begin = 0;
    lane *own = &lanes[worker_index % lane_count];
    for (int i = 0; i < lane_count; i++) {
        int64_t end = begin + share + (i < spare);
        lanes[i] = (lane){.next = begin, .end = end, .loop = &work, .is_taken = &lanes[i] == own};
        begin = end;
    }

    /* Recruiting between pieces lets a long loop take up the cores that others leave. */
    lane *source = own;
    do {
        recruit(&work);
    } while (run_piece(&work, own, &source));
    dismiss(&work);
    return atomic_load(&work.stopped) ? td_cancel_check(cancel) : TD_OK;
}
