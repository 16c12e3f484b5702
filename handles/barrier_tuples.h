/* A barrier's tuples: the incomplete ones by key, and the ready ones in order. No locking.
 *
 * Both collections are intrusive, so that once there is room a tuple moves in or out of either
 * with no way to fail. That is what lets a barrier undo an op that it has half done. */
#pragma once

#include "handles/value.h"

/* A row of a tensor that was inserted, which it keeps alive. Zeroed until then. */
typedef struct td_tuple_part {
    td_buffer *buffer;
    const void *data;
} td_tuple_part;

typedef struct td_tuple {
    td_buffer *storage; /* in which this structure lies */
    td_buffer *key_buffer;
    td_string key;
    uint64_t hash;
    size_t bytes;          /* its share of all the buffers that it keeps */
    int64_t index;         /* of the insertion that first had its key */
    uint64_t serial;       /* of its completion, which orders equal indices */
    struct td_tuple *next; /* in its bucket; the holder's own while it is in no collection */
    struct td_tuple *left, *right;
    int depth; /* of its rightmost path in the heap */
    int part_count, missing_count;
    td_tuple_part parts[];
} td_tuple;

/* Zeroed is empty. */
typedef struct td_tuples {
    uint64_t seed; /* so that no fixed set of keys always collides */
    td_buffer *buckets;
    td_tuple *heap; /* leftist: no one operation takes more than logarithmic time */
    int64_t incomplete_count, ready_count;
} td_tuples;

/* With every part missing. `key` lies in `key_buffer`, which it retains. */
TD_CHECKED td_status td_tuple_create(td_memory *memory, int part_count, td_buffer *key_buffer,
                                     td_string key, td_tuple **out_tuple);
void td_tuple_destroy(td_tuple *tuple);

/* Whether `count` more incomplete tuples fit as it is. */
bool td_tuples_have_room(const td_tuples *tuples, int64_t count);
TD_CHECKED td_status td_tuples_reserve(td_tuples *tuples, td_memory *memory, int64_t count);

/* These need room to have been reserved. */
td_tuple *td_tuples_find(const td_tuples *tuples, td_string key);
void td_tuples_add(td_tuples *tuples, td_tuple *tuple);
void td_tuples_remove(td_tuples *tuples, const td_tuple *tuple);

void td_tuples_push_ready(td_tuples *tuples, td_tuple *tuple);
/* The one with the least index. There must be one. */
td_tuple *td_tuples_pop_ready(td_tuples *tuples);

/* Every tuple, in no order. It uses the `next` of the ready ones. */
void td_tuples_visit(const td_tuples *tuples, void visit(void *context, const td_tuple *tuple),
                     void *context);

/* Destroys the incomplete tuples and frees their table. Returns the sum of their `bytes`. */
size_t td_tuples_drop_incomplete(td_tuples *tuples);
void td_tuples_deinit(td_tuples *tuples);
