/* Where each field of a packed protobuf message lies, at every depth, so that one can be changed
 * and the rest left byte for byte. What is malformed is passed over, and also left. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { MOST_PARTS = 4096 }; /* any further ones are not listed */

/* One occurrence of a field, or the whole message. */
typedef struct message_part {
    const ProtobufCFieldDescriptor *field;  /* NULL for the whole, and for an unknown field */
    const ProtobufCMessageDescriptor *type; /* NULL unless it holds a message */
    const struct message_part *parent;      /* NULL for the whole */
    unsigned wire_type;
    /* Offsets: of its tag, of what follows that, of its value past any length, and of its end. */
    size_t start, body, value, end;
} message_part;

typedef struct message_outline {
    uint8_t *bytes;
    size_t size, capacity;
    size_t count;
    message_part parts[MOST_PARTS]; /* the whole, and then the others in the order of their bytes */
} message_outline;

void message_outline_init(message_outline *outline, const ProtobufCMessageDescriptor *type,
                          uint8_t *bytes, size_t size, size_t capacity);

/* Replaces the bytes from `begin` to `end`, which lie in the value of `within`, and corrects the
 * lengths around them. `bytes` must not lie in the message. False, with nothing changed, if there
 * may be no room. Afterwards the parts that end by `begin` still have their values. */
bool message_outline_replace(message_outline *outline, const message_part *within, size_t begin,
                             size_t end, const void *bytes, size_t size);

/* The same for a part's value, without its length. */
static inline bool message_outline_set(message_outline *outline, const message_part *part,
                                       const void *bytes, size_t size) {
    return message_outline_replace(outline, part, part->value, part->end, bytes, size);
}
