#include "client/lib/tether.h"

#include "client/lib/interrupt.h"
#include "client/lib/process.h"
#include "proto/base/error.h"
#include "proto/remote/link.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* The pause after a failed attempt to reconnect. It doubles, up to one heartbeat. */
#define FIRST_PAUSE (5 * TD_MILLISECOND)
/* An attempt that meets with silence for this long makes way for a fresh one, which TCP's own
 * back-off would delay for much longer. */
#define DIAL_SILENCE (2 * TD_SECOND)

/* A thread that sleeps on the socket. */
typedef struct sleeper {
    int bell;   /* an eventfd that wakes it */
    int events; /* that it is asleep for, or 0 */
} sleeper;

struct td_tether {
    td_resident resident;
    atomic_int references; /* the owner's and the keeper's */
    td_dialer *dialer;
    td_knock knock; /* to resume */

    pthread_mutex_t mutex; /* guards the rest */
    td_link *link;
    td_stream *stream; /* NULL during an outage; only the keeper changes it */
    td_error failure;  /* why the session is over */
    bool is_ending, has_keeper;
    sleeper keeper, reader;
    int reader_wants;    /* the events that the reader's caller asked for */
    pthread_cond_t room; /* for senders that wait while another thread reads */
};

static int64_t earlier(int64_t a, int64_t b) {
    return a < b ? a : b;
}

/* ---- With the mutex held ---- */

static bool is_up(const td_tether *tether) {
    return td_link_state_of(tether->link) == TD_LINK_UP;
}

static bool is_over(const td_tether *tether) {
    return tether->failure.status != TD_OK;
}

/* Leaves this thread's error message alone: its caller may be cleaning up after a failure. */
static void conclude(td_tether *tether, const char *reason) {
    if (!is_over(tether)) {
        tether->failure = (td_error){TD_UNAVAILABLE, strdup(reason)};
    }
}

static void ring(sleeper *self) {
    if (self->events) {
        self->events = 0;
        eventfd_write(self->bell, 1);
    }
}

/* Until one of `events` on the socket, the bell, a signal or the deadline. Unlocks meanwhile. */
static void doze(td_tether *tether, sleeper *self, int events, int64_t deadline) {
    self->events = events | (td_link_has_unsent(tether->link) ? POLLOUT : 0);
    struct pollfd watches[] = {
        {self->bell, POLLIN},
        {is_up(tether) ? td_stream_socket(tether->stream) : -1, (short)self->events}};
    bool is_due = (events & POLLIN) && td_link_has_unreceived(tether->link);
    int64_t left = is_due ? 0 : deadline - td_now();
    struct timespec timeout = td_timespec(left > 0 ? left : 0);
    pthread_mutex_unlock(&tether->mutex);
    ppoll(watches, TD_LENGTH(watches), is_due || deadline != TD_NEVER ? &timeout : NULL, NULL);
    if (watches[0].revents) {
        eventfd_read(self->bell, &(eventfd_t){0});
    }
    pthread_mutex_lock(&tether->mutex);
    self->events = 0;
}

static int ready_events(const td_tether *tether, int events) {
    int ready = (td_link_is_readable(tether->link) ? POLLIN : 0) |
                (td_link_is_writable(tether->link) ? POLLOUT : 0);
    return (ready & events) | (is_over(tether) ? POLLHUP : 0);
}

/* After any use of the link, wakes whoever now has something to do. */
static void spread_news(td_tether *tether) {
    td_link_state state = td_link_state_of(tether->link);
    if (state == TD_LINK_ENDED) {
        conclude(tether, "it has exited, or closed the connection");
    } else if (state == TD_LINK_FAULTY) {
        conclude(tether, "it broke the link's protocol");
    }
    if (ready_events(tether, tether->reader_wants) || td_link_has_unreceived(tether->link)) {
        ring(&tether->reader);
    }
    if (ready_events(tether, POLLOUT)) {
        pthread_cond_broadcast(&tether->room);
    }
    bool is_stuck = td_link_has_unsent(tether->link) && !(tether->keeper.events & POLLOUT);
    if (is_stuck || (tether->stream && state != TD_LINK_UP)) {
        ring(&tether->keeper);
    }
}

static void send_pending(td_tether *tether) {
    td_link_send(tether->link);
    spread_news(tether);
}

static void end(td_tether *tether) {
    if (!tether->is_ending) {
        tether->is_ending = true;
        td_link_end(tether->link);
        conclude(tether, "this process has left it");
        send_pending(tether);
        ring(&tether->keeper);
    }
}

/* ---- The keeper, which also holds the mutex unless it sleeps or dials ---- */

