/* The native protocol: a few clients, local and remote, follow a FrameDialogue against a daemon.
 *
 * Every reply must be well formed, a client that has kept to the framing must still be answered at
 * the end, and once all have left the daemon must be empty. */
#include "proto/base/entropy.h"
#include "proto/frame.h"
#include "proto/message.h"
#include "proto/remote/bulk.h"
#include "proto/socket.h"
#include "tests/fuzz/inner_daemon.h"
#include "tests/fuzz/mock_peer.h"
#include "tests/fuzz/native_line.h"

#include <unistd.h>

enum { CLIENT_COUNT = 4, MOST_STEPS = 64, MOST_CALLS = 2 * MOST_STEPS + 2 };
/* Zeros that are out of step read as empty requests, and more of those only take longer. */
enum { LONGEST_NOISE = 1024 };
enum { NO_DESCRIPTOR, A_LEASE, A_WRONG_SOCKET, KINDS_OF_DESCRIPTOR };

typedef struct client {
    native_line line;
    bool is_side, is_deaf, has_lease;
    bool is_unruly; /* it has broken the framing, or the rings */
    int lease;
    uint32_t call_count;
    bool is_answered[MOST_CALLS + 1];
} client;

static td_service *service;
static client clients[CLIENT_COUNT];
static unsigned failures;

/* ---- Replies ---- */

static void check_spans(Td__Tensor *const *tensors, size_t count, uint64_t payload_size) {
    for (size_t i = 0; i < count; i++) {
        if (tensors[i]->contents_case == TD__TENSOR__CONTENTS_SPAN) {
            const Td__Span *span = tensors[i]->span;
            fuzz_require_ok(td_frame_check_span(payload_size, span->offset, span->size));
        }
    }
}

/* Only a faulty peer is an excuse for Internal. */
static void check_reply(const Td__Reply *reply, uint64_t payload_size) {
    fuzz_require(reply->status >= TD_OK && reply->status <= TD_UNAUTHENTICATED);
    fuzz_require(reply->status == TD_OK || (*reply->message && !reply->result_case));
    fuzz_require(reply->status != TD_INTERNAL || strstr(reply->message, "cannot pull"));
    if (reply->result_case == TD__REPLY__RESULT_TENSORS) {
        check_spans(reply->tensors->tensors, reply->tensors->n_tensors, payload_size);
    } else if (reply->result_case == TD__REPLY__RESULT_BUNDLE) {
        check_spans(reply->bundle->members, reply->bundle->n_members, payload_size);
    }
}

/* These two return how many bytes they took, or 0 if they need more. */

static size_t hear_frame(client *self, const uint8_t *bytes, size_t size) {
    td_frame_header header;
    if (size < TD_FRAME_HEADER_SIZE) {
        return 0;
    }
    fuzz_require_ok(td_frame_header_read(bytes, &header));
    size_t whole = TD_FRAME_HEADER_SIZE + header.message_size + header.payload_size;
    if (size < whole) {
        return 0;
    }
    fuzz_require(header.call <= self->call_count && !self->is_answered[header.call]);
    self->is_answered[header.call] = header.call != 0;
    td_scratch scratch = {0};
    Td__Reply *reply;
    bytes += TD_FRAME_HEADER_SIZE;
    fuzz_require_ok(
        td_message_unpack(&td__reply__descriptor, bytes, header.message_size, &scratch, &reply));
    check_reply(reply, header.payload_size);
    failures += reply->status != TD_OK;
    dialogue_hear(&td__reply__descriptor, bytes, header.message_size);
    td_scratch_deinit(&scratch);
    return whole;
}

/* The bytes of a parcel are taken for messages too, so this can require nothing. */
static size_t hear_bulk(const uint8_t *bytes, size_t size) {
    uint32_t length = 0;
    memcpy(&length, bytes, size < sizeof length ? 0 : sizeof length);
    if (size < sizeof length + length) {
        return 0;
    }
    Td__BulkReply *reply = td__bulk_reply__unpack(NULL, length, bytes + sizeof length);
    failures += reply && reply->status != TD_OK;
    td__bulk_reply__free_unpacked(reply, NULL);
    dialogue_hear(&td__bulk_reply__descriptor, bytes + sizeof length, length);
    return length ? sizeof length + length : size;
}

static void hear(client *self) {
    byte_queue *queue = &self->line.received;
    for (size_t size = 1; size && queue->size; byte_queue_drop(queue, size)) {
        size = self->is_unruly ? queue->size
               : self->is_side ? hear_bulk(queue->bytes, queue->size)
                               : hear_frame(self, queue->bytes, queue->size);
    }
}

static bool exchange(void) {
    bool has_moved = false;
    for (client *self = clients; self < clients + CLIENT_COUNT; self++) {
        while (self->line.is_open && !self->is_deaf && native_line_receive(&self->line)) {
            has_moved = true;
            hear(self);
        }
        has_moved |= self->line.is_open && native_line_send(&self->line, -1);
    }
    return has_moved;
}

