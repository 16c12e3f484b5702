/* Softmax and its relatives, along the last axis. Any thread. */
#pragma once

#include "kernels/kernel.h"

/* The result, which has the shape of the logits, may be their buffer. */
TD_CHECKED td_status td_softmax(td_kernel *kernel, const td_value *logits, td_value *result);

/* Here it may not. */
TD_CHECKED td_status td_log_softmax(td_kernel *kernel, const td_value *logits, td_value *result);

/* The logits and labels broadcast to the shape of `backprop`. There is a loss for each row. */
TD_CHECKED td_status td_cross_entropy(td_kernel *kernel, const td_value *logits,
                                      const td_value *labels, td_value *losses, td_value *backprop);

/* The same, for labels that are all on one class of each row. The targets must be in range. */
TD_CHECKED td_status td_sparse_cross_entropy(td_kernel *kernel, const td_value *logits,
                                             const td_value *targets, td_value *losses,
                                             td_value *backprop);
