#include "tests/cuda/standin/driver/context.h"

#include "tests/cuda/standin/driver/graph.h"
#include "tests/cuda/standin/driver/queue.h"

enum { DEEPEST_STACK = 16 };

static _Thread_local standin_gpu *stack[DEEPEST_STACK];
static _Thread_local int depth;
static int all_references;

standin_gpu *standin_current(void) {
    return depth ? stack[depth - 1] : NULL;
}

CUresult standin_check_context(const char *function) {
    const standin_gpu *gpu = standin_current();
    if (!gpu) {
        return standin_refuse(CUDA_ERROR_INVALID_CONTEXT, "%s with no current context", function);
    }
    if (gpu->references == 0) {
        return standin_refuse(CUDA_ERROR_CONTEXT_IS_DESTROYED, "%s in a released context",
                              function);
    }
    return gpu->fault;
}

CUresult standin_current_context(CUcontext *out_context) {
    STANDIN_CALL(NEEDS_CONTEXT);
    *out_context = standin_current();
    return CUDA_SUCCESS;
}

bool standin_is_short_of_memory(void) {
    return standin_check_shortage(standin_current()) != CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *out_context, CUdevice device) {
    STANDIN_CALL(0);
    standin_gpu *gpu = standin_gpu_at(device);
    STANDIN_REQUIRE(gpu, CUDA_ERROR_INVALID_DEVICE);
    STANDIN_TRY(gpu->references ? CUDA_SUCCESS : standin_check_shortage(gpu));
    gpu->references++;
    all_references++;
    *out_context = gpu;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    STANDIN_CALL(0);
    standin_gpu *gpu = standin_gpu_at(device);
    STANDIN_REQUIRE(gpu, CUDA_ERROR_INVALID_DEVICE);
    STANDIN_REQUIRE(gpu->references > 0, CUDA_ERROR_INVALID_CONTEXT);
    if (--gpu->references == 0) {
        standin_discard_work(gpu);
    }
    if (--all_references == 0) {
        standin_check_leaks();
    }
    return CUDA_SUCCESS;
}

static CUresult push(CUcontext context) {
    STANDIN_REQUIRE(context && context == standin_gpu_at(context->ordinal),
                    CUDA_ERROR_INVALID_CONTEXT);
    if (depth == DEEPEST_STACK) {
        standin_abort("contexts are pushed and never popped");
    }
    stack[depth++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
    STANDIN_CALL(0);
    depth -= depth > 0;
    return context ? push(context) : CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    STANDIN_CALL(0);
    return push(context);
}

CUresult cuCtxPopCurrent(CUcontext *out_context) {
    STANDIN_CALL(0);
    STANDIN_REQUIRE(depth > 0, CUDA_ERROR_INVALID_CONTEXT);
    depth--;
    if (out_context) {
        *out_context = stack[depth];
    }
    return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
    STANDIN_CALL(NEEDS_CONTEXT | NEEDS_NO_CAPTURE);
    standin_gpu *gpu = standin_current();
    TD_LIST_EACH (link, &standin_queues) {
        standin_queue *queue = (standin_queue *)link;
        if (queue->gpu == gpu) {
            STANDIN_TRY(standin_forbid_capture(queue, __func__));
            STANDIN_TRY(standin_wait(standin_end_of(queue)));
        }
    }
    return CUDA_SUCCESS;
}
