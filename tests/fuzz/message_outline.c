#include "tests/fuzz/message_outline.h"

#include "proto/message.h"
#include "proto/varint.h"

#include <string.h>

/* Fills in where the part that starts at `part->start` lies, and what it is. */
static bool read_part(const message_outline *outline, message_part *part) {
    const uint8_t *at = outline->bytes + part->start, *end = outline->bytes + part->parent->end;
    uint64_t tag, size = 0;
    if (!td_varint_read(&at, end, &tag) || tag > UINT32_MAX) {
        return false;
    }
    part->wire_type = tag & 7;
    part->body = part->value = at - outline->bytes;
    if (part->wire_type == PROTOBUF_C_WIRE_TYPE_64BIT) {
        size = sizeof(uint64_t);
    } else if (part->wire_type == PROTOBUF_C_WIRE_TYPE_32BIT) {
        size = sizeof(uint32_t);
    } else if (!td_varint_read(&at, end, &size)) {
        return false;
    } else if (part->wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
        part->value = at - outline->bytes;
    } else {
        size = 0;
    }
    part->end = at - outline->bytes + size;
    part->field = protobuf_c_message_descriptor_get_field(part->parent->type, tag >> 3);
    if (part->field && part->field->type == PROTOBUF_C_TYPE_MESSAGE && part->body < part->value) {
        part->type = part->field->descriptor;
    }
    return size <= (size_t)(end - at);
}

static void list_fields(message_outline *outline, const message_part *message, int depth) {
    for (size_t at = message->value; at < message->end && outline->count < MOST_PARTS;) {
        message_part *part = &outline->parts[outline->count];
        *part = (message_part){.parent = message, .start = at};
        if (!read_part(outline, part)) {
            return;
        }
        outline->count++;
        if (part->type && depth <= TD_MAX_MESSAGE_DEPTH) {
            list_fields(outline, part, depth + 1);
        }
        at = part->end;
    }
}

void message_outline_init(message_outline *outline, const ProtobufCMessageDescriptor *type,
                          uint8_t *bytes, size_t size, size_t capacity) {
    outline->bytes = bytes;
    outline->size = size;
    outline->capacity = capacity;
    outline->count = 1;
    outline->parts[0] = (message_part){.type = type, .end = size};
    list_fields(outline, outline->parts, 1);
}

static void splice(message_outline *outline, size_t begin, size_t end, const void *bytes,
                   size_t size) {
    memmove(outline->bytes + begin + size, outline->bytes + end, outline->size - end);
    if (size) {
        memcpy(outline->bytes + begin, bytes, size);
    }
    outline->size += size - (end - begin);
}

bool message_outline_replace(message_outline *outline, const message_part *within, size_t begin,
                             size_t end, const void *bytes, size_t size) {
    size_t old_size = outline->size, most = old_size - (end - begin) + size;
    for (const message_part *part = within; part->parent; part = part->parent) {
        most += td_varint_size(outline->capacity);
    }
    if (most > outline->capacity) {
        return false;
    }
    splice(outline, begin, end, bytes, size);
    for (const message_part *part = within; part->parent; part = part->parent) {
        if (part->body < part->value) {
            uint8_t length[10];
            size_t value_size = part->end - part->value + outline->size - old_size;
            splice(outline, part->body, part->value, length,
                   td_varint_write(value_size, length) - length);
        }
    }
    return true;
}
