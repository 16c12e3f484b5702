/* The daemon's GPU memory in this process. cuda/ implements this, and loads the driver only when
 * one of these is first called. Any thread. */
#pragma once

#include "client/lib/arguments.h"
#include "proto/tensord.pb-c.h"
#include "proto/uuid.h"

#include <tensord/tensor.h>

typedef enum td_gpu_access {
    TD_GPU_READ,
    TD_GPU_FILL,  /* for td_gpu_range_fill alone: its address never leaves the library */
    TD_GPU_WRITE, /* through a mapping of its own, until td_gpu_range_seal */
} td_gpu_access;

/* A region of a chunk, mapped. Zeroed is none. */
typedef struct td_gpu_range {
    struct td_import *import;
    td_gpu_access access;
    int gpu; /* its ordinal in this process */
    size_t offset;
    void *data;
    bool is_filling; /* copies may be pending on `stream` */
    void *stream;
} td_gpu_range;

/* Fails, and says why, unless this process can use CUDA. */
TD_CHECKED td_status td_gpu_check_usable(void);

/* Finds the GPU that an array of this process's lies on. */
TD_CHECKED td_status td_gpu_identify(const void *data, uint8_t out_uuid[TD_UUID_SIZE]);

/* Copies a device array of that GPU, which is not empty, to dense host memory. */
TD_CHECKED td_status td_gpu_download(const uint8_t uuid[TD_UUID_SIZE], void *to,
                                     const td_layout *layout, td_input array);

/* The region lies within its chunk. `descriptor` is borrowed, and may be -1 if another range has
 * the chunk. */
TD_CHECKED td_status td_gpu_range_init(td_gpu_range *range, uint64_t daemon_id,
                                       const Td__Region *region, int descriptor,
                                       td_gpu_access access);

/* Waits for the work that could be using the range. False if it could not, and so the bytes must
 * not be given back. Leaves this thread's error message alone. */
TD_CHECKED bool td_gpu_range_deinit(td_gpu_range *range);

/* Starts to copy a device array, which is not empty, in the order of its stream. */
TD_CHECKED td_status td_gpu_range_fill(td_gpu_range *range, const td_layout *layout,
                                       td_input array);

/* Waits for what was written to the range, and ends the writing. */
TD_CHECKED td_status td_gpu_range_seal(td_gpu_range *range);
