#include "kernels/primitives/pooling.h"

#include "kernels/cuda/launch.h"
#include "kernels/cuda/pooling_arguments.h"

TD_CUDA_MODULE(pooling);
static td_cuda_function functions[] = {{&module, "td_pooling_float32"},
                                       {&module, "td_pooling_float64"}};

td_status td_cuda_pooling(const td_kernel *kernel, const td_pooling *pooling) {
    int64_t channels = pooling->windows.channels;
    td_cuda_pooling_arguments arguments = {
        *pooling, td_cuda_image_of(&pooling->windows, td_pooling_is_backward(pooling), channels),
        td_pooling_pixels(pooling) * channels};
    td_gpu *gpu = td_gpu_of(kernel->device);
    return td_cuda_launch(gpu, &functions[pooling->is_float64],
                          td_cuda_blocks(gpu, arguments.count, TD_CUDA_BLOCK), &arguments,
                          sizeof arguments);
}
