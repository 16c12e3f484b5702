/* A summary of a tensor's values, computed by the daemon on the tensor's own device.
 *
 * It describes a complex number by its magnitude, a string by its length in bytes, and a bool as 0
 * or 1. NaNs and infinities are counted, and otherwise left out. */
#pragma once

#include <tensord/tensord.h>

enum { MOST_BINS = 256 };

/* An element of the statistics' `dtype`, which holds any of the tensor's exactly. */
typedef union extreme {
    double real;
    int64_t integer;
    uint64_t natural;
} extreme;

typedef struct statistics {
    uint64_t finite_count, nan_count, infinite_count;
    /* The rest is set only if some element is finite. */
    td_dtype dtype; /* float64, int64 or uint64 */
    extreme minimum, maximum;
    double mean, deviation;
    /* A bin includes its lower edge, and the last its upper one too. Integers' edges are whole, and
     * the last is beyond the maximum. */
    int bin_count;
    double edges[MOST_BINS + 1];
    uint64_t counts[MOST_BINS];
} statistics;

/* There are fewer bins than `most_bins` if there are too few possible values for them. */
TD_CHECKED td_status compute_statistics(td_session *session, td_tensor *tensor, int most_bins,
                                        statistics *out_statistics);
