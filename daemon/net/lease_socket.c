#include "daemon/net/lease_socket.h"

#include "daemon/log.h"
#include "proto/frame.h"
#include "proto/message.h"
#include "proto/socket.h"
#include "proto/tensord.pb-c.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_PINS_ON_LOOP = 1024, /* one packet can copy or end all of a lease's pins */
    MAX_BYTES_ON_LOOP = 4096,
    PACKET_OVERHEAD = 512,        /* counted as that many bytes more */
    MAX_BYTES_AT_ONCE = 16 << 20, /* more than the socket can have buffered */
};

struct td_lease_socket {
    atomic_int references; /* the set's, and a session's */
    td_lease lease;
    td_lease_sockets *set;
    int socket;

    pthread_mutex_t mutex; /* held while reading, so that packets apply in order */
    atomic_bool has_ended;
    /* A forked child that has yet to get its lease, for want of memory. Until it has, no more is
     * read, so that its parent's pins stand in. */
    bool has_heir;
    int heir_socket;
    uint64_t heir_through;

    /* The loop thread's, or the worker's that it was sent to. */
    td_list link;
    td_task task;
    uv_poll_t poll;
    bool has_poll;
};

static void on_readable(uv_poll_t *poll, int error, int events);

static void on_closed(uv_handle_t *poll) {
    td_lease_socket *self = TD_CONTAINER(poll, td_lease_socket, poll);
    td_loop *loop = self->set->loop;
    if (self->has_ended) {
        td_list_remove(&self->link);
        td_lease_socket_release(self);
    }
    td_loop_let_go(loop);
}

static void watch(td_task *task) {
    td_lease_socket *self = TD_CONTAINER(task, td_lease_socket, task);
    td_lease_sockets *set = self->set;
    if (!self->has_poll) {
        td_list_append(&set->all, &self->link);
        self->has_poll =
            self->socket >= 0 && td_loop_init_poll(set->loop, &self->poll, self->socket) == TD_OK;
    }
    if (!self->has_poll) {
        td_log(TD_LOG_WARNING,
               "cannot watch a lease of process %d, so its pins last until the daemon exits: "
               "raise the daemon's `ulimit -n`",
               self->lease.process.pid);
        td_loop_let_go(set->loop);
    } else if (self->has_ended || set->is_closed) {
        uv_close((uv_handle_t *)&self->poll, on_closed);
    } else {
        uv_poll_start(&self->poll, UV_READABLE, on_readable);
    }
}

static td_status create(td_lease_sockets *set, int socket, td_process process,
                        td_lease_socket **out_socket) {
    td_lease_socket *self = malloc(sizeof *self);
    if (!self) {
        return td_out_of_memory();
    }
    *self = (td_lease_socket){.references = 1,
                              .set = set,
                              .socket = socket,
                              .mutex = PTHREAD_MUTEX_INITIALIZER,
                              .task.run = watch};
    td_lease_init(&self->lease, set->pins, process);
    *out_socket = self;
    return TD_OK;
}

static void start(td_lease_socket *self) {
    td_loop_hold(self->set->loop);
    td_loop_post(self->set->loop, &self->task);
}

static td_status give_heir_its_lease(td_lease_socket *parent) {
    td_process process = parent->lease.process;
    snprintf(process.command, sizeof process.command, "%.16s (forked child)",
             parent->lease.process.command);
    td_lease_socket *child;
    TD_TRY(create(parent->set, parent->heir_socket, process, &child));
    td_status status = td_lease_inherit(&child->lease, &parent->lease, parent->heir_through);
    if (status == TD_OK) {
        start(child);
    } else {
        child->socket = -1;
        td_lease_socket_release(child);
    }
    return status;
}

/* A child that has exited may have left packets, and in them the leases of its own children. */
static bool has_gone_without_a_word(int socket) {
    int unread;
    return poll(&(struct pollfd){socket, POLLRDHUP}, 1, 0) > 0 &&
           ioctl(socket, FIONREAD, &unread) == 0 && unread == 0;
}

/* False if there is still one. */
static bool settle_heir(td_lease_socket *self) {
    if (self->has_heir && has_gone_without_a_word(self->heir_socket)) {
        close(self->heir_socket);
        self->has_heir = false;
    }
    self->has_heir = self->has_heir && give_heir_its_lease(self) != TD_OK;
    return !self->has_heir;
}

/* A `socket` of -1 was lost on the way. Keeping the pins for good is then the only safe course. */
static void note_heir(td_lease_socket *self, int socket, uint64_t through) {
    self->has_heir = true;
    self->heir_socket = socket;
    self->heir_through = through;
}

