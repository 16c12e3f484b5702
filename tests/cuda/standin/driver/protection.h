/* Keeps device memory from all but the work of the GPUs that have access to it.
 *
 * Addresses hide in kernels' arguments and in device memory, so they cannot be translated. Instead
 * mappings with the same access share a protection key, which only the thread that runs work
 * unlocks. Without keys, mappings are opened with mprotect, and so to every thread, while it runs.
 */
#pragma once

#include "tests/cuda/standin/driver/memory.h"

/* Called once. It also has a fault on device memory, or in a kernel, explain itself. */
void standin_protection_init(void);

/* Applies the mapping's access. */
void standin_protect(standin_mapping *mapping);

/* These go around a piece of work, on its thread. */
void standin_open_memory(const standin_gpu *gpu);
void standin_close_memory(void);
