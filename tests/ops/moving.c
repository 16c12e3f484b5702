#include "tests/ops/moving.h"

#include <stdlib.h>

const td_dtype moved_dtypes[] = {TD_UINT8,      TD_BFLOAT16, TD_FLOAT32, TD_INT64,
                                 TD_COMPLEX128, TD_STRING,   TD_NO_DTYPE};

static char *allocate_elements(td_dtype dtype, const td_shape *shape) {
    char *elements = calloc((size_t)td_shape_count(shape) + 1, td_dtype_size(dtype));
    ck_assert_ptr_nonnull(elements);
    return elements;
}

td_value *distinct(td_dtype dtype, td_shape shape) {
    static const char text[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";
    static unsigned short seed[3];
    char *elements = allocate_elements(dtype, &shape);
    size_t count = (size_t)td_shape_count(&shape);
    if (dtype == TD_STRING) {
        for (size_t index = 0; index < count; index++) {
            ((td_string *)elements)[index] =
                (td_string){text + nrand48(seed) % 31, (size_t)(1 + nrand48(seed) % 31)};
        }
    } else {
        for (size_t byte = 0; byte < count * td_dtype_size(dtype); byte++) {
            elements[byte] = (char)(1 + nrand48(seed) % 127);
        }
    }
    td_value *value = tensor_from(dtype, shape, elements);
    free(elements);
    return value;
}

td_value *picked_from(const td_value *source, td_shape shape, const int64_t *positions) {
    char *elements = allocate_elements(source->dtype, &shape);
    int64_t size = (int64_t)td_dtype_size(source->dtype), count = td_shape_count(&shape);
    for (int64_t index = 0; index < count; index++) {
        if (positions[index] >= 0) {
            memcpy(elements + index * size, (char *)td_value_data(source) + positions[index] * size,
                   (size_t)size);
        }
    }
    td_value *value = tensor_from(source->dtype, shape, elements);
    free(elements);
    return value;
}

void assert_view(const td_value *result, const td_value *source, td_shape shape) {
    ck_assert_int_eq(result->dtype, source->dtype);
    ck_assert_msg(td_shape_equal(&result->shape, &shape), "the shape is %s, not %s",
                  td_shape_text(&result->shape).text, td_shape_text(&shape).text);
    ck_assert_ptr_eq(result->buffer, source->buffer);
}
