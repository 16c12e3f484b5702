#include "kernels/cpu/broadcast.h"

#include <string.h>

static int64_t smaller(int64_t a, int64_t b) {
    return a < b ? a : b;
}

static void merge_axes(td_broadcast *walk, const td_shape *shape, const td_shape *result) {
    walk->rank = 0;
    int64_t stride = 1;
    for (int back = 1; back <= result->rank; back++) {
        int64_t size = result->dims[result->rank - back];
        if (size == 1) {
            continue;
        }
        bool has_axis = back <= shape->rank && shape->dims[shape->rank - back] != 1;
        if (walk->rank > 0 && has_axis == (walk->strides[walk->rank - 1] != 0)) {
            walk->dims[walk->rank - 1] *= size;
        } else {
            walk->dims[walk->rank] = size;
            walk->strides[walk->rank++] = has_axis ? stride : 0;
        }
        stride *= has_axis ? size : 1;
    }
}

void td_broadcast_init(td_broadcast *walk, const td_array *operand, const td_shape *result,
                       int64_t block) {
    merge_axes(walk, operand->shape, result);
    walk->operand = operand;
    walk->stored_size = td_dtype_size(operand->stored);
    walk->computed_size = td_dtype_size(operand->computed);
    if (walk->rank <= 1) {
        walk->layout =
            walk->rank == 0 || walk->strides[0] ? TD_OPERAND_DENSE : TD_OPERAND_REPEATING;
    } else {
        bool is_one_row = walk->rank == 2 && walk->strides[0];
        walk->layout = is_one_row && walk->dims[0] <= block / TD_SHORT_ROW_DIVISOR
                           ? TD_OPERAND_REPEATING
                           : TD_OPERAND_STRIDED;
    }
}

/* Returns the operand's offset for element `position` of the result. */
static int64_t seek(const td_broadcast *walk, int64_t position, int64_t *out_indices) {
    int64_t offset = 0;
    for (int axis = 0; axis < walk->rank; axis++) {
        out_indices[axis] = position % walk->dims[axis];
        position /= walk->dims[axis];
        offset += out_indices[axis] * walk->strides[axis];
    }
    return offset;
}

/* td_broadcast_read, for the elements as they are stored. */
static const void *gather(const td_broadcast *walk, const char *data, int64_t begin, int64_t count,
                          char *space) {
    int64_t indices[TD_MAX_RANK] = {0};
    int64_t offset = seek(walk, begin, indices);
    size_t size = walk->stored_size;
    if (walk->strides[0] && indices[0] + count <= walk->dims[0]) {
        return data + offset * size;
    }
    td_convert_loop *fill = td_loops_for_size(size)->fill;
    for (int64_t done = 0; done < count;) {
        int64_t run = smaller(walk->dims[0] - indices[0], count - done);
        if (walk->strides[0]) {
            memcpy(space + done * size, data + offset * size, run * size);
        } else {
            fill(space + done * size, data + offset * size, run);
        }
        done += run;
        offset -= indices[0] * walk->strides[0];
        indices[0] = 0;
        for (int axis = 1; axis < walk->rank; axis++) {
            offset += walk->strides[axis];
            if (++indices[axis] < walk->dims[axis]) {
                break;
            }
            offset -= walk->dims[axis] * walk->strides[axis];
            indices[axis] = 0;
        }
    }
    return space;
}

const void *td_broadcast_read(const td_broadcast *walk, int64_t begin, int64_t count, char *stage) {
    const td_array *operand = walk->operand;
    if (walk->layout == TD_OPERAND_DENSE) {
        return td_array_read(operand, begin, count, stage);
    }
    if (operand->stored == operand->computed) {
        return gather(walk, operand->data, begin, count, stage);
    }
    _Alignas(64) char gathered[TD_STAGE_SIZE(TD_BLOCK_BYTES)];
    const void *stored = gather(walk, operand->data, begin, count, gathered);
    td_convert(stage, operand->computed, stored, operand->stored, count);
    return stage;
}
