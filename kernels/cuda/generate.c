#include "kernels/primitives/generate.h"

#include "kernels/cuda/generate_arguments.h"
#include "kernels/cuda/launch.h"

TD_CUDA_MODULE(generate);
static td_cuda_function write_range = {&module, "td_write_range"};
static td_cuda_function write_marks = {&module, "td_write_marks"};

td_status td_cuda_generate_range(const td_kernel *kernel, td_value *output, const td_value *start,
                                 const td_value *delta) {
    td_dtype dtype = output->dtype;
    td_cuda_range_arguments arguments = {td_value_data(output), td_value_count(output),
                                         .dtype = dtype, .is_real = td_dtype_in(dtype, TD_FLOATS)};
    if (arguments.is_real) {
        arguments.start.real = td_real_load(dtype, td_value_data(start));
        arguments.delta.real = td_real_load(dtype, td_value_data(delta));
    } else {
        arguments.start.integer = (uint64_t)td_value_index(start, 0);
        arguments.delta.integer = (uint64_t)td_value_index(delta, 0);
    }
    td_gpu *gpu = td_gpu_of(kernel->device);
    return td_cuda_launch(gpu, &write_range, td_cuda_blocks(gpu, arguments.count, TD_CUDA_BLOCK),
                          &arguments, sizeof arguments);
}

td_status td_cuda_generate_marks(td_kernel *kernel, td_value *output, int axis,
                                 const td_value *indices, const td_value *mark) {
    if (td_value_count(output) == 0) {
        return TD_OK;
    }
    td_cuda_marks_arguments arguments = {
        .output = td_value_data(output),
        .indices = td_value_data(indices),
        .count = td_value_count(indices),
        .depth = output->shape.dims[axis],
        .inner = td_divisor_of(td_shape_span(&output->shape, axis + 1, output->shape.rank)),
        .index_dtype = indices->dtype,
        .element_size = (uint32_t)td_dtype_size(output->dtype),
    };
    if (td_value_is_on_host(indices)) {
        TD_TRY(td_cuda_temporary_from(kernel, td_value_data(indices), arguments.count,
                                      td_dtype_size(indices->dtype), (void *)&arguments.indices));
    }
    if (td_value_is_on_host(mark)) {
        memcpy(arguments.host_mark, td_value_data(mark), arguments.element_size);
    } else {
        arguments.mark = td_value_data(mark);
    }
    td_gpu *gpu = td_gpu_of(kernel->device);
    return td_cuda_launch(gpu, &write_marks, td_cuda_blocks(gpu, arguments.count, TD_CUDA_BLOCK),
                          &arguments, sizeof arguments);
}
