#include "kernels/primitives/random.h"

#include "kernels/cuda/launch.h"
#include "kernels/cuda/random_arguments.h"

TD_CUDA_MODULE(random);
static td_cuda_function draw_floats = {&module, "td_random_floats"};
static td_cuda_function draw_doubles = {&module, "td_random_doubles"};
static td_cuda_function draw_integers = {&module, "td_random_integers"};

td_status td_cuda_draw(const td_kernel *kernel, td_value *output, const td_random *random) {
    td_gpu *gpu = td_gpu_of(kernel->device);
    td_cuda_random_arguments arguments = {td_value_data(output), td_value_count(output), *random};
    td_cuda_function *function = !td_dtype_in(random->dtype, TD_FLOATS) ? &draw_integers
                                 : random->dtype == TD_FLOAT64          ? &draw_doubles
                                                                        : &draw_floats;
    int64_t per_thread = td_dtype_size(random->dtype) == sizeof(uint64_t) ? 2 : 4;
    unsigned blocks = td_cuda_blocks(gpu, arguments.count, TD_CUDA_BLOCK * per_thread);
    /* A stateful op is never at the same place in its stream twice. */
    return (kernel->op->flags & TD_OP_STATEFUL ? td_cuda_launch_alone : td_cuda_launch)(
        gpu, function, blocks, &arguments, sizeof arguments);
}
