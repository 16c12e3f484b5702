/* What the families that gather and scatter have in common. */
#pragma once

#include "kernels/gradient.h"
#include "kernels/primitives/rows.h"

/* ---- Shape rules and kernels ---- */

/* Axes [0, head_end) of `head`, and then those of `tail` from `tail_begin` on. Checked. */
TD_CHECKED td_status td_shape_splice(const td_shape *head, int head_end, const td_shape *tail,
                                     int tail_begin, td_shape *out_shape);

/* Fails unless the shape of `data` starts with that of `indices`. */
TD_CHECKED td_status td_expect_row_per_index(const td_value *data, const td_value *indices,
                                             const char *what);

/* The number of elements in each row, when the first `axes` axes number the rows. */
static inline int64_t td_row_width(const td_value *value, int axes) {
    return td_shape_span(&value->shape, axes, value->shape.rank);
}

/* The length of the tuples in the last axis of `indices`, which must fit the rank of `shape`. */
TD_CHECKED td_status td_read_tuple_depth(const td_shape *indices, const td_shape *shape,
                                         int *out_depth);

/* An op that takes tuples declares this attribute first. */
#define TD_POLICY_ATTR "bad_indices_policy: string = \"\""
TD_CHECKED td_status td_read_policy(const td_kernel *kernel, td_leniency *out_leniency);

/* ---- Gradients ---- */

/* Emits an op that takes tuples, with the policy of the one that is being differentiated. */
td_edge td_emit_with_policy(td_gradient *gradient, const char *op, td_edges inputs);

/* The rows of `edge` that `indices` name, and zeros for a negative index. */
td_edge td_emit_rows(td_gradient *gradient, td_edge edge, td_edge indices);

/* 0, 1, 2, ... in a tensor of a given shape, with the dtype of `dims`. */
td_edge td_emit_positions(td_gradient *gradient, td_edge dims);

/* The product of a shape's dimensions. */
td_edge td_emit_count(td_gradient *gradient, td_edge dims);

/* `edge` where `condition` holds, and zero elsewhere. */
td_edge td_emit_only_where(td_gradient *gradient, td_edge condition, td_edge edge);
