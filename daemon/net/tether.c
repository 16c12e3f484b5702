#include "daemon/net/tether.h"

#include "daemon/log.h"
#include "proto/base/entropy.h"
#include "proto/base/error.h"
#include "proto/remote/link.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* How long a stopping daemon waits for a socket to take its last bytes. */
#define FAREWELL_PATIENCE TD_SECOND

struct td_tether {
    td_tethers *tethers;
    td_list in_all;
    td_ticket ticket;
    bool is_read_only;
    char address[TD_INET_TEXT_SIZE];
    uv_timer_t clock;
    void (*on_change)(void *context);
    void *context;
    bool is_released;

    td_stream *stream; /* NULL during an outage */
    uv_poll_t *poll;   /* of the stream */
    int events;        /* that are being polled for */

    atomic_int references; /* the clock's, and one while `nudge` is posted */
    atomic_bool is_nudged, is_lost;
    td_task nudge;

    pthread_mutex_t mutex; /* guards the link, and through it the stream */
    td_link *link;
};

static void let_go(td_tether *tether) {
    if (--tether->references == 0) {
        td_loop_let_go(tether->tethers->loop);
        td_link_destroy(tether->link);
        pthread_mutex_destroy(&tether->mutex);
        explicit_bzero(tether->ticket.key, sizeof tether->ticket.key);
        free(tether);
    }
}

static void nudge(td_tether *tether) {
    if (!atomic_exchange(&tether->is_nudged, true)) {
        tether->references++;
        td_loop_post(tether->tethers->loop, &tether->nudge);
    }
}

/* ---- Streams ---- */

static void free_poll(uv_handle_t *poll) {
    free(poll);
}

static td_status create_poll(td_loop *loop, td_stream *stream, uv_poll_t **out_poll) {
    uv_poll_t *poll = malloc(sizeof *poll);
    td_status status =
        poll ? td_loop_init_poll(loop, poll, td_stream_socket(stream)) : td_out_of_memory();
    if (status != TD_OK) {
        free(poll);
        return status;
    }
    *out_poll = poll;
    return TD_OK;
}

static void drop_stream(td_tether *tether) {
    if (tether->stream) {
        pthread_mutex_lock(&tether->mutex);
        td_link_attach(tether->link, NULL);
        pthread_mutex_unlock(&tether->mutex);
        uv_close((uv_handle_t *)tether->poll, free_poll);
        td_stream_destroy(tether->stream);
        tether->stream = NULL;
    }
}

/* The old stream may still look sound from here, but the peer knows better. */
static td_status take_stream(td_tether *tether, const td_arrival *arrival) {
    uv_poll_t *poll;
    TD_TRY(create_poll(tether->tethers->loop, arrival->stream, &poll));
    td_detail answer = td_ticket_write(&tether->ticket);
    td_status status = td_handshake_accept(arrival->stream, &answer);
    if (status != TD_OK) {
        uv_close((uv_handle_t *)poll, free_poll);
        return status;
    }
    drop_stream(tether);
    poll->data = tether;
    tether->poll = poll;
    tether->events = 0;
    tether->stream = arrival->stream;
    memcpy(tether->address, arrival->address, sizeof tether->address);
    pthread_mutex_lock(&tether->mutex);
    td_link_attach(tether->link, tether->stream);
    pthread_mutex_unlock(&tether->mutex);
    nudge(tether);
    return TD_OK;
}

/* ---- Turns ---- */

static void on_clock_closed(uv_handle_t *clock) {
    let_go(TD_CONTAINER(clock, td_tether, clock));
}

static bool is_closed(const td_tether *tether) {
    return uv_is_closing((const uv_handle_t *)&tether->clock);
}

static void close_if_done(td_tether *tether) {
    if (tether->is_lost && tether->is_released && !is_closed(tether)) {
        td_list_remove(&tether->in_all);
        tether->tethers->count--;
        tether->tethers->read_only_count -= tether->is_read_only;
        uv_close((uv_handle_t *)&tether->clock, on_clock_closed);
    }
}

