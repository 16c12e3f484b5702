#include "proto/base/shape.h"

#include "proto/base/error.h"

#include <inttypes.h>
#include <stdio.h>

static td_status rank_too_high(size_t rank) {
    return td_invalid("rank %zu is over the limit of %d", rank, TD_MAX_RANK);
}

td_status td_shape_init(td_shape *shape, size_t rank, const int64_t *dims) {
    if (rank > TD_MAX_RANK) {
        return rank_too_high(rank);
    }
    shape->rank = (int)rank;
    for (size_t axis = 0; axis < rank; axis++) {
        shape->dims[axis] = dims[axis];
    }
    return td_shape_check(shape);
}

td_status td_shape_check(const td_shape *shape) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        int64_t size = shape->dims[axis];
        if (size < 0) {
            return td_invalid("dimension %d is negative: %" PRId64, axis, size);
        }
        if (size > 0 && (__builtin_mul_overflow(count, size, &count) || count > TD_MAX_COUNT)) {
            return td_invalid("shape %s has too many elements", td_shape_text(shape).text);
        }
    }
    return TD_OK;
}

td_status td_shape_append(td_shape *shape, int64_t size) {
    if (shape->rank == TD_MAX_RANK) {
        return rank_too_high(TD_MAX_RANK + 1);
    }
    shape->dims[shape->rank++] = size;
    return TD_OK;
}

bool td_shape_equal(const td_shape *a, const td_shape *b) {
    bool equal = a->rank == b->rank;
    for (int axis = 0; equal && axis < a->rank; axis++) {
        equal = a->dims[axis] == b->dims[axis];
    }
    return equal;
}

bool td_shape_matches(const td_shape *shape, const td_shape *pattern) {
    bool matches = pattern->rank == TD_UNKNOWN_SIZE || pattern->rank == shape->rank;
    for (int axis = 0; matches && axis < pattern->rank; axis++) {
        int64_t size = pattern->dims[axis];
        matches = size == TD_UNKNOWN_SIZE || size == shape->dims[axis];
    }
    return matches;
}

td_status td_shape_broadcast(const td_shape *a, const td_shape *b, td_shape *out_shape) {
    td_shape result = a->rank >= b->rank ? *a : *b;
    const td_shape *shorter = a->rank >= b->rank ? b : a;
    int64_t *aligned = result.dims + (result.rank - shorter->rank);
    for (int axis = 0; axis < shorter->rank; axis++) {
        int64_t size = shorter->dims[axis];
        if (aligned[axis] == 1) {
            aligned[axis] = size;
        } else if (size != 1 && size != aligned[axis]) {
            return td_invalid("incompatible shapes: %s and %s do not broadcast",
                              td_shape_text(a).text, td_shape_text(b).text);
        }
    }
    *out_shape = result;
    return td_shape_check(out_shape);
}

td_status td_axis_resolve(int64_t axis, int rank, int *out_axis) {
    if (axis < -rank || axis >= rank) {
        return td_invalid("axis %" PRId64 " is outside [%d, %d)", axis, -rank, rank);
    }
    *out_axis = (int)(axis < 0 ? axis + rank : axis);
    return TD_OK;
}

td_shape_string td_shape_text(const td_shape *shape) {
    if (shape->rank == TD_UNKNOWN_SIZE) {
        return (td_shape_string){"<unknown>"};
    }
    td_shape_string string = {"["};
    char *end = string.text + 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        const char *comma = axis ? "," : "";
        int64_t size = shape->dims[axis];
        end += size == TD_UNKNOWN_SIZE ? sprintf(end, "%s?", comma)
                                       : sprintf(end, "%s%" PRId64, comma, size);
    }
    *end = ']';
    return string;
}
