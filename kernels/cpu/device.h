/* CPU devices. Several are only logical: they share cores and memory, but a tensor is on one. */
#pragma once

#include "handles/host_memory.h"
#include "kernels/device.h"

/* Adds CPU devices until there are `count`, at most TD_MAX_CPU_DEVICES. One thread at a time. */
void td_devices_add_cpus(td_devices *devices, int count, td_host *host, td_pool *pool);
