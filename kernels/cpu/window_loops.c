#include "kernels/cpu/window_loops.h"

/* Channels go a whole vector at a time, then a short one, then singly. Each count is a constant, so
 * that the compiler keeps the running results in a register and makes no loop of a few turns. */
#define BY_VECTORS(channels, function, ...)                                                        \
    do {                                                                                           \
        int64_t first = 0;                                                                         \
        for (; first + LANES <= (channels); first += LANES) {                                      \
            function(LANES, first, __VA_ARGS__);                                                   \
        }                                                                                          \
        for (; LANES > 4 && first + 4 <= (channels); first += 4) {                                 \
            function(4, first, __VA_ARGS__);                                                       \
        }                                                                                          \
        for (; first < (channels); first++) {                                                      \
            function(1, first, __VA_ARGS__);                                                       \
        }                                                                                          \
    } while (0)

#define LANES ((int)(TD_VECTOR_BYTES / sizeof(NUMBER)))
/* GCC would unroll such a loop before it looks for vectors, and then find none. */
#define EACH_LANE _Pragma("GCC unroll 1") for (int lane = 0; lane < lanes; lane++)

/* A pixel of a pooling's result, and the pixels of the source that it is made from. */
typedef struct pooled_pixel {
    int64_t index, image, row, column;
    td_interval rows, columns;
} pooled_pixel;

TD_INLINE int64_t window_length(const td_window_axis *axis, int64_t window) {
    td_interval extent = td_window_extent(axis, window);
    return extent.end - extent.begin;
}

#define NUMBER float
#define NAME(name) name##_float32
#include "kernels/cpu/window_template.h"

#define NUMBER double
#define NAME(name) name##_float64
#include "kernels/cpu/window_template.h"

const td_window_table TD_ISA_NAME(td_window_table) = {
    {copy_float32, add_float32, add_products_float32, pool_float32},
    {copy_float64, add_float64, add_products_float64, pool_float64},
};
