/* The product that a convolution takes of a tile of patches. window_loops.c includes this once for
 * each NUMBER, with NAME to give its functions a suffix.
 *
 * The general loops expect to wait for memory, and so work in shallow passes and prefetch. Here all
 * is in the caches already, and a strip's sums can stay in registers through the whole depth. */
#ifdef NUMBER

typedef NUMBER NAME(vector)
    __attribute__((vector_size(TD_VECTOR_BYTES), aligned(sizeof(NUMBER)), may_alias));

#define UNROLLED _Pragma("GCC unroll 6")
#define VECTOR_LANES ((int64_t)(TD_VECTOR_BYTES / sizeof(NUMBER)))
/* Across a strip: AVX-512 has twice the registers of the others. */
#define MAX_VECTORS (TD_VECTOR_BYTES == 64 ? 4 : 2)

TD_INLINE void NAME(multiply_strip)(int rows, int vectors, const td_gemm_block *block, int64_t top,
                                    int64_t left) {
    const NUMBER *a = (const NUMBER *)block->a.data + top * block->a.row_step;
    const NUMBER *b = (const NUMBER *)block->b.data + left;
    NUMBER *c = (NUMBER *)block->c.data + top * block->c.row_step + left;
    NAME(vector) sums[TD_GEMM_STRIP_ROWS][MAX_VECTORS];
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int i = 0; i < vectors; i++) {
            sums[row][i] = (NAME(vector)){0};
            __builtin_prefetch(c + row * block->c.row_step + i * VECTOR_LANES, 1);
        }
    }
    for (int64_t step = 0; step < block->depth; step++) {
        UNROLLED for (int row = 0; row < rows; row++) {
            UNROLLED for (int i = 0; i < vectors; i++) {
                sums[row][i] += a[row * block->a.row_step] * ((const NAME(vector) *)b)[i];
            }
        }
        a += block->a.column_step;
        b += block->b.row_step;
    }
    int64_t row_step = block->c.row_step;
    bool accumulate = block->accumulate;
    UNROLLED for (int row = 0; row < rows; row++) {
        UNROLLED for (int i = 0; i < vectors; i++) {
            NAME(vector) *place = (NAME(vector) *)(c + row * row_step) + i;
            if (accumulate) {
                sums[row][i] += *place;
            }
            *place = sums[row][i];
        }
    }
}

/* Returns the first column that is left over. */
TD_INLINE int64_t NAME(multiply_columns)(int vectors, const td_gemm_block *block, int64_t left) {
    for (; left + vectors * VECTOR_LANES <= block->columns; left += vectors * VECTOR_LANES) {
        int64_t top = 0;
        for (; top + TD_GEMM_STRIP_ROWS <= block->rows; top += TD_GEMM_STRIP_ROWS) {
            NAME(multiply_strip)(TD_GEMM_STRIP_ROWS, vectors, block, top, left);
        }
        if (top + 3 <= block->rows) {
            NAME(multiply_strip)(3, vectors, block, top, left);
            top += 3;
        }
        for (; top < block->rows; top++) {
            NAME(multiply_strip)(1, vectors, block, top, left);
        }
    }
    return left;
}

static int64_t NAME(multiply)(const td_gemm_block *block) {
    int64_t left = MAX_VECTORS > 2 ? NAME(multiply_columns)(MAX_VECTORS, block, 0) : 0;
    return NAME(multiply_columns)(1, block, NAME(multiply_columns)(2, block, left));
}

#undef MAX_VECTORS
#undef VECTOR_LANES
#undef UNROLLED
#endif
