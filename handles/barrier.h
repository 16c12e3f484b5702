/* A barrier: tuples whose components arrive separately, by key, and that leave once they are whole.
 * Any thread. With `may_block` false, a call returns TD_DEFERRED rather than wait for another. */
#pragma once

#include "handles/barrier_tuples.h"
#include "handles/line.h"
#include "handles/resource.h"

typedef struct td_barrier td_barrier;

extern const td_resource_type td_barrier_type;

/* The components' shapes are fully known, and leave room for one more axis. `memory` is the host's.
 */
TD_CHECKED td_status td_barrier_create(const char *name, const td_component *components, int count,
                                       td_memory *memory, td_resource **out_resource);

typedef struct td_barrier_sizes {
    int64_t ready, incomplete;
} td_barrier_sizes;

TD_CHECKED td_status td_barrier_count(td_barrier *barrier, td_barrier_sizes *out_sizes);

/* Gives the tuple of each key its row of `values`, or fails and changes nothing. The caller has
 * checked both against the component. Their buffers are shared, not copied. */
TD_CHECKED td_status td_barrier_add_rows(td_barrier *barrier, int component, const td_value *keys,
                                         const td_value *values, bool may_block);

/* Returns TD_PARKED until it is the waiter's turn and its tuples are ready. Then no one else can
 * take them until the waiter is reset. Only `may_be_short` makes `out_count` less than `count`. */
TD_CHECKED td_status td_barrier_await(td_barrier *barrier, td_waiter *waiter, int64_t count,
                                      bool may_be_short, int64_t *out_count);

/* Moves the tuples that were awaited into `outputs`, which are allocated: the indices, the keys,
 * and each component. If it fails, they stay in the barrier. */
TD_CHECKED td_status td_barrier_move_out(td_barrier *barrier, td_value *outputs,
                                         const td_cancel *cancel, bool may_block);

/* Refuses new keys from now on. `cancels` also drops the incomplete tuples. */
TD_CHECKED td_status td_barrier_close(td_barrier *barrier, bool cancels, bool may_block);

/* ---- For snapshots, which store these numbers ---- */

typedef enum td_barrier_phase {
    TD_BARRIER_OPEN = 0,
    TD_BARRIER_CLOSED = 1,
    TD_BARRIER_CANCELLED = 2,
} td_barrier_phase;

typedef struct td_barrier_contents {
    td_tuples tuples;
    size_t bytes;
    int64_t next_index;
    uint64_t next_serial;
    td_barrier_phase phase;
    uint64_t revision; /* counts changes */
} td_barrier_contents;

TD_CHECKED td_status td_barrier_check_out(td_barrier *barrier, bool may_block,
                                          td_barrier_contents *out_contents);
void td_barrier_check_in(td_barrier *barrier, const td_barrier_contents *changed);

uint64_t td_barrier_revision(td_barrier *barrier);
