#include "tests/fault/doors/peers.h"

#include "proto/remote/bulk.h"
#include "tests/integration/http.h"
#include "tests/integration/program.h"

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

static const td_patience patience = {TD_NEVER};
static char bait_session[64];

void lay_bait(grpc_client *owner) {
    td_tensor_release(put_pattern(session, "bait", BAIT_SIZE / sizeof(int32_t), 0));
    Td__TensorProto *zeros = ZEROS(TD_UINT8, DIM(BAIT_SIZE));
    const char *handle = grpc_create_session(owner, GRAPH(CONSTANT("bait", zeros)));
    assert_grpc(owner, TD_OK, "");
    snprintf(bait_session, sizeof bait_session, "%s", handle);
}

static size_t offer_to_socket(int socket, const void *bytes, size_t size) {
    ssize_t sent = send(socket, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
    return sent > 0 ? sent : 0;
}

static size_t offer_plainly(peer *self, const void *bytes, size_t size) {
    return offer_to_socket(self->raw.socket, bytes, size);
}

/* ---- Native sessions ---- */

static void open_local(peer *self) {
    raw_open(&self->raw);
    raw_greet(&self->raw);
}

static void open_remote(peer *self) {
    raw_open_remote(&self->raw, FULL_TOKEN);
    raw_greet(&self->raw);
}

static void close_raw(peer *self) {
    raw_close(&self->raw);
}

static size_t offer_raw(peer *self, const void *bytes, size_t size) {
    return raw_offer(&self->raw, bytes, size);
}

static td_string ask_natively(peer *self) {
    return raw_frame(&self->raw, 1,
                     REQUEST(GET, .get = MESSAGE(Get, get, .handle = "bait", .contents = true)), 0);
}

static void hear_natively(peer *self, size_t count) {
    for (size_t i = 0; i < count; i++) {
        const Td__Reply *reply = raw_expect(&self->raw, TD_OK, "");
        ck_assert_uint_eq(reply->tensors->tensors[0]->span->size, BAIT_SIZE);
        td_scratch_deinit(&self->raw.scratch);
    }
}

static td_string boast_natively(peer *self) {
    (void)self;
    static uint8_t bytes[TD_FRAME_HEADER_SIZE + BOAST_TAIL];
    td_frame_header_write(&(td_frame_header){0, 1, BOAST_SIZE}, bytes);
    return (td_string){(char *)bytes, sizeof bytes};
}

/* ---- gRPC ---- */

static void open_grpc(peer *self) {
    grpc_open(&self->grpc, grpc_port);
}

static void close_grpc(peer *self) {
    grpc_close(&self->grpc);
}

static size_t offer_by_grpc(peer *self, const void *bytes, size_t size) {
    return offer_to_socket(self->grpc.socket, bytes, size);
}

static td_string call_for_bait(peer *self, uint32_t announced) {
    return grpc_frames(&self->grpc, "RunStep",
                       RUN_STEP(bait_session, REPEATED(fetch, char *, "bait")), announced);
}

static td_string ask_by_grpc(peer *self) {
    return call_for_bait(self, 0);
}

static void hear_by_grpc(peer *self, size_t count) {
    ck_assert_uint_eq(self->grpc.unanswered, count);
    grpc_hear_out(&self->grpc);
    assert_grpc(&self->grpc, TD_OK, "");
}

static td_string boast_by_grpc(peer *self) {
    return call_for_bait(self, BOAST_SIZE);
}

/* ---- Side connections ---- */

static void open_side(peer *self) {
    raw_client *raw = &self->raw;
    assert_ok(raw_dial(FULL_TOKEN, TD_PURPOSE_BULK, &raw->stream));
    raw->socket = td_stream_socket(raw->stream);
    Td__BulkReply *reply;
    assert_ok(td_bulk_describe(raw->stream,
                               MESSAGE(Describe, describe, REPEATED(handles, char *, "bait")),
                               &patience, &raw->scratch, &reply));
    const Td__Parcel *parcel = reply->tensors[0]->parcel;
    self->parcel = *MESSAGE(ParcelRange, parcel_range, .shelf = parcel->shelf, .pin = parcel->pin,
                            .size = parcel->size);
}

static void close_side(peer *self) {
    td_stream_destroy(self->raw.stream);
    td_scratch_deinit(&self->raw.scratch);
}

static td_string ask_at_side(peer *self) {
    static uint8_t bytes[64];
    uint32_t size = (uint32_t)td__bulk_request__pack(
        MESSAGE(BulkRequest, bulk_request, .call_case = TD__BULK_REQUEST__CALL_READ,
                .read = &self->parcel),
        bytes + TD_BULK_PREFIX_SIZE);
    memcpy(bytes, &size, sizeof size);
    return (td_string){(char *)bytes, TD_BULK_PREFIX_SIZE + size};
}

/* The reply to a read that succeeds is an empty message. */
static void hear_at_side(peer *self, size_t count) {
    static uint32_t words[1 + BAIT_SIZE / sizeof(uint32_t)];
    for (size_t i = 0; i < count; i++) {
        assert_ok(td_stream_read_all(self->raw.stream, words, sizeof words, &patience));
        ck_assert(words[0] == 0 && words[1 + 7] == 7);
    }
}

static td_string boast_at_side(peer *self) {
    (void)self;
    static const uint32_t words[1 + BOAST_TAIL / sizeof(uint32_t)] = {BOAST_SIZE};
    return (td_string){(const char *)words, sizeof words};
}

/* ---- Metrics ---- */

static void open_metrics(peer *self) {
    self->raw.socket = http_dial(metrics_port);
}

static td_string ask_for_metrics(peer *self) {
    (void)self;
    static const char request[] = "GET /metrics HTTP/1.1\r\n\r\n";
    return (td_string){request, sizeof request - 1};
}

static void hear_metrics(peer *self, size_t count) {
    (void)count;
    const char *page = http_hear_out(dup(self->raw.socket));
    assert_contains(page, "tensord_sessions ");
}

/* ---- Any door ---- */

void peer_open(peer *self, int door_number) {
    static const door doors[DOOR_COUNT] = {
        [LOCAL] = {open_local, close_raw, offer_raw, ask_natively, hear_natively, boast_natively},
        [REMOTE] = {open_remote, close_raw, offer_raw, ask_natively, hear_natively, boast_natively},
        [GRPC] = {open_grpc, close_grpc, offer_by_grpc, ask_by_grpc, hear_by_grpc, boast_by_grpc},
        [SIDE] = {open_side, close_side, offer_plainly, ask_at_side, hear_at_side, boast_at_side},
        [METRICS] = {open_metrics, close_raw, offer_plainly, ask_for_metrics, hear_metrics},
    };
    *self = (peer){&doors[door_number]};
    self->door->open(self);
}

void peer_close(peer *self) {
    self->door->close(self);
}

void peer_send(peer *self, td_string bytes) {
    ck_assert_uint_eq(self->door->offer(self, bytes.data, bytes.size), bytes.size);
}
