#include "daemon/service/bulk/side.h"

#include "daemon/net/outbox.h"
#include "daemon/service/bulk/describe.h"
#include "proto/base/pages.h"
#include "proto/frame.h"
#include "proto/message.h"
#include "proto/remote/bulk.h"
#include "proto/string_codec.h"

#include <inttypes.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* How long one stream may keep a carrier from the others. */
#define CARRIER_TURN (2 * TD_MILLISECOND)

enum { DISCARD_SIZE = 16 << 10, MAX_READ_ONLY = TD_MAX_HAULS / 2 };

static atomic_int read_only_count;

/* The stages of a request, in order. Only a write has FILLING, and only a read SENDING. */
typedef enum stage { SIZING, HEARING, FILLING, REPLYING, SENDING } stage;

typedef struct side {
    td_haul haul;
    td_service *service;
    bool is_read_only;
    td_process process;
    td_shelf *shelf; /* of its last Describe */

    stage stage;
    size_t at, end; /* in the stage's bytes */
    uint32_t prefix;
    td_packet *packet; /* the request, and then the reply */

    Td__ParcelRange range;
    td_buffer *staged; /* what is read, if the parcel is on a GPU or holds strings */
    size_t filled, populated;
    td_error refusal; /* of a write, whose bytes are discarded */
} side;

static void enter(side *self, stage next, size_t at, size_t end) {
    self->stage = next;
    self->at = at;
    self->end = end;
}

static void await_request(side *self) {
    td_packet_destroy(self->packet);
    td_buffer_release(self->staged);
    self->packet = NULL;
    self->staged = NULL;
    td__parcel_range__init(&self->range);
    enter(self, SIZING, 0, TD_BULK_PREFIX_SIZE);
}

static td_status replace_packet(side *self, size_t size) {
    td_packet_destroy(self->packet);
    self->packet = NULL;
    return td_packet_reserve(td_service_host_memory(self->service), size, TD_SMALL_FRAME_SIZE,
                             &self->packet);
}

static td_status pack(side *self, const Td__BulkReply *reply) {
    size_t size = td__bulk_reply__get_packed_size(reply);
    TD_TRY(td_annotate(td_frame_check(size, 0), "the reply"));
    TD_TRY(replace_packet(self, TD_BULK_PREFIX_SIZE + size));
    memcpy(self->packet->bytes, &(uint32_t){size}, TD_BULK_PREFIX_SIZE);
    td__bulk_reply__pack(reply, self->packet->bytes + TD_BULK_PREFIX_SIZE);
    enter(self, REPLYING, 0, TD_BULK_PREFIX_SIZE + size);
    return TD_OK;
}

/* With the reply or, for a failure, this thread's error message. */
static td_status answer(side *self, td_status status, const Td__BulkReply *reply) {
    if (status == TD_OK && (status = pack(self, reply)) == TD_OK) {
        return TD_OK;
    }
    self->range.size = 0;
    Td__BulkReply failure = TD__BULK_REPLY__INIT;
    failure.status = status;
    failure.message = (char *)td_error_message();
    return pack(self, &failure);
}

static td_status check_range(const Td__ParcelRange *range, size_t size) {
    return range->offset <= size && range->size <= size - range->offset
               ? TD_OK
               : td_invalid("%" PRIu64 " bytes at offset %" PRIu64 " are not in a parcel of %zu",
                            range->size, range->offset, size);
}

/* ---- Reads ---- */

static td_status stage_parcel(side *self, td_value *value) {
    size_t size = td_value_wire_size(value);
    TD_TRY(check_range(&self->range, size));
    if (value->dtype == TD_STRING) {
        TD_TRY(td_buffer_allocate(td_service_host_memory(self->service), size, &self->staged));
        td_strings_encode(td_value_data(value), td_value_count(value), self->staged->data);
    } else if (!td_value_is_on_host(value)) {
        TD_TRY(td_value_move_to_host(value, NULL, true));
        self->staged = td_buffer_retain(value->buffer);
    }
    return TD_OK;
}

static td_status begin_read(side *self) {
    td_value value;
    TD_TRY(td_depot_read(&self->service->depot, self->range.shelf, self->range.pin, &value));
    td_status status = stage_parcel(self, &value);
    td_value_deinit(&value);
    return status;
}

static td_status send_from(side *self, const void *bytes, size_t *out_moved) {
    size_t left = self->end - self->at;
    struct iovec part = {(char *)bytes + self->at, left < TD_BULK_STRETCH ? left : TD_BULK_STRETCH};
    return td_stream_write(self->haul.stream, &part, 1, out_moved);
}

