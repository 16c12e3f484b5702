/* Numbers the distinct rows of a sparse sum in the order of their arrival. One thread at a time. */
#pragma once

#include "handles/memory.h"

typedef struct td_row_tally {
    int64_t gradient_count; /* that held the row */
    int64_t latest;         /* the number of the last of them, from 1 */
} td_row_tally;

/* A gradient that holds the row twice counts once. */
static inline void td_row_tally_note(td_row_tally *tally, int64_t gradient) {
    tally->gradient_count += tally->latest != gradient;
    tally->latest = gradient;
}

/* Zeroed is empty. The arrays lie in one buffer. */
typedef struct td_row_index {
    int64_t count, capacity;
    int64_t *rows;         /* by number */
    td_row_tally *tallies; /* by number; zero for a new row */

    /* Private. */
    td_buffer *buffer;
    int64_t *cells; /* twice `capacity`, probed linearly: a number plus one, or 0 */
    uint64_t seed;
} td_row_index;

void td_row_index_deinit(td_row_index *index);

/* Makes room for `count` rows in all. On failure the index is unchanged. */
TD_CHECKED td_status td_row_index_reserve(td_row_index *index, td_memory *memory, int64_t count);

/* Replaces each row with its number, and adds those that are new. There must be room for all. */
void td_row_index_number(td_row_index *index, int64_t *rows, int64_t count);

/* Forgets all but the first `count` rows. */
void td_row_index_truncate(td_row_index *index, int64_t count);