/* ---- Moves ---- */

static void drop_lease(client *self) {
    if (self->has_lease) {
        close(self->lease);
    }
    self->has_lease = false;
}

/* Returns the daemon's end. */
static int replace_lease(client *self, int type) {
    int theirs;
    drop_lease(self);
    inner_socket_pair(type, &self->lease, &theirs);
    self->has_lease = true;
    return theirs;
}

static void hang_up(client *self) {
    native_line_close(&self->line);
    drop_lease(self);
    *self = (client){0};
}

static void send_some(client *self, int descriptor) {
    if (self->is_unruly && self->line.unsent.size > LONGEST_NOISE) {
        self->line.unsent.size = LONGEST_NOISE;
    }
    native_line_send(&self->line, descriptor);
}

/* The daemon opens its ring when a frame wakes it, and closes it on its next idle turn. */
static void wake_for_ring(client *self) {
    byte_queue_add(&self->line.unsent, NULL, TD_FRAME_HEADER_SIZE);
    native_line_send(&self->line, -1);
    inner_daemon_advance(PACE_LOOP);
}

static void send_frame(client *self, const Fuzz__Frame *frame) {
    if (frame->by_ring) {
        wake_for_ring(self);
    }
    byte_queue *out = &self->line.unsent;
    size_t start = out->size, body = start + TD_FRAME_HEADER_SIZE;
    byte_queue_add(out, NULL, TD_FRAME_HEADER_SIZE);
    dialogue_pack(frame->request, frame->tail, out);
    td_frame_header header = {out->size - body, frame->silent ? 0 : ++self->call_count};
    dialogue_fill(frame->payload, out);
    header.payload_size = out->size - body - header.message_size;
    td_frame_header_write(&header, out->bytes + start);

    unsigned kind = frame->descriptor % KINDS_OF_DESCRIPTOR;
    int descriptor =
        kind ? replace_lease(self, kind == A_LEASE ? SOCK_SEQPACKET : SOCK_STREAM) : -1;
    self->is_unruly |= self->is_side;
    send_some(self, descriptor);
    if (descriptor >= 0) {
        close(descriptor);
    }
}

static void send_call(client *self, Td__Request__CallCase call, void *message,
                      unsigned descriptor) {
    Td__Request request = TD__REQUEST__INIT;
    request.call_case = call;
    request.hello = message; /* and so any other */
    send_frame(self, &(Fuzz__Frame){.request = &request, .descriptor = descriptor});
    inner_daemon_advance(PACE_SETTLE);
}

static void connect_and_greet(client *self) {
    Td__Hello hello = TD__HELLO__INIT;
    hello.version = TD_PROTOCOL_VERSION;
    hello.rings = true;
    hang_up(self);
    native_line_connect(&self->line, service);
    send_call(self, TD__REQUEST__CALL_HELLO, &hello, A_LEASE);
}

static void reconnect(client *self, const Fuzz__Connect *how) {
    td_knock knock = {(uint8_t)how->purpose, self->line.ticket};
    dialogue_flip(knock.detail.bytes, knock.detail.size, how->detail);
    if (knock.purpose != TD_PURPOSE_RESUME || !self->line.link) {
        hang_up(self);
    }
    self->is_side = knock.purpose == TD_PURPOSE_BULK;
    if (knock.purpose) {
        native_line_knock(&self->line, service, &knock, how->read_only);
    } else {
        native_line_connect(&self->line, service);
    }
}

static void send_on_lease(client *self, const Fuzz__LeasePacket *packet) {
    if (!self->has_lease) {
        return;
    }
    byte_queue bytes = {0};
    dialogue_pack(packet->request, packet->tail, &bytes);
    int parent = dup(self->lease), child = packet->fork ? replace_lease(self, SOCK_SEQPACKET) : -1;
    td_socket_send(parent, &(struct iovec){bytes.bytes, bytes.size}, 1, child);
    close(parent);
    if (child >= 0) {
        close(child);
    }
    if (packet->close) {
        drop_lease(self);
    }
    byte_queue_deinit(&bytes);
}

static void send_bulk(client *self, const Fuzz__Bulk *bulk) {
    const Td__BulkRequest *request = bulk->request;
    bool is_write = request && request->call_case == TD__BULK_REQUEST__CALL_WRITE;
    dialogue_pack_bulk(request, &self->line.unsent);
    size_t start = self->line.unsent.size;
    dialogue_fill(bulk->payload, &self->line.unsent);
    self->is_unruly |=
        !self->is_side || self->line.unsent.size - start > (is_write ? request->write->size : 0);
    send_some(self, -1);
}

