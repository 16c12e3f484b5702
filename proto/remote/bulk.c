#include "proto/remote/bulk.h"

#include "proto/base/error.h"
#include "proto/base/pages.h"
#include "proto/frame.h"
#include "proto/message.h"

#include <inttypes.h>
#include <poll.h>
#include <string.h>

/* Requests that are sent before the first reply is read. So few always fit in the sockets. */
enum { MOVES_AHEAD = 64 };

td_status td_bulk_dial(td_dialer *dialer, const td_patience *patience, td_stream **out_stream) {
    return td_dialer_dial(dialer, &(td_knock){TD_PURPOSE_BULK}, patience, out_stream, NULL);
}

bool td_bulk_is_open(td_stream *stream) {
    uint8_t byte;
    size_t size;
    return td_stream_read(stream, &byte, 1, &size) == TD_OK && size == 0;
}

/* ---- Messages ---- */

static td_status send_request(td_stream *stream, const Td__BulkRequest *request,
                              const td_patience *patience) {
    size_t size = td__bulk_request__get_packed_size(request);
    TD_TRY(td_frame_check(size, 0));
    max_align_t space[8];
    td_scratch scratch;
    td_scratch_init(&scratch, space, sizeof space);
    uint8_t *bytes = td_scratch_allocate(&scratch, TD_BULK_PREFIX_SIZE + size);
    if (!bytes) {
        return td_out_of_memory();
    }
    memcpy(bytes, &(uint32_t){size}, TD_BULK_PREFIX_SIZE);
    td__bulk_request__pack(request, bytes + TD_BULK_PREFIX_SIZE);
    td_status status = td_stream_write_all(stream, bytes, TD_BULK_PREFIX_SIZE + size, patience);
    td_scratch_deinit(&scratch);
    return status;
}

static td_status receive_reply(td_stream *stream, const td_patience *patience, td_scratch *scratch,
                               Td__BulkReply **out_reply) {
    uint32_t size;
    TD_TRY(td_stream_read_all(stream, &size, TD_BULK_PREFIX_SIZE, patience));
    TD_TRY(td_frame_check(size, 0));
    uint8_t *bytes = td_scratch_allocate(scratch, size + 1);
    TD_TRY(bytes ? td_stream_read_all(stream, bytes, size, patience) : td_out_of_memory());
    TD_TRY(td_message_unpack(&td__bulk_reply__descriptor, bytes, size, scratch, out_reply));
    int32_t status = (*out_reply)->status;
    if (status == TD_OK) {
        return TD_OK;
    }
    return td_fail(status > 0 && status <= TD_UNAUTHENTICATED ? status : TD_INTERNAL, "%s",
                   (*out_reply)->message);
}

td_status td_bulk_describe(td_stream *stream, const Td__Describe *describe,
                           const td_patience *patience, td_scratch *scratch,
                           Td__BulkReply **out_reply) {
    Td__BulkRequest request = TD__BULK_REQUEST__INIT;
    request.call_case = TD__BULK_REQUEST__CALL_DESCRIBE;
    request.describe = (Td__Describe *)describe;
    TD_TRY(send_request(stream, &request, patience));
    return receive_reply(stream, patience, scratch, out_reply);
}

td_status td_bulk_finish(td_stream *stream, const td_patience *patience) {
    Td__Empty empty = TD__EMPTY__INIT;
    Td__BulkRequest request = TD__BULK_REQUEST__INIT;
    request.call_case = TD__BULK_REQUEST__CALL_FINISH;
    request.finish = &empty;
    return send_request(stream, &request, patience);
}

/* ---- Moves ---- */

static td_status request_range(td_stream *stream, Td__BulkRequest__CallCase call,
                               const td_move *move, size_t size, const td_patience *patience) {
    Td__ParcelRange range = TD__PARCEL_RANGE__INIT;
    range.shelf = move->shelf;
    range.pin = move->pin;
    range.offset = move->done;
    range.size = size;
    Td__BulkRequest request = TD__BULK_REQUEST__INIT;
    request.call_case = call;
    request.read = &range; /* and so `write` */
    return send_request(stream, &request, patience);
}

