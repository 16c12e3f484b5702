#include "tests/fault/grpc_client.h"

#include "proto/base/grow.h"
#include "tests/integration/http.h"
#include "tests/support/suite.h"

#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <stdbool.h>
#include <stdio.h>
#include <unistd.h>

enum { PREFIX_SIZE = 5 };

struct grpc_client {
    int socket;
    nghttp2_session *http2;
    td_scratch scratch;

    /* Of the call under way. */
    uint8_t *request, *response;
    size_t unsent, received, capacity;
    bool has_ended;
    td_status status;
    char message[256];
};

static int on_header(nghttp2_session *http2, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *context) {
    (void)http2, (void)frame, (void)name_size, (void)value_size, (void)flags;
    grpc_client *client = context;
    if (strcmp((const char *)name, "grpc-status") == 0) {
        client->status = (td_status)strtol((const char *)value, NULL, 10);
    } else if (strcmp((const char *)name, "grpc-message") == 0) {
        snprintf(client->message, sizeof client->message, "%s", value);
    }
    return 0;
}

static int on_data(nghttp2_session *http2, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t size, void *context) {
    (void)http2, (void)flags, (void)id;
    grpc_client *client = context;
    assert_ok(td_grow(&client->response, &client->capacity, client->received + size));
    memcpy(client->response + client->received, bytes, size);
    client->received += size;
    return 0;
}

static int on_stream_closed(nghttp2_session *http2, int32_t id, uint32_t error, void *client) {
    (void)http2, (void)id, (void)error;
    ((grpc_client *)client)->has_ended = true;
    return 0;
}

static ssize_t read_request(nghttp2_session *http2, int32_t id, uint8_t *out, size_t room,
                            uint32_t *out_flags, nghttp2_data_source *source, void *context) {
    (void)http2, (void)id, (void)source;
    grpc_client *client = context;
    size_t size = client->unsent < room ? client->unsent : room;
    memcpy(out, client->request, size);
    client->request += size;
    client->unsent -= size;
    *out_flags = client->unsent ? NGHTTP2_DATA_FLAG_NONE : NGHTTP2_DATA_FLAG_EOF;
    return (ssize_t)size;
}

grpc_client *grpc_connect(uint16_t port) {
    grpc_client *client = calloc(1, sizeof *client);
    ck_assert_ptr_nonnull(client);
    client->socket = http_dial(port);
    setsockopt(client->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    nghttp2_session_callbacks *callbacks;
    ck_assert_int_eq(nghttp2_session_callbacks_new(&callbacks), 0);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    ck_assert_int_eq(nghttp2_session_client_new(&client->http2, callbacks, client), 0);
    nghttp2_session_callbacks_del(callbacks);
    ck_assert_int_eq(nghttp2_submit_settings(client->http2, 0, NULL, 0), 0);
    return client;
}

void grpc_disconnect(grpc_client *client) {
    if (client) {
        nghttp2_session_del(client->http2);
        close(client->socket);
        td_scratch_deinit(&client->scratch);
        free(client->response);
        free(client);
    }
}

/* Sends what is due, and waits for more. False if the connection has ended. */
static bool exchange(grpc_client *client) {
    const uint8_t *output;
    for (ssize_t size; (size = nghttp2_session_mem_send(client->http2, &output)) > 0;) {
        if (send(client->socket, output, (size_t)size, MSG_NOSIGNAL) != size) {
            return false;
        }
    }
    uint8_t input[16 << 10];
    ssize_t size = client->has_ended ? 0 : recv(client->socket, input, sizeof input, 0);
    return size > 0 && nghttp2_session_mem_recv(client->http2, input, (size_t)size) == size;
}

static void frame_request(grpc_client *client, const ProtobufCMessage *request) {
    size_t size = protobuf_c_message_get_packed_size(request);
    client->unsent = PREFIX_SIZE + size;
    client->request = td_scratch_array(&client->scratch, client->unsent, 1);
    ck_assert_ptr_nonnull(client->request);
    memcpy(client->request + 1, &(uint32_t){htonl((uint32_t)size)}, sizeof(uint32_t));
    protobuf_c_message_pack(request, client->request + PREFIX_SIZE);
}

#define HEADER(name, value)                                                                        \
    { (uint8_t *)(name), (uint8_t *)(value), strlen(name), strlen(value) }

td_status grpc_call(grpc_client *client, const char *method, const void *request,
                    const ProtobufCMessageDescriptor *response_type, void *out_response) {
    char path[64];
    snprintf(path, sizeof path, "/tensorflow.MasterService/%s", method);
    nghttp2_nv headers[] = {HEADER(":method", "POST"), HEADER(":scheme", "http"),
                            HEADER(":path", path), HEADER(":authority", "localhost"),
                            HEADER("content-type", "application/grpc")};
    frame_request(client, request);
    client->received = 0;
    client->has_ended = false;
    client->status = TD_UNAVAILABLE;
    client->message[0] = '\0';
    bool is_open =
        nghttp2_submit_request(client->http2, NULL, headers, sizeof headers / sizeof *headers,
                               &(nghttp2_data_provider){.read_callback = read_request}, NULL) > 0;
    while (is_open && !client->has_ended) {
        is_open = exchange(client);
    }
    TD_TRY(client->status);
    ck_assert_uint_ge(client->received, PREFIX_SIZE);
    return td_message_unpack(response_type, client->response + PREFIX_SIZE,
                             client->received - PREFIX_SIZE, &client->scratch, out_response);
}

const char *grpc_message(const grpc_client *client) {
    return client->message;
}
