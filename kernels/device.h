/* Devices: where tensors live and kernels run. They last as long as the daemon. Any thread. */
#pragma once

#include "handles/memory.h"
#include "proto/base/error.h"

typedef struct td_pool td_pool;

/* Picks among an op's kernels. */
typedef enum td_backend { TD_BACKEND_CPU, TD_BACKEND_CUDA, TD_BACKEND_COUNT } td_backend;

enum { TD_MAX_DEVICES = 64, TD_MAX_CPU_DEVICES = 32 };

/* How every full device name starts. */
#define TD_TASK_NAME "/job:localhost/replica:0/task:0"

/* What a GPU has done since the daemon started. */
typedef struct td_device_counters {
    _Atomic uint64_t bytes_uploaded, bytes_downloaded, bytes_from_peers;
    _Atomic uint64_t launches; /* of our own kernels, and of cuBLAS */
    _Atomic uint64_t replays;  /* of CUDA graphs */
    _Atomic uint64_t fused_launches, compilations, failed_compilations; /* see fusion.h */
} td_device_counters;

typedef struct td_device {
    td_backend backend;
    const char *kind; /* "CPU" or "GPU" */
    int index;        /* among those of its kind */
    char name[64];    /* "/job:localhost/replica:0/task:0/device:CPU:0" */
    char description[128];
    td_memory memory;
    struct td_device *host; /* the CPU that runs what a GPU cannot; NULL for a CPU */
    td_memory *host_memory; /* for the arguments that an op declares `host` */
    td_pool *pool;          /* the compute threads, which all devices share */
    td_device_counters counters;
    _Atomic(const char *) fault; /* why it will never work again, or NULL */
} td_device;

/* The first is a CPU. */
typedef struct td_devices {
    td_device all[TD_MAX_DEVICES];
    atomic_int count;                /* it only grows, once the new ones are ready */
    char gpu_absence[TD_ERROR_SIZE]; /* why there is no GPU, or why one was left out; or empty */
} td_devices;

/* The devices that a session sees. */
typedef struct td_device_view {
    int limits[TD_BACKEND_COUNT]; /* of each kind, it sees those with a lower index */
    bool prefers_gpu;             /* a name that gives no kind means a GPU, if it sees one */
} td_device_view;

#define TD_EVERY_DEVICE ((td_device_view){{TD_MAX_DEVICES, TD_MAX_DEVICES}})

static inline bool td_device_is_in_view(const td_device *device, const td_device_view *view) {
    return device->index < view->limits[device->backend];
}

/* Accepts a full name or any of TensorFlow's short forms: "/cpu:1", "/device:CPU:1", "CPU:1". Of
 * several that fit, it takes the first of the preferred kind that works. */
TD_CHECKED td_status td_devices_find(td_devices *devices, const char *name,
                                     const td_device_view *view, td_device **out_device);
