#include "kernels/cpu/window_loops.h"

#include "kernels/cpu/lanes.h"

/* A pixel of a pooling's result, and the pixels of the source that it is made from. */
typedef struct pooled_pixel {
    int64_t index, image, row, column;
    td_interval rows, columns;
} pooled_pixel;

TD_INLINE int64_t taps_of(const pooled_pixel *pixel) {
    return (pixel->rows.end - pixel->rows.begin) * (pixel->columns.end - pixel->columns.begin);
}

#define NUMBER float
#define NAME(name) name##_float32
#include "kernels/cpu/patch_product.h"
#include "kernels/cpu/window_template.h"

#define NUMBER double
#define NAME(name) name##_float64
#include "kernels/cpu/patch_product.h"
#include "kernels/cpu/window_template.h"

const td_window_table TD_ISA_NAME(td_window_table) = {
    {multiply_float32, copy_float32, add_float32, add_products_float32, pool_float32,
     spread_float32},
    {multiply_float64, copy_float64, add_float64, add_products_float64, pool_float64,
     spread_float64},
};
