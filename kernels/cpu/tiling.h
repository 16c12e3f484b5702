/* Cuts the reduction of [outer, length, inner] along its middle axis into independent tiles.
 *
 * A long axis is cut into segments, so the tiles' results form [outer, segments, inner], which is
 * then reduced in the same way. */
#pragma once

#include <stdint.h>

enum {
    TD_TILE_ELEMENTS = 4096, /* at most, in a narrow tile: it can be staged in the L1 cache */
    TD_TILE_NARROW = 64,     /* up to this `inner`, a tile is one dense run of elements */
    TD_TILE_WIDTH = 1024,    /* at most, in a wider tile, which is read row by row */
    TD_TILE_DEPTH = 128,     /* the rows of such a tile; it bounds the rounding error */
};

typedef struct td_tiling {
    int64_t outer, length, inner;
    int64_t batch, depth, width; /* a whole tile's extent along each of those */
    int64_t segments, strips;    /* tiles along the middle axis, and along the inner */
    int64_t count, grain;        /* for td_kernel_for */
} td_tiling;

typedef struct td_tile {
    int64_t source, result; /* the offsets of its first element and first result */
    int64_t first_row;
    int64_t batch, depth, width; /* with a batch over 1, it spans the other two axes */
} td_tile;

/* No size may be 0. */
td_tiling td_tiling_make(int64_t outer, int64_t length, int64_t inner);

td_tile td_tiling_tile(const td_tiling *tiling, int64_t index);

static inline int64_t td_tiling_result_count(const td_tiling *tiling) {
    return tiling->outer * tiling->segments * tiling->inner;
}
