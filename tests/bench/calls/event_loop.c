/* PROGRAM CLIENTS CALLS [poll], as in counting.c, but with all the clients in one thread, as
 * Redis's own benchmark has them. Each still has one call outstanding. It takes their replies in
 * turn, or with `poll` as they come. */
#include "proto/base/clock.h"
#include "tests/bench/calls/counter.h"
#include "tests/bench/contender.h"

#include <err.h>
#include <stdlib.h>
#include <sys/epoll.h>

enum { MOST_CLIENTS = 1000 };

typedef struct crowd {
    long clients, calls;
    int poller; /* or -1 */
    counter *numbers[MOST_CLIENTS];
} crowd;

/* Gives the clients whose replies to take next, and returns how many. */
static int choose(const crowd *all, long heard, struct epoll_event *out_events) {
    if (all->poller >= 0) {
        return epoll_wait(all->poller, out_events, MOST_CLIENTS, -1);
    }
    out_events->data.ptr = all->numbers[heard % all->clients];
    return 1;
}

static td_status count_together(void *context, attempt *out_attempt) {
    const crowd *all = context;
    int64_t before = counter_increment(all->numbers[0]), start = td_now();
    long asked = 0;
    for (; asked < all->clients && asked < all->calls; asked++) {
        counter_ask(all->numbers[asked]);
    }
    for (long heard = 0; heard < all->calls;) {
        struct epoll_event events[MOST_CLIENTS];
        for (int i = 0, count = choose(all, heard, events); i < count; i++, heard++) {
            counter_hear(events[i].data.ptr);
            if (asked++ < all->calls) {
                counter_ask(events[i].data.ptr);
            }
        }
    }
    int64_t time = td_now() - start;
    *out_attempt = (attempt){time, (double)(counter_increment(all->numbers[0]) - 1 - before)};
    return TD_OK;
}

int main(int argc, char **argv) {
    static crowd all;
    if (argc >= 3) {
        all.clients = strtol(argv[1], NULL, 10);
        all.calls = strtol(argv[2], NULL, 10);
    }
    if (all.clients < 1 || all.clients > MOST_CLIENTS || all.calls < 1) {
        errx(EXIT_FAILURE, "give a number of clients, up to %d, and of calls", MOST_CLIENTS);
    }
    all.poller = argc > 3 ? epoll_create1(0) : -1;
    for (long i = 0; i < all.clients; i++) {
        counter *number = all.numbers[i] = counter_open();
        struct epoll_event event = {EPOLLIN, {.ptr = number}};
        if (argc > 3 && epoll_ctl(all.poller, EPOLL_CTL_ADD, counter_descriptor(number), &event)) {
            err(EXIT_FAILURE, "cannot watch a connection");
        }
    }
    return contest_exit_status(
        contest_serve_as(counter_version(all.numbers[0]), count_together, &all));
}
