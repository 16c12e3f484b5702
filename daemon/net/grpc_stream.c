/* One HTTP/2 stream as a gRPC call: its headers, its one message each way, and its status. */
#include "daemon/net/grpc_internal.h"

#include "proto/base/text.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef enum stream_state { RECEIVING, WITH_HANDLER, ANSWERED } stream_state;

typedef struct stream {
    td_grpc_call call;              /* first, so that an answer can find the rest */
    td_grpc_connection *connection; /* NULL once the stream has closed under the handler */
    int32_t id;
    stream_state state;
    td_list link, in_ready;
    uint8_t prefix[TD_GRPC_PREFIX_SIZE];
    size_t received; /* bytes, the prefix included */
    td_packet *response;
} stream;

static void destroy(stream *self) {
    td_packet_destroy(self->call.request);
    td_packet_destroy(self->response);
    free(self);
}

static void drop(stream *self) {
    const td_grpc_handler *handler = self->connection->server->handler;
    td_list_remove(&self->link);
    td_list_remove(&self->in_ready);
    self->connection = NULL;
    if (self->state == WITH_HANDLER) {
        handler->cancelled(&self->call);
    } else {
        destroy(self);
    }
}

void td_grpc_drop_streams(td_grpc_connection *connection) {
    TD_LIST_EACH (link, &connection->streams) {
        drop(TD_CONTAINER(link, stream, link));
    }
}

/* ---- Answers ---- */

static nghttp2_nv header(const char *name, const char *value) {
    return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)};
}

static ssize_t read_response(nghttp2_session *http2, int32_t id, uint8_t *out, size_t room,
                             uint32_t *out_flags, nghttp2_data_source *source, void *connection) {
    (void)connection;
    td_packet *response = source->ptr;
    size_t size = response->size - response->sent < room ? response->size - response->sent : room;
    memcpy(out, response->bytes + response->sent, size);
    response->sent += size;
    if (response->sent == response->size) {
        *out_flags = NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
        nghttp2_nv trailer = header("grpc-status", "0");
        if (nghttp2_submit_trailer(http2, id, &trailer, 1) != 0) {
            return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
        }
    }
    return (ssize_t)size;
}

static void percent_encode(const char *text, char *out) {
    for (; *text; text++) {
        unsigned char byte = (unsigned char)*text;
        bool is_plain = byte >= ' ' && byte <= '~' && byte != '%' && (byte != ' ' || text[1]);
        out += is_plain ? sprintf(out, "%c", byte) : sprintf(out, "%%%02X", byte);
    }
    *out = '\0';
}

static void respond(stream *self, td_status status) {
    char code[16], message[3 * TD_ERROR_SIZE];
    snprintf(code, sizeof code, "%d", status);
    percent_encode(status == TD_OK ? "" : td_error_message(), message);
    nghttp2_nv headers[] = {header(":status", "200"), header("content-type", "application/grpc"),
                            header("grpc-status", code), header("grpc-message", message)};
    nghttp2_data_provider body = {{.ptr = self->response}, read_response};
    nghttp2_session *http2 = self->connection->http2;
    self->state = ANSWERED;
    td_packet_destroy(self->call.request);
    self->call.request = NULL;
    /* A failure has its status in the headers; a success, in trailers after the message. */
    if (nghttp2_submit_response(http2, self->id, headers, status == TD_OK ? 2 : TD_LENGTH(headers),
                                status == TD_OK ? &body : NULL) != 0) {
        self->connection->is_broken = true;
    }
}

void td_grpc_answer(td_grpc_call *call, td_status status, td_packet *response) {
    stream *self = (stream *)call;
    self->response = response;
    if (!self->connection) {
        destroy(self);
        return;
    }
    if (status == TD_OK) {
        uint32_t size = htonl((uint32_t)(response->size - TD_GRPC_PREFIX_SIZE));
        response->bytes[0] = 0;
        memcpy(response->bytes + 1, &size, sizeof size);
    }
    respond(self, status);
    td_grpc_connection_flush(self->connection);
}

/* ---- Requests ---- */

