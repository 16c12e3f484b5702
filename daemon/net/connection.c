#include "daemon/net/connection.h"

#include "daemon/net/listener.h"
#include "proto/base/error.h"
#include "proto/ring_pair.h"
#include "proto/socket.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    INPUT_SIZE = TD_SMALL_FRAME_SIZE, /* a larger frame gets a buffer of its own */
    MAX_RING_PAIRS = 16384, /* each is a mapping, of the 65,000 or so that a process may have */
};

static atomic_int ring_pair_count;

struct td_connection {
    uv_poll_t poll;
    td_loop *loop;
    td_memory *memory;
    const td_connection_handler *handler;
    void *context;
    int socket;
    td_tether *tether;   /* in place of `socket` and `poll`, for a remote peer */
    td_ring_pair *rings; /* or NULL */
    td_outbox outbox;

    atomic_int references; /* the owner's, and one while `nudge` is posted */
    atomic_bool is_paused, is_nudged;
    atomic_int descriptor;
    td_task nudge, farewell;

    /* The rest is the loop thread's. */
    int events; /* that are being polled for */
    bool is_closed;
    td_watched_ring requests;
    td_frame_header large_header;
    td_buffer *large;    /* the body of a large frame */
    size_t large_wanted; /* bytes of it still to come; with no buffer, bytes to discard */
    bool is_large_delivered;
    size_t start, end; /* of the unparsed input */
    uint8_t input[INPUT_SIZE];
};

static void nudge(td_connection *connection) {
    if (!atomic_exchange(&connection->is_nudged, true)) {
        connection->references++;
        td_loop_post(connection->loop, &connection->nudge);
    }
}

static bool is_attentive(const td_connection *connection) {
    return !connection->is_closed && !connection->is_paused;
}

static bool may_deliver(const td_connection *connection) {
    return is_attentive(connection) && !td_connection_is_congested(connection);
}

static void deliver(td_connection *connection, td_frame_header header, const uint8_t *body) {
    connection->handler->frame(connection->context,
                               &(td_incoming){header, body, body + header.message_size});
}

/* Moves what has come of the frame's body out of the input. */
static void begin_large_frame(td_connection *connection, td_frame_header header, size_t size) {
    td_status status = td_annotate(td_buffer_allocate(connection->memory, size, &connection->large),
                                   "the request");
    size_t present = connection->end - connection->start - TD_FRAME_HEADER_SIZE;
    if (status == TD_OK) {
        memcpy(connection->large->data, connection->input + connection->end - present, present);
    } else {
        connection->handler->refused(connection->context, header.call, status);
    }
    connection->large_header = header;
    connection->large_wanted = size - present;
    connection->start = connection->end = 0;
}

/* False if no whole frame has come. */
static bool deliver_next(td_connection *connection) {
    if (connection->is_large_delivered) {
        td_buffer_release(connection->large);
        connection->large = NULL;
        connection->is_large_delivered = false;
    }
    if (connection->large && connection->large_wanted == 0) {
        connection->is_large_delivered = true;
        deliver(connection, connection->large_header, connection->large->data);
        return true;
    }
    const uint8_t *bytes = connection->input + connection->start;
    size_t present = connection->end - connection->start;
    if (present < TD_FRAME_HEADER_SIZE) {
        return false;
    }
    td_frame_header header;
    td_status status = td_frame_header_read(bytes, &header);
    if (status != TD_OK) { /* probably not our protocol at all, so there is no next frame to find */
        connection->handler->refused(connection->context, header.call, status);
        td_connection_close(connection);
        return false;
    }
    size_t size = TD_FRAME_HEADER_SIZE + header.message_size + header.payload_size;
    if (size > INPUT_SIZE) {
        begin_large_frame(connection, header, size - TD_FRAME_HEADER_SIZE);
    }
    if (size > present) {
        return false;
    }
    connection->start += size;
    deliver(connection, header, bytes + TD_FRAME_HEADER_SIZE);
    return true;
}

static struct iovec space_to_fill(td_connection *connection) {
    size_t wanted = connection->large_wanted;
    if (wanted && connection->large) {
        return (struct iovec){(char *)connection->large->data + connection->large->size - wanted,
                              wanted};
    }
    if (wanted) {
        return (struct iovec){connection->input, wanted < INPUT_SIZE ? wanted : INPUT_SIZE};
    }
    connection->end -= connection->start;
    memmove(connection->input, connection->input + connection->start, connection->end);
    connection->start = 0;
    return (struct iovec){connection->input + connection->end, INPUT_SIZE - connection->end};
}

static void hang_up(td_connection *connection, td_status reason) {
    connection->handler->refused(connection->context, 0, reason);
    td_connection_close(connection);
}

/* These return how many bytes came. */

