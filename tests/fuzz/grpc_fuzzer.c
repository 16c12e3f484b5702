/* TensorFlow's MasterService: a few HTTP/2 clients follow a GrpcDialogue against a daemon.
 *
 * Every response must be well formed, a client that has kept to HTTP/2 must still be answered at
 * the end, and once all have left and their grace time is over the daemon must be empty. */
#include "daemon/service/master/master.h"
#include "proto/message.h"
#include "tests/fuzz/dialogue.h"
#include "tests/fuzz/inner_daemon.h"

#include <arpa/inet.h>
#include <errno.h>
#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <unistd.h>

enum {
    CLIENT_COUNT = 3,
    MOST_STEPS = 64,
    FRAME_HEADER_SIZE = 9,
    LONGEST_FRAME = 16 << 10,
    LONGEST_LITERAL = 126, /* HPACK gives a longer one's size in more bytes */
    SMALL_WINDOW = 16,
};

typedef struct call {
    const ProtobufCMessageDescriptor *response_type; /* NULL if it need not be checked */
    byte_queue response;
    bool is_over;
} call;

typedef struct client {
    bool is_open, is_lost, is_deaf;
    bool is_unruly; /* it has sent a frame of its own making, or it holds responses back */
    int socket;
    byte_queue unsent, received;
    size_t call_count;
    call calls[MOST_STEPS + 1];
} client;

static td_service *service;
static client clients[CLIENT_COUNT];
static unsigned failures;

static uint32_t read_number(const uint8_t *bytes, size_t size) {
    uint32_t number = 0;
    while (size--) {
        number = number << 8 | *bytes++;
    }
    return number;
}

/* ---- Responses ---- */

static void check_response(const call *self) {
    const uint8_t *bytes = self->response.bytes;
    fuzz_require(self->response.size >= TD_GRPC_PREFIX_SIZE && bytes[0] == 0);
    size_t size = self->response.size - TD_GRPC_PREFIX_SIZE;
    fuzz_require(read_number(bytes + 1, 4) == size);
    if (self->response_type) {
        td_scratch scratch = {0};
        void *message;
        bytes += TD_GRPC_PREFIX_SIZE;
        fuzz_require_ok(td_message_unpack(self->response_type, bytes, size, &scratch, &message));
        dialogue_hear(self->response_type, bytes, size);
        td_scratch_deinit(&scratch);
    }
}

/* A failure has headers alone. */
static void hear_frame(client *self, const uint8_t *header, size_t size) {
    uint32_t stream = read_number(header + 5, 4);
    if (stream == 0 || self->is_unruly) {
        return;
    }
    fuzz_require(stream / 2 < self->call_count);
    call *subject = &self->calls[stream / 2];
    if (header[3] == NGHTTP2_DATA) {
        fuzz_require(!subject->is_over);
        byte_queue_add(&subject->response, header + FRAME_HEADER_SIZE, size);
    } else if (header[3] == NGHTTP2_HEADERS && header[4] & NGHTTP2_FLAG_END_STREAM) {
        fuzz_require(!subject->is_over);
        subject->is_over = true;
        failures += subject->response.size == 0;
        if (subject->response.size) {
            check_response(subject);
        }
    }
}

static bool receive(client *self) {
    byte_queue *in = &self->received;
    ssize_t count = recv(self->socket, byte_queue_room(in, LONGEST_FRAME), LONGEST_FRAME, 0);
    self->is_lost = count == 0 || (count < 0 && errno != EAGAIN);
    in->size += count > 0 ? count : 0;
    for (size_t size; in->size >= FRAME_HEADER_SIZE &&
                      in->size >= FRAME_HEADER_SIZE + (size = read_number(in->bytes, 3));) {
        hear_frame(self, in->bytes, size);
        byte_queue_drop(in, FRAME_HEADER_SIZE + size);
    }
    return count > 0;
}

static bool transmit(client *self) {
    byte_queue *out = &self->unsent;
    ssize_t count = out->size ? send(self->socket, out->bytes, out->size, MSG_NOSIGNAL) : 0;
    byte_queue_drop(out, count > 0 ? count : 0);
    return count > 0;
}

static bool exchange(void) {
    bool has_moved = false;
    for (client *self = clients; self < clients + CLIENT_COUNT; self++) {
        has_moved |= self->is_open && !self->is_deaf && receive(self);
        has_moved |= transmit(self);
    }
    return has_moved;
}

/* ---- Requests ---- */

