#include "proto/message.h"

#include "proto/base/error.h"
#include "proto/brief.h"
#include "proto/varint.h"

#include <string.h>

/* Two bytes on the wire can stand for a structure of hundreds, so unpacking has a budget. */
enum { UNPACK_BASE = 64 << 10, UNPACK_PER_BYTE = 128 };

static size_t unpack_most = 1 << 30;

void td_message_limit_unpacking(size_t most) {
    unpack_most = most < unpack_most ? most : unpack_most;
}

static td_status malformed(const ProtobufCMessageDescriptor *descriptor) {
    return td_invalid("malformed %s message", descriptor->short_name);
}

/* Reads a field's tag, and leaves `*at` on the `*out_size` bytes of the field that remain. */
static bool read_field(const uint8_t **at, const uint8_t *end, uint64_t *out_tag,
                       uint64_t *out_size) {
    uint64_t ignored;
    *out_size = 0;
    if (!td_varint_read(at, end, out_tag) || *out_tag > UINT32_MAX) {
        return false;
    }
    switch (*out_tag & 7) {
    case PROTOBUF_C_WIRE_TYPE_VARINT:
        return td_varint_read(at, end, &ignored);
    case PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED:
        return td_varint_read(at, end, out_size);
    case PROTOBUF_C_WIRE_TYPE_64BIT:
        *out_size = 8;
        return true;
    case PROTOBUF_C_WIRE_TYPE_32BIT:
        *out_size = 4;
        return true;
    default:
        return false;
    }
}

/* Refuses what protobuf-c would mishandle: it recurses without limit, and it cuts a string at a
 * zero byte, which would turn one name into another. */
static td_status screen(const ProtobufCMessageDescriptor *descriptor, const uint8_t *at,
                        const uint8_t *end, int depth) {
    if (depth > TD_MAX_MESSAGE_DEPTH) {
        return td_invalid("messages are nested more than %d deep", TD_MAX_MESSAGE_DEPTH);
    }
    while (at < end) {
        uint64_t tag, size;
        if (!read_field(&at, end, &tag, &size) || size > (uint64_t)(end - at)) {
            return malformed(descriptor);
        }
        const ProtobufCFieldDescriptor *field =
            (tag & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED
                ? protobuf_c_message_descriptor_get_field(descriptor, (unsigned)(tag >> 3))
                : NULL;
        if (field && field->type == PROTOBUF_C_TYPE_MESSAGE) {
            TD_TRY(screen(field->descriptor, at, at + size, depth + 1));
        } else if (field && field->type == PROTOBUF_C_TYPE_STRING && memchr(at, 0, size)) {
            return td_invalid("%s.%s holds a zero byte", descriptor->short_name, field->name);
        }
        at += size;
    }
    return TD_OK;
}

typedef struct unpacking {
    td_scratch *scratch;
    size_t budget;
    bool exhausted;
} unpacking;

static void *allocate(void *context, size_t size) {
    unpacking *state = context;
    void *memory = size <= state->budget ? td_scratch_allocate(state->scratch, size) : NULL;
    if (memory) {
        state->budget -= size;
    } else {
        state->exhausted = true;
    }
    return memory;
}

static void leave_to_scratch(void *context, void *memory) {
    (void)context;
    (void)memory;
}

static td_status unpack_any(const ProtobufCMessageDescriptor *descriptor, const uint8_t *bytes,
                            size_t size, td_scratch *scratch, ProtobufCMessage **out_message) {
    TD_TRY(screen(descriptor, bytes, bytes + size, 1));
    size_t budget = UNPACK_BASE + UNPACK_PER_BYTE * size;
    unpacking state = {scratch, budget < unpack_most + size ? budget : unpack_most + size};
    ProtobufCAllocator allocator = {allocate, leave_to_scratch, &state};
    ProtobufCMessage *message = protobuf_c_message_unpack(descriptor, &allocator, size, bytes);
    if (!message) {
        return state.exhausted ? td_fail(TD_RESOURCE_EXHAUSTED,
                                         "the %s message needs too much memory to unpack",
                                         descriptor->short_name)
                               : malformed(descriptor);
    }
    *out_message = message;
    return TD_OK;
}

td_status td_message_unpack(const ProtobufCMessageDescriptor *descriptor, const uint8_t *bytes,
                            size_t size, td_scratch *scratch, void *out_message) {
    bytes = size ? bytes : (const uint8_t *)""; /* C has no arithmetic on NULL */
    ProtobufCMessage *message = td_brief_unpack(descriptor, bytes, size, scratch);
    TD_TRY(message ? TD_OK : unpack_any(descriptor, bytes, size, scratch, &message));
    memcpy(out_message, &message, sizeof message);
    return TD_OK;
}

void *td_message_create(const ProtobufCMessageDescriptor *descriptor, td_scratch *scratch) {
    void *message = td_scratch_allocate(scratch, descriptor->sizeof_message);
    if (message) {
        descriptor->message_init(message);
    }
    return message;
}

void *td_message_create_array(const ProtobufCMessageDescriptor *descriptor, size_t count,
                              td_scratch *scratch) {
    void **messages = td_scratch_array(scratch, count, sizeof *messages);
    for (size_t i = 0; messages && i < count; i++) {
        messages[i] = td_message_create(descriptor, scratch);
        if (!messages[i]) {
            return NULL;
        }
    }
    return messages;
}
