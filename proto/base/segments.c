#include "proto/base/segments.h"

#include "proto/base/error.h"

#include <stdlib.h>

void td_segments_deinit(td_segments *array) {
    for (int i = 0; i < TD_MAX_SEGMENTS && array->parts[i]; i++) {
        free(array->parts[i]);
    }
    *array = (td_segments){0};
}

td_status td_segments_reserve(td_segments *array, size_t item_size) {
    int segment = td_segment_of(array->count);
    if (segment == TD_MAX_SEGMENTS) {
        return td_out_of_memory();
    }
    if (!array->parts[segment]) {
        array->parts[segment] = malloc(item_size << TD_FIRST_SEGMENT_BITS << segment);
    }
    return array->parts[segment] ? TD_OK : td_out_of_memory();
}

void *td_segments_push(td_segments *array, size_t item_size) {
    return td_segments_at(array, array->count++, item_size);
}

/* A segment goes once half of the one before it is empty too, so that a count which wavers at a
 * border allocates nothing. */
void *td_segments_pop(td_segments *array, size_t item_size) {
    void *item = td_segments_at(array, --array->count, item_size);
    int segment = td_segment_of(array->count), next = segment + 1;
    if (next < TD_MAX_SEGMENTS &&
        2 * array->count == td_segment_start(segment) + td_segment_start(next)) {
        free(array->parts[next]);
        array->parts[next] = NULL;
    }
    return item;
}
