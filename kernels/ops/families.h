/* Every family of ops, in the order of the manual. */
#pragma once

#include "kernels/op.h"

/* One per line, so that additions merge. */
/* clang-format off */
#define TD_OP_FAMILIES(X) \
    X(source) \
    X(handle) \
    X(variable) \
    X(accumulator) \
    X(finding) \
    X(control) \
    X(tape) \
    X(optional) \
    X(list) \
    X(tensor_array) \
    X(stack) \
    X(arithmetic) \
    X(function) \
    X(activation) \
    X(bias) \
    X(comparison) \
    X(cast) \
    X(reduction) \
    X(scan) \
    X(ranking) \
    X(softmax) \
    X(update) \
    X(optimizer) \
    X(random) \
    X(product) \
    X(product_sum) \
    X(arrears) \
    X(einsum) \
    X(convolution) \
    X(pooling) \
    X(batch_norm) \
    X(shape) \
    X(fill) \
    X(layout) \
    X(slice) \
    X(mirror) \
    X(join) \
    X(strided_slice) \
    X(reverse) \
    X(blocks) \
    X(search) \
    X(axes) \
    X(gather) \
    X(scatter) \
    X(segment) \
    X(partition) \
    X(table) \
    X(lookup) \
    X(vocabulary) \
    X(text) \
    X(string_edit) \
    X(string_split) \
    X(string_number) \
    X(sparse) \
    X(ragged) \
    X(file) \
    X(file_pattern) \
    X(reader) \
    X(bucket) \
    X(decode) \
    X(example) \
    X(image) \
    X(image_encode) \
    X(resize) \
    X(summary) \
    X(serialize) \
    X(queue) \
    X(dataset) \
    X(iterator) \
    X(check) \
    X(print) \
    X(barrier) \
    /* end */
/* clang-format on */

#define TD_DECLARE_FAMILY(name) extern const td_op_family td_##name##_ops;
TD_OP_FAMILIES(TD_DECLARE_FAMILY)
#undef TD_DECLARE_FAMILY
