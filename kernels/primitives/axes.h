/* Sets of axes to reduce, and the order in which back ends take them. Any thread. */
#pragma once

#include "proto/base/shape.h"

/* Bit i stands for axis i. */
typedef uint32_t td_axes;

/* The elements that are left of `shape` once the axes are reduced. */
int64_t td_axes_count_results(const td_shape *shape, td_axes axes);

/* Merges each run of reduced axes into its first, and leaves the others 1. */
void td_axes_merge(td_shape *shape, td_axes axes);

/* Of a set that is not empty. Taking the longest first leaves the least for later passes. */
int td_axes_longest(const td_shape *shape, td_axes axes);
