#include "kernels/cuda/lines.h"

#include "kernels/cuda/limits.h"

enum {
    /* Neighbours that read 16 bytes each cover a cache line. */
    LEAST_LANES = 8,
    /* The loads that a thread has in flight. With no more steps, more lanes only add shuffles. */
    FEW_STEPS = 4,
    /* So many steps take about as long as another launch would. */
    SHORT_STEPS = 16,
    /* A thread adds in order, so this bounds its rounding error. */
    MOST_STEPS = 256,
    /* These keep the memory of the largest GPUs busy. */
    BUSY_THREADS = 1 << 17,
    /* If lines must be cut, it is into enough pieces that the last round of blocks matters little.
     */
    CUT_THREADS = 1 << 19,
};

td_cuda_kind td_cuda_kind_of(td_dtype dtype) {
    switch (dtype) {
    case TD_FLOAT16:
        return TD_CUDA_KIND_float16;
    case TD_BFLOAT16:
        return TD_CUDA_KIND_bfloat16;
    case TD_FLOAT32:
        return TD_CUDA_KIND_float32;
    case TD_FLOAT64:
        return TD_CUDA_KIND_float64;
    default:
        return td_dtype_in(dtype, TD_SIGNED) ? TD_CUDA_KIND_int64 : TD_CUDA_KIND_uint64;
    }
}

int td_cuda_run_length(td_dtype dtype) {
#define RUN_LENGTH(name, run) run,
    static const int lengths[] = {TD_CUDA_KINDS(RUN_LENGTH)};
    return lengths[td_cuda_kind_of(dtype)];
}

td_dtype td_cuda_total_dtype(td_dtype dtype) {
    if (td_dtype_in(dtype, TD_FLOATS)) {
        return dtype == TD_FLOAT64 ? TD_FLOAT64 : TD_FLOAT32;
    }
    return td_dtype_in(dtype, TD_SIGNED) ? TD_INT64 : TD_UINT64;
}

static int64_t divide_up(int64_t count, int64_t divisor) {
    return (count + divisor - 1) / divisor;
}

/* The runs along a piece of a line. Those of a row are aligned in memory, so a row that is not may
 * have a short one at each end. */
static int64_t count_runs(const td_cuda_lines *lines, int64_t depth, int run) {
    if (lines->inner > 1) {
        return depth;
    }
    bool is_aligned = lines->outer == 1 || lines->depth % run == 0;
    return divide_up(is_aligned ? depth : depth + run - 1, run);
}

static bool wants_more_lanes(const td_cuda_lines *lines, int64_t runs) {
    int lanes = 1 << (lines->width_bits + lines->depth_bits);
    int64_t steps = divide_up(runs, 1 << lines->depth_bits);
    if (lanes == TD_CUDA_BLOCK || steps <= 1) {
        return false;
    }
    return lanes < LEAST_LANES || (lanes < TD_CUDA_WARP && steps > FEW_STEPS) ||
           td_cuda_lines_threads(lines) < BUSY_THREADS || steps > MOST_STEPS;
}

static int64_t choose_steps(const td_cuda_lines *lines, int64_t runs) {
    int64_t steps = divide_up(runs, 1 << lines->depth_bits), threads = td_cuda_lines_threads(lines);
    int64_t segments = divide_up(steps, MOST_STEPS);
    if (steps > SHORT_STEPS && threads < BUSY_THREADS) {
        int64_t wanted = divide_up(CUT_THREADS, threads), most = steps / FEW_STEPS;
        wanted = wanted < most ? wanted : most;
        segments = wanted > segments ? wanted : segments;
    }
    return divide_up(steps, segments);
}

td_cuda_lines td_cuda_lines_make(td_dtype dtype, int64_t outer, int64_t depth, int64_t inner) {
    td_cuda_lines lines = {outer, depth, inner, .segments = 1};
    int run = td_cuda_run_length(dtype);
    while (1 << lines.width_bits < TD_CUDA_WARP && run << lines.width_bits < inner) {
        lines.width_bits++;
    }
    lines.strips = divide_up(inner, run << lines.width_bits);
    lines.groups = outer * lines.strips;
    if (depth == 0) {
        return lines;
    }
    int64_t runs = count_runs(&lines, depth, run);
    while (wants_more_lanes(&lines, runs)) {
        lines.depth_bits++;
    }
    int64_t reach = (choose_steps(&lines, runs) << lines.depth_bits) * (inner == 1 ? run : 1);
    lines.segment_depth = (int32_t)(reach < depth ? reach : depth);
    lines.steps =
        (int32_t)divide_up(count_runs(&lines, lines.segment_depth, run), 1 << lines.depth_bits);
    lines.segments = divide_up(depth, lines.segment_depth);
    lines.groups *= lines.segments;
    return lines;
}
