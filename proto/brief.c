#include "proto/brief.h"

#include "proto/varint.h"

#include <string.h>

enum {
    DEEPEST = 8, /* a small call's messages nest four deep */
    LONGEST_NUMBER = 10,
    /* The most that a value adds before its contents are measured: a tag, and a number or size. */
    LONGEST_HEAD = 2 * LONGEST_NUMBER,
};

typedef ProtobufCFieldDescriptor field_descriptor;

/* How a type lies in a message and on the wire. The size is 0 for a type that is declined. */
typedef struct form {
    uint8_t size, wire_type;
} form;

static const form forms[PROTOBUF_C_TYPE_MESSAGE + 1] = {
    [PROTOBUF_C_TYPE_INT32] = {4, PROTOBUF_C_WIRE_TYPE_VARINT},
    [PROTOBUF_C_TYPE_UINT32] = {4, PROTOBUF_C_WIRE_TYPE_VARINT},
    [PROTOBUF_C_TYPE_BOOL] = {sizeof(protobuf_c_boolean), PROTOBUF_C_WIRE_TYPE_VARINT},
    [PROTOBUF_C_TYPE_INT64] = {8, PROTOBUF_C_WIRE_TYPE_VARINT},
    [PROTOBUF_C_TYPE_UINT64] = {8, PROTOBUF_C_WIRE_TYPE_VARINT},
    [PROTOBUF_C_TYPE_FIXED64] = {8, PROTOBUF_C_WIRE_TYPE_64BIT},
    [PROTOBUF_C_TYPE_STRING] = {sizeof(char *), PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED},
    [PROTOBUF_C_TYPE_MESSAGE] = {sizeof(void *), PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED},
};

static bool is_known(const field_descriptor *field) {
    return forms[field->type].size &&
           (field->label == PROTOBUF_C_LABEL_NONE || field->label == PROTOBUF_C_LABEL_REPEATED);
}

static bool is_number(const field_descriptor *field) {
    return forms[field->type].wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
}

static void *member(const ProtobufCMessage *message, unsigned offset) {
    return (char *)message + offset;
}

/* ---- Packing: each returns the end of what it wrote, or NULL. ---- */

static uint8_t *put_message(const ProtobufCMessage *message, uint8_t *at, const uint8_t *end);

static uint64_t number_at(const field_descriptor *field, const void *value) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_INT32:
        return (uint64_t) * (const int32_t *)value;
    case PROTOBUF_C_TYPE_UINT32:
        return *(const uint32_t *)value;
    case PROTOBUF_C_TYPE_BOOL:
        return *(const protobuf_c_boolean *)value != 0;
    default:
        return *(const uint64_t *)value;
    }
}

static uint8_t *put_number(const field_descriptor *field, const void *value, uint8_t *at) {
    return field->type == PROTOBUF_C_TYPE_FIXED64 ? mempcpy(at, value, sizeof(uint64_t))
                                                  : td_varint_write(number_at(field, value), at);
}

static uint8_t *put_tag(const field_descriptor *field, unsigned wire_type, uint8_t *at) {
    return td_varint_write((uint64_t)field->id << 3 | wire_type, at);
}

/* Fills in the byte that was left before some contents, and moves them if their size needs two. */
static uint8_t *put_size(uint8_t *contents, uint8_t *at, const uint8_t *end) {
    if (!at || at == end) {
        return NULL;
    }
    size_t size = at - contents, extra = td_varint_size(size) - 1;
    if (extra) {
        memmove(contents + extra, contents, size);
    }
    td_varint_write(size, contents - 1);
    return at + extra;
}

static uint8_t *put_string(const char *text, uint8_t *at, const uint8_t *end) {
    size_t size = strlen(text);
    return size <= (size_t)(end - at) ? mempcpy(at, text, size) : NULL;
}

