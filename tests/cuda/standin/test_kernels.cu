/* Kernels for the stand-in's own test, which gives them to NVRTC. Most are wrong on purpose. */
struct test_arguments {
    int *data;
};

#ifndef TD_CUDA_KERNEL
#define TD_CUDA_KERNEL(name, structure) extern "C" __global__ void name(const structure arguments)
#endif

TD_CUDA_KERNEL(increment, test_arguments) {
    arguments.data[blockIdx.x * 256 + threadIdx.x]++;
}

/* Each block sums its threads' numbers, and counts the odd ones in a warp. */
TD_CUDA_KERNEL(sum, test_arguments) {
    __shared__ int of_warps[8];
    int total = threadIdx.x;
    for (int distance = 16; distance > 0; distance /= 2) {
        total += __shfl_down_sync(~0U, total, distance);
    }
    if (threadIdx.x % 32 == 0) {
        of_warps[threadIdx.x / 32] = total;
    }
    __syncthreads();
    if (threadIdx.x < 32) {
        total = threadIdx.x < 8 ? of_warps[threadIdx.x] : 0;
        for (int distance = 16; distance > 0; distance /= 2) {
            total += __shfl_xor_sync(~0U, total, distance);
        }
        arguments.data[2 * blockIdx.x] = total;
        arguments.data[2 * blockIdx.x + 1] = __popc(__ballot_sync(~0U, threadIdx.x % 2));
    }
}

TD_CUDA_KERNEL(lack_a_barrier, test_arguments) {
    __shared__ int value;
    if (threadIdx.x == 0) {
        value = 7;
    }
    arguments.data[blockIdx.x * 256 + threadIdx.x] = *(volatile int *)&value;
    __syncthreads();
}

TD_CUDA_KERNEL(leave_early, test_arguments) {
    if (threadIdx.x != 5) {
        __syncthreads();
    }
}

TD_CUDA_KERNEL(split_a_warp, test_arguments) {
    if (threadIdx.x % 2) {
        __syncthreads();
    } else {
        arguments.data[0] = __shfl_sync(~0U, 1, 0);
    }
}

TD_CUDA_KERNEL(misalign, test_arguments) {
    uint4 pack = *(uint4 *)(arguments.data + 1);
    *(uint4 *)(arguments.data + 8) = pack;
}

TD_CUDA_KERNEL(overrun, test_arguments) {
    arguments.data[-1] = 0;
}
