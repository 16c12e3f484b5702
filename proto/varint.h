/* Protobuf's base-128 integers. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Advances `*at`. False if the number runs past `end` or past 64 bits. */
static inline bool td_varint_read(const uint8_t **at, const uint8_t *end, uint64_t *out_number) {
    *out_number = 0;
    for (int shift = 0; shift < 64 && *at < end; shift += 7) {
        uint8_t byte = *(*at)++;
        *out_number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80) {
            return true;
        }
    }
    return false;
}

static inline size_t td_varint_size(uint64_t number) {
    return (size_t)(70 - __builtin_clzll(number | 1)) / 7;
}

/* Returns the end of what it wrote. */
static inline uint8_t *td_varint_write(uint64_t number, uint8_t *out) {
    for (; number >= 0x80; number >>= 7) {
        *out++ = (uint8_t)(number | 0x80);
    }
    *out++ = (uint8_t)number;
    return out;
}
