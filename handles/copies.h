/* The latest copies that a run made to or from a GPU, so that a value that several ops use crosses
 * the bus once. Each keeps its source too, which therefore cannot change. One thread at a time. */
#pragma once

#include "handles/value.h"

enum { TD_MAX_COPIES = 32 };

/* NULL is an empty one. */
typedef struct td_copies td_copies;

/* td_value_move, but it may use a copy that is here, or leave one. */
TD_CHECKED td_status td_copies_move(td_copies **copies, td_value *value, td_memory *memory,
                                    const td_cancel *cancel);

/* Frees the copies of buffers that nothing else refers to any more. Accepts NULL. */
void td_copies_prune(td_copies *copies);

void td_copies_destroy(td_copies *copies);
