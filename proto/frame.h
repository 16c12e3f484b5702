/* The unit of the native protocol: a header, a protobuf message, then tensor bytes. Any thread. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <tensord/status.h>

enum {
    TD_PROTOCOL_VERSION = 1,
    TD_FRAME_HEADER_SIZE = 16,
    TD_MAX_MESSAGE_SIZE = 64 << 20,
    TD_MAX_PAYLOAD_SIZE = 1 << 30,
    /* A larger frame may be refused unread at the memory limit, so it should carry no releases. */
    TD_SMALL_FRAME_SIZE = 64 << 10,
    TD_MAX_LEASE_PACKET = 16 << 10,
};

typedef struct td_frame_header {
    uint32_t message_size;
    uint32_t call; /* chosen by the client and echoed in the reply; 0 asks for no reply */
    uint64_t payload_size;
} td_frame_header;

/* Refuses sizes over the limits. */
TD_CHECKED td_status td_frame_check(size_t message_size, uint64_t payload_size);

void td_frame_header_write(const td_frame_header *header, uint8_t *out_bytes);

/* Fills `out_header` even when td_frame_check then fails, so that the refusal can name its call. */
TD_CHECKED td_status td_frame_header_read(const uint8_t *bytes, td_frame_header *out_header);

/* Checks that `size` bytes at `offset` lie within a payload. */
TD_CHECKED td_status td_frame_check_span(uint64_t payload_size, uint64_t offset, uint64_t size);
