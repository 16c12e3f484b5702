#include "daemon/net/grpc_internal.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

enum {
    MAX_STRANGERS = 16,
    WINDOW_SIZE =
        16 << 20, /* a message's size is checked at its start, so this only sets the pace */
    MAX_HEADERS_SIZE = 16 << 10,
    /* An open stream queues only a few. The rest are refusals, to a peer that does not read. */
    MAX_QUEUED_FRAMES = 16 * TD_GRPC_MAX_STREAMS,
};
#define STRANGER_TIME (5 * TD_SECOND)

static void on_closed(uv_handle_t *poll) {
    td_grpc_connection *connection = TD_CONTAINER(poll, td_grpc_connection, poll);
    td_grpc_server *server = connection->server;
    td_grpc_drop_streams(connection);
    server->handler->disconnected(server->context, connection->number);
    server->strangers -= connection->refusal.status != TD_OK;
    td_list_remove(&connection->link);
    td_alarm_destroy(connection->eviction);
    td_error_deinit(&connection->refusal);
    nghttp2_session_del(connection->http2);
    close(connection->socket);
    free(connection);
    td_loop_let_go(server->loop);
}

static void hang_up(void *context) {
    td_grpc_connection *connection = context;
    if (!connection->is_closed) {
        connection->is_closed = true;
        uv_close((uv_handle_t *)&connection->poll, on_closed);
    }
}

static bool fill_output(td_grpc_connection *connection) {
    while (connection->output_size < sizeof connection->output) {
        if (connection->chunk_size == 0) {
            ssize_t size = nghttp2_session_mem_send(connection->http2, &connection->chunk);
            if (size <= 0) {
                return size == 0;
            }
            connection->chunk_size = (size_t)size;
        }
        size_t room = sizeof connection->output - connection->output_size;
        size_t size = connection->chunk_size < room ? connection->chunk_size : room;
        memcpy(connection->output + connection->output_size, connection->chunk, size);
        connection->output_size += size;
        connection->chunk += size;
        connection->chunk_size -= size;
    }
    return true;
}

/* False if the connection is finished. */
static bool write_until(td_grpc_connection *connection, int64_t end) {
    while (fill_output(connection)) {
        if (connection->output_size == 0) {
            return nghttp2_session_want_read(connection->http2);
        }
        ssize_t sent = send(connection->socket, connection->output, connection->output_size,
                            MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent < 0) {
            return errno == EAGAIN || errno == EINTR;
        }
        connection->output_size -= sent;
        memmove(connection->output, connection->output + sent, connection->output_size);
        if (connection->output_size > 0 || td_now() > end) {
            return fill_output(connection);
        }
    }
    return false;
}

static bool read_once(td_grpc_connection *connection) {
    uint8_t input[TD_GRPC_BUFFER_SIZE];
    ssize_t size = recv(connection->socket, input, sizeof input, MSG_DONTWAIT);
    if (size < 0) {
        return errno == EAGAIN || errno == EINTR;
    }
    return size > 0 && nghttp2_session_mem_recv(connection->http2, input, (size_t)size) == size;
}

static void on_events(uv_poll_t *poll, int error, int events);

static void take_turn(td_grpc_connection *connection, bool is_readable, bool may_dispatch) {
    int64_t end = td_now() + TD_TURN;
    connection->is_busy = true;
    bool is_sound = !is_readable || read_once(connection);
    while (is_sound && may_dispatch && !td_list_is_empty(&connection->ready)) {
        td_grpc_dispatch_next(connection);
        may_dispatch = td_now() < end;
    }
    is_sound = is_sound && write_until(connection, end) && !connection->is_broken &&
               nghttp2_session_get_outbound_queue_size(connection->http2) <= MAX_QUEUED_FRAMES;
    connection->is_busy = false;
    /* Waiting to write is also the way to get another turn soon. */
    bool has_more = connection->output_size > 0 || !td_list_is_empty(&connection->ready);
    int events = UV_READABLE | (has_more ? UV_WRITABLE : 0);
    if (!is_sound) {
        hang_up(connection);
    } else if (events != connection->events) {
        connection->events = events;
        uv_poll_start(&connection->poll, events, on_events);
    }
}

static void on_events(uv_poll_t *poll, int error, int events) {
    td_grpc_connection *connection = TD_CONTAINER(poll, td_grpc_connection, poll);
    if (error) {
        hang_up(connection);
    } else {
        take_turn(connection, events & UV_READABLE, true);
    }
}

void td_grpc_connection_flush(td_grpc_connection *connection) {
    if (!connection->is_busy && !connection->is_closed) {
        take_turn(connection, false, false);
    }
}

static bool start_http2(td_grpc_connection *connection) {
    static const nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, TD_GRPC_MAX_STREAMS},
        {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, WINDOW_SIZE},
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, MAX_HEADERS_SIZE},
    };
    nghttp2_session_callbacks *callbacks;
    if (nghttp2_session_callbacks_new(&callbacks) != 0) {
        return false;
    }
    td_grpc_set_stream_callbacks(callbacks);
    int error = nghttp2_session_server_new(&connection->http2, callbacks, connection);
    nghttp2_session_callbacks_del(callbacks);
    return !error &&
           !nghttp2_submit_settings(connection->http2, 0, settings, TD_LENGTH(settings)) &&
           !nghttp2_session_set_local_window_size(connection->http2, 0, 0, WINDOW_SIZE);
}

static td_status start(td_grpc_connection *connection) {
    td_loop *loop = connection->server->loop;
    if (!start_http2(connection)) {
        return td_out_of_memory();
    }
    if (connection->refusal.status != TD_OK) {
        TD_TRY(td_alarm_create(loop, td_now() + STRANGER_TIME, hang_up, connection,
                               &connection->eviction));
    }
    return td_loop_init_poll(loop, &connection->poll, connection->socket);
}

td_status td_grpc_serve(td_grpc_server *server, int socket, uint32_t peer_inode,
                        td_status admission) {
    if (admission != TD_OK && server->strangers >= MAX_STRANGERS) {
        return admission;
    }
    td_grpc_connection *connection = calloc(1, sizeof *connection);
    if (!connection) {
        return td_out_of_memory();
    }
    connection->server = server;
    connection->socket = socket;
    connection->number = ++server->last_connection;
    connection->peer_inode = peer_inode;
    td_error_keep(&connection->refusal, admission);
    td_list_init(&connection->streams);
    td_list_init(&connection->ready);
    td_status status = start(connection);
    if (status != TD_OK) {
        td_alarm_destroy(connection->eviction);
        td_error_deinit(&connection->refusal);
        nghttp2_session_del(connection->http2);
        free(connection);
        return status;
    }
    server->strangers += admission != TD_OK;
    td_list_append(&server->connections, &connection->link);
    td_loop_hold(server->loop);
    td_grpc_connection_flush(connection);
    return TD_OK;
}

void td_grpc_server_init(td_grpc_server *server, td_loop *loop, td_memory *memory,
                         const td_grpc_handler *handler, void *context) {
    *server = (td_grpc_server){loop, memory, handler, context};
    td_list_init(&server->connections);
}

void td_grpc_server_close(td_grpc_server *server) {
    TD_LIST_EACH (link, &server->connections) {
        hang_up(TD_CONTAINER(link, td_grpc_connection, link));
    }
}