static void make_noise(client *self, const Fuzz__Noise *noise) {
    byte_queue bytes = {0};
    dialogue_fill(noise->filler, noise->beneath ? &bytes : &self->line.unsent);
    send(self->line.socket, bytes.bytes, bytes.size % LONGEST_NOISE, MSG_NOSIGNAL);
    byte_queue_deinit(&bytes);
    self->is_unruly = true;
    send_some(self, -1);
}

static void scribble(client *self, const Fuzz__Scribble *how) {
    if (self->line.rings) {
        wake_for_ring(self);
        size_t offset = how->offset % sizeof(td_ring_pair);
        dialogue_flip((char *)self->line.rings + offset, sizeof(td_ring_pair) - offset, how->text);
        self->is_unruly = true;
    }
}

static void refuse_stranger(ProtobufCBinaryData said) {
    td_token token;
    td_stream *stream;
    int ours, theirs;
    inner_socket_pair(SOCK_STREAM, &ours, &theirs);
    send(ours, said.data, said.len, 0);
    shutdown(ours, SHUT_WR);
    fuzz_require_ok(td_entropy_fill(&token, sizeof token));
    fuzz_require_ok(td_stream_create(theirs, &stream));
    td_knock knock;
    size_t index;
    td_status status =
        td_handshake_hear(stream, &token, 1, &(td_patience){TD_NEVER}, &knock, &index);
    fuzz_require(td_is_failure(status));
    td_stream_destroy(stream);
    close(ours);
}

/* The moves that need a connection. */
static void speak(client *self, const Fuzz__FrameStep *step) {
    if (!self->line.is_open) {
        connect_and_greet(self);
    }
    switch (step->move_case) {
    case FUZZ__FRAME_STEP__MOVE_FRAME:
        send_frame(self, step->frame);
        break;
    case FUZZ__FRAME_STEP__MOVE_BULK:
        send_bulk(self, step->bulk);
        break;
    case FUZZ__FRAME_STEP__MOVE_LEASE:
        send_on_lease(self, step->lease);
        break;
    case FUZZ__FRAME_STEP__MOVE_NOISE:
        make_noise(self, step->noise);
        break;
    case FUZZ__FRAME_STEP__MOVE_SCRIBBLE:
        scribble(self, step->scribble);
        break;
    default:
        self->is_deaf = step->move_case == FUZZ__FRAME_STEP__MOVE_DEAF && step->deaf;
    }
}

static void take_step(const Fuzz__FrameStep *step) {
    client *self = &clients[step->client % CLIENT_COUNT];
    switch (step->move_case) {
    case FUZZ__FRAME_STEP__MOVE_CONNECT:
        reconnect(self, step->connect);
        break;
    case FUZZ__FRAME_STEP__MOVE_HANG_UP:
        hang_up(self);
        break;
    case FUZZ__FRAME_STEP__MOVE_SKIP_SECONDS:
        inner_daemon_skip(step->skip_seconds);
        break;
    case FUZZ__FRAME_STEP__MOVE_FLICKER:
        inner_daemon_flicker(step->flicker);
        break;
    case FUZZ__FRAME_STEP__MOVE_STRANGER:
        refuse_stranger(step->stranger);
        break;
    case FUZZ__FRAME_STEP__MOVE_PEER_ANSWER:
        mock_peer_expect(step->peer_answer);
        break;
    default:
        speak(self, step);
    }
    inner_daemon_advance(step->pace);
}

/* ---- Dialogues ---- */

static void require_still_served(client *self) {
    Td__Empty empty = TD__EMPTY__INIT;
    if (self->line.is_open && !self->is_side && !self->is_unruly) {
        self->is_deaf = false;
        send_call(self, TD__REQUEST__CALL_PING, &empty, NO_DESCRIPTOR);
        fuzz_require(self->is_answered[self->call_count] || self->line.is_lost);
    }
}

static bool play(const void *message) {
    const Fuzz__FrameDialogue *dialogue = message;
    failures = 0;
    for (size_t i = 0; i < dialogue->n_step && i < MOST_STEPS; i++) {
        take_step(dialogue->step[i]);
    }
    for (size_t i = 0; i < CLIENT_COUNT; i++) {
        require_still_served(&clients[i]);
        hang_up(&clients[i]);
    }
    inner_daemon_advance(PACE_SETTLE);
    mock_peer_reset(service);
    return failures == dialogue->failures;
}

void fuzz_setup(void) {
    service = inner_daemon_start(exchange);
}

void fuzz_seeds(void) {
    dialogue_add_seeds(play, &fuzz__frame_dialogues__descriptor, SEEDS_FOLDER "/frames_seeds");
}

void fuzz_one(const uint8_t *bytes, size_t size) {
    dialogue_play(play, &fuzz__frame_dialogue__descriptor, bytes, size);
}

MESSAGE_MUTATORS(&fuzz__frame_dialogue__descriptor, dialogue_words)
