#include "kernels/cpu/pool.h"
#include "tests/support/suite.h"

#include <dirent.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

enum { THREADS = 3, MAX_THREADS = THREADS + TD_POOL_MAX_EXTRA_THREADS };

static td_pool *pool;
static sem_t arrived, released;
static atomic_int finished;

static void setup(void) {
    assert_ok(td_pool_create(THREADS, &pool));
    sem_init(&arrived, 0, 0);
    sem_init(&released, 0, 0);
}

static void teardown(void) {
    td_pool_destroy(pool);
}

static void drain(void) {
    td_pool_destroy(pool);
    pool = NULL;
}

static void repeat(int (*action)(sem_t *), sem_t *semaphore, int times) {
    for (int i = 0; i < times; i++) {
        ck_assert_int_eq(action(semaphore), 0);
    }
}

static void block_until_released(td_task *task) {
    (void)task;
    sem_post(&arrived);
    sem_wait(&released);
    finished++;
}

typedef struct tally {
    int64_t grain;
    int visits[1000];
} tally;

static void visit(void *context, int64_t begin, int64_t end) {
    tally *counts = context;
    for (int64_t i = begin; i < end; i++) {
        counts->visits[i] += begin % counts->grain == 0 ? 1 : 1000;
    }
}

static bool visits_each_once(int64_t count, int64_t grain) {
    tally counts = {grain};
    bool right = td_pool_for(pool, NULL, count, grain, visit, &counts) == TD_OK;
    for (int64_t i = 0; i < (int64_t)TD_LENGTH(counts.visits); i++) {
        right &= counts.visits[i] == (i < count);
    }
    return right;
}

START_TEST(a_loop_visits_each_index_once_in_aligned_pieces) {
    static const int64_t sizes[] = {1, 2, 3, 7, 64, 999, 1000};
    for (size_t i = 0; i < TD_LENGTH(sizes); i++) {
        ck_assert(visits_each_once(0, sizes[i]));
        ck_assert(visits_each_once(sizes[i], INT64_MAX));
        for (size_t j = 0; j < TD_LENGTH(sizes); j++) {
            ck_assert(visits_each_once(sizes[i], sizes[j]));
        }
    }
}

static void meet(void *barrier, int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; i++) {
        pthread_barrier_wait(barrier);
    }
}

/* Returns only if every thread takes part. */
static void run_on_all_threads(void) {
    pthread_barrier_t barrier;
    pthread_barrier_init(&barrier, NULL, THREADS);
    assert_ok(td_pool_for(pool, NULL, THREADS, 1, meet, &barrier));
    pthread_barrier_destroy(&barrier);
}

static int count_sleeping_workers(void) {
    DIR *threads = opendir("/proc/self/task");
    ck_assert_ptr_nonnull(threads);
    int count = 0;
    for (const struct dirent *entry; (entry = readdir(threads));) {
        char path[300], line[100];
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", entry->d_name);
        FILE *file = fopen(path, "r");
        if (file) {
            count += fgets(line, sizeof line, file) && strstr(line, "(td-compute) S");
            fclose(file);
        }
    }
    closedir(threads);
    return count;
}

START_TEST(idle_threads_fall_asleep_and_wake_to_help) {
    for (int round = 0; round < 3; round++) {
        while (count_sleeping_workers() < THREADS) {
            sched_yield();
        }
        run_on_all_threads();
    }
}

static void run_loops(td_task *task) {
    (void)task;
    bool right = true;
    for (int i = 0; i < 200; i++) {
        right &= visits_each_once(1000 - i, 50);
    }
    finished += right;
}

START_TEST(tasks_run_loops_at_the_same_time) {
    td_task tasks[2 * THREADS];
    for (size_t i = 0; i < TD_LENGTH(tasks); i++) {
        tasks[i].run = run_loops;
        td_pool_submit(pool, &tasks[i]);
    }
    run_loops(NULL);
    drain();
    ck_assert_int_eq(finished, TD_LENGTH(tasks) + 1);
}

START_TEST(tasks_queue_only_past_the_extra_threads) {
    td_task tasks[MAX_THREADS + 10];
    for (size_t i = 0; i < TD_LENGTH(tasks); i++) {
        tasks[i].run = block_until_released;
        td_pool_submit(pool, &tasks[i]);
    }
    repeat(sem_wait, &arrived, MAX_THREADS);
    ck_assert_int_eq(sem_trywait(&arrived), -1);
    ck_assert_msg(visits_each_once(1000, 1), "a loop needs no helper");
    repeat(sem_post, &released, TD_LENGTH(tasks));
    drain();
    ck_assert_int_eq(finished, TD_LENGTH(tasks));
}

