#include "kernels/cpu/tiling.h"

/* Elements: about as long to read as it takes to wake a thread. */
enum { GRAIN = 1 << 17 };

static int64_t at_most(int64_t number, int64_t limit) {
    return number < limit ? number : limit;
}

static int64_t pieces(int64_t whole, int64_t piece) {
    return (whole + piece - 1) / piece;
}

td_tiling td_tiling_make(int64_t outer, int64_t length, int64_t inner) {
    td_tiling tiling = {outer, length, inner, .batch = 1};
    tiling.width = at_most(inner, TD_TILE_WIDTH);
    if (inner > TD_TILE_NARROW) {
        tiling.depth = at_most(length, TD_TILE_DEPTH);
    } else {
        tiling.depth = at_most(length, TD_TILE_ELEMENTS / inner);
        tiling.batch = tiling.depth < length ? 1 : TD_TILE_ELEMENTS / (length * inner);
    }
    tiling.segments = pieces(length, tiling.depth);
    tiling.strips = pieces(inner, tiling.width);
    tiling.count = pieces(outer, tiling.batch) * tiling.segments * tiling.strips;
    tiling.grain = pieces(GRAIN, tiling.batch * tiling.depth * tiling.width);
    return tiling;
}

td_tile td_tiling_tile(const td_tiling *tiling, int64_t index) {
    int64_t column = index % tiling->strips * tiling->width;
    int64_t segment = index / tiling->strips % tiling->segments;
    int64_t outer = index / tiling->strips / tiling->segments * tiling->batch;
    int64_t row = segment * tiling->depth;
    return (td_tile){
        .source = (outer * tiling->length + row) * tiling->inner + column,
        .result = (outer * tiling->segments + segment) * tiling->inner + column,
        .first_row = row,
        .batch = at_most(tiling->batch, tiling->outer - outer),
        .depth = at_most(tiling->depth, tiling->length - row),
        .width = at_most(tiling->width, tiling->inner - column),
    };
}
