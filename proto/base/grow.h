/* Arrays on the heap that double as they fill. */
#pragma once

#include "proto/base/error.h"

#include <stdlib.h>
#include <string.h>

/* `items` points at the array's pointer. On failure the array is as it was. */
TD_CHECKED static inline td_status td_grow_bytes(void *items, size_t *capacity, size_t needed,
                                                 size_t item_size) {
    if (needed <= *capacity) {
        return TD_OK;
    }
    size_t count = needed > 2 * *capacity + 4 ? needed : 2 * *capacity + 4;
    void *array;
    memcpy(&array, items, sizeof array);
    array = reallocarray(array, count, item_size);
    if (!array) {
        return td_out_of_memory();
    }
    memcpy(items, &array, sizeof array);
    *capacity = count;
    return TD_OK;
}

/* Makes room for `needed` items in all. */
#define td_grow(items, capacity, needed) td_grow_bytes(items, capacity, needed, sizeof **(items))