static size_t read_socket(td_connection *connection, struct iovec space) {
    int descriptor = -1;
    ssize_t size = connection->tether ? td_tether_receive(connection->tether, space)
                                      : td_socket_receive(connection->socket, space.iov_base,
                                                          space.iov_len, &descriptor);
    if (descriptor >= 0 &&
        !atomic_compare_exchange_strong(&connection->descriptor, &(int){-1}, descriptor)) {
        close(descriptor);
    }
    if (size < 0 && errno == EMFILE) {
        hang_up(connection, td_no_descriptor_left());
    } else if (size == 0 || (size < 0 && errno != EAGAIN)) {
        td_connection_close(connection);
    }
    td_ring_note_received(&connection->requests.reader, size > 0 ? size : 0);
    return size > 0 ? size : 0;
}

static size_t read_ring(td_connection *connection, struct iovec space) {
    size_t size;
    td_status status = td_ring_read(&connection->requests.reader, space, &size);
    if (status != TD_OK) {
        hang_up(connection, status);
    }
    return size;
}

static bool drop_ring(td_connection *connection) {
    return td_ring_watch_drop(&connection->loop->rings, &connection->requests);
}

/* False if nothing came. */
static bool receive(td_connection *connection, bool is_readable) {
    struct iovec space = space_to_fill(connection);
    size_t size = is_readable && drop_ring(connection) ? read_socket(connection, space)
                                                       : read_ring(connection, space);
    if (connection->large_wanted) {
        connection->large_wanted -= size;
    } else {
        connection->end += size;
    }
    if (size && connection->rings) {
        td_ring_watch_add(&connection->loop->rings, &connection->requests);
    }
    return size > 0;
}

static void on_events(uv_poll_t *poll, int error, int events);

/* Most turns have one frame and need no clock, so the time counts from when a second is found. */
static bool is_turn_over(int64_t *end) {
    int64_t now = td_now();
    *end = *end == TD_NEVER ? now + TD_TURN : *end;
    return now > *end;
}

/* Reads at most once: if more is there, the next poll or pass says so. Nothing polls a tether. */
static void take_turn(td_connection *connection, bool is_readable) {
    int64_t end = TD_NEVER;
    bool is_starved = false, has_read = false;
    while (!is_starved && may_deliver(connection)) {
        if (!deliver_next(connection)) {
            bool may_read = (!has_read || connection->tether) && !connection->is_closed;
            is_starved = !may_read || !receive(connection, is_readable || connection->tether);
            has_read = true;
        } else if (connection->start < connection->end && is_turn_over(&end)) {
            break;
        }
    }
    if (connection->outbox.is_shut) {
        td_connection_close(connection);
    }
    /* A worker can send the whole backlog, with no nudge. So congestion is waited out only if there
     * is a backlog to poll for. */
    bool has_backlog = connection->outbox.backlog > 0;
    if (!is_starved && (has_backlog ? may_deliver(connection) : is_attentive(connection))) {
        nudge(connection);
    }
    int events = (is_starved ? UV_READABLE : 0) | (has_backlog ? UV_WRITABLE : 0);
    if (!connection->is_closed && !connection->tether && events != connection->events) {
        connection->events = events;
        uv_poll_start(&connection->poll, events, on_events);
    }
}

static void on_events(uv_poll_t *poll, int error, int events) {
    td_connection *connection = TD_CONTAINER(poll, td_connection, poll);
    if (error) {
        td_connection_close(connection);
        return;
    }
    if (events & UV_WRITABLE) {
        td_outbox_flush(&connection->outbox);
    }
    take_turn(connection, events & UV_READABLE);
}

/* One that may not deliver takes its turn too, since that arranges for the next. */
static void on_ring_news(td_watched_ring *ring, td_ring_news news) {
    td_connection *connection = TD_CONTAINER(ring, td_connection, requests);
    if (!may_deliver(connection)) {
        drop_ring(connection);
    }
    take_turn(connection, news != TD_RING_READY);
}

static void on_tether_change(void *context) {
    td_connection *connection = context;
    td_outbox_flush(&connection->outbox);
    take_turn(connection, true);
}

static void on_nudge(td_task *task) {
    td_connection *connection = TD_CONTAINER(task, td_connection, nudge);
    connection->is_nudged = false;
    take_turn(connection, false);
    td_connection_destroy(connection);
}

/* It has no transport yet. NULL if memory runs out. */
static td_connection *allocate(td_loop *loop, td_memory *memory,
                               const td_connection_handler *handler, void *context) {
    td_connection *connection = malloc(sizeof *connection);
    if (connection) {
        memset(connection, 0, offsetof(td_connection, input)); /* an idle one never touches that */
        connection->loop = loop;
        connection->memory = memory;
        connection->handler = handler;
        connection->context = context;
        connection->references = 1;
        connection->descriptor = -1;
        connection->nudge.run = on_nudge;
    }
    return connection;
}

