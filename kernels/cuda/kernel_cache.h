/* The fused kernels of one GPU, by recipe. Any thread.
 *
 * A recipe is compiled the second time that it is asked for, since compiling takes longer than most
 * graphs that run once. The thread that asks does it, with no lock; others go without meanwhile. */
#pragma once

#include "kernels/cuda/launch.h"
#include "kernels/fusion.h"

/* Recipes, compiled or not. The one that was used longest ago makes way. */
enum { TD_CACHED_KERNELS = 1024 };

typedef struct td_kernel_cache td_kernel_cache;

TD_CHECKED td_status td_kernel_cache_create(td_kernel_cache **out_cache);
/* In the GPU's context, once the stream is gone. Accepts NULL. */
void td_kernel_cache_destroy(td_kernel_cache *cache, td_gpu *gpu);

/* NULL if there is no kernel for it yet, or none can be compiled. */
td_cuda_function *td_kernel_cache_acquire(td_gpu *gpu, const td_recipe *recipe);
/* Once its launch is recorded. */
void td_kernel_cache_release(td_cuda_function *function);
