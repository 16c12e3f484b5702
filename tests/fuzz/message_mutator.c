#include "tests/fuzz/message_mutator.h"

#include "proto/base/list.h"
#include "proto/varint.h"
#include "tests/fuzz/fuzzer.h"
#include "tests/fuzz/message_outline.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    PIECE_SIZE = 16 << 10,
    DEEPEST_NEW = 4, /* of the messages in a field that is made up */
    MOST_GROWTH = 32,
    MOST_TRIES = 16,
};

/* Bytes on their way into the message. What does not fit is left out. */
typedef struct piece {
    size_t size;
    uint8_t bytes[PIECE_SIZE];
} piece;

typedef ProtobufCFieldDescriptor field_descriptor;
typedef bool part_test(const message_part *part, const message_part *other);

static message_outline subject, donor;
static const message_words *vocabulary;
static unsigned state;

/* ---- Choosing ---- */

static size_t below(size_t bound) {
    return bound ? (size_t)rand_r(&state) % bound : 0;
}

static bool one_in(size_t count) {
    return below(count) == 0;
}

/* One of the parts that pass, or NULL. */
static const message_part *pick(const message_outline *from, part_test *test,
                                const message_part *other) {
    const message_part *chosen = NULL;
    size_t seen = 0;
    for (const message_part *part = from->parts; part < from->parts + from->count; part++) {
        chosen = test(part, other) && one_in(++seen) ? part : chosen;
    }
    return chosen;
}

static bool is_field(const message_part *part, const message_part *other) {
    return part->parent && part != other;
}

static bool is_leaf(const message_part *part, const message_part *other) {
    return is_field(part, other) && part->field && !part->type;
}

static bool is_message(const message_part *part, const message_part *other) {
    return part->type && part != other;
}

static bool is_text(const message_part *part, const message_part *other) {
    return is_leaf(part, other) && part->field->type == PROTOBUF_C_TYPE_STRING;
}

static bool is_alike(const message_part *part, const message_part *other) {
    return is_field(part, other) && part->wire_type == other->wire_type &&
           (part->field == other->field || (part->type && part->type == other->type));
}

static bool can_hold(const message_part *part, const message_part *other) {
    return part->type == other->parent->type;
}

/* Before one of a message's fields, or after them all. */
static size_t pick_gap(const message_part *message) {
    size_t gap = message->end, seen = 1;
    for (const message_part *part = message; part < subject.parts + subject.count; part++) {
        gap = part->parent == message && one_in(++seen) ? part->start : gap;
    }
    return gap;
}

/* ---- Making values ---- */

static void put(piece *to, const void *bytes, size_t size) {
    if (size <= PIECE_SIZE - to->size) {
        memcpy(to->bytes + to->size, bytes, size);
        to->size += size;
    }
}

static void put_varint(piece *to, uint64_t number) {
    uint8_t bytes[10];
    put(to, bytes, td_varint_write(number, bytes) - bytes);
}

static void put_value_of(piece *to, const message_outline *from, const message_part *part) {
    put(to, from->bytes + part->value, part->end - part->value);
}

static unsigned wire_type_of(const field_descriptor *field) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_STRING:
    case PROTOBUF_C_TYPE_BYTES:
    case PROTOBUF_C_TYPE_MESSAGE:
        return PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    case PROTOBUF_C_TYPE_DOUBLE:
    case PROTOBUF_C_TYPE_FIXED64:
    case PROTOBUF_C_TYPE_SFIXED64:
        return PROTOBUF_C_WIRE_TYPE_64BIT;
    case PROTOBUF_C_TYPE_FLOAT:
    case PROTOBUF_C_TYPE_FIXED32:
    case PROTOBUF_C_TYPE_SFIXED32:
        return PROTOBUF_C_WIRE_TYPE_32BIT;
    default:
        return PROTOBUF_C_WIRE_TYPE_VARINT;
    }
}

/* Mostly small, and otherwise beside a power of two. */
static uint64_t make_integer(void) {
    switch (below(8)) {
    case 0:
        return (UINT64_C(1) << below(64)) + below(3) - 1;
    case 1:
        return -(uint64_t)below(4);
    case 2:
    case 3:
        return below(32);
    default:
        return below(5);
    }
}

