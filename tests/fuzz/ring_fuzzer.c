/* What a small call passes through: a ring whose peer scribbles on the shared memory, and the
 * one-pass codec, which must agree with protobuf-c.
 *
 * An input's first byte picks a type of message, and the rest is one. Past the types, the rest is a
 * list of moves on a ring. */
#include "proto/base/list.h"
#include "proto/brief.h"
#include "proto/master.pb-c.h"
#include "proto/message.h"
#include "proto/ring.h"
#include "proto/tensord.pb-c.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/message_mutator.h"

#include <stdlib.h>
#include <string.h>

/* ---- The codec ---- */

static const ProtobufCMessageDescriptor *const types[] = {
    &td__request__descriptor,          &td__reply__descriptor,
    &td__lease_request__descriptor,    &td__bulk_request__descriptor,
    &td__bulk_reply__descriptor,       &td__create_session_request__descriptor,
    &td__run_step_request__descriptor, &td__run_callable_request__descriptor,
};

enum { TYPE_COUNT = TD_LENGTH(types), KINDS_OF_INPUT = 2 * TYPE_COUNT };

static void require_packs_as(const ProtobufCMessage *message, const uint8_t *bytes, size_t size) {
    fuzz_require(protobuf_c_message_get_packed_size(message) == size);
    uint8_t *packed = malloc(size + TD_BRIEF_SIZE), *brief = packed + size;
    protobuf_c_message_pack(message, packed);
    fuzz_require(memcmp(packed, bytes, size) == 0);
    size_t brief_size;
    if (td_brief_pack(message, brief, &brief_size)) {
        fuzz_require(brief_size == size && memcmp(brief, bytes, size) == 0);
    }
    free(packed);
}

static void compare_codecs(const ProtobufCMessageDescriptor *type, const uint8_t *bytes,
                           size_t size) {
    td_scratch scratch = {0};
    ProtobufCMessage *ours;
    if (td_message_unpack(type, bytes, size, &scratch, &ours) == TD_OK) {
        ProtobufCMessage *theirs = protobuf_c_message_unpack(type, NULL, size, bytes);
        fuzz_require(theirs);
        uint8_t *expected = malloc(protobuf_c_message_get_packed_size(theirs) + 1);
        require_packs_as(ours, expected, protobuf_c_message_pack(theirs, expected));
        free(expected);
        protobuf_c_message_free_unpacked(theirs, NULL);
    }
    td_scratch_deinit(&scratch);
}

/* ---- The ring ---- */

typedef enum verb { WRITE, READ, RECEIVE, OPEN, CLOSE, DISMISS, SCRIBBLE, SHIFT, VERB_COUNT } verb;

typedef struct move {
    uint8_t verb, place;
    uint16_t amount;
} move;

enum { LONGEST_WRITE = TD_RING_CAPACITY + 512, PERIOD = 251 };

/* One direction of a session, whose nth byte is n % PERIOD. Each shared part has an allocation of
 * its own, so that a sanitizer sees a step outside it. */
typedef struct channel {
    td_ring_control *control;
    uint8_t *bytes;
    td_ring_writer writer;
    td_ring_reader reader;
    size_t said, heard, in_socket;
    bool is_scribbled; /* and so the bytes may be any, and the reader may refuse them */
} channel;

static uint8_t pattern[LONGEST_WRITE + PERIOD];

static void write_next(channel *self, move how) {
    size_t size = how.amount % LONGEST_WRITE, first = size * how.place / UINT8_MAX;
    uint8_t *next = pattern + self->said % PERIOD;
    if (!td_ring_write(&self->writer, (struct iovec[]){{next, first}, {next + first, size - first}},
                       2)) {
        self->in_socket += size;
        td_ring_note_sent(&self->writer, size);
    }
    self->said += size;
}

static void read_next(channel *self, size_t most) {
    bool is_ready = td_ring_peek(&self->reader) == TD_RING_READY;
    uint8_t *space = malloc(most);
    size_t size;
    td_status status = td_ring_read(&self->reader, (struct iovec){space, most}, &size);
    fuzz_require(size <= most && size <= TD_RING_CAPACITY);
    fuzz_require(is_ready == (size > 0 || status != TD_OK)); /* or its watcher would spin */
    if (!self->is_scribbled) {
        fuzz_require(status == TD_OK && memcmp(space, pattern + self->heard % PERIOD, size) == 0);
        fuzz_require(size == most || self->heard + size + self->in_socket == self->said);
    }
    self->heard += size;
    free(space);
}

/* All that the socket has must come after all that the ring had. */
static void receive_next(channel *self, size_t most) {
    if (td_ring_close(&self->reader)) {
        fuzz_require(self->is_scribbled || self->heard + self->in_socket == self->said);
        size_t size = most < self->in_socket ? most : self->in_socket;
        td_ring_note_received(&self->reader, size);
        self->in_socket -= size;
        self->heard += size;
    }
}