static uint8_t *put_value(const field_descriptor *field, const void *value, uint8_t *at,
                          const uint8_t *end) {
    if (end - at < LONGEST_HEAD) {
        return NULL;
    }
    at = put_tag(field, forms[field->type].wire_type, at);
    if (is_number(field)) {
        return put_number(field, value, at);
    }
    const void *target = *(const void *const *)value;
    if (!target || target == field->default_value) { /* a oneof or a list has rules for these */
        return NULL;
    }
    uint8_t *contents = at + 1;
    at = field->type == PROTOBUF_C_TYPE_STRING ? put_string(target, contents, end)
                                               : put_message(target, contents, end);
    return put_size(contents, at, end);
}

static uint8_t *put_list(const field_descriptor *field, const char *items, size_t count,
                         uint8_t *at, const uint8_t *end) {
    size_t size = forms[field->type].size;
    if (!(field->flags & PROTOBUF_C_FIELD_FLAG_PACKED)) {
        for (size_t i = 0; at && i < count; i++) {
            at = put_value(field, items + i * size, at, end);
        }
        return at;
    }
    if (count > (size_t)(end - at) / LONGEST_NUMBER ||
        (size_t)(end - at) < LONGEST_HEAD + count * LONGEST_NUMBER) {
        return NULL;
    }
    uint8_t *contents = at = put_tag(field, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, at) + 1;
    for (size_t i = 0; i < count; i++) {
        at = put_number(field, items + i * size, at);
    }
    return put_size(contents, at, end);
}

/* True too of a field that is declined whatever it holds. */
static bool is_present(const ProtobufCMessage *message, const field_descriptor *field) {
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
        return *(uint32_t *)member(message, field->quantifier_offset) == field->id;
    }
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        return *(size_t *)member(message, field->quantifier_offset) > 0;
    }
    const void *value = member(message, field->offset);
    if (!is_known(field) || is_number(field)) {
        return !is_known(field) || number_at(field, value) != 0;
    }
    const char *target = *(const char *const *)value;
    return target && (field->type == PROTOBUF_C_TYPE_MESSAGE || *target);
}

static uint8_t *put_message(const ProtobufCMessage *message, uint8_t *at, const uint8_t *end) {
    const field_descriptor *field = message->descriptor->fields; /* NULL if there are none */
    for (unsigned left = message->descriptor->n_fields; left; left--, field++) {
        if (!is_present(message, field)) {
            continue;
        }
        const void *value = member(message, field->offset);
        at = !is_known(field) ? NULL
             : field->label == PROTOBUF_C_LABEL_REPEATED
                 ? put_list(field, *(const char *const *)value,
                            *(size_t *)member(message, field->quantifier_offset), at, end)
                 : put_value(field, value, at, end);
        if (!at) {
            return NULL;
        }
    }
    return message->n_unknown_fields ? NULL : at;
}

bool td_brief_pack(const ProtobufCMessage *message, uint8_t out_bytes[TD_BRIEF_SIZE],
                   size_t *out_size) {
    const uint8_t *end = put_message(message, out_bytes, out_bytes + TD_BRIEF_SIZE);
    *out_size = end ? end - out_bytes : 0;
    return end != NULL;
}

/* ---- Unpacking: each returns false, or NULL, to decline. ---- */

typedef struct input {
    const uint8_t *at, *end;
    td_scratch *scratch;
    int depth;
} input;

static ProtobufCMessage *take_message(const ProtobufCMessageDescriptor *descriptor, input *from);

/* Most messages number their first fields from 1, with no gaps. */
static const field_descriptor *find_field(const ProtobufCMessageDescriptor *descriptor,
                                          uint32_t id) {
    return id - 1 < descriptor->n_fields && descriptor->fields[id - 1].id == id
               ? &descriptor->fields[id - 1]
               : protobuf_c_message_descriptor_get_field(descriptor, id);
}

/* protobuf-c has its own limits on padded tags and sizes, so this takes only short ones. */
static bool take_short(input *from, uint64_t *out_number) {
    const uint8_t *start = from->at;
    return td_varint_read(&from->at, from->end, out_number) && from->at - start <= 2;
}

static bool take_contents(input *from, input *out_contents) {
    uint64_t size;
    if (!take_short(from, &size) || size > (size_t)(from->end - from->at)) {
        return false;
    }
    *out_contents = (input){from->at, from->at + size, from->scratch, from->depth + 1};
    from->at += size;
    return true;
}

