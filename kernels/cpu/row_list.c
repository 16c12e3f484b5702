#include "kernels/cpu/row_list.h"

#include "kernels/cpu/map.h"
#include "kernels/formulas/inline.h"

#include <inttypes.h>

enum { BLOCK = 128 }; /* tuples that are widened at a time */

typedef struct reading {
    td_array indices;
    int depth;
    const int64_t *limits;
    td_leniency leniency;
    td_row_list list;
    _Atomic int64_t first_refused; /* an element of `indices`, or INT64_MAX */
} reading;

static void refuse(reading *job, int64_t element) {
    int64_t first = job->first_refused;
    while (element < first && !atomic_compare_exchange_weak(&job->first_refused, &first, element)) {
    }
}

/* Returns false at an index that is refused. */
TD_INLINE bool read_block(reading *job, int depth, int64_t begin, int64_t count) {
    int64_t space[BLOCK * TD_MAX_RANK];
    const int64_t *indices = td_array_read(&job->indices, begin * depth, count * depth, space);
    for (int64_t tuple = 0; tuple < count; tuple++) {
        int64_t row = 0;
        for (int axis = 0; axis < depth; axis++) {
            int64_t index = indices[tuple * depth + axis];
            if ((uint64_t)index < (uint64_t)job->limits[axis]) {
                row = row * job->limits[axis] + index;
            } else if (job->leniency >= (index < 0 ? TD_DROP_NEGATIVE : TD_DROP_ALL)) {
                row = TD_NO_ROW;
                break;
            } else {
                refuse(job, (begin + tuple) * depth + axis);
                return false;
            }
        }
        job->list.rows[begin + tuple] = row;
    }
    return true;
}

static void read_range(void *context, int64_t begin, int64_t end) {
    reading *job = context;
    for (bool is_sound = true; is_sound && begin < end; begin += BLOCK) {
        int64_t count = end - begin < BLOCK ? end - begin : BLOCK;
        is_sound = job->depth == 1 ? read_block(job, 1, begin, count)
                                   : read_block(job, job->depth, begin, count);
    }
}

static td_status out_of_range(const reading *job, const char *what) {
    int64_t element = job->first_refused, space;
    int64_t index = *(const int64_t *)td_array_read(&job->indices, element, 1, &space);
    int64_t limit = job->limits[element % job->depth];
    td_shape position = *job->indices.shape;
    for (int axis = position.rank - 1; axis >= 0; axis--) {
        int64_t size = position.dims[axis];
        position.dims[axis] = element % size;
        element /= size;
    }
    return td_invalid("%s%s = %" PRId64 " is not in [0, %" PRId64 ")", what,
                      position.rank ? td_shape_text(&position).text : "", index, limit);
}

static td_status read_list(td_kernel *kernel, reading *job, const char *what,
                           td_row_list *out_list) {
    job->indices.computed = TD_INT64;
    job->first_refused = INT64_MAX;
    TD_TRY(td_kernel_host_temporary(kernel, job->list.count, sizeof(int64_t), &job->list.rows));
    TD_TRY(td_kernel_for(kernel, job->list.count, TD_MAP_GRAIN, read_range, job));
    *out_list = job->list;
    return job->first_refused == INT64_MAX ? TD_OK : out_of_range(job, what);
}

td_status td_row_list_read(td_kernel *kernel, const td_value *indices, const char *what,
                           int64_t limit, td_leniency leniency, td_row_list *out_list) {
    reading job = {td_array_stored(indices), 1, &limit, leniency, {NULL, td_value_count(indices)}};
    return read_list(kernel, &job, what, out_list);
}

td_status td_row_list_read_tuples(td_kernel *kernel, const td_value *indices, int64_t count,
                                  int depth, const td_shape *shape, td_leniency leniency,
                                  td_row_list *out_list) {
    reading job = {td_array_stored(indices), depth, shape->dims, leniency, {NULL, count}};
    return read_list(kernel, &job, "indices", out_list);
}
