/* Optionals, for the ops of other families that make one. */
#pragma once

#include "kernels/containers/container.h"

/* Makes output 0 an optional that shares `components`; with none, it has no value. The shape rule
 * must have left that output to the kernel, as td_shape_left_to_kernel does. It is never put off.
 */
TD_CHECKED td_status td_optional_output(td_kernel *kernel, const td_value *components, int count);
