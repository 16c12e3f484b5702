/* Two passes over chunks of the input: one counts, so that the other knows where each chunk's rows
 * start. Both are split over the pool. */
#include "kernels/cpu/nonzero.h"

#include "kernels/cpu/convert.h"

#include <string.h>

enum { CHUNK = 4096, GRAIN_CHUNKS = 16 };

typedef struct search {
    const td_value *input;
    int64_t *rows; /* for each chunk: first how many it has, then where they start */
    int64_t *coordinates;
} search;

/* Sets a byte to 0 or 1 for each element of a chunk, and to 0 past the end of the input. */
static void mark_chunk(const td_value *input, int64_t chunk, uint8_t out_marks[CHUNK]) {
    int64_t start = chunk * CHUNK, left = td_value_count(input) - start;
    int64_t count = left < CHUNK ? left : CHUNK;
    const char *elements = (char *)td_value_data(input) + start * td_dtype_size(input->dtype);
    memset(out_marks + count, 0, (size_t)(CHUNK - count));
    if (!td_dtype_in(input->dtype, TD_COMPLEXES)) {
        /* A client's bools may be any bytes. */
        td_dtype dtype = input->dtype == TD_BOOL ? TD_UINT8 : input->dtype;
        td_convert(out_marks, TD_BOOL, elements, dtype, count);
        return;
    }
    uint8_t parts[2 * CHUNK];
    td_convert(parts, TD_BOOL, elements, input->dtype == TD_COMPLEX64 ? TD_FLOAT32 : TD_FLOAT64,
               2 * count);
    for (int64_t i = 0; i < count; i++) {
        out_marks[i] = parts[2 * i] | parts[2 * i + 1];
    }
}

static uint64_t eight_marks(const uint8_t *marks) {
    uint64_t word;
    memcpy(&word, marks, sizeof word);
    return word;
}

static void count_chunks(void *context, int64_t begin, int64_t end) {
    const search *work = context;
    uint8_t marks[CHUNK];
    for (int64_t chunk = begin; chunk < end; chunk++) {
        mark_chunk(work->input, chunk, marks);
        uint64_t count = 0;
        for (int i = 0; i < CHUNK; i += 8) {
            /* The product's top byte is the sum of the eight. */
            count += eight_marks(marks + i) * 0x0101010101010101 >> 56;
        }
        work->rows[chunk] = (int64_t)count;
    }
}

/* Returns how many. It branches only on runs of zeros, since single marks are unpredictable. */
static int list_marks(const uint8_t marks[CHUNK], uint16_t out_places[CHUNK]) {
    int count = 0;
    for (int word = 0; word < CHUNK; word += 8) {
        if (eight_marks(marks + word) == 0) {
            continue;
        }
        for (int place = word; place < word + 8; place++) {
            out_places[count] = (uint16_t)place;
            count += marks[place];
        }
    }
    return count;
}

/* Moves on by some elements, dividing only where an axis wraps around. */
static void advance(int64_t *position, const td_shape *shape, int64_t distance) {
    int axis = shape->rank - 1;
    for (position[axis] += distance; axis > 0 && position[axis] >= shape->dims[axis]; axis--) {
        position[axis - 1] += position[axis] / shape->dims[axis];
        position[axis] %= shape->dims[axis];
    }
}

static void write_chunks(void *context, int64_t begin, int64_t end) {
    const search *work = context;
    const td_shape shape = work->input->shape;
    int64_t *row = work->coordinates + work->rows[begin] * shape.rank;
    int64_t position[TD_MAX_RANK] = {0}, reached = 0;
    uint8_t marks[CHUNK];
    uint16_t places[CHUNK];
    for (int64_t chunk = begin; chunk < end; chunk++) {
        mark_chunk(work->input, chunk, marks);
        int count = list_marks(marks, places);
        for (int i = 0; i < count; i++) {
            int64_t index = chunk * CHUNK + places[i];
            advance(position, &shape, index - reached);
            reached = index;
            for (int axis = 0; axis < shape.rank; axis++) {
                *row++ = position[axis];
            }
        }
    }
}

td_status td_list_nonzero(td_kernel *kernel, const td_value *input, int output) {
    int64_t chunks = (td_value_count(input) + CHUNK - 1) / CHUNK, total = 0;
    search work = {input};
    TD_TRY(td_kernel_temporary(kernel, chunks, sizeof *work.rows, &work.rows));
    TD_TRY(td_kernel_for(kernel, chunks, GRAIN_CHUNKS, count_chunks, &work));
    for (int64_t chunk = 0; chunk < chunks; chunk++) {
        int64_t count = work.rows[chunk];
        work.rows[chunk] = total;
        total += count;
    }
    TD_TRY(td_kernel_allocate(kernel, output, &(td_shape){2, {total, input->shape.rank}}));
    work.coordinates = td_value_data(&kernel->outputs[output]);
    return total == 0 ? TD_OK : td_kernel_for(kernel, chunks, GRAIN_CHUNKS, write_chunks, &work);
}
