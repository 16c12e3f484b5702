#include "tests/fault/doors/grpc_client.h"

#include "proto/base/grow.h"
#include "proto/message.h"
#include "tests/integration/http.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <unistd.h>

enum { PREFIX_SIZE = 5 };

/* ---- Responses ---- */

static void percent_decode(const char *text, char *out, size_t size) {
    size_t length = 0;
    for (; *text && length + 1 < size; text += *text == '%' ? 3 : 1) {
        out[length++] =
            (char)(*text == '%' ? strtol((char[]){text[1], text[2], 0}, NULL, 16) : *text);
    }
    out[length] = '\0';
}

static int on_header(nghttp2_session *http2, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_size, const uint8_t *value, size_t value_size, uint8_t flags,
                     void *context) {
    (void)http2, (void)frame, (void)name_size, (void)value_size, (void)flags;
    grpc_client *client = context;
    if (strcmp((const char *)name, ":status") == 0) {
        client->body_size = 0;
        client->message[0] = '\0';
    } else if (strcmp((const char *)name, "grpc-status") == 0) {
        client->status = (td_status)strtol((const char *)value, NULL, 10);
    } else if (strcmp((const char *)name, "grpc-message") == 0) {
        percent_decode((const char *)value, client->message, sizeof client->message);
    }
    return 0;
}

static int on_data(nghttp2_session *http2, uint8_t flags, int32_t id, const uint8_t *bytes,
                   size_t size, void *context) {
    (void)http2, (void)flags, (void)id;
    grpc_client *client = context;
    assert_ok(td_grow(&client->body, &client->body_capacity, client->body_size + size));
    memcpy(client->body + client->body_size, bytes, size);
    client->body_size += size;
    return 0;
}

static int on_stream_closed(nghttp2_session *http2, int32_t id, uint32_t error, void *client) {
    (void)http2, (void)id, (void)error;
    ((grpc_client *)client)->unanswered--;
    return 0;
}

/* ---- The connection ---- */

static td_string take_output(grpc_client *client) {
    char *bytes = NULL;
    size_t size = 0;
    FILE *output = open_memstream(&bytes, &size);
    const uint8_t *chunk;
    for (ssize_t more; (more = nghttp2_session_mem_send(client->http2, &chunk)) > 0;) {
        fwrite(chunk, 1, more, output);
    }
    fclose(output);
    td_string kept = {td_scratch_copy(&client->scratch, bytes, size), size};
    free(bytes);
    return kept;
}

/* The next read finds out if this failed. */
static void send_all(const grpc_client *client, td_string bytes) {
    send(client->socket, bytes.data, bytes.size, MSG_NOSIGNAL);
}

/* False if the daemon has hung up. */
static bool exchange(grpc_client *client) {
    uint8_t bytes[1 << 16];
    send_all(client, take_output(client));
    ssize_t size = recv(client->socket, bytes, sizeof bytes, 0);
    return size > 0 && nghttp2_session_mem_recv(client->http2, bytes, size) == size;
}

