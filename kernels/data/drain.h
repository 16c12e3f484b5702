/* Goes through a dataset within one op, on a thread that may block. */
#pragma once

#include "kernels/data/cursor.h"

#include <semaphore.h>

/* It must not move. */
typedef struct td_drain {
    td_cursor *cursor;
    td_effort effort;
    sem_t pokes;
} td_drain;

/* Deinitialise it on failure too. */
TD_CHECKED td_status td_drain_init(td_drain *drain, const td_value *dataset, const td_scope *scope,
                                   const td_cancel *cancel);
void td_drain_deinit(td_drain *drain);

/* Gives NULL at the end. Never pauses. */
TD_CHECKED td_status td_drain_next(td_drain *drain, td_buffer **out_element);
