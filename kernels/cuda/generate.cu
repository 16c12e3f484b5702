/* Ranges, and the marks of OneHot. */
#include "kernels/cuda/generate_arguments.h"
#include "kernels/cuda/words.cuh"
#include "kernels/formulas/range.h"

TD_CUDA_KERNEL(td_write_range, td_cuda_range_arguments) {
    for (int64_t index = td_thread_index(); index < arguments.count; index += td_thread_count()) {
        if (arguments.is_real) {
            td_range_real(arguments.dtype, arguments.output, index, arguments.start.real,
                          arguments.delta.real);
        } else {
            td_range_integer(arguments.dtype, arguments.output, index, arguments.start.integer,
                             arguments.delta.integer);
        }
    }
}

TD_DEVICE int64_t load_index(const td_cuda_marks_arguments &arguments, int64_t position) {
    switch (arguments.index_dtype) {
    case TD_INT8:
        return td_load<int8_t>(arguments.indices, position);
    case TD_UINT8:
        return td_load<uint8_t>(arguments.indices, position);
    case TD_INT32:
        return td_load<int32_t>(arguments.indices, position);
    default:
        return td_load<int64_t>(arguments.indices, position);
    }
}

template <typename Word> TD_DEVICE void write_marks(const td_cuda_marks_arguments &arguments) {
    Word mark;
    if (arguments.mark) {
        mark = *(const Word *)arguments.mark;
    } else {
        memcpy(&mark, arguments.host_mark, sizeof mark);
    }
    int64_t depth = arguments.depth, inner = arguments.inner.value;
    for (int64_t at = td_thread_index(); at < arguments.count; at += td_thread_count()) {
        int64_t index = load_index(arguments, at), outer = td_divide(at, arguments.inner);
        if (index >= 0 && index < depth) {
            ((Word *)arguments.output)[(outer * depth + index) * inner + at - outer * inner] = mark;
        }
    }
}

TD_CUDA_SIZED_KERNEL(td_write_marks, td_cuda_marks_arguments, 2) {
    td_with_word(arguments.element_size,
                 [&](auto word) { write_marks<decltype(word)>(arguments); });
}