static void put_frame(client *self, uint8_t type, uint8_t flags, uint32_t stream,
                      const void *payload, size_t size) {
    uint8_t header[FRAME_HEADER_SIZE] = {size >> 16, size >> 8, size, type, flags};
    memcpy(header + 5, &(uint32_t){htonl(stream)}, sizeof stream);
    byte_queue_add(&self->unsent, header, sizeof header);
    byte_queue_add(&self->unsent, payload, size);
}

static void put_header(byte_queue *block, const char *name, const char *value) {
    byte_queue_add(block, NULL, 1);
    const char *const literals[] = {name, value};
    for (size_t i = 0; i < TD_LENGTH(literals); i++) {
        uint8_t size = strnlen(literals[i], LONGEST_LITERAL);
        byte_queue_add(block, &size, 1);
        byte_queue_add(block, literals[i], size);
    }
}

static void put_headers(client *self, uint32_t stream, const char *path, const char *timeout) {
    byte_queue block = {0};
    put_header(&block, ":method", "POST");
    put_header(&block, ":scheme", "http");
    put_header(&block, ":authority", "fuzzer");
    put_header(&block, ":path", path);
    if (*timeout) {
        put_header(&block, "grpc-timeout", timeout);
    }
    put_frame(self, NGHTTP2_HEADERS, NGHTTP2_FLAG_END_HEADERS, stream, block.bytes, block.size);
    byte_queue_deinit(&block);
}

static void put_body(client *self, uint32_t stream, const void *request, const Fuzz__Call *how) {
    byte_queue body = {0};
    byte_queue_add(&body, NULL, TD_GRPC_PREFIX_SIZE);
    dialogue_pack(request, how->tail, &body);
    memcpy(body.bytes + 1, &(uint32_t){htonl(body.size - TD_GRPC_PREFIX_SIZE)}, sizeof(uint32_t));
    dialogue_flip(body.bytes, TD_GRPC_PREFIX_SIZE, how->prefix);
    size_t most = how->first_piece % LONGEST_FRAME;
    for (size_t at = 0, size; at < body.size; at += size, most = 0) {
        most = most ? most : LONGEST_FRAME;
        size = body.size - at < most ? body.size - at : most;
        bool ends = at + size == body.size && !how->unfinished;
        put_frame(self, NGHTTP2_DATA, ends ? NGHTTP2_FLAG_END_STREAM : 0, stream, body.bytes + at,
                  size);
    }
    byte_queue_deinit(&body);
}

static void begin_call(client *self, const Fuzz__Call *how) {
    static const ProtobufCMessageDescriptor *const response_types[] = {
        [FUZZ__CALL__METHOD_CREATE_SESSION] = &td__create_session_response__descriptor,
        [FUZZ__CALL__METHOD_EXTEND_SESSION] = &td__extend_session_response__descriptor,
        [FUZZ__CALL__METHOD_RUN_STEP] = &td__run_step_response__descriptor,
        [FUZZ__CALL__METHOD_PARTIAL_RUN_SETUP] = &td__partial_run_setup_response__descriptor,
        [FUZZ__CALL__METHOD_LIST_DEVICES] = &td__list_devices_response__descriptor,
        [FUZZ__CALL__METHOD_MAKE_CALLABLE] = &td__make_callable_response__descriptor,
        [FUZZ__CALL__METHOD_RUN_CALLABLE] = &td__run_callable_response__descriptor,
        [FUZZ__CALL__METHOD_RELEASE_CALLABLE] = &td__empty_response__descriptor,
    };
    const ProtobufCMessage *request = how->method_case ? (void *)how->run_step : NULL;
    const char *type = request ? request->descriptor->short_name : "Request";
    char path[LONGEST_LITERAL];
    snprintf(path, sizeof path, "/tensorflow.MasterService/%.*s",
             (int)(strlen(type) - strlen("Request")), type);
    uint32_t stream = 2 * self->call_count + 1;
    self->calls[self->call_count++].response_type =
        *how->path ? NULL : response_types[how->method_case];
    put_headers(self, stream, *how->path ? how->path : path, how->timeout);
    put_body(self, stream, request, how);
}

/* ---- Connections ---- */

static void hang_up(client *self) {
    if (self->is_open) {
        close(self->socket);
        byte_queue_deinit(&self->unsent);
        byte_queue_deinit(&self->received);
        for (size_t i = 0; i < self->call_count; i++) {
            byte_queue_deinit(&self->calls[i].response);
        }
        *self = (client){0};
    }
}

