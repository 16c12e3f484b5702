/* What optimizer.c passes to optimizer.cu. */
#pragma once

#include "kernels/cuda/row_runs_arguments.h"
#include "kernels/formulas/optimizer_list.h"

/* X(the name of a stored type, the type). */
#define TD_OPTIMIZER_TYPES(X)                                                                      \
    X(FLOAT16, td_float16) X(BFLOAT16, td_bfloat16) X(FLOAT32, float) X(FLOAT64, double)

typedef struct td_optimizer_setting {
    const void *element; /* NULL if it was on the host, and `number` has it */
    double number;
} td_optimizer_setting;

typedef struct td_optimizer_arguments {
    td_optimizer optimizer;
    int variable_count;
    void *variables[TD_MAX_OPTIMIZER_VARIABLES];
    td_optimizer_setting settings[TD_MAX_OPTIMIZER_SETTINGS];
    const void *gradient;
    int64_t count;    /* of elements, for a dense step */
    td_row_runs runs; /* for a sparse one */
} td_optimizer_arguments;
