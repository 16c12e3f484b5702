/* Runs a fusion of tiny tensors, for which shape rules and planning would be most of the cost. It
 * takes the commonest case: formulas, of scalars and of tensors that all have one shape. */
#pragma once

#include "kernels/fusion.h"

/* As td_cpu_fuse, for inputs that are on the host and have the recipe's dtypes. */
TD_CHECKED td_status td_shortcut_run(const td_fusion *fusion, td_kernel *kernel, double *budget,
                                     bool *out_has_run);
