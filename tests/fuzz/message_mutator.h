/* Mutates a packed protobuf message field by field, as its descriptor guides, so that nearly every
 * result still unpacks. One thread. */
#pragma once

#include <protobuf-c/protobuf-c.h>
#include <stddef.h>
#include <stdint.h>

/* Strings worth trying in the fields that have this name. Those of the message are tried anyway. */
typedef struct message_words {
    const char *field;
    const char *const *words; /* ends with NULL */
} message_words;

/* For LLVMFuzzerCustomMutator: changes, adds, repeats, moves or removes a few fields at any depth,
 * and returns the new size. `words` ends with a NULL field, or is NULL. */
size_t message_mutate(const ProtobufCMessageDescriptor *type, const message_words *words,
                      uint8_t *bytes, size_t size, size_t capacity, unsigned seed);

/* For LLVMFuzzerCustomCrossOver: copies `first` to `out`, with a field of `second` in a place that
 * suits it. Returns the size. */
size_t message_cross(const ProtobufCMessageDescriptor *type, const uint8_t *first,
                     size_t first_size, const uint8_t *second, size_t second_size, uint8_t *out,
                     size_t capacity, unsigned seed);

/* Defines both of libFuzzer's hooks, for a target whose whole input is one message. */
#define MESSAGE_MUTATORS(type, words)                                                              \
    size_t LLVMFuzzerCustomCrossOver(const uint8_t *, size_t, const uint8_t *, size_t, uint8_t *,  \
                                     size_t, unsigned);                                            \
    size_t LLVMFuzzerCustomCrossOver(const uint8_t *first, size_t first_size,                      \
                                     const uint8_t *second, size_t second_size, uint8_t *out,      \
                                     size_t capacity, unsigned seed) {                             \
        return message_cross(type, first, first_size, second, second_size, out, capacity, seed);   \
    }                                                                                              \
    size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t capacity, unsigned seed) {  \
        return message_mutate(type, words, bytes, size, capacity, seed);                           \
    }
