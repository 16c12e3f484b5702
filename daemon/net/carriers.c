#include "daemon/net/carriers.h"

#include "proto/base/error.h"

#include <assert.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <unistd.h>

static_assert(POLLIN == EPOLLIN && POLLOUT == EPOLLOUT, "poll's events are epoll's");

void td_carriers_init(td_carriers *carriers, int cores) {
    /* At least two, since one may be waiting for a GPU. */
    int wanted = cores < 2 ? 2 : cores;
    *carriers = (td_carriers){.wanted = wanted < TD_MAX_CARRIERS ? wanted : TD_MAX_CARRIERS,
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .epoll = -1,
                              .stop_event = -1};
    td_list_init(&carriers->hauls);
}

/* Once only, so that a single thread gets the turn. With the mutex held, since that thread may wake
 * before this returns, and must not close the socket under it. */
static bool arm(td_carriers *carriers, td_haul *haul, int operation, int events) {
    struct epoll_event event = {events | EPOLLONESHOT, {haul}};
    int socket = td_stream_socket(haul->stream);
    haul->last_turn = td_now();
    return epoll_ctl(carriers->epoll, operation, socket, &event) == 0;
}

static void end(td_carriers *carriers, td_haul *haul) {
    pthread_mutex_lock(&carriers->mutex);
    td_list_remove(&haul->link);
    carriers->haul_count--;
    pthread_mutex_unlock(&carriers->mutex);
    td_stream_destroy(haul->stream);
    haul->end(haul);
}

/* Returns whether it will have another. */
static bool take_turn(td_carriers *carriers, td_haul *haul) {
    pthread_mutex_lock(&carriers->mutex); /* which also shows all that the last turn did */
    haul->last_turn = td_now();
    pthread_mutex_unlock(&carriers->mutex);
    int events = haul->serve(haul);
    pthread_mutex_lock(&carriers->mutex);
    bool is_armed = events && arm(carriers, haul, EPOLL_CTL_MOD, events);
    pthread_mutex_unlock(&carriers->mutex);
    return is_armed;
}

static void *carry(void *context) {
    td_carriers *carriers = context;
    pthread_setname_np(pthread_self(), "carrier");
    for (;;) {
        struct epoll_event event;
        if (epoll_wait(carriers->epoll, &event, 1, -1) != 1) {
            continue;
        }
        td_haul *haul = event.data.ptr;
        if (!haul) {
            return NULL;
        }
        if (!take_turn(carriers, haul)) {
            end(carriers, haul);
        }
    }
}

static void close_descriptors(td_carriers *carriers) {
    if (carriers->epoll >= 0) {
        close(carriers->epoll);
    }
    if (carriers->stop_event >= 0) {
        close(carriers->stop_event);
    }
    carriers->epoll = carriers->stop_event = -1;
}

static td_status start(td_carriers *carriers) {
    carriers->epoll = epoll_create1(EPOLL_CLOEXEC);
    carriers->stop_event = eventfd(0, EFD_CLOEXEC);
    bool is_open = epoll_ctl(carriers->epoll, EPOLL_CTL_ADD, carriers->stop_event,
                             &(struct epoll_event){EPOLLIN}) == 0;
    while (is_open && carriers->thread_count < carriers->wanted &&
           pthread_create(&carriers->threads[carriers->thread_count], NULL, carry, carriers) == 0) {
        carriers->thread_count++;
    }
    if (carriers->thread_count == 0) {
        close_descriptors(carriers);
        return td_fail(TD_RESOURCE_EXHAUSTED,
                       "the daemon has no descriptor or thread left for side connections");
    }
    return TD_OK;
}

td_status td_carriers_prepare(td_carriers *carriers) {
    pthread_mutex_lock(&carriers->mutex);
    bool is_full = carriers->haul_count >= TD_MAX_HAULS;
    pthread_mutex_unlock(&carriers->mutex);
    if (is_full) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "the daemon is at its limit of %d side connections",
                       TD_MAX_HAULS);
    }
    return carriers->thread_count ? TD_OK : start(carriers);
}

td_status td_carriers_add(td_carriers *carriers, td_haul *haul) {
    td_status status = TD_OK;
    pthread_mutex_lock(&carriers->mutex);
    if (arm(carriers, haul, EPOLL_CTL_ADD, POLLIN)) {
        td_list_append(&carriers->hauls, &haul->link);
        carriers->haul_count++;
    } else {
        status = td_fail_errno(TD_RESOURCE_EXHAUSTED, "cannot watch a side connection");
    }
    pthread_mutex_unlock(&carriers->mutex);
    return status;
}

int64_t td_carriers_expire(td_carriers *carriers, int64_t now) {
    int64_t next = TD_NEVER;
    pthread_mutex_lock(&carriers->mutex);
    TD_LIST_EACH (link, &carriers->hauls) {
        td_haul *haul = TD_CONTAINER(link, td_haul, link);
        int64_t due = haul->last_turn + TD_HAUL_IDLE_LIMIT;
        if (due <= now) {
            td_stream_shut_down(haul->stream); /* which gives it a turn that fails */
        } else if (due < next) {
            next = due;
        }
    }
    pthread_mutex_unlock(&carriers->mutex);
    return next;
}

void td_carriers_deinit(td_carriers *carriers) {
    if (carriers->thread_count) {
        eventfd_write(carriers->stop_event, 1);
    }
    while (carriers->thread_count) {
        pthread_join(carriers->threads[--carriers->thread_count], NULL);
    }
    TD_LIST_EACH (link, &carriers->hauls) {
        end(carriers, TD_CONTAINER(link, td_haul, link));
    }
    close_descriptors(carriers);
    pthread_mutex_destroy(&carriers->mutex);
}
