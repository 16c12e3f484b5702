"""Tensor arrays and stacks."""

import tensorflow.compat.v1 as tf

from tests.tensorflow import case
from tests.tensorflow.inputs import STORED, values
from tests.tensorflow.subgraph import with_kernels, without_control_flow_v2

raw = tf.raw_ops


def new(size, dtype=tf.float32, **options):
    return tf.TensorArray(dtype, size, **{"infer_shape": False, **options})


def graph(name, build, *inputs):
    return case.graph(name, without_control_flow_v2(build), *inputs)


def after(first, then):
    with tf.control_dependencies(tf.nest.flatten(first)):
        return then()


def push_and_pop(tensors, pops, limit=-1):
    dtype = tensors[0].dtype
    stack, steps = raw.StackV2(max_size=limit, elem_type=dtype), []
    for tensor in tensors:
        with tf.control_dependencies(steps):
            steps.append(raw.StackPushV2(handle=stack, elem=tensor))
    for _ in range(pops):
        with tf.control_dependencies(steps):
            steps.append(raw.StackPopV2(handle=stack, elem_type=dtype))
    return steps, after(steps, lambda: raw.StackCloseV2(handle=stack))


def every_op(x, row):
    def kept(size):
        return new(size, x.dtype, clear_after_read=False)

    written, spread, cut = kept(1).write(0, row), kept(3).unstack(x), kept(2).split(x, [1, 2])
    arrays = kept(4), written, spread, cut
    sizes = [raw.TensorArraySizeV3(handle=each.handle, flow_in=each.flow) for each in arrays]
    return with_kernels(
        sizes,
        written.read(0),
        written.concat(),
        spread.gather([2, 2, 0]),
        cut.concat(),
        push_and_pop([x, row], 2),
    )


def read_twice(x, **options):
    array = new(3, **options).unstack(x)
    first = array.read(1)
    return first * after(first, lambda: array.read(1))


def added_up(x, row):
    gradient = new(3).unstack(x).grad("source")
    return gradient.write(1, row).write(1, row * 2).stack()


def with_more_axes(x, row):
    array = new(3).unstack(x)
    handle, flow = raw.TensorArrayGradWithShape(
        handle=array.handle, flow_in=array.flow, shape_to_prepend=[3], source="source"
    )
    flow = raw.TensorArrayWriteV3(handle=handle, index=0, value=x, flow_in=flow)
    return raw.TensorArrayGatherV3(handle=handle, indices=[0, 2], flow_in=flow, dtype=tf.float32)


def closed(x, use):
    array = new(3).unstack(x)
    return after(after(array.flow, array.close), lambda: use(array))


def with_gradients(build):
    """They too must be built in the older style, so the case cannot be left to add them."""

    def both(x, row):
        results = tf.nest.flatten(build(x, row))
        slopes = tf.gradients(list(map(tf.sin, results)), [x, row])
        return results, [each for each in slopes if each is not None]

    return both


def uses():
    x, row = values(tf.float32, (3, 2)), values(tf.float32, (2,))
    for dtype in STORED:
        yield graph("TensorArray", every_op, values(dtype, (3, 2)), values(dtype, (2,)))
    for build in (
        added_up,
        with_more_axes,
        lambda x, row: closed(x, lambda _: tf.no_op()),
        lambda x, row: new(2, element_shape=[2, 1]).read(1),
        lambda x, row: new(0, element_shape=[2, 1]).stack(),
        lambda x, row: new(3, infer_shape=True).write(0, row).stack(),
        lambda x, row: new(0, dynamic_size=True).write(4, row).size(),
    ):
        yield graph("TensorArray", build, x, row)
    for build in (
        lambda x, row: read_twice(x, clear_after_read=False),
        lambda x, row: new(4).write(3, row).scatter([2, 0, 1], x).gather([3, 0]),
        lambda x, row: new(0, dynamic_size=True).unstack(x).write(3, row).stack(),
        lambda x, row: new(2).split(x, [2, 1]).read(1),
        lambda x, row: new(2).write(0, x).write(1, x[1:] * row).concat(),
    ):
        yield graph("TensorArrayGradients", with_gradients(build), x, row).shaped()


def mistakes():
    def written_after_a_read(x):
        array = new(3, clear_after_read=False).unstack(x)
        return after(array.read(0), lambda: array.write(0, x).flow)

    for build in (
        read_twice,
        written_after_a_read,
        lambda x: closed(x, lambda array: array.read(0)),
        lambda x: new(-tf.size(x)).flow,
        lambda x: new(1).write(1, x).flow,
        lambda x: new(1).write(-1, x).flow,
        lambda x: new(1).write(0, x).write(0, x).flow,
        lambda x: new(1, element_shape=[5]).write(0, x).flow,
        lambda x: new(2, infer_shape=True).write(0, x).write(1, x[0]).flow,
        lambda x: new(2).unstack(x).flow,
        lambda x: new(3).scatter([0, 1], x).flow,
        lambda x: new(2).split(x, [1, 1]).flow,
        lambda x: new(3).split(x, [1, 2]).flow,
        lambda x: new(2).split(x, [1, 2]).stack(),
        lambda x: new(3).unstack(x).gather([1, 1]),
        lambda x: new(3).unstack(x).read(3),
        lambda x: new(3).unstack(x[:, 0]).concat(),
        lambda x: new(1).read(0),
        lambda x: new(3).unstack(x).grad("source").write(0, x).flow,
        lambda x: new(3).unstack(x).grad("source").grad("other").flow,
        lambda x: push_and_pop([x], 2),
        lambda x: push_and_pop([x, x], 0, limit=1),
    ):
        yield graph("TensorArrayMistakes", build, values(tf.float32, (3, 2))).fails()


def cases():
    yield from uses()
    yield from mistakes()
