/* Reading an operand a block at a time, as if it had the result's shape. Any thread. */
#pragma once

#include "kernels/cpu/convert.h"
#include "kernels/cpu/loops.h"

enum {
    TD_BLOCK_BYTES = 4096, /* at most; a few such blocks share the L1 cache */
    /* A row under this fraction of a block is not worth a call of its own. */
    TD_SHORT_ROW_DIVISOR = 4,
};

/* The bytes in which to lay out a block, with room for it to start anywhere in a short row. */
#define TD_STAGE_SIZE(block_bytes)                                                                 \
    ((block_bytes) + (block_bytes) / TD_SHORT_ROW_DIVISOR + TD_FILL_STEP)

typedef enum td_operand_layout {
    TD_OPERAND_DENSE,     /* it has every element */
    TD_OPERAND_REPEATING, /* a scalar or one short row, over and over: staged once for all blocks */
    TD_OPERAND_STRIDED,   /* anything else: staged for each block, unless that lies within a row */
} td_operand_layout;

/* How to find an operand's element for each of the result's. Neighbouring axes that it either has
 * both or lacks both are merged. The innermost comes first. */
typedef struct td_broadcast {
    const td_array *operand;
    td_operand_layout layout;
    size_t stored_size, computed_size;
    int rank;
    int64_t dims[TD_MAX_RANK], strides[TD_MAX_RANK];
} td_broadcast;

/* `block` is the most elements that will be read at once. */
void td_broadcast_init(td_broadcast *walk, const td_array *operand, const td_shape *result,
                       int64_t block);

/* The operand's computed elements for [begin, begin + count) of the result: in place if they are
 * dense there, or else laid out in `stage`. */
const void *td_broadcast_read(const td_broadcast *walk, int64_t begin, int64_t count, char *stage);

/* After how many elements a repeating operand starts again. */
static inline int64_t td_broadcast_period(const td_broadcast *walk) {
    return walk->strides[0] ? walk->dims[0] : 1;
}

/* A run of elements in the computed dtype: in place, or else converted into `space`. */
static inline const void *td_array_read(const td_array *array, int64_t offset, int64_t count,
                                        void *space) {
    const char *stored = (const char *)array->data + offset * td_dtype_size(array->stored);
    if (array->stored == array->computed) {
        return stored;
    }
    td_convert(space, array->computed, stored, array->stored, count);
    return space;
}