/* It finds the parcel anew each time, so that a stalled reader keeps nothing past its session. */
static td_status send_parcel(side *self, size_t *out_moved) {
    if (self->staged) {
        return send_from(self, self->staged->data, out_moved);
    }
    td_value value;
    TD_TRY(td_depot_read(&self->service->depot, self->range.shelf, self->range.pin, &value));
    td_status status = send_from(self, td_value_data(&value), out_moved);
    td_value_deinit(&value);
    return status;
}

/* ---- Writes ---- */

/* TD_DEFERRED while another connection, which its client has given up on, is in the draft. */
static td_status begin_fill(side *self, td_fill *out_fill) {
    if (self->is_read_only) {
        return td_fail(TD_PERMISSION_DENIED, "a read-only token cannot write tensors");
    }
    td_depot *depot = &self->service->depot;
    const Td__ParcelRange *range = &self->range;
    TD_TRY(td_depot_begin_fill(depot, range->shelf, range->pin, out_fill));
    self->filled = out_fill->filled;
    td_status status = check_range(range, out_fill->buffer->size);
    if (status == TD_OK && range->offset > self->filled) {
        status = td_invalid("a write at offset %" PRIu64 " would leave a gap after %zu bytes",
                            range->offset, self->filled);
    }
    if (status != TD_OK) {
        td_depot_end_fill(depot, range->shelf, range->pin, out_fill);
    }
    return status;
}

static td_status discard(side *self, size_t most, size_t *out_moved) {
    uint8_t bytes[DISCARD_SIZE];
    return td_stream_read(self->haul.stream, bytes, most < sizeof bytes ? most : sizeof bytes,
                          out_moved);
}

/* Each byte of a draft is written once: those that it has already are passed over. */
static td_status receive_into(side *self, td_fill *fill, size_t *out_moved) {
    size_t position = self->range.offset + self->at, left = self->end - self->at;
    if (position < fill->filled) {
        size_t known = fill->filled - position;
        return discard(self, known < left ? known : left, out_moved);
    }
    uint8_t *target = (uint8_t *)fill->buffer->data + position;
    if (self->at >= self->populated) {
        size_t size = left < TD_BULK_STRETCH ? left : TD_BULK_STRETCH;
        td_region place;
        if (td_buffer_export(fill->buffer, &place) && place.cold) {
            td_pages_make(target, size, left);
        }
        self->populated = self->at + size;
    }
    TD_TRY(td_stream_read(self->haul.stream, target, self->populated - self->at, out_moved));
    self->filled = fill->filled += *out_moved;
    return TD_OK;
}

static td_status fill_draft(side *self, size_t *out_moved) {
    td_fill fill;
    td_status status = self->refusal.status ? self->refusal.status : begin_fill(self, &fill);
    if (status == TD_DEFERRED) {
        return status;
    }
    bool has_bytes = self->at < self->end;
    if (status != TD_OK) {
        td_error_keep(&self->refusal, status);
        return has_bytes ? discard(self, self->end - self->at, out_moved) : TD_OK;
    }
    status = has_bytes ? receive_into(self, &fill, out_moved) : TD_OK;
    td_depot_end_fill(&self->service->depot, self->range.shelf, self->range.pin, &fill);
    return status;
}

static td_status finish_write(side *self) {
    Td__BulkReply reply = TD__BULK_REPLY__INIT;
    reply.filled = self->filled;
    self->range.size = 0;
    td_status status = self->refusal.status ? td_error_raise(&self->refusal) : TD_OK;
    td_error_deinit(&self->refusal);
    self->refusal = (td_error){0};
    return answer(self, status, &reply);
}

/* ---- Requests ---- */

static void clear_shelf(side *self) {
    td_shelf_destroy(self->shelf);
    self->shelf = NULL;
}

static td_status describe(side *self, const Td__Describe *request, td_scratch *scratch,
                          Td__BulkReply *reply) {
    clear_shelf(self);
    TD_TRY(td_shelf_create(&self->service->depot, self->process, 0, &self->shelf));
    td_status status =
        td_shelf_describe(self->shelf, self->service->runtime.store, request, scratch, reply);
    if (status != TD_OK) {
        clear_shelf(self);
    }
    return status;
}

