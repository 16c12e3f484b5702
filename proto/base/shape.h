/* Shapes. Data is always dense and row-major, so a shape says all there is about layout. */
#pragma once

#include "proto/base/dtype.h"

enum {
    TD_UNKNOWN_SIZE = -1, /* as a rank or a dimension, in a pattern that shapes are matched to */
};

/* No tensor has more elements, so a count times any element size cannot overflow. */
#define TD_MAX_COUNT ((int64_t)1 << 56)

typedef struct td_shape {
    int rank;
    int64_t dims[TD_MAX_RANK];
} td_shape;

/* Copies a shape that came from outside, checking it as td_shape_check does. */
TD_CHECKED td_status td_shape_init(td_shape *shape, size_t rank, const int64_t *dims);

/* Refuses a negative dimension, and dimensions whose product, zeros aside, is over TD_MAX_COUNT.
 * After it, no product of the shape's dimensions overflows. */
TD_CHECKED td_status td_shape_check(const td_shape *shape);

/* Adds a last dimension, or fails at TD_MAX_RANK. */
TD_CHECKED td_status td_shape_append(td_shape *shape, int64_t size);

/* The product of dimensions [begin, end) of a checked shape. */
static inline int64_t td_shape_span(const td_shape *shape, int begin, int end) {
    int64_t count = 1;
    for (int axis = begin; axis < end; axis++) {
        count *= shape->dims[axis];
    }
    return count;
}

static inline int64_t td_shape_count(const td_shape *shape) {
    return td_shape_span(shape, 0, shape->rank);
}

bool td_shape_equal(const td_shape *a, const td_shape *b);
bool td_shape_matches(const td_shape *shape, const td_shape *pattern);

/* NumPy's broadcasting. `out_shape` may be one of the operands. */
TD_CHECKED td_status td_shape_broadcast(const td_shape *a, const td_shape *b, td_shape *out_shape);

/* Turns an axis in [-rank, rank) into one in [0, rank). */
TD_CHECKED td_status td_axis_resolve(int64_t axis, int rank, int *out_axis);

typedef struct td_shape_string {
    char text[TD_MAX_RANK * 21 + 3];
} td_shape_string;

/* "[10,784]", "[?,784]" or "<unknown>". By value, for argument lists: td_shape_text(s).text. */
td_shape_string td_shape_text(const td_shape *shape);
