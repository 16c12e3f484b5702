/* td_gemm against a plain triple loop. Floats hold small whole numbers, so every order of
 * summation gives the same bits. Each test has its own process, and so its own instruction set. */
#include "kernels/cpu/gemm.h"
#include "kernels/cpu/isa.h"
#include "proto/base/small_float.h"
#include "tests/support/suite.h"

#include <glob.h>
#include <math.h>
#include <stdlib.h>
#include <sys/mman.h>

static td_pool *pool;

static void setup(void) {
    assert_ok(td_pool_create(3, &pool));
}

static void teardown(void) {
    td_pool_destroy(pool);
}

static void store(td_dtype dtype, void *data, int64_t index, uint64_t number) {
    size_t size = td_dtype_size(dtype);
    union {
        uint64_t integer; /* little-endian, so its low bytes serve every width */
        double float64;
        float float32;
        uint16_t bits;
    } element = {number};
    if (dtype == TD_FLOAT64) {
        element.float64 = (double)(int64_t)number;
    } else if (dtype == TD_FLOAT32) {
        element.float32 = (float)(int64_t)number;
    } else if (dtype == TD_FLOAT16) {
        element.bits = td_float_to_float16((float)(int64_t)number);
    } else if (dtype == TD_BFLOAT16) {
        element.bits = td_float_to_bfloat16((float)(int64_t)number);
    }
    memcpy((char *)data + index * size, &element, size);
}

/* The same numbers twice. `data` has no slack, so AddressSanitizer sees any overrun. */
typedef struct matrix {
    uint64_t *numbers;
    void *data;
} matrix;

static matrix random_matrix(td_dtype dtype, int64_t count) {
    static uint64_t state = 1;
    size_t room = count ? count : 1;
    matrix made = {calloc(room, sizeof(uint64_t)), calloc(room, td_dtype_size(dtype))};
    if (!made.numbers || !made.data) {
        abort();
    }
    for (int64_t i = 0; i < count; i++) {
        state = state * 6364136223846793005U + 1442695040888963407U;
        made.numbers[i] = td_dtype_in(dtype, TD_FLOATS) ? (state >> 60) - 8 : state ^ state >> 32;
        store(dtype, made.data, i, made.numbers[i]);
    }
    return made;
}

static void free_matrix(matrix used) {
    free(used.numbers);
    free(used.data);
}

/* Uninstrumented, since it would otherwise take most of a sanitised run. */
__attribute__((no_sanitize("address", "undefined", "thread"))) static uint64_t
reference(const td_product *product, matrix a, matrix b, int64_t row, int64_t column) {
    uint64_t sum = 0;
    for (int64_t step = 0; step < product->depth; step++) {
        sum += a.numbers[product->transpose_a ? step * product->rows + row
                                              : row * product->depth + step] *
               b.numbers[product->transpose_b ? column * product->depth + step
                                              : step * product->columns + column];
    }
    return sum;
}

static bool is_right(td_product product) {
    int64_t count = product.rows * product.columns;
    matrix a = random_matrix(product.dtype, product.rows * product.depth);
    matrix b = random_matrix(product.dtype, product.depth * product.columns);
    matrix c = random_matrix(product.dtype, count);
    size_t size = td_dtype_size(product.dtype);
    if (!product.accumulate) {
        memset(c.data, 0xff, count * size); /* NaN, which a product with zero would not clear */
    }
    product.a = a.data;
    product.b = b.data;
    product.c = c.data;
    bool right = td_gemm(pool, NULL, &product) == TD_OK;
    for (int64_t i = 0; i < count && right; i++) {
        uint64_t expected,
            sum = reference(&product, a, b, i / product.columns, i % product.columns);
        store(product.dtype, &expected, 0, product.accumulate ? c.numbers[i] + sum : sum);
        right = memcmp((char *)c.data + i * size, &expected, size) == 0;
    }
    free_matrix(a);
    free_matrix(b);
    free_matrix(c);
    return right;
}

