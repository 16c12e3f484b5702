/* The least that a server can do: a thread that watches a word of shared memory for each client,
 * and answers in the same cache line. Where there are too few cores, they all yield. */
#include "tests/bench/calls/counter.h"

#include <err.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
    MOST_CLIENTS = 1024,
    ASKING = -1,
    /* Idle passes after which the server sleeps, so that it leaves others' turns alone. */
    PATIENCE = 20000,
    POLLS_PER_YIELD = 4096, /* in case the scheduler has put both on one core */
};

struct counter {
    alignas(64) _Atomic int64_t word;
};

static struct server {
    atomic_int clients;
    int cores;
    atomic_bool is_asleep;
    sem_t bell;
    counter counters[MOST_CLIENTS];
} * server;

static void let_others_run(unsigned polls) {
    if (server->cores == 1 || server->clients > server->cores || polls % POLLS_PER_YIELD == 0) {
        sched_yield();
    }
}

static bool answer_all(int64_t *sum) {
    int64_t before = *sum;
    for (counter *each = server->counters; each < server->counters + server->clients; each++) {
        if (each->word == ASKING) {
            atomic_store_explicit(&each->word, ++*sum, memory_order_release);
        }
    }
    return *sum != before;
}

static void *serve(void *unused) {
    (void)unused;
    int64_t sum = 0;
    for (unsigned idle = 0;;) {
        if (answer_all(&sum)) {
            idle = 0;
        } else if (++idle < PATIENCE) {
            let_others_run(idle);
        } else {
            server->is_asleep = true;
            if (!answer_all(&sum)) {
                sem_wait(&server->bell);
            }
            idle = 0;
        }
    }
    return NULL;
}

static void start_server(void) {
    cpu_set_t cores;
    pthread_t thread;
    server = mmap(NULL, sizeof *server, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (server == MAP_FAILED || sem_init(&server->bell, 1, 0) != 0 ||
        sched_getaffinity(0, sizeof cores, &cores) != 0) {
        err(EXIT_FAILURE, "cannot make the server's memory");
    }
    server->cores = CPU_COUNT(&cores);
    if (pthread_create(&thread, NULL, serve, NULL) != 0) {
        errx(EXIT_FAILURE, "cannot start the server");
    }
}

/* The first client starts the server, and those that it forks find it. */
counter *counter_open(void) {
    if (!server) {
        start_server();
    }
    return &server->counters[server->clients++];
}

const char *counter_version(counter *self) {
    (void)self;
    return "";
}

int64_t counter_increment(counter *self) {
    self->word = ASKING;
    if (server->is_asleep && atomic_exchange(&server->is_asleep, false)) {
        sem_post(&server->bell);
    }
    int64_t sum;
    for (unsigned polls = 1; (sum = self->word) == ASKING; polls++) {
        let_others_run(polls);
    }
    return sum;
}