static void submit_again(td_task *task) {
    if (++finished < 1000) {
        td_pool_submit(pool, task);
    } else {
        free(task);
    }
}

START_TEST(destroying_waits_for_the_tasks_that_tasks_submit) {
    td_task *task = malloc(sizeof *task);
    ck_assert_ptr_nonnull(task);
    task->run = submit_again;
    td_pool_submit(pool, task);
    drain();
    ck_assert_int_eq(finished, 1000);
}

static void request_cancel(void *context, int64_t begin, int64_t end) {
    td_cancel *cancel = context;
    finished += end - begin;
    cancel->requested = true;
}

START_TEST(a_cancelled_loop_starts_no_more_pieces) {
    td_cancel cancel = {.deadline = TD_NEVER};
    assert_fails(td_pool_for(pool, &cancel, INT64_MAX, 1, request_cancel, &cancel), TD_CANCELLED,
                 "cancelled");
    ck_assert_int_le(finished, THREADS);
}

START_TEST(a_loop_stops_at_its_deadline) {
    td_cancel cancel = {.deadline = td_now()};
    assert_fails(td_pool_for(pool, &cancel, 100, 1, request_cancel, &cancel), TD_DEADLINE_EXCEEDED,
                 "deadline");
    ck_assert_int_eq(finished, 0);
}

static bool blocks(int signal) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    return sigismember(&mask, signal);
}

static void check_signals(td_task *task) {
    (void)task;
    finished += blocks(SIGTERM) && blocks(SIGINT) && !blocks(SIGSEGV);
}

START_TEST(only_the_pools_threads_block_signals) {
    td_task task = {check_signals};
    td_pool_submit(pool, &task);
    drain();
    ck_assert_int_eq(finished, 1);
    ck_assert(!blocks(SIGTERM));
}

static atomic_int helper_cores, task_cores;
static atomic_bool has_recruited;

static int own_core_count(void) {
    cpu_set_t cores;
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : -1;
}

/* The helper looks once the caller has finished recruiting it, and the caller waits for that. */
static void note_helper_cores(void *caller, int64_t begin, int64_t end) {
    (void)begin, (void)end;
    if (pthread_equal(pthread_self(), *(pthread_t *)caller)) {
        has_recruited = true;
        sem_wait(&arrived);
    } else {
        while (!has_recruited) {
            sched_yield();
        }
        helper_cores = own_core_count();
        sem_post(&arrived);
    }
}

static void note_task_cores(td_task *task) {
    (void)task;
    task_cores = own_core_count();
}

START_TEST(a_task_has_every_core_though_its_thread_was_kept_off_one) {
    int all = own_core_count();
    pthread_t caller = pthread_self();
    assert_ok(td_pool_for(pool, NULL, 2, 1, note_helper_cores, &caller));
    ck_assert_int_eq(helper_cores, all > 1 ? all - 1 : 1);
    td_task task = {note_task_cores};
    td_pool_submit(pool, &task);
    drain();
    ck_assert_int_eq(task_cores, all);
}

START_TEST(an_impossible_number_of_threads_is_refused) {
    td_pool *other;
    assert_fails(td_pool_create(0, &other), TD_INVALID_ARGUMENT, "from 1 to");
    assert_fails(td_pool_create(TD_POOL_MAX_THREADS + 1, &other), TD_INVALID_ARGUMENT, "from 1 to");
}

Suite *test_suite(void) {
    return SUITE_OF("pool", setup, teardown, a_loop_visits_each_index_once_in_aligned_pieces,
                    idle_threads_fall_asleep_and_wake_to_help, tasks_run_loops_at_the_same_time,
                    tasks_queue_only_past_the_extra_threads,
                    destroying_waits_for_the_tasks_that_tasks_submit,
                    a_cancelled_loop_starts_no_more_pieces, a_loop_stops_at_its_deadline,
                    only_the_pools_threads_block_signals,
                    a_task_has_every_core_though_its_thread_was_kept_off_one,
                    an_impossible_number_of_threads_is_refused);
}
