/* Where an op whose node is on a GPU really runs. It is decided at each execution, from where the
 * inputs are. Any thread. */
#pragma once

#include "kernels/binding.h"
#include "kernels/kernel.h"

/* False if only the CPU has a kernel for the op and its dtypes. */
bool td_suits_device(const td_binding *binding, const td_device *device);

/* Whether it is a few integers or bools in host memory. */
bool td_is_small_on_host(const td_value *value);

/* Whether the op computes from nothing but a few integers that are in host memory. Such results are
 * mostly shapes, which the host needs at once, and would have to wait for the GPU to give back. */
bool td_is_shape_arithmetic(const td_binding *binding, const td_kernel *kernel);

/* After the shape rule: whether the outputs are as small as shapes are. */
bool td_has_small_outputs(const td_kernel *kernel);

/* Whether an input that is in host memory need not be brought to the kernel's GPU. */
bool td_stays_on_host(const td_binding *binding, const td_kernel *kernel, int input);