static void put_number(piece *to, const field_descriptor *field) {
    static const double reals[] = {0,       -0.0,    0.5,      1,         -1,  2,
                                   FLT_MIN, FLT_MAX, INFINITY, -INFINITY, NAN, 1e10};
    double real = reals[below(TD_LENGTH(reals))];
    uint64_t integer = field->type == PROTOBUF_C_TYPE_BOOL ? below(2) : make_integer();
    if (field->type == PROTOBUF_C_TYPE_DOUBLE) {
        put(to, &real, sizeof real);
    } else if (field->type == PROTOBUF_C_TYPE_FLOAT) {
        put(to, &(float){(float)real}, sizeof(float));
    } else if (wire_type_of(field) == PROTOBUF_C_WIRE_TYPE_VARINT) {
        put_varint(to, integer);
    } else {
        put(to, &integer, wire_type_of(field) == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4);
    }
}

/* NULL if the field has none. */
static const char *pick_word(const field_descriptor *field) {
    const char *chosen = NULL;
    size_t seen = 0;
    for (const message_words *entry = vocabulary; entry && entry->field; entry++) {
        size_t count = 0;
        while (strcmp(entry->field, field->name) == 0 && entry->words[count]) {
            count++;
        }
        chosen = count && one_in(++seen) ? entry->words[below(count)] : chosen;
    }
    return chosen;
}

static void put_text(piece *to, const field_descriptor *field) {
    const char *word = one_in(3) ? NULL : pick_word(field);
    const message_part *other = word ? NULL : pick(&subject, is_text, NULL);
    if (word) {
        put(to, word, strlen(word));
    } else if (other && !one_in(16)) {
        put_value_of(to, &subject, other);
    } else {
        for (size_t left = one_in(8) ? (1U << below(12)) + below(3) - 1 : below(3); left; left--) {
            put(to, &(char){(char)('a' + below(3))}, 1);
        }
    }
}

static void put_field(piece *to, const field_descriptor *field, int depth);

/* Without its length. */
static void put_value(piece *to, const field_descriptor *field, int depth) {
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        const ProtobufCMessageDescriptor *type = field->descriptor;
        for (size_t left = type->n_fields && depth < DEEPEST_NEW ? below(4) : 0; left; left--) {
            put_field(to, &type->fields[below(type->n_fields)], depth + 1);
        }
    } else if (wire_type_of(field) == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
        put_text(to, field);
    } else {
        put_number(to, field);
    }
}

static void put_field(piece *to, const field_descriptor *field, int depth) {
    bool is_packed = field->flags & PROTOBUF_C_FIELD_FLAG_PACKED && !one_in(8);
    unsigned wire_type = is_packed ? PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED : wire_type_of(field);
    piece value;
    value.size = 0;
    for (size_t left = is_packed ? below(one_in(8) ? 16 : 4) : 1; left; left--) {
        put_value(&value, field, depth);
    }
    put_varint(to, (uint64_t)field->id << 3 | wire_type);
    if (wire_type == PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) {
        put_varint(to, value.size);
    }
    put(to, value.bytes, value.size);
}

/* ---- Mutations. Each gets an empty piece, and returns false if it changed nothing. ---- */

static bool set(const message_part *part, const piece *value) {
    return message_outline_set(&subject, part, value->bytes, value->size);
}

static bool insert(const message_part *message, size_t at, const piece *fields) {
    return message_outline_replace(&subject, message, at, at, fields->bytes, fields->size);
}

/* The driver knows which values the code has compared its input with. */
static bool mutate_bytes_of(const message_part *part, piece *value) {
    put_value_of(value, &subject, part);
    size_t size = value->size, room = size + MOST_GROWTH;
    bool is_fixed = part->parent && part->wire_type != PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED;
    if (size == 0 || room > PIECE_SIZE) {
        return false;
    }
    value->size = LLVMFuzzerMutate(value->bytes, size, is_fixed ? size : room);
    value->size = is_fixed ? size : value->size;
    return set(part, value);
}

static bool step_integer(const message_part *part, piece *value) {
    const uint8_t *at = subject.bytes + part->value;
    uint64_t number;
    td_varint_read(&at, subject.bytes + part->end, &number);
    put_varint(value, one_in(4) ? number << 1 : number + below(5) - 2);
    return set(part, value);
}

/* Adds an element to a packed list, in place of none, one or all. */
static bool change_list(const message_part *part, piece *value) {
    bool is_varint = wire_type_of(part->field) == PROTOBUF_C_WIRE_TYPE_VARINT;
    size_t width = wire_type_of(part->field) == PROTOBUF_C_WIRE_TYPE_64BIT ? 8 : 4;
    size_t begin = part->end, end = part->end, seen = 1;
    for (size_t start = part->value, at = start; at < part->end; at++) {
        if (is_varint ? subject.bytes[at] < 0x80 : at + 1 - start == width) {
            if (one_in(++seen)) {
                begin = start;
                end = at + 1;
            }
            start = at + 1;
        }
    }
    if (!one_in(4)) {
        put_number(value, part->field);
    }
    return one_in(8) ? set(part, value)
                     : message_outline_replace(&subject, part, begin, one_in(4) ? begin : end,
                                               value->bytes, value->size);
}

