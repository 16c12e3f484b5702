/* Every kind of dataset. Each takes the arguments of its op in kernels/ops/dataset.c, and reads the
 * first of that op's attributes. */
#pragma once

#include "kernels/data/cursor.h"

/* source.c */
extern const td_stage td_tensors_stage, td_slices_stage, td_range_stage, td_unbatch_stage;

/* file.c */
extern const td_stage td_lines_stage, td_tfrecords_stage, td_fixed_length_stage;

/* sequence.c */
extern const td_stage td_repeat_stage, td_take_stage, td_skip_stage, td_shard_stage,
    td_ignore_errors_stage;

/* combine.c */
extern const td_stage td_zip_stage, td_concatenate_stage;

/* apply.c */
extern const td_stage td_map_stage, td_scan_stage, td_filter_stage, td_take_while_stage;
/* What a map makes of one element: NULL if its function has ended the sequence. */
TD_CHECKED td_status td_map_apply(const td_site *site, const td_dataset *dataset, td_effort *effort,
                                  const td_buffer *argument, td_buffer **out_element);

/* interleave.c */
extern const td_stage td_flat_map_stage, td_interleave_stage, td_parallel_interleave_stage;

/* shuffle.c */
extern const td_stage td_shuffle_stage;

/* batch.c */
extern const td_stage td_batch_stage, td_padded_batch_stage;

/* cache.c */
extern const td_stage td_cache_stage;
/* A dataset of these elements, which it takes on success. */
TD_CHECKED td_status td_dataset_of(const td_device *device, td_ring *elements, td_value *out_value);

/* window.c */
extern const td_stage td_window_stage, td_group_by_window_stage;

/* ahead.c */
extern const td_stage td_prefetch_stage, td_parallel_map_stage;
/* Has a cursor of either start its work before its first pull. */
void td_ahead_start(td_cursor *cursor, const td_effort *effort);
