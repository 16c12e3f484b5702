/* The CUDA back end of a build with no toolkit. */
#include "kernels/cuda/device.h"

#include <stdio.h>

td_status td_devices_add_gpus(td_devices *devices, td_gpu_options options) {
    (void)options;
    snprintf(devices->gpu_absence, sizeof devices->gpu_absence,
             "this tensord was built without CUDA; put nvcc on the PATH and build it again");
    return TD_OK;
}

int64_t td_devices_trim_gpus(td_devices *devices, int64_t now) {
    (void)devices;
    (void)now;
    return TD_NEVER;
}

size_t td_devices_cached_gpu_bytes(td_devices *devices) {
    (void)devices;
    return 0;
}

void td_devices_remove_gpus(td_devices *devices) {
    (void)devices;
}
