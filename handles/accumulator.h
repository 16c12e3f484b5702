/* A sum of gradients, dense or sparse, and whose turn it is to change it. Any thread.
 *
 * An op that has the turn owns `sum` and `global_step`, and holds no lock while it works. The
 * others wait in line, holding no thread. A take that has enough gradients goes before any other
 * op: so it gets just those that it waited for, and a latecomer is dropped as stale. */
#pragma once

#include "handles/line.h"
#include "handles/resource.h"
#include "handles/row_index.h"

/* A sparse gradient that has been checked. Its buffers may be shared. */
typedef struct td_slices {
    td_value indices; /* int64 */
    td_value rows;
} td_slices;

/* Zeroed is empty. kernels/cpu/gradient_sum.h does the arithmetic.
 *
 * A sparse sum is in one of two forms. Its first few gradients only wait, as they came, so that a
 * take reads each row once. If more come, all are added up in `values`. */
typedef struct td_gradient_sum {
    int64_t count;      /* of gradients */
    td_value values;    /* its buffer may be shared. If sparse, by number, and with spare rows */
    td_row_index index; /* if sparse */
    td_slices *waiting; /* on the heap: all `count` gradients, or NULL */
    size_t waiting_capacity;
} td_gradient_sum;

/* Leaves it empty. */
void td_gradient_sum_clear(td_gradient_sum *sum);
size_t td_gradient_sum_bytes(const td_gradient_sum *sum);

/* For one that is not empty. If it is sparse, the first size means nothing. */
static inline const td_shape *td_gradient_sum_shape(const td_gradient_sum *sum) {
    return sum->waiting ? &sum->waiting->rows.shape : &sum->values.shape;
}

typedef struct td_accumulator_options {
    td_component gradient;
    bool is_sparse, is_mean;
} td_accumulator_options;

typedef struct td_accumulator {
    td_resource resource;
    td_accumulator_options options; /* constant */
    _Atomic uint64_t revision;      /* counts the turns of ops */

    td_gradient_sum sum;
    int64_t global_step;

    /* Private. */
    pthread_mutex_t mutex; /* never held for long; guards the rest */
    pthread_cond_t turn_ended;
    td_line takers, givers;
    bool is_busy;
    int64_t count; /* this and `bytes` are as of the end of the last turn */
    size_t bytes;
} td_accumulator;

extern const td_resource_type td_accumulator_type, td_sparse_accumulator_type;

/* It borrows `options`. */
td_resource_recipe td_accumulator_recipe(const td_accumulator_options *options);

/* These give the caller the turn, or return TD_PARKED, or fail if the accumulator was deleted. */

/* To add a gradient or set the step. */
TD_CHECKED td_status td_accumulator_begin_update(td_accumulator *accumulator, td_waiter *waiter);
/* Once there are `required` gradients, and earlier takes have ended. */
TD_CHECKED td_status td_accumulator_begin_take(td_accumulator *accumulator, td_waiter *waiter,
                                               int64_t required);

/* Gives the turn to one who only reads, ahead of the lines. It may block. */
void td_accumulator_begin_inspection(td_accumulator *accumulator);

/* With the turn: empties the sum and advances the step. */
void td_accumulator_advance(td_accumulator *accumulator);

void td_accumulator_end_turn(td_accumulator *accumulator);

/* Of gradients. It needs no turn. */
int64_t td_accumulator_count(td_accumulator *accumulator);