static void replace_stream(td_tether *tether, td_stream *stream) {
    td_link_attach(tether->link, stream);
    if (tether->stream) {
        td_stream_shut_down(tether->stream); /* a forked child may have a copy of the socket */
        td_stream_destroy(tether->stream);
    }
    tether->stream = stream;
    ring(&tether->reader);
}

/* Until the stream fails or the link ends. */
static void keep_alive(td_tether *tether) {
    for (;;) {
        td_link_tend(tether->link);
        spread_news(tether);
        if (!is_up(tether)) {
            break;
        }
        /* A reply should wake its caller alone, so this listens only when there can be none. */
        bool listens = tether->is_ending || td_link_is_resuming(tether->link);
        doze(tether, &tether->keeper, listens ? POLLIN : POLLRDHUP,
             td_now() + td_link_beat(tether->link));
    }
    replace_stream(tether, NULL);
}

static td_status stop_at_exit(void *unused) {
    (void)unused;
    return td_process_is_past_exit() ? td_fail(TD_CANCELLED, "the process is exiting") : TD_OK;
}

static td_status redial(td_tether *tether, int64_t deadline) {
    td_stream *stream;
    pthread_mutex_unlock(&tether->mutex);
    td_status status = stop_at_exit(NULL);
    if (status == TD_OK) {
        status =
            td_dialer_dial(tether->dialer, &tether->knock,
                           &(td_patience){deadline, DIAL_SILENCE, stop_at_exit}, &stream, NULL);
    }
    pthread_mutex_lock(&tether->mutex);
    if (status == TD_OK) {
        replace_stream(tether, stream);
    }
    return status;
}

static bool may_pass(td_status status) {
    return status == TD_UNAVAILABLE || status == TD_DEADLINE_EXCEEDED ||
           status == TD_RESOURCE_EXHAUSTED;
}

/* It makes one attempt however late it is, since the daemon knows best what became of the session.
 */
static td_status reconnect(td_tether *tether) {
    int64_t lapse = td_link_lapse(tether->link), soonest = td_now() + DIAL_SILENCE;
    td_status status = redial(tether, lapse > soonest ? lapse : soonest);
    for (int64_t pause = FIRST_PAUSE; may_pass(status);
         pause = earlier(2 * pause, td_link_beat(tether->link))) {
        if (td_now() + pause >= lapse) {
            return td_annotate(TD_UNAVAILABLE,
                               "it was out of reach for the session's grace period");
        }
        doze(tether, &tether->keeper, POLLIN, td_now() + pause);
        status = redial(tether, lapse);
    }
    return status == TD_ABORTED ? status : td_annotate(status, "cannot resume the session");
}

static void let_go(td_tether *tether);

static void *keep(void *context) {
    td_tether *tether = context;
    pthread_setname_np(pthread_self(), "tensord-keeper");
    pthread_mutex_lock(&tether->mutex);
    td_status status = TD_OK;
    while (status == TD_OK) {
        keep_alive(tether);
        status = td_link_state_of(tether->link) == TD_LINK_DOWN ? reconnect(tether)
                                                                : td_error_raise(&tether->failure);
    }
    conclude(tether, td_error_message());
    spread_news(tether);
    tether->has_keeper = false;
    pthread_mutex_unlock(&tether->mutex);
    let_go(tether);
    return NULL;
}

/* ---- For the channel ---- */

int td_tether_wait(td_tether *tether, int events, int64_t deadline) {
    pthread_mutex_lock(&tether->mutex);
    if (!ready_events(tether, events) && (events & POLLIN)) {
        tether->reader_wants = events;
        doze(tether, &tether->reader, POLLIN, deadline);
        td_link_receive(tether->link);
        send_pending(tether);
    } else if (!ready_events(tether, events)) {
        struct timespec until = td_timespec(deadline);
        pthread_cond_timedwait(&tether->room, &tether->mutex, &until);
    }
    int ready = ready_events(tether, events);
    pthread_mutex_unlock(&tether->mutex);
    return ready;
}

ssize_t td_tether_send(td_tether *tether, const struct iovec *parts, size_t count) {
    pthread_mutex_lock(&tether->mutex);
    int error = is_over(tether) ? EPIPE : td_link_is_writable(tether->link) ? 0 : EAGAIN;
    ssize_t size = error ? -1 : (ssize_t)td_link_write(tether->link, parts, count);
    send_pending(tether);
    pthread_mutex_unlock(&tether->mutex);
    errno = error;
    return size;
}

td_status td_tether_receive(td_tether *tether, void *bytes, size_t capacity, size_t *out_size) {
    pthread_mutex_lock(&tether->mutex);
    *out_size = td_link_read(tether->link, bytes, capacity);
    send_pending(tether);
    td_status status = *out_size ? TD_OK : td_error_raise(&tether->failure);
    pthread_mutex_unlock(&tether->mutex);
    return status;
}

