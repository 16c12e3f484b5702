/* What the stand-in libcuda offers the stand-ins for cuBLAS and NVRTC. Any thread. */
#pragma once

#include <cuda.h>
#include <stdbool.h>

#pragma GCC visibility push(default)

/* For misuse that hardware would not report. */
_Noreturn void standin_abort(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Prints why a call fails, and returns `result`. */
int standin_refuse(int result, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Zeroed memory. It aborts if there is none. */
void *standin_allocate(size_t size);

/* Fails if the thread has no context, or one that has failed. */
CUresult standin_current_context(CUcontext *out_context);

/* Whether a test has asked for a shortage on the current context's GPU. */
bool standin_is_short_of_memory(void);

/* Whether the current context's GPU may use all of these bytes. */
bool standin_can_access(const void *address, size_t size, bool writes);

/* Queues or captures a call of `run` on a copy of `arguments`. It may touch device memory. */
typedef void standin_runner(const void *arguments);
CUresult standin_submit(CUstream stream, standin_runner *run, const void *arguments, size_t size);

/* From now on, loading an image with these bytes gives the kernels of the host module at `path`. */
void standin_register_image(const void *image, size_t size, const char *path);

#pragma GCC visibility pop
