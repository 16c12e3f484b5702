/* What passes between map.c and map.cu. */
#pragma once

#include "kernels/cuda/broadcast.h"
#include "kernels/formulas/list.h"

/* The formulas that kernels apply to whole packs. The rest are too long to be limited by memory, or
 * too rare to be worth compiling so many times. */
#define TD_PACKED_INTEGER_FORMULAS(X) TD_REAL_FORMULAS(X) X(is_zero, 1)
#define TD_PACKED_FLOAT_FORMULAS(X)                                                                \
    TD_REAL_FORMULAS(X) TD_MAINLY_FLOAT_FORMULAS(X) TD_FLOAT_FORMULAS(X)

typedef struct td_map_arguments {
    td_cuda_axes axes;
    td_cuda_operand arrays[4]; /* the result, and then the operands */
    int32_t formula;
    uint16_t operand_count;
    /* A search keeps no results. It sets the result's first byte if any of them is `answer`. */
    uint8_t is_search, answer;
} td_map_arguments;

enum { TD_SUM_TERMS = 32 };

/* A longer sum takes several launches, which pass on their total in the compute dtype. */
typedef struct td_sum_arguments {
    td_cuda_axes axes;
    td_cuda_operand arrays[1 + TD_SUM_TERMS]; /* the result, and then the terms */
    void *total;
    int32_t term_count;
    uint16_t is_first, is_last;
} td_sum_arguments;
