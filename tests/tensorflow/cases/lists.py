"""Tensor lists and optionals."""

import tensorflow.compat.v1 as tf
from tensorflow.python.ops import list_ops

from tests.tensorflow.case import graph
from tests.tensorflow.inputs import STORED, array, values
from tests.tensorflow.subgraph import with_kernels

raw = tf.raw_ops


def rows(x, shape=-1):
    return raw.TensorListFromTensor(tensor=x, element_shape=shape)


def reserved(count, shape=-1, dtype=tf.float32):
    return raw.TensorListReserve(element_shape=shape, num_elements=count, element_dtype=dtype)


def empty(shape=-1, limit=-1, dtype=tf.float32):
    return raw.EmptyTensorList(element_shape=shape, max_num_elements=limit, element_dtype=dtype)


def pushed(items, *tensors):
    for tensor in tensors:
        items = raw.TensorListPushBack(input_handle=items, tensor=tensor)
    return items


def popped(items, shape=-1, dtype=tf.float32):
    return raw.TensorListPopBack(input_handle=items, element_shape=shape, element_dtype=dtype)


def replaced(items, index, item, grows=False):
    return raw.TensorListSetItem(
        input_handle=items, index=index, item=item, resize_if_index_out_of_bounds=grows
    )


def item(items, index, shape=-1, dtype=tf.float32):
    return raw.TensorListGetItem(
        input_handle=items, index=index, element_shape=shape, element_dtype=dtype
    )


def stacked(items, shape=-1, dtype=tf.float32, **attributes):
    return raw.TensorListStack(
        input_handle=items, element_shape=shape, element_dtype=dtype, **attributes
    )


def gathered(items, indices, dtype=tf.float32):
    return raw.TensorListGather(
        input_handle=items, indices=indices, element_shape=-1, element_dtype=dtype
    )


def scattered(x, indices, count=-1):
    return raw.TensorListScatterV2(tensor=x, indices=indices, element_shape=-1, num_elements=count)


def split(x, lengths):
    return raw.TensorListSplit(tensor=x, element_shape=-1, lengths=lengths)


def joined(items, lengths=(), dtype=tf.float32):
    return raw.TensorListConcatV2(
        input_handle=items, element_shape=-1, leading_dims=lengths, element_dtype=dtype
    )


def length(items):
    return raw.TensorListLength(input_handle=items)


def optional(*components):
    return raw.OptionalFromValue(components=components)


def unwrapped(value, *dtypes):
    return raw.OptionalGetValue(
        optional=value, output_types=dtypes, output_shapes=[None] * len(dtypes)
    )


def every_op(x, row):
    dtype, whole = x.dtype, rows(x)
    lists = [
        whole,
        pushed(empty(dtype=dtype), row, row),
        replaced(reserved(1, dtype=dtype), 0, row),
        replaced(whole, 1, row),
        popped(whole, dtype=dtype)[0],
        scattered(x, [2, 0, 1]),
        raw.TensorListScatter(tensor=x, indices=[1, 2, 0], element_shape=-1),
        raw.TensorListScatterIntoExistingList(input_handle=whole, tensor=x, indices=[3, 0, 4]),
        raw.TensorListResize(input_handle=whole, size=2),
    ]
    pieces = split(x, [1, 0, 2])
    return with_kernels(
        [(length(each), stacked(each, dtype=dtype)) for each in lists],
        length(pieces),
        item(whole, 2, dtype=dtype),
        gathered(whole, [2, 2, 0], dtype),
        joined(pieces, dtype=dtype),
        raw.TensorListConcat(input_handle=pieces, element_dtype=dtype),
        unwrapped(optional(x, whole), dtype, tf.variant)[0],
        raw.Rank(input=raw.FakeParam(dtype=dtype, shape=[2, None])),
    )


def shared_and_changed(x, row):
    """Each op sees the list as it was given, whichever runs first."""
    whole = rows(x)
    changed = replaced(whole, 0, row), pushed(whole, row), popped(whole)[0], tf.add_n([whole] * 2)
    return [stacked(each) for each in (*changed, whole)]


def filled_in_any_order(x):
    items = reserved(40)
    for position, index in enumerate([20, 19, 3, 39, 0, 21, 3]):
        items = replaced(items, index, x + position)
    shorter = raw.TensorListResize(input_handle=items, size=20)
    return stacked(items), stacked(raw.TensorListResize(input_handle=shorter, size=45))


