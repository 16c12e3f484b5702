/* Holds or pins that have ended here, and that the daemon has yet to hear of. No locking. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { TD_BATCH_MOST = 1024 }; /* numbers in one message */
enum { TD_BATCH_FEW = 64 };    /* that need no heap */

/* Zeroed is empty. */
typedef struct td_batch {
    uint64_t *many; /* NULL while the numbers are in `few` */
    size_t count, capacity;
    uint64_t bytes; /* that they keep in use */
    uint64_t few[TD_BATCH_FEW];
} td_batch;

void td_batch_deinit(td_batch *batch);

/* True if the batch should be sent now; otherwise a collection has been scheduled. If it can be
 * neither sent nor grown, later numbers are dropped, and what they stand for lasts until its socket
 * closes. */
bool td_batch_add(td_batch *batch, uint64_t number, uint64_t bytes);

/* Points at the numbers for the next message, and returns their count. */
size_t td_batch_peek(td_batch *batch, uint64_t **out_numbers);
/* Removes the numbers that td_batch_peek gave. */
void td_batch_drop(td_batch *batch, size_t count);