static int on_begin_headers(nghttp2_session *http2, const nghttp2_frame *frame, void *context) {
    td_grpc_connection *connection = context;
    if (frame->headers.cat != NGHTTP2_HCAT_REQUEST) {
        return 0;
    }
    /* nghttp2 applies the limit that it announced only once the peer has acknowledged it. */
    stream *self = connection->stream_count < TD_GRPC_MAX_STREAMS ? malloc(sizeof *self) : NULL;
    if (!self) {
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    *self = (stream){{.deadline = TD_NEVER,
                      .connection = connection->number,
                      .peer_inode = connection->peer_inode},
                     connection,
                     frame->hd.stream_id};
    td_list_append(&connection->streams, &self->link);
    connection->stream_count++;
    td_list_init(&self->in_ready);
    return nghttp2_session_set_stream_user_data(http2, self->id, self);
}

/* Up to eight digits and a unit, such as "250m". */
static int64_t parse_timeout(const char *text) {
    static const char units[] = "numSMH";
    static const double nanoseconds[] = {1, 1e3, 1e6, 1e9, 60e9, 3600e9};
    char *end;
    double count = (double)strtoul(text, &end, 10);
    const char *unit = *end ? strchr(units, *end) : NULL;
    double duration = unit ? count * nanoseconds[unit - units] + 1 : 0;
    return duration < (double)TD_NEVER ? td_deadline_after((uint64_t)duration) : TD_NEVER;
}

/* NULL unless the stream is still receiving its request. */
static stream *receiver(nghttp2_session *http2, int32_t id) {
    stream *self = nghttp2_session_get_stream_user_data(http2, id);
    return self && self->state == RECEIVING ? self : NULL;
}

/* nghttp2 terminates names and values. */
static int on_header(nghttp2_session *http2, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *connection) {
    (void)name_size, (void)flags, (void)connection;
    stream *self = receiver(http2, frame->hd.stream_id);
    if (self && strcmp((const char *)name, ":path") == 0) {
        td_text_escape((const char *)value, value_size, self->call.path, sizeof self->call.path);
    } else if (self && strcmp((const char *)name, "grpc-timeout") == 0) {
        self->call.deadline = parse_timeout((const char *)value);
    }
    return 0;
}

static td_status begin_message(stream *self) {
    uint32_t size;
    memcpy(&size, self->prefix + 1, sizeof size);
    size = ntohl(size);
    if (self->prefix[0] != 0) {
        return td_fail(TD_UNIMPLEMENTED, "compressed messages are not supported");
    }
    if (size > TD_GRPC_MAX_MESSAGE_SIZE) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "a message of %s is over the limit of 2 GiB",
                       td_size_text(size).text);
    }
    return td_annotate(td_packet_create(self->connection->server->memory, size,
                                        TD_GRPC_LARGE_MESSAGE, &self->call.request),
                       "the request");
}

static td_status receive(stream *self, const uint8_t *bytes, size_t size) {
    for (; size > 0 && self->received < TD_GRPC_PREFIX_SIZE; size--) {
        self->prefix[self->received++] = *bytes++;
        if (self->received == TD_GRPC_PREFIX_SIZE) {
            TD_TRY(begin_message(self));
        }
    }
    if (size == 0) {
        return TD_OK;
    }
    size_t filled = self->received - TD_GRPC_PREFIX_SIZE;
    if (size > self->call.request->size - filled) {
        return td_invalid("a call must have exactly one message");
    }
    memcpy(self->call.request->bytes + filled, bytes, size);
    self->received += size;
    return TD_OK;
}

static int on_data(nghttp2_session *http2, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t size, void *connection) {
    (void)flags, (void)connection;
    stream *self = receiver(http2, id);
    td_status status = self ? receive(self, bytes, size) : TD_OK;
    if (status != TD_OK) {
        respond(self, status);
    }
    return 0;
}

static int on_frame(nghttp2_session *http2, const nghttp2_frame *frame, void *context) {
    td_grpc_connection *connection = context;
    stream *self = receiver(http2, frame->hd.stream_id);
    if (!self || (frame->hd.type != NGHTTP2_HEADERS && frame->hd.type != NGHTTP2_DATA)) {
        return 0;
    }
    const td_packet *request = self->call.request;
    if (connection->refusal.status != TD_OK) {
        respond(self, td_error_raise(&connection->refusal));
    } else if (!(frame->hd.flags & NGHTTP2_FLAG_END_STREAM)) {
        return 0;
    } else if (!request || self->received != TD_GRPC_PREFIX_SIZE + request->size) {
        respond(self, td_invalid("the call ended before its message did"));
    } else {
        td_list_append(&connection->ready, &self->in_ready);
    }
    return 0;
}

/* Tells a peer that was refused early to stop sending. */
static int on_sent(nghttp2_session *http2, const nghttp2_frame *frame, void *connection) {
    (void)connection;
    int32_t id = frame->hd.stream_id;
    if (frame->hd.type == NGHTTP2_HEADERS && (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) &&
        nghttp2_session_get_stream_remote_close(http2, id) == 0) {
        nghttp2_submit_rst_stream(http2, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR);
    }
    return 0;
}

static int on_stream_closed(nghttp2_session *http2, int32_t id, uint32_t error, void *connection) {
    (void)error;
    stream *self = nghttp2_session_get_stream_user_data(http2, id);
    if (self) {
        ((td_grpc_connection *)connection)->stream_count--;
        nghttp2_session_set_stream_user_data(http2, id, NULL);
        drop(self);
    }
    return 0;
}

void td_grpc_set_stream_callbacks(nghttp2_session_callbacks *callbacks) {
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_sent);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
}

void td_grpc_dispatch_next(td_grpc_connection *connection) {
    stream *self = TD_CONTAINER(td_list_pop(&connection->ready), stream, in_ready);
    self->state = WITH_HANDLER;
    connection->server->handler->call(connection->server->context, &self->call);
}
