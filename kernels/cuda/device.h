/* Finding the GPUs. This is all that the daemon needs of the CUDA back end, and absent.c answers
 * for it in a build with no toolkit. */
#pragma once

#include "handles/host_pool.h"
#include "kernels/device.h"

typedef struct td_gpu_options {
    double memory_fraction; /* that each GPU may use of its memory */
    td_wakeup wakeup;       /* asks for td_devices_trim_gpus */
    /* Told once of each trouble that lasts, on any thread. The cause is td_error_message. */
    void (*warn)(const td_device *device, const char *trouble);
} td_gpu_options;

/* After the first CPU. Finding none is no failure: `devices->gpu_absence` then says why. */
TD_CHECKED td_status td_devices_add_gpus(td_devices *devices, td_gpu_options options);

/* Returns idle memory to the driver. Returns when to call it next, or TD_NEVER. */
int64_t td_devices_trim_gpus(td_devices *devices, int64_t now);

/* What the GPUs' allocators hold beyond the buffers in use. Does not block. */
size_t td_devices_cached_gpu_bytes(td_devices *devices);

/* Once their buffers are freed. Also after a failed td_devices_add_gpus. */
void td_devices_remove_gpus(td_devices *devices);