/* In every transposition, both setting and adding. */
static void check_sizes(td_dtype dtype, int64_t rows, int64_t depth, int64_t columns) {
    for (int form = 0; form < 8; form++) {
        td_product product = {dtype,
                              rows,
                              depth,
                              columns,
                              .transpose_a = form & 1,
                              .transpose_b = form & 2,
                              .accumulate = form & 4};
        if (!is_right(product)) {
            ck_abort_msg("wrong %s product on %s: %d x %d x %d, form %d", td_dtype_name(dtype),
                         td_isa_name(td_isa_chosen()), (int)rows, (int)depth, (int)columns, form);
        }
    }
}

static void check_vector_edges(td_dtype dtype) {
    static const int64_t sizes[] = {0, 1, 2, 7, 8, 9, 16, 17, 31, 32, 33, 65};
    for (size_t i = 0; i < TD_LENGTH(sizes); i++) {
        for (size_t j = 0; j < TD_LENGTH(sizes); j++) {
            /* Each height of strip meets each depth, and each width. */
            check_sizes(dtype, (int64_t)((i + j) % TD_LENGTH(sizes)), sizes[i], sizes[j]);
        }
    }
}

static void check_tile_edges(td_dtype dtype) {
    static const int64_t sizes[][3] = {
        {13, 1043, 19}, {19, 1043, 13}, {3, 35, 1283}, {1283, 35, 3}, {97, 3, 353},
        {7, 130, 353},  {770, 2, 35},   {32, 33, 33},  {33, 33, 33},  {97, 400, 35},
    };
    for (size_t i = 0; i < TD_LENGTH(sizes); i++) {
        check_sizes(dtype, sizes[i][0], sizes[i][1], sizes[i][2]);
    }
}

/* Whole panels, ones cut short each way, and a product that suits them only when transposed. */
static void check_panel_edges(void) {
    static const int64_t sizes[][3] = {
        {24, 512, 96}, {25, 531, 83}, {29, 259, 131}, {47, 33, 1027}, {100, 400, 25},
        {5, 67, 48},   {10, 261, 80}, {11, 259, 128}, {129, 259, 47}, {131, 7, 64}};
    for (size_t i = 0; i < TD_LENGTH(sizes); i++) {
        check_sizes(TD_FLOAT32, sizes[i][0], sizes[i][1], sizes[i][2]);
    }
}

typedef struct collector {
    float *sums;
    int64_t columns;
} collector;

/* It adds, so that a part that came twice would show. */
static void collect(const void *context, const td_gemm_part *part) {
    const collector *into = context;
    for (int64_t row = 0; row < part->rows; row++) {
        for (int64_t column = 0; column < part->columns; column++) {
            into->sums[(part->row + row) * into->columns + part->column + column] +=
                ((const float *)part->data)[row * part->row_step + column] + 1;
        }
    }
}

static void check_epilogue(td_product product, bool streams) {
    int64_t count = product.rows * product.columns, wrong = 0;
    matrix a = random_matrix(TD_FLOAT32, product.rows * product.depth);
    matrix b = random_matrix(TD_FLOAT32, product.depth * product.columns);
    matrix c = random_matrix(TD_FLOAT32, count), seen = random_matrix(TD_FLOAT32, count);
    product.a = a.data;
    product.b = b.data;
    product.c = streams ? NULL : c.data;
    collector into = {seen.data, product.columns};
    assert_ok(td_gemm_then(pool, NULL, &product, &(td_epilogue){collect, &into}));
    for (int64_t i = 0; i < count; i++) {
        uint64_t sum = reference(&product, a, b, i / product.columns, i % product.columns);
        wrong += into.sums[i] != (float)(int64_t)(seen.numbers[i] + sum + 1);
    }
    ck_assert_msg(!wrong, "%d x %d x %d", (int)product.rows, (int)product.depth,
                  (int)product.columns);
    free_matrix(a), free_matrix(b), free_matrix(c), free_matrix(seen);
}

