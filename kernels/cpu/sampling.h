/* Random choices among the parts of a tensor. Call them from a kernel. */
#pragma once

#include "kernels/formulas/philox.h"
#include "kernels/kernel.h"

/* `output` gets the rows of `input` in a random order. There are from 1 to UINT32_MAX of them, and
 * each but the last uses a word of the stream. */
TD_CHECKED td_status td_sample_order(td_kernel *kernel, td_value *output, const td_value *input,
                                     td_philox_stream stream);

/* Fills each row of `output` with columns of that row of `logits`, drawn by their softmax. A logit
 * that is not finite is never drawn; a row of only those gives the number of columns. Neither
 * matrix is empty. Each draw uses two words of the stream. */
TD_CHECKED td_status td_sample_classes(td_kernel *kernel, td_value *output, const td_value *logits,
                                       td_philox_stream stream);
