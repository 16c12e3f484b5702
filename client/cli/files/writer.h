/* Writing files of tensors. Each tensor is mapped only while it is written. */
#pragma once

#include "client/cli/files/failure.h"
#include "client/cli/files/format.h"
#include "client/cli/files/output.h"
#include "client/cli/files/progress.h"

typedef struct keyed_tensor {
    const char *key;
    td_tensor *tensor;
} keyed_tensor;

typedef struct write_job {
    const char *path;
    const keyed_tensor *members;
    size_t count;
    bool compresses;     /* a .npz */
    uint64_t shard_size; /* of an index */
    progress bar;
} write_job;

/* Each leaves its files for outputs_finish. The first takes one member. */
td_status write_npy(write_job *job);
td_status write_npz(write_job *job);
td_status write_safetensors(write_job *job);
td_status write_index(write_job *job);

/* Of a tensor of numbers. */
static inline uint64_t data_size_of(const td_tensor *tensor) {
    return td_tensor_count(tensor) * td_dtype_size(td_tensor_dtype(tensor));
}
