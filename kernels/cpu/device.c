#include "kernels/cpu/device.h"

#include "kernels/cpu/isa.h"
#include "kernels/cpu/pool.h"

#include <assert.h>
#include <stdio.h>

void td_devices_add_cpus(td_devices *devices, int count, td_host *host, td_pool *pool) {
    assert(count <= TD_MAX_CPU_DEVICES);
    int index = 0;
    for (int i = 0; i < devices->count; i++) {
        index += devices->all[i].backend == TD_BACKEND_CPU;
    }
    for (; index < count; index++, devices->count++) {
        td_device *device = &devices->all[devices->count];
        *device = (td_device){TD_BACKEND_CPU, "CPU", index, .pool = pool};
        snprintf(device->name, sizeof device->name, TD_TASK_NAME "/device:CPU:%d", index);
        int threads = td_pool_threads(pool);
        snprintf(device->description, sizeof device->description, "%d thread%s, %s", threads,
                 threads == 1 ? "" : "s", td_isa_name(td_isa_chosen()));
        td_host_memory_init(&device->memory, host, device->name);
        device->host_memory = &device->memory;
    }
}