static td_connection *start(td_connection *connection, int socket) {
    connection->socket = socket;
    td_outbox_init(&connection->outbox, socket);
    connection->outbox.tether = connection->tether;
    td_loop_hold(connection->loop);
    take_turn(connection, false);
    return connection;
}

td_status td_connection_create(td_loop *loop, int socket, td_memory *memory,
                               const td_connection_handler *handler, void *context,
                               td_connection **out_connection) {
    td_connection *connection = allocate(loop, memory, handler, context);
    td_status status =
        connection ? td_loop_init_poll(loop, &connection->poll, socket) : td_out_of_memory();
    if (status != TD_OK) {
        free(connection);
        return status;
    }
    *out_connection = start(connection, socket);
    return TD_OK;
}

td_status td_connection_accept(td_tethers *tethers, const td_arrival *arrival, td_memory *memory,
                               const td_connection_handler *handler, void *context,
                               td_connection **out_connection) {
    td_connection *connection = allocate(tethers->loop, memory, handler, context);
    td_status status =
        connection ? td_tether_open(tethers, arrival, &connection->tether) : td_out_of_memory();
    if (status != TD_OK) {
        free(connection);
        return status;
    }
    td_tether_watch(connection->tether, on_tether_change, connection);
    *out_connection = start(connection, -1);
    return TD_OK;
}

static void on_closed(uv_handle_t *poll) {
    td_connection *connection = TD_CONTAINER(poll, td_connection, poll);
    close(connection->socket);
    connection->handler->closed(connection->context);
}

static void on_farewell(td_task *task) {
    td_connection *connection = TD_CONTAINER(task, td_connection, farewell);
    connection->handler->closed(connection->context);
}

void td_connection_close(td_connection *connection) {
    if (connection->is_closed) {
        return;
    }
    connection->is_closed = true;
    drop_ring(connection);
    td_outbox_shut(&connection->outbox);
    if (connection->tether) {
        td_tether_release(connection->tether);
        connection->farewell.run = on_farewell;
        td_loop_post(connection->loop, &connection->farewell);
    } else {
        uv_close((uv_handle_t *)&connection->poll, on_closed);
    }
}

bool td_connection_is_congested(const td_connection *connection) {
    return td_outbox_is_congested(&connection->outbox);
}

bool td_connection_is_lost(const td_connection *connection) {
    struct pollfd state = {connection->socket, POLLRDHUP};
    return connection->is_closed ||
           (connection->tether ? td_tether_is_lost(connection->tether) : poll(&state, 1, 0) > 0);
}

void td_connection_destroy(td_connection *connection) {
    if (--connection->references > 0) {
        return;
    }
    td_loop *loop = connection->loop;
    if (connection->descriptor >= 0) {
        close(connection->descriptor);
    }
    td_buffer_release(connection->large);
    td_outbox_deinit(&connection->outbox);
    ring_pair_count -= connection->rings != NULL;
    td_ring_pair_unmap(connection->rings);
    free(connection);
    td_loop_let_go(loop);
}

void td_connection_pause(td_connection *connection) {
    connection->is_paused = true;
}

void td_connection_resume(td_connection *connection) {
    connection->is_paused = false;
    nudge(connection);
}

td_status td_connection_add_rings(td_connection *connection, int *out_descriptor) {
    if (ring_pair_count >= MAX_RING_PAIRS) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "%d sessions have rings already", MAX_RING_PAIRS);
    }
    TD_TRY(td_ring_pair_create(out_descriptor, &connection->rings));
    ring_pair_count++;
    td_ring_pair *rings = connection->rings;
    connection->requests.reader.control = &rings->requests;
    connection->requests.reader.bytes = rings->request_bytes;
    connection->requests.attend = on_ring_news;
    td_outbox_add_ring(&connection->outbox, &rings->replies, rings->reply_bytes);
    return TD_OK;
}

void td_connection_expect_delay(td_connection *connection) {
    td_outbox_dismiss_reader(&connection->outbox);
    if (!drop_ring(connection) && !connection->is_closed) {
        nudge(connection);
    }
}

void td_connection_expect_request(td_connection *connection, int64_t delay) {
    td_ring_watch_expect(&connection->loop->rings, &connection->requests, delay);
}

int td_connection_take_descriptor(td_connection *connection) {
    return atomic_exchange(&connection->descriptor, -1);
}

bool td_connection_send(td_connection *connection, td_packet *packet) {
    bool is_taken = td_outbox_send(&connection->outbox, packet);
    if (!is_taken || connection->outbox.backlog > 0) {
        nudge(connection);
    }
    return is_taken;
}

void td_connection_abandon(td_connection *connection) {
    td_outbox_shut(&connection->outbox);
    nudge(connection);
}
