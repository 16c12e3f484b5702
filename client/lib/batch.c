#include "client/lib/batch.h"

#include "client/lib/process.h"

#include <stdlib.h>
#include <string.h>

/* Writing this much takes far longer than sending a message, and the daemon can use it again while
 * it is still in the cache. */
enum { URGENT_BYTES = 1 << 20 };

void td_batch_deinit(td_batch *batch) {
    free(batch->many);
    *batch = (td_batch){0};
}

static uint64_t *numbers_of(td_batch *batch) {
    return batch->many ? batch->many : batch->few;
}

static bool make_room(td_batch *batch) {
    if (batch->count < (batch->many ? batch->capacity : TD_BATCH_FEW)) {
        return true;
    }
    uint64_t *many = reallocarray(batch->many, 2 * batch->count, sizeof *many);
    if (many) {
        batch->many = batch->many ? many : memcpy(many, batch->few, sizeof batch->few);
        batch->capacity = 2 * batch->count;
    }
    return many != NULL;
}

bool td_batch_add(td_batch *batch, uint64_t number, uint64_t bytes) {
    if (make_room(batch)) {
        numbers_of(batch)[batch->count++] = number;
        batch->bytes += bytes;
    }
    return !make_room(batch) || batch->bytes >= URGENT_BYTES || batch->count % TD_BATCH_MOST == 0 ||
           !td_process_schedule_collection();
}

size_t td_batch_peek(td_batch *batch, uint64_t **out_numbers) {
    size_t count = batch->count < TD_BATCH_MOST ? batch->count : TD_BATCH_MOST;
    *out_numbers = count ? numbers_of(batch) + batch->count - count : NULL;
    return count;
}

void td_batch_drop(td_batch *batch, size_t count) {
    batch->count -= count;
    if (batch->count == 0) {
        batch->bytes = 0;
    }
}