static void check_epilogues(void) {
    static const int64_t sizes[][3] = {{1, 1, 32},     {3, 0, 40},    {10, 70, 500},  {300, 40, 9},
                                       {133, 259, 35}, {29, 3, 2100}, {13, 512, 131}, {2, 513, 33}};
    for (size_t i = 0; i < TD_LENGTH(sizes); i++) {
        for (int form = 0; form < 4; form++) {
            td_product product = {TD_FLOAT32,
                                  sizes[i][0],
                                  sizes[i][1],
                                  sizes[i][2],
                                  .transpose_a = form & 1,
                                  .transpose_b = form & 2};
            check_epilogue(product, false);
            if (td_gemm_can_stream(&product)) {
                check_epilogue(product, true);
            }
        }
    }
}

static void check_instruction_set(td_isa isa) {
    setenv("TENSORD_ISA", td_isa_name(isa), 1);
    if (isa > td_isa_supported()) {
        ck_assert_int_eq(td_isa_chosen(), td_isa_supported());
        return;
    }
    ck_assert_int_eq(td_isa_chosen(), isa);
    static const td_dtype distinct[] = {TD_FLOAT32, TD_FLOAT64, TD_FLOAT16, TD_INT32, TD_INT64};
    for (size_t i = 0; i < TD_LENGTH(distinct); i++) {
        check_vector_edges(distinct[i]);
        check_tile_edges(distinct[i]);
    }
    check_panel_edges();
    check_epilogues();
    for (td_dtype dtype = 0; dtype < (td_dtype)TD_DTYPE_LIMIT; dtype++) {
        if (td_dtype_in(dtype, TD_REALS)) {
            check_sizes(dtype, 7, 70, 37);
            check_sizes(dtype, 37, 70, 7);
        }
    }
}

START_TEST(baseline_matches_the_reference) {
    check_instruction_set(TD_ISA_BASELINE);
}

START_TEST(avx2_matches_the_reference_or_is_not_chosen) {
    check_instruction_set(TD_ISA_AVX2);
}

START_TEST(avx512_matches_the_reference_or_is_not_chosen) {
    check_instruction_set(TD_ISA_AVX512);
}

START_TEST(an_unknown_instruction_set_is_reported) {
    setenv("TENSORD_ISA", "avx2", 1);
    assert_ok(td_isa_check_environment());
    setenv("TENSORD_ISA", "sse9", 1);
    assert_fails(td_isa_check_environment(), TD_INVALID_ARGUMENT, "\"sse9\"");
    ck_assert_int_eq(td_isa_chosen(), td_isa_supported());
}

START_TEST(large_products_are_right_across_tiles) {
    check_sizes(TD_FLOAT32, 1030, 33, 40);
    check_sizes(TD_FLOAT64, 40, 33, 1030);
    check_sizes(TD_FLOAT32, 32, 129, 3080);
}

