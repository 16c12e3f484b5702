/* A box within a saved tensor, as a partitioned variable has. Any thread. */
#pragma once

#include "kernels/checkpoint/index.h"

typedef struct td_slice {
    td_shape whole, shape;
    int64_t starts[TD_MAX_RANK];
    bool is_open[TD_MAX_RANK]; /* written as "all of the axis", which its key tells apart */
} td_slice;

void td_slice_init_whole(td_slice *slice, const td_shape *whole);

/* The whole's sizes, then each axis's start and length or a dash: "10 20 0,5:-". */
TD_CHECKED td_status td_slice_parse(td_string text, td_slice *out_slice);

TD_CHECKED td_status td_slice_import(const Td__TensorSliceProto *message, const td_shape *whole,
                                     td_slice *out_slice);
/* Makes it the record's only slice. */
TD_CHECKED td_status td_slice_export(const td_slice *slice, td_scratch *scratch,
                                     Td__BundleEntryProto *record);

/* The key of the entry that has the slice's elements. */
TD_CHECKED td_status td_slice_key(const td_slice *slice, td_string name, td_scratch *scratch,
                                  td_string *out_key);

/* The sum of an arbitrary weight for each of its positions. So slices that cover another just once
 * add up to its weight, and any others do so only by a chance of under 2^-40. */
uint64_t td_slice_weight(const td_slice *slice);

/* Of two slices of one whole. It may have no elements. */
void td_slice_intersect(const td_slice *a, const td_slice *b, td_slice *out_common);
