/* Philox 4x32-10, the random generator of TensorFlow. Any block of a stream can be computed without
 * those before it, so the numbers do not depend on how work is split. */
#pragma once

#include "kernels/formulas/inline.h"
#include "kernels/formulas/libc.h"

enum { TD_PHILOX_WORDS = 4 };

typedef struct td_philox_stream {
    uint64_t key;      /* a node's `seed` */
    uint64_t sequence; /* its `seed2`: the counter's high half */
    uint64_t position; /* of the first block: the counter's low half */
} td_philox_stream;

typedef struct td_philox_block {
    uint32_t a, b, c, d;
} td_philox_block;

TD_INLINE td_philox_block td_philox_round(td_philox_block block, uint64_t key, uint32_t round) {
    uint32_t low_key = (uint32_t)key + round * 0x9e3779b9U;
    uint32_t high_key = (uint32_t)(key >> 32) + round * 0xbb67ae85U;
    uint64_t first = (uint64_t)block.a * 0xd2511f53U;
    uint64_t second = (uint64_t)block.c * 0xcd9e8d57U;
    td_philox_block next = {(uint32_t)(second >> 32) ^ block.b ^ low_key, (uint32_t)second,
                            (uint32_t)(first >> 32) ^ block.d ^ high_key, (uint32_t)first};
    return next;
}

TD_INLINE td_philox_block td_philox(td_philox_stream stream, uint64_t index) {
    uint64_t position = stream.position + index;
    /* The carry is found with no comparison, which not every instruction set has for vectors. */
    uint64_t carry = ((stream.position & index) | ((stream.position | index) & ~position)) >> 63;
    uint64_t sequence = stream.sequence + carry;
    td_philox_block block = {(uint32_t)position, (uint32_t)(position >> 32), (uint32_t)sequence,
                             (uint32_t)(sequence >> 32)};
    for (uint32_t round = 0; round < 10; round++) {
        block = td_philox_round(block, stream.key, round);
    }
    return block;
}
