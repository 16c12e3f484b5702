/* The floor for elementwise work: `stream multiply|sum|copy COUNT` moves the same bytes with no
 * call around them, in huge pages where it can have them. It tries each form below, on one core and
 * on all, and keeps the fastest. */
#include "proto/base/clock.h"
#include "tests/bench/contender.h"

#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef __x86_64__
#include <immintrin.h>
#endif

enum {
    HUGE_PAGE = 2 << 20,
    MOST_STREAMS = 4,
    TRIALS = 3,
    AHEAD = 16, /* lines: a kilobyte, which covers memory's latency */
    STAGE = 64, /* lines: a page */
};

#define SPIN_TIME (10 * TD_MILLISECOND) /* between attempts, but not into another's turn */

#if defined(__AVX512F__)
#define STREAM _mm512_stream_ps
typedef __m512 vector;
#elif defined(__AVX__)
#define STREAM _mm256_stream_ps
typedef __m256 vector;
#elif defined(__x86_64__)
#define STREAM _mm_stream_ps
typedef __m128 vector;
#else
#define STREAM(to, value) (*(vector *)(to) = (value))
typedef float vector __attribute__((vector_size(16)));
#endif

enum { VECTORS = 64 / sizeof(vector) };

typedef struct line {
    vector parts[VECTORS];
} line;

typedef enum work { MULTIPLY, SUM, COPY } work;
typedef enum form { PLAIN, PREFETCHED, STREAMED, STAGED, FORM_COUNT } form;

typedef struct job {
    work work;
    form form;
    int64_t lines;
    line *x, *y, *z;
    int cores, threads;
    atomic_int next_index, round, unfinished, sleepers;
    sem_t alarm;
    _Atomic float total;
} job;

static inline vector element(const job *task, work kind, int64_t index, int part) {
    vector x = task->x[index].parts[part];
    if (kind == MULTIPLY) {
        x *= task->y[index].parts[part];
    }
    return x;
}

static inline void map_lines(const job *shared, work kind, form way, int64_t begin, int64_t end) {
    const job task = {.x = shared->x, .y = shared->y, .z = shared->z};
    for (int64_t i = begin; i < end; i++) {
        if (way == PREFETCHED) {
            __builtin_prefetch(&task.x[i + AHEAD]);
            __builtin_prefetch(&(kind == COPY ? task.x : task.y)[i + AHEAD]);
        }
        for (int part = 0; part < VECTORS; part++) {
            if (way == PLAIN) {
                task.z[i].parts[part] = element(&task, kind, i, part);
            } else {
                STREAM((float *)&task.z[i].parts[part], element(&task, kind, i, part));
            }
        }
    }
}

/* Reads a page, then writes it: memory turns round less often. */
static void map_staged(const job *task, int64_t begin, int64_t end) {
    line stage[STAGE];
    for (; begin < end; begin += STAGE) {
        int64_t count = end - begin < STAGE ? end - begin : STAGE;
        map_lines(&(job){.x = task->x + begin, .y = task->y + begin, .z = stage}, task->work, PLAIN,
                  0, count);
        map_lines(&(job){.x = stage, .z = task->z + begin}, COPY, STREAMED, 0, count);
    }
}

/* Its forms are one stream or several, with or without prefetching. */
static float sum_lines(const line *x, form way, int64_t count) {
    line totals[MOST_STREAMS] = {0};
    int64_t length = count / MOST_STREAMS;
    int64_t apart = way < STREAMED ? 1 : length, step = way < STREAMED ? MOST_STREAMS : 1;
    for (int64_t i = 0; i < length; i++) {
        for (int stream = 0; stream < MOST_STREAMS; stream++) {
            const line *next = &x[i * step + stream * apart];
            if (way % 2) {
                __builtin_prefetch(next + AHEAD);
            }
            for (int part = 0; part < VECTORS; part++) {
                totals[stream].parts[part] += next->parts[part];
            }
        }
    }
    vector total = {0};
    for (int part = 0; part < MOST_STREAMS * VECTORS; part++) {
        total += totals[part / VECTORS].parts[part % VECTORS];
    }
    return total[0];
}

