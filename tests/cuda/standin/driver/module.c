/* Modules, their functions, and launching them. */
#include "kernels/cuda/limits.h"
#include "tests/cuda/standin/driver/grid.h"
#include "tests/cuda/standin/driver/image.h"
#include "tests/cuda/standin/driver/memory.h"
#include "tests/cuda/standin/driver/queue.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_ARGUMENT_BYTES = 4096 };

struct CUmod_st {
    td_list link;
    standin_gpu *gpu;
    void *library;
    CUfunction functions;
};

struct CUfunc_st {
    CUfunction next;
    CUmodule module;
    standin_grid grid; /* but for its size */
};

typedef struct launch {
    CUmodule module; /* so that unloading it early is noticed */
    standin_grid grid;
    alignas(16) char arguments[MOST_ARGUMENT_BYTES];
} launch;

CUresult cuModuleLoadData(CUmodule *out_module, const void *image) {
    STANDIN_CALL(NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    STANDIN_TRY(standin_check_shortage(standin_current()));
    void *library = standin_host_module_of(image);
    if (!library) {
        return standin_refuse(CUDA_ERROR_INVALID_IMAGE,
                              "the image is neither of this build nor from NVRTC in this process");
    }
    CUmodule module = standin_object_create(KIND_MODULE, sizeof *module);
    *module = (struct CUmod_st){module->link, standin_current(), library};
    *out_module = module;
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module) {
    STANDIN_CALL(NEEDS_NO_CAPTURE);
    standin_check_unused(standin_object(KIND_MODULE, module), 1, __func__);
    for (CUfunction function; (function = module->functions);) {
        module->functions = function->next;
        free(function);
    }
    standin_object_destroy(module);
    return CUDA_SUCCESS;
}

CUresult cuModuleGetFunction(CUfunction *out_function, CUmodule module, const char *name) {
    STANDIN_CALL(NEEDS_CONTEXT);
    standin_object(KIND_MODULE, module);
    char symbol[256];
    snprintf(symbol, sizeof symbol, "standin_kernel_%s", name);
    const standin_kernel *kernel = dlsym(module->library, symbol);
    if (!kernel) {
        return standin_refuse(CUDA_ERROR_NOT_FOUND, "the module has no kernel %s", name);
    }
    CUfunction function = standin_allocate(sizeof *function);
    *function = (struct CUfunc_st){module->functions,
                                   module,
                                   {kernel, dlsym(module->library, "standin_shared_start"),
                                    dlsym(module->library, "standin_shared_end")}};
    *out_function = module->functions = function;
    return CUDA_SUCCESS;
}

static bool is_loaded_here(CUfunction wanted) {
    TD_LIST_EACH (link, &standin_objects[KIND_MODULE]) {
        CUmodule module = (CUmodule)link;
        for (CUfunction function = module->functions; function; function = function->next) {
            if (function == wanted) {
                return module->gpu == standin_current();
            }
        }
    }
    return false;
}

/* Nothing can keep a kernel from the host's own pages, so look for their addresses: a word that is
 * as high as heaps and stacks are, and names a resident page, is hardly a number. */
static bool is_pageable_address(void *word) {
    uintptr_t page = (uintptr_t)word & -(uintptr_t)getpagesize();
    unsigned char residence;
    return page >> 46 && !(page >> 48) && !standin_range_find(KIND_RESERVATION, word, 1) &&
           !standin_range_find(KIND_PINNED, word, 1) && mincore((void *)page, 1, &residence) == 0 &&
           residence & 1;
}

static CUresult take_arguments(launch *work, void **extra) {
    const standin_kernel *kernel = work->grid.kernel;
    STANDIN_REQUIRE(extra && extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER &&
                        extra[2] == CU_LAUNCH_PARAM_BUFFER_SIZE && extra[4] == CU_LAUNCH_PARAM_END,
                    CUDA_ERROR_INVALID_VALUE);
    size_t size = *(size_t *)extra[3];
    if (size != kernel->size || size > sizeof work->arguments) {
        return standin_refuse(CUDA_ERROR_INVALID_VALUE, "%s takes %zu bytes, and was given %zu",
                              kernel->name, kernel->size, size);
    }
    memcpy(work->arguments, extra[1], size);
    for (size_t at = 0; at + sizeof(void *) <= size; at += sizeof(void *)) {
        void *word;
        memcpy(&word, work->arguments + at, sizeof word);
        if (is_pageable_address(word)) {
            standin_abort("%s was given the host address %p, at byte %zu of its arguments",
                          kernel->name, word, at);
        }
    }
    return CUDA_SUCCESS;
}

static void run_launch(const void *arguments) {
    const char *work = arguments; /* it is shorter than a whole launch */
    standin_run_grid((const standin_grid *)(work + offsetof(launch, grid)),
                     work + offsetof(launch, arguments));
}

CUresult cuLaunchKernel(CUfunction function, unsigned blocks, unsigned grid_y, unsigned grid_z,
                        unsigned threads, unsigned block_y, unsigned block_z, unsigned shared_size,
                        CUstream stream, void **parameters, void **extra) {
    STANDIN_CALL(NEEDS_CONTEXT);
    standin_queue *queue;
    STANDIN_TRY(standin_queue_for_work(stream, &queue));
    STANDIN_REQUIRE(is_loaded_here(function), CUDA_ERROR_INVALID_HANDLE);
    STANDIN_REQUIRE(blocks > 0 && blocks <= INT32_MAX, CUDA_ERROR_INVALID_VALUE);
    if (threads != TD_CUDA_BLOCK || grid_y != 1 || grid_z != 1 || block_y != 1 || block_z != 1 ||
        shared_size || parameters) {
        standin_abort("only the launches that kernel.cuh describes are modelled");
    }
    launch work;
    memset(&work, 0, offsetof(launch, arguments));
    work.module = function->module;
    work.grid = function->grid;
    work.grid.blocks = blocks;
    STANDIN_TRY(take_arguments(&work, extra));
    size_t size = offsetof(launch, arguments) + work.grid.kernel->size;
    return standin_enqueue(queue, standin_work_create(run_launch, &work, size, 0));
}
