/* The arithmetic of accumulators. Call these from a kernel that has the accumulator's turn.
 *
 * Gradients have been checked against the sum, and are inputs of the kernel: their buffers may be
 * adopted. A call that fails or is cancelled leaves the sum as it was. After a take that succeeds,
 * the sum is fit only to be emptied. */
#pragma once

#include "handles/accumulator.h"
#include "kernels/cpu/row_list.h"

TD_CHECKED td_status td_dense_sum_add(td_kernel *kernel, td_gradient_sum *sum,
                                      const td_value *gradient);
TD_CHECKED td_status td_dense_sum_take(td_kernel *kernel, const td_gradient_sum *sum, bool is_mean,
                                       td_value *out_values);

/* Whether a gradient of these rows can be put off until the take, which costs nothing now. */
bool td_sparse_sum_may_wait(const td_kernel *kernel, const td_gradient_sum *sum,
                            const td_value *rows);
TD_CHECKED td_status td_sparse_sum_put_off(td_gradient_sum *sum, const td_slices *gradient);
/* It overwrites the indices. The work follows the size of the gradient, and not that of the sum,
 * except when the sum doubles or has gradients that wait. */
TD_CHECKED td_status td_sparse_sum_add(td_kernel *kernel, td_gradient_sum *sum,
                                       const td_slices *gradient);
/* The indices ascend, and none repeats. The caller deinitialises both results, even on failure. */
TD_CHECKED td_status td_sparse_sum_take(td_kernel *kernel, const td_gradient_sum *sum, bool is_mean,
                                        td_value *out_indices, td_value *out_values);