/* A list's room doubles whenever its count reaches a power of two. */
static void *extend_list(ProtobufCMessage *message, const field_descriptor *field,
                         td_scratch *scratch) {
    size_t *count = member(message, field->quantifier_offset), size = forms[field->type].size;
    char **items = member(message, field->offset);
    if ((*count & (*count - 1)) == 0) {
        char *room = td_scratch_allocate(scratch, (*count ? 2 * *count : 1) * size);
        if (!room) {
            return NULL;
        }
        *items = *count ? memcpy(room, *items, *count * size) : room;
    }
    return *items + (*count)++ * size;
}

/* Where the field's next value goes. It declines one that would be merged with an earlier one. */
static void *place_for(ProtobufCMessage *message, const field_descriptor *field,
                       td_scratch *scratch) {
    if (field->label == PROTOBUF_C_LABEL_REPEATED) {
        return extend_list(message, field, scratch);
    }
    void *place = member(message, field->offset);
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
        uint32_t *choice = member(message, field->quantifier_offset), earlier = *choice;
        *choice = field->id;
        return earlier ? NULL : place;
    }
    return field->type == PROTOBUF_C_TYPE_MESSAGE && *(void **)place ? NULL : place;
}

static bool take_number(const field_descriptor *field, input *from, void *place) {
    uint64_t number;
    if (field->type == PROTOBUF_C_TYPE_FIXED64) {
        if (from->end - from->at < (ptrdiff_t)sizeof number) {
            return false;
        }
        memcpy(&number, from->at, sizeof number);
        from->at += sizeof number;
    } else if (field->type == PROTOBUF_C_TYPE_BOOL) {
        if (from->at == from->end || (number = *from->at++) > 1) {
            return false;
        }
    } else if (!td_varint_read(&from->at, from->end, &number)) {
        return false;
    }
    if (forms[field->type].size == sizeof(uint32_t)) {
        *(uint32_t *)place = (uint32_t)number;
    } else {
        *(uint64_t *)place = number;
    }
    return true;
}

static char *take_string(const input *from) {
    size_t size = from->end - from->at;
    return memchr(from->at, 0, size) ? NULL : td_scratch_copy(from->scratch, from->at, size);
}

static bool take_value(ProtobufCMessage *message, const field_descriptor *field, input *from) {
    void *place = place_for(message, field, from->scratch);
    if (!place || is_number(field)) {
        return place && take_number(field, from, place);
    }
    input contents;
    if (!take_contents(from, &contents)) {
        return false;
    }
    void *target = field->type == PROTOBUF_C_TYPE_STRING
                       ? (void *)take_string(&contents)
                       : take_message(field->descriptor, &contents);
    *(void **)place = target;
    return target != NULL;
}

static bool take_field(ProtobufCMessage *message, input *from) {
    uint64_t tag;
    const field_descriptor *field =
        take_short(from, &tag) ? find_field(message->descriptor, tag >> 3) : NULL;
    if (!field || !is_known(field)) {
        return false;
    }
    if ((tag & 7) == forms[field->type].wire_type) {
        return take_value(message, field, from);
    }
    input packed;
    bool is_sound = (tag & 7) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED &&
                    field->label == PROTOBUF_C_LABEL_REPEATED && take_contents(from, &packed);
    while (is_sound && packed.at < packed.end) {
        is_sound = take_value(message, field, &packed);
    }
    return is_sound;
}

static ProtobufCMessage *take_message(const ProtobufCMessageDescriptor *descriptor, input *from) {
    ProtobufCMessage *message = from->depth < DEEPEST
                                    ? td_scratch_allocate(from->scratch, descriptor->sizeof_message)
                                    : NULL;
    if (!message) {
        return NULL;
    }
    descriptor->message_init(message);
    while (from->at < from->end) {
        if (!take_field(message, from)) {
            return NULL;
        }
    }
    return message;
}

ProtobufCMessage *td_brief_unpack(const ProtobufCMessageDescriptor *descriptor,
                                  const uint8_t *bytes, size_t size, td_scratch *scratch) {
    return size <= TD_BRIEF_SIZE ? take_message(descriptor, &(input){bytes, bytes + size, scratch})
                                 : NULL;
}
