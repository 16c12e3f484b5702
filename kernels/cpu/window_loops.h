/* The inner loops of convolution and pooling, for each instruction set. They run on the calling
 * thread. */
#pragma once

#include "kernels/cpu/gemm_loops.h"
#include "kernels/primitives/pooling_arguments.h"

/* On matrices that do not overlap, with contiguous rows that start a step of elements apart. */
typedef void td_box_loop(void *to, int64_t to_step, const void *from, int64_t from_step,
                         int64_t rows, int64_t columns);

typedef struct td_window_loops {
    /* Makes the columns of a product that fill whole vectors, and returns how many those are. The
     * rows of `b` must be contiguous. */
    int64_t (*multiply)(const td_gemm_block *block);
    td_box_loop *copy, *add;
    /* to += a * b, element by element. Steps may be anything, zero included. */
    void (*add_products)(const td_matrix *to, const td_matrix *a, const td_matrix *b, int64_t rows,
                         int64_t columns);
    /* A range of td_pooling_pixels, given a td_pooling. */
    void (*pool)(void *pooling, int64_t begin, int64_t end);
    /* A backward pooling whose windows tile the image, for a range of them. */
    void (*spread)(void *pooling, int64_t begin, int64_t end);
} td_window_loops;

typedef struct td_window_table {
    td_window_loops float32, float64;
} td_window_table;

TD_ISA_DECLARE(const td_window_table, td_window_table);

static inline const td_window_loops *td_window_loops_for(bool is_float64) {
    const td_window_table *table = TD_ISA_PICK(td_window_table);
    return is_float64 ? &table->float64 : &table->float32;
}
