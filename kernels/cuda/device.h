/* Finding the GPUs. This is all that the daemon needs of the CUDA back end, and absent.c answers
 * for it in a build with no toolkit. */
#pragma once

#include "handles/host_pool.h"
#include "kernels/device.h"

/* After the first CPU. Each GPU may use `memory_fraction` of its memory. Finding none is no
 * failure: `devices->gpu_absence` then says why. `wakeup` asks for td_devices_trim_gpus. */
TD_CHECKED td_status td_devices_add_gpus(td_devices *devices, double memory_fraction,
                                         td_wakeup wakeup);

/* Returns idle memory to the driver. Returns when to call it next, or TD_NEVER. */
int64_t td_devices_trim_gpus(td_devices *devices, int64_t now);

/* What the GPUs' allocators hold beyond the buffers in use. Does not block. */
size_t td_devices_cached_gpu_bytes(td_devices *devices);

/* Once their buffers are freed. Also after a failed td_devices_add_gpus. */
void td_devices_remove_gpus(td_devices *devices);