def nested(x, row):
    outer = pushed(empty(dtype=tf.variant), rows(x), pushed(empty(), row))
    total = tf.add_n([outer, tf.zeros_like(outer), outer])
    rest, last = popped(total, dtype=tf.variant)
    return stacked(last), stacked(item(rest, 0, dtype=tf.variant)), raw.Shape(input=outer)


def optionals(x, row):
    some, none = optional(x, rows(x), row), raw.OptionalNone()
    results = [raw.OptionalHasValue(optional=each) for each in (some, none, tf.add_n([none] * 2))]
    for each in (tf.zeros_like(some), tf.add_n([some, tf.zeros_like(some), some])):
        first, items, last = unwrapped(each, tf.float32, tf.variant, tf.float32)
        results += [first, stacked(items), last]
    return results


def second_order(x, row):
    items = replaced(pushed(rows(x * x), row * row), 1, tf.sin(row))
    loss = tf.reduce_sum(stacked(items) ** 2) + tf.reduce_sum(item(items, 1) * popped(items)[1])
    return tf.gradients(loss, [x, row])


def element_shape(shape):
    return list_ops.tensor_list_element_shape(empty(shape), shape_type=shape.dtype)


def uses():
    x, row = values(tf.float32, (3, 2)), values(tf.float32, (2,))
    for dtype in STORED:
        yield graph("TensorList", every_op, values(dtype, (3, 2)), values(dtype, (2,)))
    for build in (shared_and_changed, nested, optionals):
        yield graph("TensorList", build, x, row)
    yield graph("TensorList", filled_in_any_order, row)
    for shape in (-1, [], [2, -1], array([3], tf.int64)):
        yield graph("TensorList", element_shape, shape)
    for build in (
        lambda x, row: item(reserved(2, [2, -1]), 1, [-1, 3]),
        lambda x, row: item(replaced(reserved(2), 0, row), 1),
        lambda x, row: popped(reserved(2), [4])[1],
        lambda x, row: stacked(empty([2, 0])),
        lambda x, row: stacked(rows(x[:, :0])),
        lambda x, row: stacked(replaced(empty(), 2, row, grows=True)),
        lambda x, row: stacked(tf.add_n([replaced(reserved(5), i, row) for i in (3, 0, 3)])),
        lambda x, row: stacked(tf.stop_gradient(tf.zeros_like(scattered(x, [4, 0, 2], 6)))),
        lambda x, row: joined(replaced(reserved(3), 1, x)),
        lambda x, row: joined(replaced(replaced(reserved(3), 1, x), 2, x[1:]), [4, 3, 2]),
    ):
        yield graph("TensorList", build, x, row)
    for build in (
        second_order,
        lambda x, row: gathered(replaced(rows(x), 2, row), [2, 0]),
        lambda x, row: stacked(scattered(x, [3, 0, 1], 5)),
        lambda x, row: joined(split(x, [2, 1]))[0],
        lambda x, row: unwrapped(optional(x * row), tf.float32),
    ):
        yield graph("TensorListGradients", build, x, row).shaped().gradients()


def mistakes():
    for build in (
        lambda x: length(reserved(x[0])),
        lambda x: length(empty(x)),
        lambda x: length(raw.TensorListResize(input_handle=empty(), size=x[0])),
        lambda x: length(scattered([1.0, 2.0], x)),
    ):
        yield graph("TensorListMistakes", build, [-2, 0]).fails()
    for build in (
        lambda x: length(pushed(empty(limit=1), x, x)),
        lambda x: length(pushed(empty([3]), x)),
        lambda x: length(rows(x, [5])),
        lambda x: length(replaced(reserved(2), 2, x)),
        lambda x: length(scattered(x, [0, 1])),
        lambda x: length(scattered(x, [0, 1, 3], 3)),
        lambda x: length(split(x, [1, 1])),
        lambda x: length(split(x, [4, -1])),
        lambda x: length(optional(x)),
        lambda x: length(tf.add_n([rows(x), reserved(2)])),
        lambda x: length(tf.add_n([rows(x), rows(tf.concat([x, x], 1))])),
        lambda x: popped(empty())[1],
        lambda x: item(rows(x), 3),
        lambda x: item(reserved(1), 0),
        lambda x: stacked(empty()),
        lambda x: stacked(rows(x), num_elements=2),
        lambda x: stacked(split(x, [1, 2])),
        lambda x: gathered(rows(x), [0, 3]),
        lambda x: joined(rows(x[0])),
        lambda x: unwrapped(raw.OptionalNone(), tf.float32),
        lambda x: unwrapped(optional(x, x), tf.float32),
    ):
        yield graph("TensorListMistakes", build, values(tf.float32, (3, 2))).fails()


def cases():
    yield from uses()
    yield from mistakes()
