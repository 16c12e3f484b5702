/* Runs a block loop over whole tensors. Any thread.
 *
 * The loop only ever sees dense arrays of the dtype that it computes in. An operand that is
 * broadcast or stored in another dtype is laid out for it a block at a time, within the L1 cache.
 */
#pragma once

#include "kernels/cpu/convert.h"
#include "kernels/cpu/loops.h"
#include "kernels/primitives/map.h"

enum {
    TD_MAP_MAX_RESULTS = 2,
    TD_MAP_GRAIN = 1 << 16, /* elements: about as long as it takes to wake a thread */
};

/* The results have one shape, to which every operand's broadcasts. A result may be an operand. */
typedef struct td_block_map {
    td_block_loop *loop;
    int operand_count, result_count;
    td_array operands[TD_MAP_MAX_OPERANDS], results[TD_MAP_MAX_RESULTS];
} td_block_map;

/* A run of elements in the computed dtype: in place, or else converted into `space`. */
static inline const void *td_array_read(const td_array *array, int64_t offset, int64_t count,
                                        void *space) {
    const char *stored = (const char *)array->data + offset * td_dtype_size(array->stored);
    if (array->stored == array->computed) {
        return stored;
    }
    td_convert(space, array->computed, stored, array->stored, count);
    return space;
}

/* Uses the kernel's threads, and fails only if it is cancelled. */
TD_CHECKED td_status td_block_map_run(const td_block_map *map, const td_kernel *kernel);

/* On this thread alone. */
void td_block_map_run_here(const td_block_map *map);
