/* How reductions and scans share out a tensor, seen as [outer, depth, inner], whose lines run along
 * `depth`: they are rows if `inner` is 1, and otherwise columns. lines.cuh follows this plan.
 *
 * A group of threads, within one block, takes one segment of a row, or of a strip of columns. At
 * each step, each of its threads takes a run of elements: neighbours in the row, or one from each
 * of several columns. The plan depends on the shape and dtype alone, so every GPU rounds alike. */
#pragma once

#include "proto/base/dtype.h"

/* The kinds of element that kernels are stamped for, as X(name, elements in a run). Integers of
 * every size share two, and are computed in 64 bits. */
#define TD_CUDA_FLOAT_KINDS(X) X(float16, 8) X(bfloat16, 8) X(float32, 4) X(float64, 2)
#define TD_CUDA_SIGNLESS_KINDS(X) TD_CUDA_FLOAT_KINDS(X) X(uint64, 4)
#define TD_CUDA_KINDS(X) TD_CUDA_SIGNLESS_KINDS(X) X(int64, 4)

#define TD_CUDA_KIND_CONSTANT(name, run) TD_CUDA_KIND_##name,
typedef enum td_cuda_kind { TD_CUDA_KINDS(TD_CUDA_KIND_CONSTANT) TD_CUDA_KIND_COUNT } td_cuda_kind;
#undef TD_CUDA_KIND_CONSTANT

typedef struct td_cuda_lines {
    int64_t outer, depth, inner;
    int64_t segments, strips;
    int64_t groups; /* outer * segments * strips */
    int32_t segment_depth, steps;
    int32_t width_bits, depth_bits; /* log2 of a group's threads across its lines, and along them */
} td_cuda_lines;

#ifndef __cplusplus

/* For a real dtype or bool. */
td_cuda_kind td_cuda_kind_of(td_dtype dtype);
int td_cuda_run_length(td_dtype dtype);
/* What kernels compute it in, and keep between passes. */
td_dtype td_cuda_total_dtype(td_dtype dtype);

/* Only `depth` may be 0. Where there are several segments, there are far fewer than `depth`. */
td_cuda_lines td_cuda_lines_make(td_dtype dtype, int64_t outer, int64_t depth, int64_t inner);

/* The elements of [outer, segments, inner]. */
static inline int64_t td_cuda_lines_totals(const td_cuda_lines *lines) {
    return lines->outer * lines->segments * lines->inner;
}

static inline int64_t td_cuda_lines_threads(const td_cuda_lines *lines) {
    return lines->groups << (lines->width_bits + lines->depth_bits);
}

#endif