static void do_share(job *task, int index) {
    int64_t begin = task->lines * index / task->threads;
    int64_t end = task->lines * (index + 1) / task->threads;
    if (task->work == SUM) {
        task->total = sum_lines(task->x + begin, task->form, end - begin);
    } else if (task->form == STAGED) {
        map_staged(task, begin, end);
    } else {
        map_lines(task, task->work, task->form, begin, end);
    }
    atomic_thread_fence(memory_order_seq_cst);
}

static void *help(void *context) {
    job *task = context;
    int index = ++task->next_index;
    for (int round = 0;; round++) {
        for (int64_t deadline = td_now() + SPIN_TIME; task->round == round;) {
            if (td_now() > deadline) {
                task->sleepers++;
                if (task->round == round) {
                    sem_wait(&task->alarm);
                }
                task->sleepers--;
            }
        }
        do_share(task, index);
        task->unfinished--;
    }
    return NULL;
}

static td_status stream(void *context, attempt *out_attempt) {
    job *task = context;
    int64_t start = td_now();
    if (task->threads > 1) {
        task->unfinished = task->threads - 1;
        task->round++;
        for (int sleepers = task->sleepers; sleepers > 0; sleepers--) {
            sem_post(&task->alarm);
        }
    }
    do_share(task, 0);
    while (task->unfinished > 0) {
        sched_yield();
    }
    *out_attempt = (attempt){td_now() - start, task->total};
    return TD_OK;
}

/* The arrays are staggered, so that their lines do not meet in the same sets of a cache. */
static line *filled(int64_t lines, int stagger) {
    size_t size = ((lines + AHEAD + stagger) * sizeof(line) / HUGE_PAGE + 1) * HUGE_PAGE;
    float *numbers = aligned_alloc(HUGE_PAGE, size);
    if (!numbers) {
        err(EXIT_FAILURE, "cannot allocate");
    }
    madvise(numbers, size, MADV_HUGEPAGE);
    for (size_t i = 0; i < size / sizeof *numbers; i++) {
        numbers[i] = 1.5F;
    }
    return (line *)numbers + stagger;
}

static td_status choose_form(job *task) {
    int64_t least = INT64_MAX;
    int best = 0;
    for (int trial = 0; trial <= 2 * FORM_COUNT * TRIALS; trial++) {
        bool is_over = trial == 2 * FORM_COUNT * TRIALS;
        int choice = is_over ? best : trial / TRIALS;
        task->form = choice % FORM_COUNT;
        task->threads = choice < FORM_COUNT ? 1 : task->cores;
        attempt made;
        TD_TRY(stream(task, &made));
        if (made.nanoseconds < least) {
            least = made.nanoseconds;
            best = choice;
        }
    }
    return TD_OK;
}

int main(int argc, char **argv) {
    if (argc != 3) {
        errx(EXIT_FAILURE, "usage: stream multiply|sum|copy COUNT");
    }
    static job task;
    task.work = !strcmp(argv[1], "multiply") ? MULTIPLY : !strcmp(argv[1], "sum") ? SUM : COPY;
    task.lines = strtoll(argv[2], NULL, 10) * (int64_t)sizeof(float) / (int64_t)sizeof(line);
    task.x = filled(task.lines, 0);
    task.y = task.work == MULTIPLY ? filled(task.lines, STAGE) : task.x;
    task.z = task.work == SUM ? NULL : filled(task.lines, 2 * STAGE);
    cpu_set_t cores;
    task.cores = sched_getaffinity(0, sizeof cores, &cores) ? 1 : CPU_COUNT(&cores);
    sem_init(&task.alarm, 0, 0);
    for (int i = 1; i < task.cores; i++) {
        if (pthread_create(&(pthread_t){0}, NULL, help, &task)) {
            errx(EXIT_FAILURE, "cannot start a thread");
        }
    }
    td_status status = choose_form(&task);
    return contest_exit_status(status == TD_OK ? contest_serve(stream, &task) : status);
}
