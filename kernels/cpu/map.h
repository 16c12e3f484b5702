/* Runs one block loop over whole tensors: a chain of one link. Any thread. */
#pragma once

#include "kernels/cpu/chain.h"

/* The results have one shape, to which every operand's broadcasts. A result may be an operand. */
typedef struct td_block_map {
    td_block_loop *loop;
    int operand_count, result_count;
    td_array operands[TD_MAP_MAX_OPERANDS], results[TD_MAP_MAX_RESULTS];
    bool is_light; /* see td_formula_weight */
} td_block_map;

/* Uses the kernel's threads, and fails only if it is cancelled. */
TD_CHECKED td_status td_block_map_run(const td_block_map *map, const td_kernel *kernel);

/* On this thread alone. */
void td_block_map_run_here(const td_block_map *map);
