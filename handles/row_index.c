#include "handles/row_index.h"

#include "proto/base/entropy.h"
#include "proto/base/error.h"

#include <assert.h>
#include <string.h>

enum {
    LEAST_CAPACITY = 16,
    PREFETCH_ROWS = 8, /* enough to cover a miss */
    BYTES_PER_ROW = 3 * sizeof(int64_t) + sizeof(td_row_tally),
};

void td_row_index_deinit(td_row_index *index) {
    td_buffer_release(index->buffer);
    *index = (td_row_index){.seed = index->seed};
}

/* The seed is odd, and secret so that no client can choose rows that collide. */
static uint64_t home_of(const td_row_index *index, int64_t row) {
    const uint64_t golden_ratio = 0x9e3779b97f4a7c15;
    uint64_t mixed = (uint64_t)row * index->seed;
    mixed = (mixed ^ mixed >> 32) * golden_ratio;
    return mixed >> __builtin_clzll((uint64_t)index->capacity); /* below twice the capacity */
}

/* The row's cell, or the empty one where it belongs. */
static int64_t *find_cell(const td_row_index *index, int64_t row) {
    uint64_t at = home_of(index, row), mask = 2 * (uint64_t)index->capacity - 1;
    while (index->cells[at] && index->rows[index->cells[at] - 1] != row) {
        at = (at + 1) & mask;
    }
    return &index->cells[at];
}

td_status td_row_index_reserve(td_row_index *index, td_memory *memory, int64_t count) {
    if (count <= index->capacity) {
        return TD_OK;
    }
    td_row_index grown = {index->count, LEAST_CAPACITY,
                          .seed = index->seed ? index->seed : td_entropy_seed() | 1};
    while (grown.capacity < count) {
        grown.capacity *= 2;
    }
    TD_TRY(td_buffer_allocate(memory, (size_t)grown.capacity * BYTES_PER_ROW, &grown.buffer));
    grown.cells = grown.buffer->data;
    grown.rows = grown.cells + 2 * grown.capacity;
    grown.tallies = (td_row_tally *)(grown.rows + grown.capacity);
    memset(grown.cells, 0, 2 * (size_t)grown.capacity * sizeof *grown.cells);
    for (int64_t i = 0; i < index->count; i++) {
        grown.rows[i] = index->rows[i];
        grown.tallies[i] = index->tallies[i];
        *find_cell(&grown, grown.rows[i]) = i + 1;
    }
    td_row_index_deinit(index);
    *index = grown;
    return TD_OK;
}

void td_row_index_number(td_row_index *index, int64_t *rows, int64_t count) {
    assert(index->count + count <= index->capacity);
    for (int64_t i = 0; i < count; i++) {
        if (i + PREFETCH_ROWS < count) {
            __builtin_prefetch(&index->cells[home_of(index, rows[i + PREFETCH_ROWS])]);
        }
        int64_t *cell = find_cell(index, rows[i]);
        if (!*cell) {
            index->rows[index->count] = rows[i];
            index->tallies[index->count] = (td_row_tally){0};
            *cell = ++index->count;
        }
        rows[i] = *cell - 1;
    }
}

/* The newest row lies on no other's path, so emptying its cell breaks none. */
void td_row_index_truncate(td_row_index *index, int64_t count) {
    for (; index->count > count; index->count--) {
        *find_cell(index, index->rows[index->count - 1]) = 0;
    }
}
