/* What the families that move elements and compute shapes have in common. */
#pragma once

#include "kernels/gradient.h"
#include "kernels/kernel.h"
#include "kernels/primitives/strided.h"

/* ---- Shape rules ---- */

/* td_value_index, for a signed integer of any width. */
int64_t td_array_integer(const td_value *value, int64_t index);

/* Reads a `host` index input that has one element, at any rank, as an axis in [0, rank). */
TD_CHECKED td_status td_array_read_axis(const td_kernel *kernel, int input, int rank,
                                        int *out_axis);

/* td_kernel_read_vector, but a scalar counts as a vector of one. */
TD_CHECKED td_status td_array_read_sizes(const td_kernel *kernel, int input, const char *what,
                                         td_shape *out_numbers);

/* td_kernel_read_vector, for a vector with a number for each axis of input 0. */
TD_CHECKED td_status td_array_read_per_axis(const td_kernel *kernel, int input, const char *what,
                                            td_shape *out_numbers);

/* Checks that input 1 has two numbers for each axis of input 0, and that none is negative. */
TD_CHECKED td_status td_array_check_paddings(const td_kernel *kernel);

/* Adds an axis before `axis`, which is in [0, rank], or fails at TD_MAX_RANK. */
TD_CHECKED td_status td_array_insert_axis(td_shape *shape, int axis, int64_t size);

/* Whether each axis of `shape`, counted from the last, has size 1 or that of `target`. */
bool td_array_stretches_to(const td_shape *shape, const td_shape *target);

/* Checks `shape` and gives it to output 0. For an op that only adds or only drops elements, an
 * unchanged count means that nothing moves: then the output shares the buffer of `source`. */
TD_CHECKED td_status td_array_resize(td_kernel *kernel, const td_value *source,
                                     const td_shape *shape);

/* Refuses an axis whose indices do not all fit in an integer dtype. */
TD_CHECKED td_status td_array_check_indexable(const td_shape *shape, int axis, td_dtype dtype);

/* The cost of an op whose work follows the size of its outputs, whatever that of its inputs. */
double td_array_cost(const td_kernel *kernel);
/* The same, when the elements that it reads may be far apart. */
double td_array_scattered_cost(const td_kernel *kernel);

/* ---- Kernels ---- */

/* td_strided_copy, where `from` is over `source`. That may be a scalar that stayed on the host. */
TD_CHECKED td_status td_array_copy(const td_kernel *kernel, int rank, const int64_t *dims,
                                   const td_layout *to, const td_value *source,
                                   const td_layout *from);

/* Fills output 0, reading element [i, j, ...] where `from` says. */
TD_CHECKED td_status td_array_copy_to_output(td_kernel *kernel, const td_layout *from);

/* Fills an int32 or int64 value in host memory, or fails if a number does not fit. */
TD_CHECKED td_status td_array_write_indices(td_value *value, const int64_t *numbers);

/* ---- Gradients ---- */

/* The shape of `edge`, in the dtype of the index tensor `like`. */
td_edge td_emit_shape_as(td_gradient *gradient, td_edge edge, td_edge like);

/* The number of its elements, in int64. */
td_edge td_emit_size(td_gradient *gradient, td_edge edge);

/* How many elements `whole` has for each that `part` has, in int64; 0 if both are empty. */
td_edge td_emit_size_ratio(td_gradient *gradient, td_edge whole, td_edge part);

/* The sum of all elements of `edge`, under the shape of `like`, which has one element. */
td_edge td_emit_total(td_gradient *gradient, td_edge edge, td_edge like);