void grpc_open(grpc_client *client, uint16_t port) {
    *client = (grpc_client){http_dial(port)};
    setsockopt(client->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    nghttp2_session_callbacks *callbacks;
    ck_assert_int_eq(nghttp2_session_callbacks_new(&callbacks), 0);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
    ck_assert_int_eq(nghttp2_session_client_new(&client->http2, callbacks, client), 0);
    nghttp2_session_callbacks_del(callbacks);
    nghttp2_settings_entry window = {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, NGHTTP2_MAX_WINDOW_SIZE};
    nghttp2_submit_settings(client->http2, 0, &window, 1);
    nghttp2_session_set_local_window_size(client->http2, 0, 0, NGHTTP2_MAX_WINDOW_SIZE);
    while (nghttp2_session_get_local_settings(client->http2, window.settings_id) != window.value &&
           exchange(client)) {
    }
}

void grpc_close(grpc_client *client) {
    close(client->socket);
    nghttp2_session_del(client->http2);
    td_scratch_deinit(&client->scratch);
    free(client->body);
}

/* ---- Calls ---- */

typedef struct upload {
    td_string rest;
    bool is_whole;
} upload;

static ssize_t read_upload(nghttp2_session *http2, int32_t id, uint8_t *out, size_t room,
                           uint32_t *out_flags, nghttp2_data_source *source, void *client) {
    (void)http2, (void)id, (void)client;
    upload *self = source->ptr;
    size_t size = self->rest.size < room ? self->rest.size : room;
    memcpy(out, self->rest.data, size);
    self->rest = (td_string){self->rest.data + size, self->rest.size - size};
    if (self->rest.size == 0) {
        *out_flags = NGHTTP2_DATA_FLAG_EOF | (self->is_whole ? 0 : NGHTTP2_DATA_FLAG_NO_END_STREAM);
    }
    return (ssize_t)size;
}

#define HEADER(name, value)                                                                        \
    { (uint8_t *)(name), (uint8_t *)(value), strlen(name), strlen(value) }

td_string grpc_frames(grpc_client *client, const char *method, const void *request,
                      uint32_t announced) {
    size_t size = protobuf_c_message_get_packed_size(request);
    uint8_t *bytes = td_scratch_array(&client->scratch, PREFIX_SIZE + size, 1);
    memcpy(bytes + 1, &(uint32_t){htonl(announced ? announced : (uint32_t)size)}, sizeof(uint32_t));
    protobuf_c_message_pack(request, bytes + PREFIX_SIZE);
    upload *body = td_scratch_allocate(&client->scratch, sizeof *body);
    *body = (upload){{(char *)bytes, PREFIX_SIZE + size}, !announced};

    char path[64];
    snprintf(path, sizeof path, "/tensorflow.MasterService/%s", method);
    nghttp2_nv headers[] = {HEADER(":method", "POST"), HEADER(":scheme", "http"),
                            HEADER(":authority", "tensord"), HEADER(":path", path)};
    nghttp2_data_provider provider = {{.ptr = body}, read_upload};
    nghttp2_submit_request(client->http2, NULL, headers, sizeof headers / sizeof *headers,
                           &provider, NULL);
    client->status = TD_UNAVAILABLE;
    client->unanswered++;
    return take_output(client);
}

void grpc_hear_out(grpc_client *client) {
    while (client->unanswered > 0) {
        if (!exchange(client)) {
            client->status = TD_UNAVAILABLE;
            return;
        }
    }
}

void *grpc_call(grpc_client *client, const char *method, const void *request,
                const ProtobufCMessageDescriptor *response) {
    send_all(client, grpc_frames(client, method, request, 0));
    grpc_hear_out(client);
    void *message = NULL;
    if (client->status == TD_OK) {
        assert_ok(td_message_unpack(response, client->body + PREFIX_SIZE,
                                    client->body_size - PREFIX_SIZE, &client->scratch, &message));
    }
    return message;
}

char *grpc_create_session(grpc_client *client, Td__GraphDef *graph) {
    Td__CreateSessionResponse *response =
        grpc_call(client, "CreateSession",
                  MESSAGE(CreateSessionRequest, create_session_request, .graph_def = graph),
                  &td__create_session_response__descriptor);
    return response ? response->session_handle : NULL;
}

const Td__RunStepResponse *grpc_run_step(grpc_client *client, const Td__RunStepRequest *request) {
    return grpc_call(client, "RunStep", request, &td__run_step_response__descriptor);
}

void grpc_close_session(grpc_client *client, char *handle) {
    grpc_call(client, "CloseSession",
              MESSAGE(CloseSessionRequest, close_session_request, .session_handle = handle),
              &td__empty_response__descriptor);
    assert_grpc(client, TD_OK, "");
}