/* Zero pages that take no memory until they are written. */
static float *zeros(int64_t count) {
    void *data = mmap(NULL, count * sizeof(float), PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    ck_assert_ptr_ne(data, MAP_FAILED);
    return data;
}

START_TEST(deep_products_add_up_all_their_blocks) {
    /* Deep enough that a tile takes several calls: in place, by panels both ways, and in OpenBLAS.
     */
    static const int64_t sizes[][2] = {
        {4, 1 << 21}, {128, 1 << 17}, {272, 1 << 10}, {520, 1 << 14}};
    for (size_t i = 0; i < TD_LENGTH(sizes); i++) {
        int64_t side = sizes[i][0], depth = sizes[i][1];
        float *a = zeros(side * depth), *c = zeros(side * side);
        a[0] = 2, a[depth / 2] = 3, a[depth - 1] = 4;
        td_product product = {TD_FLOAT32, side, depth, side, a, a, c, .transpose_b = true};
        assert_ok(td_gemm(pool, NULL, &product));
        ck_assert_float_eq(c[0], 4 + 9 + 16);
    }
}

START_TEST(infinity_and_nan_reach_only_their_own_results) {
    enum { ROWS = 3, DEPTH = 37, COLUMNS = 35 };
    float *a = zeros(ROWS * DEPTH), *b = zeros(DEPTH * COLUMNS), *c = zeros(ROWS * COLUMNS);
    a[DEPTH - 1] = INFINITY;
    b[DEPTH * COLUMNS - 1] = NAN;
    for (int transposed = 0; transposed < 2; transposed++) {
        td_product product = {TD_FLOAT32, ROWS, DEPTH, COLUMNS, a, b, c, .transpose_b = transposed};
        assert_ok(td_gemm(pool, NULL, &product));
        for (int i = 0; i < ROWS * COLUMNS; i++) {
            ck_assert(i < COLUMNS || i % COLUMNS == COLUMNS - 1 ? isnan(c[i]) : c[i] == 0);
        }
    }
}

START_TEST(a_deadline_stops_a_product_inside_a_tile) {
    /* Each has one tile for a thread at most, and takes far longer than the deadline. */
    static const int64_t sizes[][2] = {{1, 1 << 28}, {256, 1 << 20}};
    float *a = zeros(1 << 28), *c = zeros(256 * 256);
    for (size_t i = 0; i < TD_LENGTH(sizes); i++) {
        int64_t side = sizes[i][0];
        td_product product = {TD_FLOAT32, side, sizes[i][1], side, a, a, c};
        td_cancel cancel = {.deadline = td_deadline_after(TD_MILLISECOND)};
        assert_fails(td_gemm(pool, &cancel, &product), TD_DEADLINE_EXCEEDED, "deadline");
    }
}

static atomic_int right_answers;

static void multiply_ones(td_task *task) {
    (void)task;
    enum { SIDE = 110 }; /* past the sizes that OpenBLAS multiplies with no buffer */
    double ones[SIDE * SIDE], c[SIDE * SIDE];
    for (int i = 0; i < SIDE * SIDE; i++) {
        ones[i] = 1;
    }
    td_product product = {TD_FLOAT64, SIDE, SIDE, SIDE, ones, ones, c};
    bool right = td_gemm(pool, NULL, &product) == TD_OK;
    for (int i = 0; i < SIDE * SIDE; i++) {
        right &= c[i] == SIDE;
    }
    right_answers += right;
}

START_TEST(many_threads_use_openblas_at_once) {
    td_task tasks[300];
    for (size_t i = 0; i < TD_LENGTH(tasks); i++) {
        tasks[i].run = multiply_ones;
        td_pool_submit(pool, &tasks[i]);
    }
    td_pool_destroy(pool);
    pool = NULL;
    ck_assert_int_eq(right_answers, TD_LENGTH(tasks));
}

/* Counted before the tests fork, since a fork would end OpenBLAS's threads by itself. */
static int threads_at_start;

static int count_threads(void) {
    glob_t found = {0};
    int count = glob("/proc/self/task/*", 0, NULL, &found) == 0 ? (int)found.gl_pathc : 0;
    globfree(&found);
    return count;
}

START_TEST(openblas_keeps_no_threads) {
#ifndef __SANITIZE_THREAD__ /* which has a thread of its own */
    ck_assert_int_eq(threads_at_start, 1);
#endif
    int before = count_threads();
    check_sizes(TD_FLOAT64, 150, 70, 130);
    ck_assert_int_eq(count_threads(), before);
}

Suite *test_suite(void) {
    threads_at_start = count_threads();
    return SUITE_OF(
        "gemm", setup, teardown, baseline_matches_the_reference,
        avx2_matches_the_reference_or_is_not_chosen, avx512_matches_the_reference_or_is_not_chosen,
        an_unknown_instruction_set_is_reported, large_products_are_right_across_tiles,
        deep_products_add_up_all_their_blocks, infinity_and_nan_reach_only_their_own_results,
        a_deadline_stops_a_product_inside_a_tile, many_threads_use_openblas_at_once,
        openblas_keeps_no_threads);
}
