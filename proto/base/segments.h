/* An array that grows and shrinks at its end, and never moves. Each segment is twice the last and
 * is touched only as it fills, so no step takes longer in a larger array. No locking. */
#pragma once

#include <stddef.h>
#include <tensord/status.h>

/* Enough for nearly 2^32 items. */
enum { TD_FIRST_SEGMENT_BITS = 3, TD_MAX_SEGMENTS = 29 };

/* Zeroed is empty. */
typedef struct td_segments {
    size_t count;
    char *parts[TD_MAX_SEGMENTS];
} td_segments;

void td_segments_deinit(td_segments *array);

/* Makes room for one more item, which lasts until the next push, or through one pop. */
TD_CHECKED td_status td_segments_reserve(td_segments *array, size_t item_size);
/* Needs that room. Gives the new item, which is not cleared. */
void *td_segments_push(td_segments *array, size_t item_size);
/* Gives the last item, which can be read until the array next changes. */
void *td_segments_pop(td_segments *array, size_t item_size);

/* Which segment has the item at `index`. */
static inline int td_segment_of(size_t index) {
    return 63 - __builtin_clzll((index >> TD_FIRST_SEGMENT_BITS) + 1);
}

/* The index of a segment's first item. */
static inline size_t td_segment_start(int segment) {
    return (((size_t)1 << segment) - 1) << TD_FIRST_SEGMENT_BITS;
}

static inline void *td_segments_at(const td_segments *array, size_t index, size_t item_size) {
    int segment = td_segment_of(index);
    return array->parts[segment] + (index - td_segment_start(segment)) * item_size;
}
