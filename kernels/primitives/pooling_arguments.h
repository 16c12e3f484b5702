/* One pass of a pooling. For C and for kernels. */
#pragma once

#include "kernels/primitives/windows.h"

typedef enum td_pooling_kind {
    /* From the input to the output. */
    TD_POOLING_MEAN,    /* of the taps that lie in the image */
    TD_POOLING_MAXIMUM, /* NaN if any is */
    TD_POOLING_LOCATE,  /* sets the choices: where each maximum first occurs */
    TD_POOLING_PICK,    /* the chosen elements */
    /* From the output to the input: the gradients of MEAN and of PICK. */
    TD_POOLING_SHARE,
    TD_POOLING_RETURN,
} td_pooling_kind;

/* Windows have no dilation. Neither the source nor the result is empty. */
typedef struct td_pooling {
    td_windows windows;
    const void *source;
    void *result;
    int32_t *choices; /* for each element of the output, a pixel of its image */
    td_pooling_kind kind;
    uint32_t is_float64; /* or else float32 */
} td_pooling;

TD_INLINE bool td_pooling_is_backward(const td_pooling *pooling) {
    return pooling->kind >= TD_POOLING_SHARE;
}

/* Of the result, or of the choices that LOCATE sets. */
TD_INLINE int64_t td_pooling_pixels(const td_pooling *pooling) {
    return td_pooling_is_backward(pooling) ? td_input_pixels(&pooling->windows)
                                           : td_output_pixels(&pooling->windows);
}
