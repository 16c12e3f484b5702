/* Counts with a server's number.
 *
 *     PROGRAM                       times each call of one client
 *     PROGRAM CLIENTS CALLS         times so many calls, which as many processes share as they can
 *     PROGRAM CLIENTS CALLS spread  and gives the fewest calls of any one, over the most
 */
#include "proto/base/clock.h"
#include "tests/bench/calls/counter.h"
#include "tests/bench/contender.h"

#include <err.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_CLIENTS = 1000 };

/* In memory that the processes share. */
typedef struct crowd {
    long clients, calls;
    bool wants_spread;
    counter *auditor;
    int starts[2], finishes[2]; /* pipes */
    atomic_long calls_left;
    long made[MOST_CLIENTS];
} crowd;

typedef struct loner {
    counter *number;
    int64_t last;
} loner;

static td_status count_alone(void *context, attempt *out_attempt) {
    loner *self = context;
    int64_t start = td_now();
    int64_t sum = counter_increment(self->number);
    *out_attempt = (attempt){td_now() - start, (double)(sum - self->last)};
    self->last = sum;
    return TD_OK;
}

static void ring(const int bell[2], long times) {
    static const char strokes[MOST_CLIENTS];
    if (write(bell[1], strokes, times) != times) {
        err(EXIT_FAILURE, "cannot write to a pipe");
    }
}

static bool hear(const int bell[2]) {
    return read(bell[0], &(char){0}, 1) == 1;
}

static _Noreturn void be_client(crowd *all, long place) {
    close(all->starts[1]);
    counter *number = counter_open();
    counter_increment(number);
    for (ring(all->finishes, 1); hear(all->starts); ring(all->finishes, 1)) {
        long made = 0;
        for (; all->calls_left-- > 0; made++) {
            counter_increment(number);
        }
        all->made[place] += made;
    }
    _exit(EXIT_SUCCESS);
}

static void await_clients(const crowd *all) {
    for (long i = 0; i < all->clients; i++) {
        hear(all->finishes);
    }
}

static double take_spread(crowd *all) {
    long fewest = all->calls, most = 0;
    for (long *made = all->made; made < all->made + all->clients; *made++ = 0) {
        fewest = *made < fewest ? *made : fewest;
        most = *made > most ? *made : most;
    }
    return (double)fewest / (double)most;
}

static td_status count_together(void *context, attempt *out_attempt) {
    crowd *all = context;
    int64_t before = counter_increment(all->auditor);
    all->calls_left = all->calls;
    int64_t start = td_now();
    ring(all->starts, all->clients);
    await_clients(all);
    int64_t time = td_now() - start, added = counter_increment(all->auditor) - 1 - before;
    if (added != all->calls) {
        errx(EXIT_FAILURE, "%ld calls added %ld", all->calls, (long)added);
    }
    *out_attempt = (attempt){time, all->wants_spread ? take_spread(all) : (double)added};
    return TD_OK;
}

/* The client has said why, and the others end with their pipe. */
static void on_lost_client(int signal_number) {
    (void)signal_number;
    _exit(EXIT_FAILURE);
}

static td_status serve_crowd(long clients, long calls, bool wants_spread) {
    crowd *all = mmap(NULL, sizeof *all, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (all == MAP_FAILED || pipe(all->starts) != 0 || pipe(all->finishes) != 0) {
        err(EXIT_FAILURE, "cannot make the clients' pipes and memory");
    }
    all->clients = clients;
    all->calls = calls;
    all->wants_spread = wants_spread;
    all->auditor = counter_open();
    signal(SIGCHLD, on_lost_client);
    for (long place = 0; place < clients; place++) {
        pid_t pid = fork();
        if (pid == 0) {
            be_client(all, place);
        } else if (pid < 0) {
            err(EXIT_FAILURE, "cannot start a client");
        }
    }
    await_clients(all);
    td_status status = contest_serve_as(counter_version(all->auditor), count_together, all);
    signal(SIGCHLD, SIG_DFL);
    close(all->starts[1]);
    while (wait(NULL) > 0) {
    }
    return status;
}

int main(int argc, char **argv) {
    if (argc == 1) {
        loner self = {counter_open()};
        self.last = counter_increment(self.number);
        return contest_exit_status(
            contest_serve_as(counter_version(self.number), count_alone, &self));
    }
    long clients = strtol(argv[1], NULL, 10), calls = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    if (clients < 1 || clients > MOST_CLIENTS || calls < 1) {
        errx(EXIT_FAILURE, "give a number of clients, up to %d, and of calls", MOST_CLIENTS);
    }
    return contest_exit_status(serve_crowd(clients, calls, argc > 3));
}
