#include "handles/snapshot/waiting_sum.h"

#include "proto/base/error.h"
#include "proto/base/small_float.h"

static void add_row(td_dtype dtype, void *to, const void *from, int64_t width) {
    for (int64_t i = 0; i < width; i++) {
        if (dtype == TD_FLOAT64) {
            ((double *)to)[i] += ((const double *)from)[i];
        } else if (dtype == TD_FLOAT32) {
            ((float *)to)[i] += ((const float *)from)[i];
        } else {
            uint16_t *half = (uint16_t *)to + i;
            *half = td_float_to_float16(td_float16_to_float(*half) +
                                        td_float16_to_float(((const uint16_t *)from)[i]));
        }
    }
}

/* `ordinal` counts the gradients from 1. There is room for all its rows. */
static void add_gradient(td_row_index *index, td_value *sum, const td_value *indices,
                         const td_value *rows, int64_t ordinal) {
    int64_t width = td_shape_span(&rows->shape, 1, rows->shape.rank);
    size_t size = (size_t)width * td_dtype_size(rows->dtype);
    for (int64_t i = 0; i < td_value_count(indices); i++) {
        int64_t number = td_value_index(indices, i);
        td_row_index_number(index, &number, 1);
        td_row_tally *tally = &index->tallies[number];
        char *to = (char *)td_value_data(sum) + (size_t)number * size;
        const char *from = (char *)td_value_data(rows) + (size_t)i * size;
        if (tally->gradient_count == 0) {
            memcpy(to, from, size);
        } else {
            add_row(rows->dtype, to, from, width);
        }
        td_row_tally_note(tally, ordinal);
    }
}

td_status td_add_up_waiting(const td_value *pairs, size_t count, td_memory *memory,
                            td_row_index *index, td_value *out_sum) {
    td_shape shape = pairs[1].shape;
    for (size_t i = 1; i < count; i++) {
        shape.dims[0] += td_value_count(&pairs[2 * i]);
    }
    TD_TRY(td_row_index_reserve(index, memory, shape.dims[0]));
    TD_TRY(td_value_init(out_sum, memory, pairs[1].dtype, &shape));
    for (size_t i = 0; i < count; i++) {
        add_gradient(index, out_sum, &pairs[2 * i], &pairs[2 * i + 1], (int64_t)i + 1);
    }
    return TD_OK;
}
