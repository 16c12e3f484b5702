#include "proto/frame.h"

#include "proto/base/error.h"
#include "proto/base/text.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "headers and tensors are little-endian");
static_assert(sizeof(td_frame_header) == TD_FRAME_HEADER_SIZE, "the header has no padding");

static td_status check_size(const char *part, uint64_t size, uint64_t limit) {
    if (size > limit) {
        return td_fail(TD_RESOURCE_EXHAUSTED, "a frame's %s of %s is over the limit of %s", part,
                       td_size_text(size).text, td_size_text(limit).text);
    }
    return TD_OK;
}

td_status td_frame_check(size_t message_size, uint64_t payload_size) {
    TD_TRY(check_size("message", message_size, TD_MAX_MESSAGE_SIZE));
    return check_size("payload", payload_size, TD_MAX_PAYLOAD_SIZE);
}

void td_frame_header_write(const td_frame_header *header, uint8_t *out_bytes) {
    memcpy(out_bytes, header, sizeof *header);
}

td_status td_frame_header_read(const uint8_t *bytes, td_frame_header *out_header) {
    memcpy(out_header, bytes, sizeof *out_header);
    return td_frame_check(out_header->message_size, out_header->payload_size);
}

td_status td_frame_check_span(uint64_t payload_size, uint64_t offset, uint64_t size) {
    if (offset > payload_size || size > payload_size - offset) {
        return td_invalid("%" PRIu64 " bytes at offset %" PRIu64
                          " lie outside the frame's payload of %" PRIu64,
                          size, offset, payload_size);
    }
    return TD_OK;
}