static td_status receive_verdict(td_stream *stream, const td_patience *patience,
                                 uint64_t *out_filled) {
    max_align_t space[32];
    td_scratch scratch;
    td_scratch_init(&scratch, space, sizeof space);
    Td__BulkReply *reply;
    td_status status = receive_reply(stream, patience, &scratch, &reply);
    *out_filled = status == TD_OK ? reply->filled : 0;
    td_scratch_deinit(&scratch);
    return status;
}

static size_t stretch_at(const td_move *move, size_t offset) {
    return move->size - offset < TD_BULK_STRETCH ? move->size - offset : TD_BULK_STRETCH;
}

/* A fast stream never waits, and waiting is when it would look. */
static td_status check_patience(const td_patience *patience) {
    return patience->check ? patience->check(patience->context) : TD_OK;
}

typedef td_status move_step(td_stream *stream, td_move *move, const td_patience *patience);

/* Takes the first step for several unfinished moves, and then the second. */
static td_status pipeline(td_stream *stream, td_move *moves, size_t count,
                          const td_patience *patience, move_step *first, move_step *second) {
    for (size_t begin = 0; begin < count; begin += MOVES_AHEAD) {
        size_t end = count - begin < MOVES_AHEAD ? count : begin + MOVES_AHEAD;
        for (td_move *move = moves + begin; move < moves + end; move++) {
            TD_TRY(move->done < move->size ? first(stream, move, patience) : TD_OK);
        }
        for (td_move *move = moves + begin; move < moves + end; move++) {
            TD_TRY(move->done < move->size ? second(stream, move, patience) : TD_OK);
        }
    }
    return TD_OK;
}

static td_status ask_for_bytes(td_stream *stream, td_move *move, const td_patience *patience) {
    return request_range(stream, TD__BULK_REQUEST__CALL_READ, move, move->size - move->done,
                         patience);
}

static td_status take_bytes(td_stream *stream, td_move *move, const td_patience *patience) {
    TD_TRY(receive_verdict(stream, patience, &(uint64_t){0}));
    while (move->done < move->size) {
        TD_TRY(check_patience(patience));
        size_t end = move->done + stretch_at(move, move->done);
        if (move->is_cold) {
            td_pages_make(move->data + move->done, end - move->done, move->size - move->done);
        }
        while (move->done < end) {
            size_t size;
            TD_TRY(td_stream_read(stream, move->data + move->done, end - move->done, &size));
            move->done += size;
            TD_TRY(size ? TD_OK : td_stream_await(stream, POLLIN, patience));
        }
    }
    return TD_OK;
}

td_status td_bulk_read(td_stream *stream, td_move *moves, size_t count,
                       const td_patience *patience) {
    return pipeline(stream, moves, count, patience, ask_for_bytes, take_bytes);
}

static td_status ask_how_far(td_stream *stream, td_move *move, const td_patience *patience) {
    return move->is_begun ? request_range(stream, TD__BULK_REQUEST__CALL_WRITE, move, 0, patience)
                          : TD_OK;
}

static td_status hear_how_far(td_stream *stream, td_move *move, const td_patience *patience) {
    if (!move->is_begun) {
        return TD_OK;
    }
    uint64_t filled;
    TD_TRY(receive_verdict(stream, patience, &filled));
    if (filled > move->size) {
        return td_fail(TD_INTERNAL, "the daemon claims %" PRIu64 " bytes of a draft of %zu", filled,
                       move->size);
    }
    move->done = filled;
    return TD_OK;
}

static td_status give_bytes(td_stream *stream, td_move *move, const td_patience *patience) {
    move->is_begun = true;
    TD_TRY(request_range(stream, TD__BULK_REQUEST__CALL_WRITE, move, move->size - move->done,
                         patience));
    for (size_t at = move->done; at < move->size; at += TD_BULK_STRETCH) {
        TD_TRY(check_patience(patience));
        TD_TRY(td_stream_write_all(stream, move->data + at, stretch_at(move, at), patience));
    }
    return TD_OK;
}

td_status td_bulk_write(td_stream *stream, td_move *moves, size_t count,
                        const td_patience *patience) {
    TD_TRY(pipeline(stream, moves, count, patience, ask_how_far, hear_how_far));
    return pipeline(stream, moves, count, patience, give_bytes, hear_how_far);
}