static td_status obey(side *self, td_scratch *scratch) {
    Td__BulkRequest *request;
    TD_TRY(td_message_unpack(&td__bulk_request__descriptor, self->packet->bytes, self->end, scratch,
                             &request));
    Td__BulkReply reply = TD__BULK_REPLY__INIT;
    switch (request->call_case) {
    case TD__BULK_REQUEST__CALL_READ:
        self->range = *request->read;
        return answer(self, begin_read(self), &reply);
    case TD__BULK_REQUEST__CALL_WRITE:
        self->range = *request->write;
        self->populated = 0;
        enter(self, FILLING, 0, self->range.size);
        return TD_OK;
    case TD__BULK_REQUEST__CALL_DESCRIBE:
        return answer(self, describe(self, request->describe, scratch, &reply), &reply);
    case TD__BULK_REQUEST__CALL_FINISH:
        clear_shelf(self);
        await_request(self);
        return TD_OK;
    default:
        return answer(self,
                      td_fail(TD_UNIMPLEMENTED, "tensord " TD_VERSION " does not know this call"),
                      &reply);
    }
}

/* ---- Turns ---- */

static td_status move_bytes(side *self, size_t *out_moved) {
    td_stream *stream = self->haul.stream;
    size_t left = self->end - self->at;
    if (left == 0 && self->stage != FILLING) {
        return TD_OK;
    }
    switch (self->stage) {
    case SIZING:
        return td_stream_read(stream, (char *)&self->prefix + self->at, left, out_moved);
    case HEARING:
        return td_stream_read(stream, self->packet->bytes + self->at, left, out_moved);
    case FILLING:
        return fill_draft(self, out_moved);
    case REPLYING:
        return send_from(self, self->packet->bytes, out_moved);
    default:
        return send_parcel(self, out_moved);
    }
}

static td_status finish_stage(side *self) {
    td_scratch scratch = {0};
    td_status status = TD_OK;
    switch (self->stage) {
    case SIZING:
        TD_TRY(td_frame_check(self->prefix, 0));
        enter(self, HEARING, 0, self->prefix);
        return replace_packet(self, self->prefix);
    case HEARING:
        status = obey(self, &scratch);
        td_scratch_deinit(&scratch);
        break;
    case FILLING:
        return finish_write(self);
    case REPLYING:
        enter(self, SENDING, self->range.offset, self->range.offset + self->range.size);
        break;
    default:
        await_request(self);
    }
    return status;
}

/* TD_PARKED if it must wait for the socket, and TD_DEFERRED if it has more to do at once. */
static td_status take_turn(side *self) {
    TD_TRY(td_stream_flush(self->haul.stream));
    for (int64_t deadline = td_now() + CARRIER_TURN; td_now() < deadline;) {
        size_t moved = 0;
        TD_TRY(move_bytes(self, &moved));
        self->at += moved;
        if (self->at == self->end) {
            TD_TRY(finish_stage(self));
        } else if (moved == 0) {
            return TD_PARKED;
        }
    }
    return TD_DEFERRED;
}

static int serve(td_haul *haul) {
    side *self = TD_CONTAINER(haul, side, haul);
    td_status status = take_turn(self);
    if (td_is_failure(status)) {
        return 0;
    }
    if (self->stage >= REPLYING) {
        return POLLOUT;
    }
    /* A socket that is being read has room to write, so asking for that brings a turn at once. */
    return status == TD_DEFERRED || td_stream_has_unsent(haul->stream) ? POLLIN | POLLOUT : POLLIN;
}

static void end(td_haul *haul) {
    side *self = TD_CONTAINER(haul, side, haul);
    clear_shelf(self);
    td_packet_destroy(self->packet);
    td_buffer_release(self->staged);
    td_error_deinit(&self->refusal);
    read_only_count -= self->is_read_only;
    free(self);
}

td_status td_side_arrive(td_service *service, const td_arrival *arrival) {
    if (arrival->is_read_only && read_only_count >= MAX_READ_ONLY) {
        return td_fail(TD_RESOURCE_EXHAUSTED,
                       "the daemon is at its limit of %d read-only side connections",
                       MAX_READ_ONLY);
    }
    TD_TRY(td_carriers_prepare(&service->carriers));
    side *self = malloc(sizeof *self);
    if (!self) {
        return td_out_of_memory();
    }
    *self = (side){{arrival->stream, serve, end}, service, arrival->is_read_only};
    snprintf(self->process.command, sizeof self->process.command, "%.*s",
             (int)sizeof self->process.command - 1, arrival->address);
    await_request(self);
    td_status status = td_handshake_accept(arrival->stream, NULL);
    if (status == TD_OK) {
        status = td_carriers_add(&service->carriers, &self->haul);
    }
    if (status != TD_OK) {
        free(self);
        return status;
    }
    read_only_count += arrival->is_read_only;
    td_janitor_wake(&service->janitor); /* to time its idleness */
    return TD_OK;
}