/* Either end's peer, since both ends are ours. */
static void scribble(channel *self, move how) {
    td_ring_control *control = self->control;
    uint64_t number = (uint64_t)(int16_t)how.amount << how.place / 4;
    bool is_shift = how.verb % VERB_COUNT == SHIFT;
    switch (how.place % 4) {
    case 0:
        control->state = (is_shift ? control->state : 0) + number;
        break;
    case 1:
        control->sent = (is_shift ? control->sent : 0) + (uint32_t)number;
        break;
    case 2:
        control->taken = (is_shift ? control->taken : 0) + (uint32_t)number;
        break;
    default:
        self->bytes[how.amount % TD_RING_CAPACITY]++;
    }
    self->is_scribbled = true;
}

static void make_move(channel *self, move how) {
    switch ((verb)(how.verb % VERB_COUNT)) {
    case WRITE:
        write_next(self, how);
        break;
    case READ:
        read_next(self, 1 + how.amount % LONGEST_WRITE);
        break;
    case RECEIVE:
        receive_next(self, how.amount);
        break;
    case OPEN:
        td_ring_open(&self->reader);
        break;
    case CLOSE:
        td_ring_close(&self->reader);
        break;
    case DISMISS:
        td_ring_dismiss(&self->writer);
        break;
    default:
        scribble(self, how);
    }
    bool is_quiet = td_ring_peek(&self->reader) == TD_RING_QUIET;
    fuzz_require(self->is_scribbled || !is_quiet || self->heard == self->said);
}

/* The counts start just short of where they wrap around. */
static void play(const uint8_t *moves, size_t size) {
    const uint32_t start = -(uint32_t)TD_RING_CAPACITY - 7;
    td_ring_control *control = aligned_alloc(TD_RING_LINE, sizeof *control);
    uint8_t *bytes = calloc(1, TD_RING_CAPACITY);
    *control = (td_ring_control){start, start, start};
    channel self = {
        control, bytes, {control, bytes, start, start, start}, {control, bytes, start, start}};
    for (move how; size >= sizeof how; moves += sizeof how, size -= sizeof how) {
        memcpy(&how, moves, sizeof how);
        make_move(&self, how);
    }
    free(bytes);
    free(control);
}

/* ---- The target ---- */

void fuzz_setup(void) {
    for (size_t i = 0; i < sizeof pattern; i++) {
        pattern[i] = i % PERIOD;
    }
}

static void add_moves(void) {
    static const move moves[] = {{OPEN},          {WRITE, 9, 4000},     {READ, 0, 3000},
                                 {WRITE, 0, 900}, {WRITE, 99, 4000},    {READ, 0, 4500},
                                 {DISMISS},       {RECEIVE, 0, 4000},   {OPEN},
                                 {WRITE, 1, 16},  {SHIFT, 0, 1U << 12}, {READ, 0, 64}};
    uint8_t seed[1 + sizeof moves] = {TYPE_COUNT};
    memcpy(seed + 1, moves, sizeof moves);
    for (size_t size = sizeof moves; size; size -= 2 * sizeof *moves) {
        fuzz_add_seed(seed, 1 + size);
    }
}

/* The mutator makes up messages of each type from nothing. */
void fuzz_seeds(void) {
    add_moves();
    for (size_t type = 0; type < TYPE_COUNT; type++) {
        fuzz_add_seed(&(uint8_t){type}, 1);
    }
    Td__Run run = TD__RUN__INIT;
    run.n_fetches = 2;
    run.fetches = (char *[]){"x:0", "y:1"};
    Td__Request request = TD__REQUEST__INIT;
    request.n_release = request.n_unpin = 2;
    request.release = request.unpin = (uint64_t[]){1, UINT64_MAX};
    request.call_case = TD__REQUEST__CALL_RUN;
    request.run = &run;
    uint8_t seed[TD_BRIEF_SIZE] = {0};
    fuzz_add_seed(seed, 1 + td__request__pack(&request, seed + 1));
}

/* NULL for moves. */
static const ProtobufCMessageDescriptor *type_of(const uint8_t *bytes, size_t size) {
    return size && *bytes % KINDS_OF_INPUT < TYPE_COUNT ? types[*bytes % KINDS_OF_INPUT] : NULL;
}

void fuzz_one(const uint8_t *bytes, size_t size) {
    if (type_of(bytes, size)) {
        compare_codecs(type_of(bytes, size), bytes + 1, size - 1);
    } else if (size) {
        play(bytes + 1, size - 1);
    }
}

size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    const ProtobufCMessageDescriptor *type = type_of(bytes, size);
    return type && seed % 4 && size <= capacity
               ? 1 + message_mutate(type, NULL, bytes + 1, size - 1, capacity - 1, seed)
               : LLVMFuzzerMutate(bytes, size, capacity);
}
