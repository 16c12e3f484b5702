/* One tensor's bytes in a checkpoint's shard. Call from a kernel that may block. */
#pragma once

#include "kernels/checkpoint/index.h"

/* Appends a host value, and sets the record's offset, size and checksum. */
TD_CHECKED td_status td_elements_write(td_kernel *kernel, td_file *shard, const td_value *value,
                                       Td__BundleEntryProto *record);

/* DataLoss unless the shard has room for what the record describes, whose dtype is a stored one. */
TD_CHECKED td_status td_elements_check(const td_file *shard, const Td__BundleEntryProto *record,
                                       td_shape *out_shape);

/* Initialises a host value with the record's shape and its dtype, which is a stored one. Strings
 * point into a temporary. The caller deinitialises the value, even after a failure. */
TD_CHECKED td_status td_elements_read(td_kernel *kernel, const td_file *shard,
                                      const Td__BundleEntryProto *record, td_value *out_value);