bool td_tether_is_over(td_tether *tether) {
    pthread_mutex_lock(&tether->mutex);
    bool answer = is_over(tether);
    pthread_mutex_unlock(&tether->mutex);
    return answer;
}

void td_tether_end(td_tether *tether) {
    pthread_mutex_lock(&tether->mutex);
    end(tether);
    pthread_mutex_unlock(&tether->mutex);
}

/* ---- The process's hooks ---- */

static td_tether *tether_of(td_resident *resident) {
    return TD_CONTAINER(resident, td_tether, resident);
}

static void init_room(td_tether *tether) {
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
    pthread_cond_init(&tether->room, &attributes);
    pthread_condattr_destroy(&attributes);
}

static void close_bell(sleeper *self) {
    if (self->bell >= 0) {
        close(self->bell);
    }
    *self = (sleeper){-1};
}

static void before_fork(td_resident *resident) {
    pthread_mutex_lock(&tether_of(resident)->mutex);
}

static void in_parent(td_resident *resident) {
    pthread_mutex_unlock(&tether_of(resident)->mutex);
}

/* With no stream and no keeper, nothing that the child does can reach the parent's session. */
static void in_child(td_resident *resident) {
    td_tether *tether = tether_of(resident);
    td_link_attach(tether->link, NULL);
    if (tether->stream) {
        td_stream_destroy_in_child(tether->stream);
        tether->stream = NULL;
    }
    close_bell(&tether->keeper);
    close_bell(&tether->reader);
    init_room(tether);
    tether->references -= tether->has_keeper;
    tether->has_keeper = false;
    pthread_mutex_unlock(&tether->mutex);
}

static bool leave(td_resident *resident) {
    td_tether *tether = tether_of(resident);
    if (pthread_mutex_trylock(&tether->mutex) != 0) {
        return false;
    }
    end(tether);
    bool has_left = !tether->has_keeper;
    pthread_mutex_unlock(&tether->mutex);
    return has_left;
}

/* ---- Starting and finishing ---- */

static void destroy(td_tether *tether) {
    td_stream_destroy(tether->stream);
    td_link_destroy(tether->link);
    td_dialer_release(tether->dialer);
    close_bell(&tether->keeper);
    close_bell(&tether->reader);
    td_error_deinit(&tether->failure);
    pthread_cond_destroy(&tether->room);
    pthread_mutex_destroy(&tether->mutex);
    explicit_bzero(&tether->knock, sizeof tether->knock);
    free(tether);
}

static void let_go(td_tether *tether) {
    if (--tether->references == 0) {
        td_process_remove(&tether->resident);
        destroy(tether);
    }
}

static td_status poll_interrupt(void *unused) {
    (void)unused;
    return td_interrupt_poll();
}

static td_status dial(td_tether *tether, int64_t deadline) {
    tether->keeper.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    tether->reader.bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (tether->keeper.bell < 0 || tether->reader.bell < 0) {
        return td_fail_errno(TD_RESOURCE_EXHAUSTED, "cannot make an eventfd");
    }
    td_status status = td_dialer_dial(tether->dialer, &(td_knock){TD_PURPOSE_SESSION},
                                      &(td_patience){deadline, 0, poll_interrupt}, &tether->stream,
                                      &tether->knock.detail);
    TD_TRY(status == TD_DEADLINE_EXCEEDED ? TD_UNAVAILABLE : status);
    td_ticket ticket;
    TD_TRY(td_ticket_read(&tether->knock.detail, &ticket));
    TD_TRY(td_link_create(ticket.grace, &tether->link));
    td_link_attach(tether->link, tether->stream);
    return TD_OK;
}

td_status td_tether_open(td_dialer *dialer, int64_t deadline, td_tether **out_tether) {
    static const td_resident_hooks hooks = {NULL, before_fork, in_parent, in_child, leave};
    td_tether *tether = malloc(sizeof *tether);
    if (!tether) {
        return td_out_of_memory();
    }
    *tether = (td_tether){.references = 2,
                          .dialer = td_dialer_retain(dialer),
                          .knock.purpose = TD_PURPOSE_RESUME,
                          .mutex = PTHREAD_MUTEX_INITIALIZER,
                          .has_keeper = true};
    init_room(tether);
    td_status status = dial(tether, deadline);
    status = status == TD_OK ? td_process_add(&tether->resident, &hooks) : status;
    if (status == TD_OK && !td_process_start_thread(keep, tether)) {
        td_process_remove(&tether->resident);
        status = td_fail(TD_RESOURCE_EXHAUSTED, "cannot start a thread for heartbeats");
    }
    if (status != TD_OK) {
        destroy(tether);
        return status;
    }
    *out_tether = tether;
    return TD_OK;
}

void td_tether_release(td_tether *tether) {
    if (tether) {
        td_tether_end(tether);
        let_go(tether);
    }
}
