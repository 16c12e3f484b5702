/* Puts a checkpoint in place so that, whenever the daemon or the machine stops, its prefix names
 * the whole of either the old checkpoint or the new. Call from a kernel that may block. */
#pragma once

#include "kernels/checkpoint/index.h"

/* Moves the flushed files `shards` under the prefix, and writes the settled index. */
TD_CHECKED td_status td_checkpoint_publish(td_kernel *kernel, td_string prefix,
                                           const td_index *index, const td_path *shards);
