#include "kernels/primitives/axes.h"

void td_axes_merge(td_shape *shape, td_axes axes) {
    int first = -1;
    for (int axis = 0; axis < shape->rank; axis++) {
        if (!(axes >> axis & 1)) {
            first = shape->dims[axis] == 1 ? first : -1;
        } else if (first < 0) {
            first = axis;
        } else {
            shape->dims[first] *= shape->dims[axis];
            shape->dims[axis] = 1;
        }
    }
}

int td_axes_longest(const td_shape *shape, td_axes axes) {
    int longest = __builtin_ctz(axes);
    for (int axis = longest + 1; axis < shape->rank; axis++) {
        if (axes >> axis & 1 && shape->dims[axis] > shape->dims[longest]) {
            longest = axis;
        }
    }
    return longest;
}

int64_t td_axes_count_results(const td_shape *shape, td_axes axes) {
    int64_t count = 1;
    for (int axis = 0; axis < shape->rank; axis++) {
        count *= axes >> axis & 1 ? 1 : shape->dims[axis];
    }
    return count;
}
