/* A checkpoint, which TensorFlow calls a tensor bundle: PREFIX.index says where each tensor lies in
 * the shards, PREFIX.data-00000-of-0000N. Call from a kernel that may block; what an index points
 * to lasts until the op ends. */
#pragma once

#include "kernels/files/root.h"
#include "kernels/kernel.h"
#include "proto/checkpoint.pb-c.h"

enum { TD_MAX_SHARDS = 4096 };

typedef struct td_index_entry {
    td_string key;
    Td__BundleEntryProto *record;
} td_index_entry;

typedef struct td_index {
    td_index_entry *entries;
    size_t count;
    int shard_count;
} td_index;

TD_CHECKED td_status td_index_path(td_string prefix, td_path *out_path);
TD_CHECKED td_status td_shard_path(td_string prefix, int shard, int count, td_path *out_path);

TD_CHECKED td_status td_index_read(td_kernel *kernel, td_string prefix, td_index *out_index);

/* Sorts the entries, and joins those that list slices of one tensor. Other repeats are errors. */
TD_CHECKED td_status td_index_settle(td_kernel *kernel, td_index *index);

/* In an index that was read or settled. NULL if there is none. */
const Td__BundleEntryProto *td_index_find(const td_index *index, td_string key);

/* Replaces PREFIX.index at once, with a settled index. */
TD_CHECKED td_status td_index_write(td_kernel *kernel, td_string prefix, const td_index *index);

/* DataLoss unless the record has a whole shape. */
TD_CHECKED td_status td_record_shape(const Td__BundleEntryProto *record, td_shape *out_shape);

/* For "%.*s" in a message. */
#define TD_KEY_TEXT(key) (int)((key).size < 200 ? (key).size : 200), (key).size ? (key).data : ""
