#include "kernels/cpu/fingerprint.h"

#include <string.h>

static const uint64_t K0 = 0xc3a5c85c97cb3127, K1 = 0xb492b66fbe98f273, K2 = 0x9ae16a3b2f90404f;

enum { BLOCK = 64 };

typedef struct pair {
    uint64_t low, high;
} pair;

static uint64_t load(const uint8_t *bytes, size_t size) {
    uint64_t number = 0;
    memcpy(&number, bytes, size);
    return number;
}

static uint64_t word(const uint8_t *bytes) {
    return load(bytes, sizeof(uint64_t));
}

static uint64_t rotate(uint64_t bits, int right) {
    return bits >> right | bits << (64 - right);
}

static uint64_t spread(uint64_t bits) {
    return bits ^ bits >> 47;
}

static uint64_t combine(uint64_t low, uint64_t high, uint64_t factor) {
    return spread((high ^ spread((low ^ high) * factor)) * factor) * factor;
}

static uint64_t hash_up_to_16(const uint8_t *bytes, size_t size, uint64_t factor) {
    if (size >= 8) {
        uint64_t head = word(bytes) + K2, tail = word(bytes + size - 8);
        return combine(rotate(tail, 37) * factor + head, (rotate(head, 25) + tail) * factor,
                       factor);
    }
    if (size >= 4) {
        return combine(size + (load(bytes, 4) << 3), load(bytes + size - 4, 4), factor);
    }
    if (size > 0) {
        uint64_t front = bytes[0] + ((uint64_t)bytes[size / 2] << 8);
        uint64_t back = size + ((uint64_t)bytes[size - 1] << 2);
        return spread(front * K2 ^ back * K0) * K2;
    }
    return K2;
}

/* Mixes two words from the front of a string with two from its back. */
static pair cross(pair front, pair back, uint64_t salt) {
    return (pair){rotate(front.low + front.high, 43) + rotate(back.low, 30) + back.high,
                  front.low + rotate(front.high + salt, 18) + back.low};
}

static uint64_t hash_up_to_64(const uint8_t *bytes, size_t size, uint64_t factor) {
    const uint8_t *end = bytes + size;
    pair front = {word(bytes) * (size <= 32 ? K1 : K2), word(bytes + 8)};
    pair outer = cross(front, (pair){word(end - 8) * factor, word(end - 16) * K2}, K2);
    uint64_t hash = combine(outer.low, outer.high, factor);
    if (size <= 32) {
        return hash;
    }
    pair back = {(outer.low + word(end - 32)) * factor, (hash + word(end - 24)) * factor};
    pair inner = cross((pair){word(bytes + 16) * factor, word(bytes + 24)}, back, front.low);
    return combine(inner.low, inner.high, factor);
}

typedef struct long_state {
    uint64_t x, y, z;
    pair first, second; /* of each half of a block */
} long_state;

static pair absorb_half(const uint8_t *bytes, uint64_t low, uint64_t high) {
    uint64_t start = low + word(bytes), sum = start + word(bytes + 8) + word(bytes + 16);
    uint64_t last = word(bytes + 24);
    return (pair){sum + last, rotate(high + start + last, 21) + rotate(sum, 44) + start};
}

static long_state absorb(long_state old, const uint8_t *block, uint64_t factor, uint64_t weight) {
    uint64_t x = rotate(old.x + old.y + old.first.low + word(block + 8), 37) * factor ^
                 old.second.high * weight;
    uint64_t y = rotate(old.y + old.first.high + word(block + 48), 42) * factor +
                 old.first.low * weight + word(block + 40);
    uint64_t z = rotate(old.z + old.second.low, 33) * factor;
    return (long_state){z, y, x, absorb_half(block, old.first.high * factor, x + old.second.low),
                        absorb_half(block + BLOCK / 2, z + old.second.high, y + word(block + 16))};
}

static uint64_t hash_long(const uint8_t *bytes, size_t size) {
    const uint64_t seed = 81, offset = 113;
    long_state state = {seed * K2 + word(bytes), seed * K1 + offset};
    state.z = spread(state.y * K2 + offset) * K2;
    for (size_t at = 0; at + BLOCK < size; at += BLOCK) {
        state = absorb(state, bytes + at, K1, 1);
    }
    /* The last block ends with the string, so it may overlap the one before. */
    uint64_t factor = K1 + (state.z & 0xff) * 2;
    state.second.low += (size - 1) % BLOCK;
    state.first.low += state.second.low;
    state.second.low += state.first.low;
    state = absorb(state, bytes + size - BLOCK, factor, 9);
    return combine(combine(state.first.low, state.second.low, factor) + spread(state.y) * K0 +
                       state.z,
                   combine(state.first.high, state.second.high, factor) + state.x, factor);
}

uint64_t td_fingerprint(td_string text) {
    const uint8_t *bytes = (const uint8_t *)text.data;
    uint64_t factor = K2 + text.size * 2;
    if (text.size <= 16) {
        return hash_up_to_16(bytes, text.size, factor);
    }
    return text.size <= BLOCK ? hash_up_to_64(bytes, text.size, factor)
                              : hash_long(bytes, text.size);
}
