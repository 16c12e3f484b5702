/* The inner loops of matrix products, for each instruction set. They run on the calling thread.
 *
 * They read operands where they lie. Packing, as a BLAS does, costs as much as the arithmetic
 * when a product is thin, because each element of its large matrix is used only a few times. */
#pragma once

#include "kernels/cpu/isa.h"
#include "proto/base/dtype.h"

/* The result is made in strips of a few rows, two vectors or two columns at a time. Six rows give
 * twelve sums, which with three operands fit in sixteen registers, and keep two FMA units busy. */
enum { TD_GEMM_STRIP_ROWS = 6 };

/* Keeps the compiler from replacing an index or a pointer with many that it derives from it, which
 * take more instructions to advance, and more registers than there are. */
#define TD_OPAQUE(variable) __asm__("" : "+r"(variable))

static inline int64_t td_least(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static inline int64_t td_parts_of(int64_t size, int64_t limit) {
    return (size + limit - 1) / limit;
}

/* The size of the next part, if what is `left` is cut evenly: ten rows go as 5 + 5, not 6 + 4. */
static inline int64_t td_next_part(int64_t left, int64_t limit) {
    return left >= 2 * limit ? limit : left > limit ? (left + 1) / 2 : left;
}

/* Steps are in elements. */
typedef struct td_matrix {
    char *data;
    int64_t row_step, column_step;
} td_matrix;

static inline td_matrix td_matrix_transposed(td_matrix matrix) {
    return (td_matrix){matrix.data, matrix.column_step, matrix.row_step};
}

/* c = a x b, or c += a x b. No size is zero, and the rows of `c` are contiguous. */
typedef struct td_gemm_block {
    td_matrix a, b, c;
    int64_t rows, depth, columns;
    bool accumulate;
} td_gemm_block;

typedef void td_gemm_function(const td_gemm_block *block);

typedef struct td_gemm_loops {
    /* Of the type that sums are made in, which is what the two products read and write. */
    size_t wide_size;
    /* They work fastest on a multiple of this many columns. */
    int column_unit;

    /* Sums outer products, with vectors along the rows of `b`, which must be contiguous. */
    td_gemm_function *outer;
    /* Takes inner products. The rows of `a` and the columns of `b` must be contiguous. */
    td_gemm_function *inner;

    /* Copy between any matrix of the dtype and a dense one of the wide type. */
    void (*widen)(void *wide, td_matrix from, int64_t rows, int64_t columns);
    void (*narrow)(td_matrix to, const void *wide, int64_t rows, int64_t columns);
} td_gemm_loops;

typedef struct td_gemm_table {
    td_gemm_loops of[TD_DTYPE_LIMIT];
} td_gemm_table;

TD_ISA_DECLARE(const td_gemm_table, td_gemm_table);
