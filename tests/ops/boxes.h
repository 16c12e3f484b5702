/* Boxes in random layouts, for tests of the strided copy. */
#pragma once

#include "kernels/primitives/strided.h"

typedef struct copy_case {
    size_t element_size;
    int rank;
    int64_t dims[TD_STRIDED_MAX_RANK];
    td_layout to, from;
    int64_t to_count, from_count; /* of elements in each buffer */
} copy_case;

/* Its layouts have no data. The same ones come each time that a test runs. */
copy_case random_box(int max_rank, int max_size, int64_t max_count);