static td_status apply(td_lease_socket *self, const uint8_t *bytes, size_t size, int descriptor) {
    max_align_t space[TD_MAX_LEASE_PACKET / sizeof(max_align_t)]; /* unpinning needs no heap */
    td_scratch scratch;
    td_scratch_init(&scratch, space, sizeof space);
    Td__LeaseRequest *request;
    td_status status =
        td_message_unpack(&td__lease_request__descriptor, bytes, size, &scratch, &request);
    if (status == TD_OK) {
        td_lease_unpin(&self->lease, request->unpin, request->n_unpin);
    }
    if (descriptor >= 0) {
        note_heir(self, descriptor, status == TD_OK ? request->inherit_through : UINT64_MAX);
    }
    td_scratch_deinit(&scratch);
    return status;
}

/* False if it stopped at `most` bytes. */
static bool read_packets(td_lease_socket *self, size_t most) {
    for (size_t total = 0; !self->has_ended && settle_heir(self);) {
        if (total >= most) {
            return false;
        }
        uint8_t bytes[TD_MAX_LEASE_PACKET];
        int descriptor;
        ssize_t size = td_socket_receive(self->socket, bytes, sizeof bytes, &descriptor);
        td_status status = TD_OK;
        if (size > 0 || descriptor >= 0) {
            status = apply(self, bytes, (size_t)size, descriptor);
        } else if (size < 0 && errno == EMFILE) {
            note_heir(self, -1, UINT64_MAX);
        } else if (size < 0 && errno == EAGAIN) {
            break;
        } else {
            td_lease_end(&self->lease);
            self->has_ended = true;
        }
        if (status != TD_OK) {
            td_log(TD_LOG_WARNING, "the lease of process %d: %s", self->lease.process.pid,
                   td_error_message());
        }
        total += PACKET_OVERHEAD + (size > 0 ? size : 0);
    }
    return true;
}

td_status td_lease_socket_drain(td_lease_socket *self, bool may_block) {
    if (may_block) {
        pthread_mutex_lock(&self->mutex);
    } else if (td_lease_count(&self->lease) > MAX_PINS_ON_LOOP ||
               pthread_mutex_trylock(&self->mutex) != 0) {
        return TD_DEFERRED;
    }
    bool is_drained = read_packets(self, may_block ? MAX_BYTES_AT_ONCE : MAX_BYTES_ON_LOOP);
    pthread_mutex_unlock(&self->mutex);
    return is_drained || may_block ? TD_OK : TD_DEFERRED;
}

static void drain_on_worker(td_task *task) {
    td_lease_socket *self = TD_CONTAINER(task, td_lease_socket, task);
    pthread_mutex_lock(&self->mutex);
    read_packets(self, MAX_BYTES_AT_ONCE);
    pthread_mutex_unlock(&self->mutex);
    task->run = watch;
    td_loop_post(self->set->loop, task);
}

static void on_readable(uv_poll_t *poll, int error, int events) {
    (void)events;
    td_lease_socket *self = TD_CONTAINER(poll, td_lease_socket, poll);
    if (td_lease_socket_drain(self, false) == TD_DEFERRED) {
        uv_poll_stop(poll);
        self->task.run = drain_on_worker;
        td_pool_submit(self->set->pool, &self->task);
    } else if (self->has_ended || error) { /* after an error, libuv has stopped the poll */
        watch(&self->task);
    }
}

td_status td_lease_socket_open(td_lease_sockets *set, int socket, td_process process,
                               td_lease_socket **out_socket) {
    int type;
    if (getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &(socklen_t){sizeof type}) != 0 ||
        type != SOCK_SEQPACKET) {
        close(socket);
        return td_invalid("a lease must be a SOCK_SEQPACKET socket");
    }
    if (create(set, socket, process, out_socket) != TD_OK) {
        close(socket);
        return TD_RESOURCE_EXHAUSTED;
    }
    (*out_socket)->references++;
    start(*out_socket);
    return TD_OK;
}

void td_lease_socket_release(td_lease_socket *self) {
    if (self && --self->references == 0) {
        td_lease_end(&self->lease);
        close(self->socket);
        if (self->has_heir) {
            close(self->heir_socket);
        }
        pthread_mutex_destroy(&self->mutex);
        free(self);
    }
}

td_lease *td_lease_socket_lease(td_lease_socket *self) {
    return &self->lease;
}

void td_lease_sockets_init(td_lease_sockets *set, td_loop *loop, td_pool *pool, td_pins *pins) {
    *set = (td_lease_sockets){loop, pool, pins};
    td_list_init(&set->all);
}

void td_lease_sockets_close(td_lease_sockets *set) {
    set->is_closed = true;
    TD_LIST_EACH (link, &set->all) {
        td_lease_socket *self = TD_CONTAINER(link, td_lease_socket, link);
        /* One that is with a worker closes when it comes back. */
        if (self->has_poll && uv_is_active((uv_handle_t *)&self->poll)) {
            watch(&self->task);
        }
    }
}

void td_lease_sockets_deinit(td_lease_sockets *set) {
    for (td_list *link; (link = td_list_pop(&set->all));) {
        td_lease_socket_release(TD_CONTAINER(link, td_lease_socket, link));
    }
}
