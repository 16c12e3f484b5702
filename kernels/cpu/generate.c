#include "kernels/primitives/generate.h"

/* Tens of microseconds of these scalar loops. */
enum { GRAIN = 16 << 10 };

double td_real_load(td_dtype dtype, const void *element) {
    switch (dtype) {
    case TD_FLOAT16:
        return td_float16_to_float(*(const uint16_t *)element);
    case TD_BFLOAT16:
        return td_bfloat16_to_float(*(const uint16_t *)element);
    case TD_FLOAT32:
        return *(const float *)element;
    default:
        return *(const double *)element;
    }
}

typedef struct range_work {
    td_value *output;
    const td_value *start, *delta;
} range_work;

static void write_reals(void *context, int64_t begin, int64_t end) {
    const range_work *work = context;
    td_dtype dtype = work->output->dtype;
    void *elements = td_value_data(work->output);
    double start = td_real_load(dtype, td_value_data(work->start));
    double delta = td_real_load(dtype, td_value_data(work->delta));
    for (int64_t index = begin; index < end; index++) {
        td_range_real(dtype, elements, index, start, delta);
    }
}

static void write_integers(void *context, int64_t begin, int64_t end) {
    const range_work *work = context;
    td_dtype dtype = work->output->dtype;
    void *elements = td_value_data(work->output);
    uint64_t start = (uint64_t)td_value_index(work->start, 0);
    uint64_t delta = (uint64_t)td_value_index(work->delta, 0);
    for (int64_t index = begin; index < end; index++) {
        td_range_integer(dtype, elements, index, start, delta);
    }
}

td_status td_cpu_generate_range(const td_kernel *kernel, td_value *output, const td_value *start,
                                const td_value *delta) {
    range_work work = {output, start, delta};
    return td_kernel_for(kernel, td_value_count(output), GRAIN,
                         td_dtype_in(output->dtype, TD_FLOATS) ? write_reals : write_integers,
                         &work);
}

/* The output is seen as [outer, depth, inner], and the indices as [outer, inner]. */
typedef struct marks_work {
    char *output;
    const td_value *indices;
    const void *element;
    size_t element_size;
    int64_t depth, inner;
} marks_work;

static int64_t load_index(const td_value *indices, int64_t position) {
    switch (indices->dtype) {
    case TD_INT8:
        return ((const int8_t *)td_value_data(indices))[position];
    case TD_UINT8:
        return ((const uint8_t *)td_value_data(indices))[position];
    default:
        return td_value_index(indices, position);
    }
}

static void write_marks(void *context, int64_t begin, int64_t end) {
    const marks_work *work = context;
    int64_t outer = begin / work->inner, inner = begin % work->inner;
    for (int64_t position = begin; position < end; position++) {
        int64_t index = load_index(work->indices, position);
        if (index >= 0 && index < work->depth) {
            size_t target = (size_t)((outer * work->depth + index) * work->inner + inner);
            memcpy(work->output + target * work->element_size, work->element, work->element_size);
        }
        if (++inner == work->inner) {
            inner = 0;
            outer++;
        }
    }
}

td_status td_cpu_generate_marks(td_kernel *kernel, td_value *output, int axis,
                                const td_value *indices, const td_value *mark) {
    marks_work work = {
        .output = td_value_data(output),
        .indices = indices,
        .element = td_value_data(mark),
        .element_size = td_dtype_size(output->dtype),
        .depth = output->shape.dims[axis],
        .inner = td_shape_span(&output->shape, axis + 1, output->shape.rank),
    };
    int64_t count = work.depth ? td_value_count(indices) : 0;
    return td_kernel_for(kernel, count, GRAIN, write_marks, &work);
}
