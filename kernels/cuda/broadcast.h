/* How a kernel finds each operand's element for one of the result's. The host describes it with the
 * functions here, and the kernel follows it with those of broadcast.cuh. */
#pragma once

#include "kernels/cuda/divisor.h"

enum { TD_CUDA_MAX_AXES = 12 };

/* The result's axes, innermost first. Neighbours are merged unless an operand has only one. */
typedef struct td_cuda_axes {
    int64_t count; /* of elements */
    uint64_t all;  /* a bit for each axis */
    td_divisor sizes[TD_CUDA_MAX_AXES];
} td_cuda_axes;

/* Where an operand has the elements for one pack of the result. */
typedef enum td_cuda_layout {
    TD_LAYOUT_DENSE,     /* in a pack at the same place */
    TD_LAYOUT_IMMEDIATE, /* all are `bits` */
    TD_LAYOUT_ROWS,      /* in a pack elsewhere */
    TD_LAYOUT_REPEATED,  /* all are one element */
    TD_LAYOUT_SCATTERED,
} td_cuda_layout;

/* An operand, or a result, which is dense or else scattered. */
typedef struct td_cuda_operand {
    union {
        void *data;
        uint64_t bits;
    };
    uint32_t axes;   /* a bit for each that it has */
    uint16_t layout; /* a td_cuda_layout */
    uint16_t dtype;
} td_cuda_operand;

#ifndef __cplusplus
#include "kernels/primitives/map.h"

/* For a kernel that takes `pack` elements at a time, and arrays that broadcast to `shape`, which is
 * not empty. One that is on the host becomes an immediate of its computed dtype. */
void td_cuda_broadcast(const td_shape *shape, const td_array *arrays, int count, int pack,
                       td_cuda_axes *out_axes, td_cuda_operand *out_operands);
#endif