/* With the mutex held. */
static bool is_over(const td_tether *tether) {
    td_link_state state = td_link_state_of(tether->link);
    int64_t closing_time = tether->tethers->closing_time;
    if (state == TD_LINK_FAULTY) {
        td_log(TD_LOG_WARNING, "disconnected %s: it broke the link's protocol", tether->address);
        return true;
    }
    if (state == TD_LINK_DOWN && td_now() >= td_link_lapse(tether->link)) {
        td_log(TD_LOG_INFO, "gave up the session of %s: its grace period is over", tether->address);
        return true;
    }
    return state == TD_LINK_ENDED ||
           (closing_time != TD_NEVER &&
            (!td_link_has_unsent(tether->link) || td_now() >= closing_time));
}

static void on_events(uv_poll_t *poll, int error, int events);

static void take_turn(td_tether *tether) {
    if (tether->is_lost) {
        return;
    }
    pthread_mutex_lock(&tether->mutex);
    td_link_tend(tether->link);
    tether->is_lost = is_over(tether);
    bool is_up = td_link_state_of(tether->link) == TD_LINK_UP;
    int events = UV_READABLE | (td_link_has_unsent(tether->link) ? UV_WRITABLE : 0);
    if (td_link_has_unreceived(tether->link)) {
        nudge(tether);
    }
    pthread_mutex_unlock(&tether->mutex);
    if (tether->stream && !tether->is_lost && !is_up) {
        td_log(TD_LOG_DEBUG, "%s is out of reach, and may resume its session", tether->address);
    }
    if (tether->is_lost || !is_up) {
        drop_stream(tether);
    } else if (events != tether->events) {
        tether->events = events;
        uv_poll_start(tether->poll, events, on_events);
    }
    if (tether->on_change) {
        tether->on_change(tether->context);
    }
    close_if_done(tether);
}

static void on_events(uv_poll_t *poll, int error, int events) {
    (void)events;
    td_tether *tether = poll->data;
    if (error) {
        tether->events = 0; /* libuv has stopped polling, but bytes may come before the error */
    }
    take_turn(tether);
}

static void on_beat(uv_timer_t *clock) {
    take_turn(TD_CONTAINER(clock, td_tether, clock));
}

static void on_nudge(td_task *task) {
    td_tether *tether = TD_CONTAINER(task, td_tether, nudge);
    tether->is_nudged = false;
    take_turn(tether);
    let_go(tether);
}

/* ---- For the connection ---- */

/* Sends at once what the link has to say, and leaves any trouble to the loop. Unlocks. */
static void send_and_unlock(td_tether *tether) {
    td_link_state before = td_link_state_of(tether->link);
    td_link_send(tether->link);
    if (td_link_has_unsent(tether->link) || td_link_state_of(tether->link) != before) {
        nudge(tether);
    }
    pthread_mutex_unlock(&tether->mutex);
}

ssize_t td_tether_send(td_tether *tether, struct iovec bytes) {
    if (tether->is_lost) {
        errno = EPIPE;
        return -1;
    }
    pthread_mutex_lock(&tether->mutex);
    size_t size = td_link_write(tether->link, &bytes, 1);
    send_and_unlock(tether);
    errno = EAGAIN;
    return size ? (ssize_t)size : -1;
}

ssize_t td_tether_receive(td_tether *tether, struct iovec space) {
    pthread_mutex_lock(&tether->mutex);
    size_t size = td_link_read(tether->link, space.iov_base, space.iov_len);
    send_and_unlock(tether);
    errno = EAGAIN;
    return size || tether->is_lost ? (ssize_t)size : -1;
}

bool td_tether_is_lost(const td_tether *tether) {
    return tether->is_lost;
}

void td_tether_watch(td_tether *tether, void (*on_change)(void *context), void *context) {
    tether->on_change = on_change;
    tether->context = context;
}