static void greet(client *self, bool has_small_window) {
    uint8_t setting[6] = {0, NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE};
    uint32_t window = htonl(NGHTTP2_MAX_WINDOW_SIZE / 2);
    memcpy(setting + 2, has_small_window ? &(uint32_t){htonl(SMALL_WINDOW)} : &window, 4);
    byte_queue_add(&self->unsent, NGHTTP2_CLIENT_MAGIC, NGHTTP2_CLIENT_MAGIC_LEN);
    put_frame(self, NGHTTP2_SETTINGS, 0, 0, setting, sizeof setting);
    put_frame(self, NGHTTP2_SETTINGS, NGHTTP2_FLAG_ACK, 0, NULL, 0);
    put_frame(self, NGHTTP2_WINDOW_UPDATE, 0, 0, &window, sizeof window);
    self->is_unruly = has_small_window;
}

static void reconnect(client *self, const Fuzz__Greeting *how) {
    int theirs;
    hang_up(self);
    inner_socket_pair(SOCK_STREAM, &self->socket, &theirs);
    self->is_open = true;
    td_status admission = how->refused ? td_fail(TD_PERMISSION_DENIED, "not you") : TD_OK;
    if (td_grpc_serve(&service->master->server, theirs, 0, admission) != TD_OK) {
        close(theirs);
    }
    greet(self, how->small_window);
}

/* The moves that need a connection. */
static void speak(client *self, const Fuzz__GrpcStep *step) {
    if (!self->is_open) {
        reconnect(self, &(Fuzz__Greeting){0});
    }
    if (step->move_case == FUZZ__GRPC_STEP__MOVE_CALL) {
        begin_call(self, step->call);
    } else if (step->move_case == FUZZ__GRPC_STEP__MOVE_CANCEL && self->call_count) {
        uint32_t stream = 2 * (self->call_count - step->cancel % self->call_count) - 1;
        put_frame(self, NGHTTP2_RST_STREAM, 0, stream, &(uint32_t){htonl(NGHTTP2_CANCEL)}, 4);
    } else if (step->move_case == FUZZ__GRPC_STEP__MOVE_FRAME) {
        const Fuzz__Http2Frame *frame = step->frame;
        byte_queue payload = {0};
        dialogue_fill(frame->payload, &payload);
        put_frame(self, frame->type, frame->flags, frame->stream, payload.bytes, payload.size);
        byte_queue_deinit(&payload);
        self->is_unruly = true;
    } else if (step->move_case == FUZZ__GRPC_STEP__MOVE_DEAF) {
        self->is_deaf = step->deaf;
    }
}

static void take_step(const Fuzz__GrpcStep *step) {
    client *self = &clients[step->client % CLIENT_COUNT];
    switch (step->move_case) {
    case FUZZ__GRPC_STEP__MOVE_CONNECT:
        reconnect(self, step->connect);
        break;
    case FUZZ__GRPC_STEP__MOVE_HANG_UP:
        hang_up(self);
        break;
    case FUZZ__GRPC_STEP__MOVE_SKIP_SECONDS:
        inner_daemon_skip(step->skip_seconds);
        break;
    default:
        speak(self, step);
    }
    transmit(self);
    inner_daemon_advance(step->pace);
}

/* ---- Dialogues ---- */

static void require_still_served(client *self) {
    Td__ListDevicesRequest request = TD__LIST_DEVICES_REQUEST__INIT;
    Fuzz__Call probe = FUZZ__CALL__INIT;
    probe.method_case = FUZZ__CALL__METHOD_LIST_DEVICES;
    probe.list_devices = &request;
    if (self->is_open && !self->is_unruly) {
        self->is_deaf = false;
        begin_call(self, &probe);
        inner_daemon_advance(PACE_SETTLE);
        fuzz_require(self->calls[self->call_count - 1].is_over || self->is_lost);
    }
}

static bool play(const void *message) {
    const Fuzz__GrpcDialogue *dialogue = message;
    failures = 0;
    for (size_t i = 0; i < dialogue->n_step && i < MOST_STEPS; i++) {
        take_step(dialogue->step[i]);
    }
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        require_still_served(&clients[i]);
        hang_up(&clients[i]);
    }
    return failures == dialogue->failures;
}

void fuzz_setup(void) {
    service = inner_daemon_start(exchange);
}

void fuzz_seeds(void) {
    dialogue_add_seeds(play, &fuzz__grpc_dialogues__descriptor, SEEDS_FOLDER "/grpc_seeds");
}

void fuzz_one(const uint8_t *bytes, size_t size) {
    dialogue_play(play, &fuzz__grpc_dialogue__descriptor, bytes, size);
}

MESSAGE_MUTATORS(&fuzz__grpc_dialogue__descriptor, dialogue_words)
