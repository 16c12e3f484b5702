/* What kernels and the code that launches them agree on. */
#pragma once

enum { TD_CUDA_BLOCK = 256, TD_CUDA_WARP = 32, TD_CUDA_BLOCK_WARPS = TD_CUDA_BLOCK / TD_CUDA_WARP };