static bool change_leaf(piece *value) {
    const message_part *part = pick(&subject, is_leaf, NULL);
    if (!part) {
        return false;
    }
    if (part->wire_type != wire_type_of(part->field)) {
        return part->body < part->value && change_list(part, value);
    }
    if (one_in(part->field->type == PROTOBUF_C_TYPE_BYTES ? 2 : 4)) {
        return part->wire_type == PROTOBUF_C_WIRE_TYPE_VARINT ? step_integer(part, value)
                                                              : mutate_bytes_of(part, value);
    }
    put_value(value, part->field, 0);
    return set(part, value);
}

static bool add_field(piece *field) {
    const message_part *message = pick(&subject, is_message, NULL);
    if (message->type->n_fields == 0) {
        return false;
    }
    put_field(field, &message->type->fields[below(message->type->n_fields)], 0);
    return insert(message, one_in(2) ? message->end : pick_gap(message), field);
}

static bool remove_part(const message_part *part) {
    return message_outline_replace(&subject, part->parent, part->start, part->end, NULL, 0);
}

static bool remove_field(piece *nothing) {
    (void)nothing;
    const message_part *part = pick(&subject, is_field, NULL);
    return part && remove_part(part);
}

/* Puts a field of `from` in a message that has such fields, or its value in a field of its kind. */
static bool borrow(const message_outline *from, piece *copy) {
    const message_part *part = pick(from, is_field, NULL);
    while (part && part->parent->parent && one_in(2)) { /* most parts are leaves */
        part = part->parent;
    }
    const message_part *target = part && one_in(3) ? pick(&subject, is_alike, part) : NULL;
    if (target) {
        put_value_of(copy, from, part);
        return set(target, copy);
    }
    target = part ? pick(&subject, can_hold, part) : NULL;
    for (size_t left = !target ? 0 : one_in(32) ? 1U << below(8) : 1; left; left--) {
        put(copy, from->bytes + part->start, part->end - part->start);
    }
    return target && insert(target, pick_gap(target), copy);
}

static bool copy_field(piece *copy) {
    return borrow(&subject, copy);
}

/* Moves a field ahead of some that came before it. */
static bool advance_field(piece *rotated) {
    const message_part *part = pick(&subject, is_field, NULL);
    while (part && part->field && part->field->label != PROTOBUF_C_LABEL_REPEATED) {
        part = part->parent;
    }
    size_t gap = part && part->parent ? pick_gap(part->parent) : SIZE_MAX;
    if (!part || gap >= part->start) {
        return false;
    }
    put(rotated, subject.bytes + part->start, part->end - part->start);
    put(rotated, subject.bytes + gap, part->start - gap);
    return message_outline_replace(&subject, part->parent, gap, part->end, rotated->bytes,
                                   rotated->size);
}

static bool damage_message(piece *value) {
    return mutate_bytes_of(pick(&subject, is_message, NULL), value);
}

static bool mutate_once(void) {
    static const struct {
        size_t percent;
        bool (*apply)(piece *);
    } mutations[] = {{40, change_leaf},  {20, add_field},    {20, copy_field},
                     {12, remove_field}, {6, advance_field}, {2, damage_message}};
    size_t choice = 0;
    for (size_t roll = below(100); roll >= mutations[choice].percent; choice++) {
        roll -= mutations[choice].percent;
    }
    piece scratch;
    scratch.size = 0;
    return mutations[choice].apply(&scratch);
}

size_t message_mutate(const ProtobufCMessageDescriptor *type, const message_words *words,
                      uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {
    state = seed;
    vocabulary = words;
    do {
        message_outline_init(&subject, type, bytes, size, capacity);
        for (int tries = 1; !mutate_once() && tries < MOST_TRIES; tries++) {
        }
        size = subject.size;
    } while (one_in(3));
    return size;
}

size_t message_cross(const ProtobufCMessageDescriptor *type, const uint8_t *first,
                     size_t first_size, const uint8_t *second, size_t second_size, uint8_t *out,
                     size_t capacity, unsigned seed) {
    state = seed;
    size_t size = first_size < capacity ? first_size : capacity;
    message_outline_init(&subject, type, memcpy(out, first, size), size, capacity);
    message_outline_init(&donor, type, (uint8_t *)second, second_size, 0);
    piece copy;
    copy.size = 0;
    borrow(&donor, &copy);
    return subject.size;
}
