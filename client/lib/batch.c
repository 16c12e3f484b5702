#include "client/lib/batch.h"

#include "client/lib/process.h"

#include <stdlib.h>

/* Writing this much takes far longer than sending a message, and the daemon can use it again while
 * it is still in the cache. */
enum { URGENT_BYTES = 1 << 20 };

void td_batch_deinit(td_batch *batch) {
    free(batch->numbers);
    *batch = (td_batch){0};
}

bool td_batch_add(td_batch *batch, uint64_t number, uint64_t bytes) {
    if (batch->count == batch->capacity) {
        size_t capacity = batch->capacity ? batch->capacity * 2 : 64;
        uint64_t *numbers = reallocarray(batch->numbers, capacity, sizeof *numbers);
        if (!numbers) {
            return true;
        }
        batch->numbers = numbers;
        batch->capacity = capacity;
    }
    batch->numbers[batch->count++] = number;
    batch->bytes += bytes;
    return batch->bytes >= URGENT_BYTES || batch->count % TD_BATCH_MOST == 0 ||
           !td_process_schedule_collection();
}

size_t td_batch_peek(const td_batch *batch, uint64_t **out_numbers) {
    size_t count = batch->count < TD_BATCH_MOST ? batch->count : TD_BATCH_MOST;
    *out_numbers = count ? batch->numbers + batch->count - count : NULL;
    return count;
}

void td_batch_drop(td_batch *batch, size_t count) {
    batch->count -= count;
    if (batch->count == 0) {
        batch->bytes = 0;
    }
}
