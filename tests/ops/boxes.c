#include "tests/ops/boxes.h"

#include <stdlib.h>

static unsigned short seed[3];

static int random_below(int limit) {
    return (int)(nrand48(seed) % limit);
}

/* Mostly dense and in order, with some axes swapped, spaced out, reversed or repeated. Returns how
 * many elements the buffer needs. */
static int64_t random_layout(const copy_case *box, td_layout *layout, bool may_repeat) {
    int order[TD_STRIDED_MAX_RANK];
    for (int axis = 0; axis < box->rank; axis++) {
        int other = random_below(4) ? axis : random_below(axis + 1);
        order[axis] = axis;
        order[axis] = order[other];
        order[other] = axis;
    }
    int64_t extent = 1;
    for (int position = box->rank - 1; position >= 0; position--) {
        int axis = order[position], choice = random_below(8);
        int64_t stride = choice == 0 ? extent + 1 : choice <= 2 && may_repeat ? 0 : extent;
        layout->strides[axis] = choice == 3 ? -stride : stride;
        layout->offset += choice == 3 ? stride * (box->dims[axis] - 1) : 0;
        extent += stride * (box->dims[axis] - 1);
    }
    return extent;
}

copy_case random_box(int max_rank, int max_size, int64_t max_count) {
    copy_case box = {(size_t)1 << random_below(5), random_below(max_rank + 1)};
    int64_t count = 1;
    for (int axis = 0; axis < box.rank; axis++) {
        int64_t size = 1 + random_below(random_below(3) ? max_size : 4);
        box.dims[axis] = size < max_count / count ? size : max_count / count;
        count *= box.dims[axis];
    }
    box.to_count = random_layout(&box, &box.to, false);
    box.from_count = random_layout(&box, &box.from, true);
    return box;
}