void td_tether_release(td_tether *tether) {
    tether->on_change = NULL;
    tether->is_released = true;
    pthread_mutex_lock(&tether->mutex);
    td_link_end(tether->link);
    send_and_unlock(tether);
    close_if_done(tether);
}

/* ---- Arrivals ---- */

static td_status check_room(const td_tethers *tethers, bool is_read_only) {
    if (tethers->count >= TD_MAX_TETHERS) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "the daemon is at its limit of %d remote sessions",
                       TD_MAX_TETHERS);
    }
    if (is_read_only && tethers->read_only_count >= TD_MAX_READ_ONLY_TETHERS) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "the daemon is at its limit of %d read-only sessions",
                       TD_MAX_READ_ONLY_TETHERS);
    }
    return TD_OK;
}

td_status td_tether_open(td_tethers *tethers, const td_arrival *arrival, td_tether **out_tether) {
    TD_TRY(check_room(tethers, arrival->is_read_only));
    td_tether *tether = malloc(sizeof *tether);
    if (!tether) {
        return td_out_of_memory();
    }
    *tether = (td_tether){.tethers = tethers,
                          .ticket = {.daemon_id = tethers->daemon_id, .grace = tethers->grace},
                          .is_read_only = arrival->is_read_only,
                          .references = 1,
                          .nudge.run = on_nudge,
                          .mutex = PTHREAD_MUTEX_INITIALIZER};
    td_loop_hold(tethers->loop);
    td_status status = td_entropy_fill(tether->ticket.key, sizeof tether->ticket.key);
    status = status == TD_OK ? td_link_create(tethers->grace, &tether->link) : status;
    status = status == TD_OK ? take_stream(tether, arrival) : status;
    if (status != TD_OK) {
        let_go(tether);
        return status;
    }
    uint64_t beat = td_link_beat(tether->link) / TD_MILLISECOND;
    uv_timer_init(&tethers->loop->uv, &tether->clock);
    uv_timer_start(&tether->clock, on_beat, beat, beat);
    td_list_append(&tethers->all, &tether->in_all);
    tethers->count++;
    tethers->read_only_count += tether->is_read_only;
    *out_tether = tether;
    return TD_OK;
}

td_status td_tethers_resume(td_tethers *tethers, const td_arrival *arrival) {
    td_ticket ticket;
    TD_TRY(td_ticket_read(&arrival->knock.detail, &ticket));
    if (ticket.daemon_id != tethers->daemon_id) {
        return td_fail(TD_ABORTED, "it has restarted, and the session's handles are gone: connect "
                                   "again, and find tensors by name");
    }
    TD_LIST_EACH (link, &tethers->all) {
        td_tether *tether = TD_CONTAINER(link, td_tether, in_all);
        if (tether->is_lost ||
            !td_secrets_are_equal(tether->ticket.key, ticket.key, sizeof ticket.key)) {
            continue;
        }
        if (tether->is_read_only != arrival->is_read_only) {
            return td_fail(TD_PERMISSION_DENIED, "the session was opened with another token");
        }
        td_log(TD_LOG_DEBUG, "%s resumes the session of %s", arrival->address, tether->address);
        return take_stream(tether, arrival);
    }
    return td_fail(TD_ABORTED,
                   "it freed the session, which was out of reach for its grace period of %g s "
                   "(--listen-grace): connect again, and find tensors by name",
                   (double)tethers->grace / TD_SECOND);
}

void td_tethers_init(td_tethers *tethers, td_loop *loop, uint64_t daemon_id, int64_t grace) {
    *tethers = (td_tethers){loop, daemon_id, grace, .closing_time = TD_NEVER};
    td_list_init(&tethers->all);
}

void td_tethers_close(td_tethers *tethers) {
    tethers->closing_time = td_now() + FAREWELL_PATIENCE;
    TD_LIST_EACH (link, &tethers->all) {
        nudge(TD_CONTAINER(link, td_tether, in_all));
    }
}
