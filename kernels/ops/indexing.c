#include "kernels/ops/indexing.h"

#include <inttypes.h>
#include <string.h>

enum { POLICY };

td_status td_shape_splice(const td_shape *head, int head_end, const td_shape *tail, int tail_begin,
                          td_shape *out_shape) {
    td_shape shape = *head;
    shape.rank = head_end;
    for (int axis = tail_begin; axis < tail->rank; axis++) {
        TD_TRY(td_shape_append(&shape, tail->dims[axis]));
    }
    *out_shape = shape;
    return td_shape_check(out_shape);
}

td_status td_expect_row_per_index(const td_value *data, const td_value *indices, const char *what) {
    td_shape start = data->shape;
    start.rank = start.rank < indices->shape.rank ? start.rank : indices->shape.rank;
    if (!td_shape_equal(&start, &indices->shape)) {
        return td_invalid("the shape of data, %s, must start with that of %s, %s",
                          td_shape_text(&data->shape).text, what,
                          td_shape_text(&indices->shape).text);
    }
    return TD_OK;
}

td_status td_read_tuple_depth(const td_shape *indices, const td_shape *shape, int *out_depth) {
    if (indices->rank == 0 || shape->rank == 0) {
        return td_invalid("neither indices nor what they index may be a scalar, but they have "
                          "shapes %s and %s",
                          td_shape_text(indices).text, td_shape_text(shape).text);
    }
    int64_t depth = indices->dims[indices->rank - 1];
    if (depth > shape->rank) {
        return td_invalid("indices has tuples of %" PRId64 ", too long for shape %s", depth,
                          td_shape_text(shape).text);
    }
    *out_depth = (int)depth;
    return TD_OK;
}

td_status td_read_policy(const td_kernel *kernel, td_leniency *out_leniency) {
    const char *policy = kernel->attrs[POLICY].text.data;
    *out_leniency = strcmp(policy, "IGNORE") == 0 ? TD_DROP_ALL : TD_DROP_NONE;
    if (*out_leniency == TD_DROP_NONE && *policy && strcmp(policy, "DEFAULT") != 0 &&
        strcmp(policy, "ERROR") != 0) {
        return td_invalid("bad_indices_policy must be DEFAULT, ERROR or IGNORE, not \"%s\"",
                          policy);
    }
    return TD_OK;
}

td_edge td_emit_with_policy(td_gradient *gradient, const char *op, td_edges inputs) {
    return td_emit_with(gradient, op, inputs,
                        TD_ATTRS({"bad_indices_policy", gradient->attrs[POLICY]}));
}

td_edge td_emit_rows(td_gradient *gradient, td_edge edge, td_edge indices) {
    td_edge tuples = td_emit(gradient, "ExpandDims", indices, td_emit_int(gradient, -1));
    return td_emit_with(gradient, "GatherNd", TD_EDGES(edge, tuples),
                        TD_ATTRS({"bad_indices_policy", TD_STRING_ATTR("IGNORE")}));
}

td_edge td_emit_count(td_gradient *gradient, td_edge dims) {
    return td_emit(gradient, "Prod", dims, td_emit_int(gradient, 0));
}

td_edge td_emit_positions(td_gradient *gradient, td_edge dims) {
    td_edge flat = td_emit(gradient, "Range", td_emit_scalar(gradient, 0, dims),
                           td_emit_count(gradient, dims), td_emit_scalar(gradient, 1, dims));
    return td_emit(gradient, "Reshape", flat, dims);
}

td_edge td_emit_only_where(td_gradient *gradient, td_edge condition, td_edge edge) {
    return td_emit(gradient, "SelectV2", condition, edge, td_emit_scalar(gradient, 0, edge));
}
