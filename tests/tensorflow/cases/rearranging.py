"""Ops that split a tensor, reverse or mirror it, or move its blocks."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import graph, op
from tests.tensorflow.inputs import (
    EMPTY,
    INDICES,
    LARGE,
    REALS,
    STORED,
    array,
    indices,
    special,
    values,
)


def with_blocks(name, x, block, margins):
    """TensorFlow builds these two ops only if it knows how many axes the blocks have."""
    function = getattr(tf.raw_ops, name)
    key = "paddings" if name == "SpaceToBatchND" else "crops"

    def build(x, sizes, pairs):
        sizes.set_shape([len(block)])
        return function(input=x, block_shape=sizes, **{key: pairs})

    return graph(name, build, x, block, margins)


def each_op(x):
    """`x` has shape (4, 2, 6, 4)."""
    margins = [[1, 1], [0, 2]]
    yield op("Split", axis=2, value=x, num_split=3)
    yield op("SplitV", value=x, size_splits=[1, -1, 0, 2], axis=-2, num_split=4)
    yield op("ReverseV2", tensor=x, axis=[-1, 1])
    yield op("ReverseSequence", input=x, seq_lengths=[6, 0, 3, 1], seq_dim=2)
    yield with_blocks("SpaceToBatchND", x, [2, 4], margins)
    yield with_blocks("BatchToSpaceND", x, [4, 1], margins)
    yield op("SpaceToBatch", input=x, paddings=margins, block_size=2)
    yield op("BatchToSpace", input=x, crops=margins, block_size=2)
    yield op("SpaceToDepth", input=x, block_size=2)
    yield op("DepthToSpace", input=x, block_size=2)


def splits():
    x = values(tf.float32, (6, 4))
    for value, axis, count in ((x, 0, 1), (x, 0, 6), (x, -1, 4), (x[:0], 0, 2), (x[:0], 1, 2)):
        yield op("Split", axis=axis, value=value, num_split=count).gradients()
    for axis, count in ((0, 4), (2, 1), (-3, 1), ([0], 2)):
        yield op("Split", axis=axis, value=x, num_split=count).fails()
    yield op("Split", axis=0, value=1.0, num_split=1).fails()
    for dtype in (tf.int8, *INDICES):
        for sizes in ([6], [0, 6], [6, -1], [1, 2, 3]):
            yield op(
                "SplitV", value=x, size_splits=array(sizes, dtype), axis=0, num_split=len(sizes)
            )
    for sizes in ([5], [3, 4], [-1, -1], [-2, 8], [7, -1], [[3], [3]]):
        yield op("SplitV", value=x, size_splits=sizes, axis=0, num_split=len(sizes)).fails()
    yield op("SplitV", value=x, size_splits=[3, 3], axis=0, num_split=3).fails()
    yield op("SplitV", value=x, size_splits=[3, 3], axis=2, num_split=2).fails()
    large = values(tf.float32, LARGE)
    yield op("Split", axis=0, value=large, num_split=7)
    yield op("SplitV", value=large, size_splits=[1, -1, 100], axis=[1], num_split=3)
    yield graph("Split", lambda x: tf.split(x, 3)[1], x).gradients()
    yield graph("SplitV", lambda x: tf.split(x, [1, -1], axis=1)[0], x).gradients()


def reversals():
    x = values(tf.float32, (3, 1, 67))
    for axes in ([], [0], [1], [2], [2, 0], [0, 1, -1]):
        yield op("ReverseV2", tensor=x, axis=array(axes, tf.int64)).gradients()
    for axes in ([3], [-4], [0, -3], 0):
        yield op("ReverseV2", tensor=x, axis=axes).fails()
    for tensor in (values(tf.float32, ()), values(tf.float32, EMPTY), special(tf.float32)):
        yield op("ReverseV2", tensor=tensor, axis=[0])
    for axis in (0, 1):
        yield op("ReverseV2", tensor=values(tf.float32, LARGE), axis=[axis])
    for shape in ((3, 5, 4), (0, 5, 4), (3, 5, 0), (*LARGE, 1)):
        for batch, along in ((0, 1), (1, 0), (2, 0), (1, 2)):
            yield op(
                "ReverseSequence",
                input=values(tf.float32, shape),
                seq_lengths=indices(shape[along] + 1, (shape[batch],), INDICES[batch % 2]),
                seq_dim=along,
                batch_dim=batch,
            )
    for lengths in ([1, 2], [1, 2, 68], [1, -1, 1], [[1, 2, 3]]):
        yield op("ReverseSequence", input=x, seq_lengths=lengths, seq_dim=2).fails()
    for batch, along in ((0, 0), (0, 3), (3, 2)):
        arguments = {"seq_lengths": [1, 1, 1], "seq_dim": along, "batch_dim": batch}
        yield op("ReverseSequence", input=x, **arguments).fails()


def mirrors():
    paddings = [[1, 2], [0, 3]]
    for mode in ("REFLECT", "SYMMETRIC"):
        for dtype in STORED:
            yield op("MirrorPad", input=values(dtype, (3, 4)), paddings=paddings, mode=mode)
        for dtype in REALS:
            yield op("MirrorPadGrad", input=values(dtype, (6, 7)), paddings=paddings, mode=mode)
        for shape, widths in (
            ((), []),
            ((2, 3), [0, 0, 0, 0]),
            ((3, 1, 4), [2, 2, 0, 0, 3, 1]),
            (LARGE, [200, 3, 1, 400]),
        ):
            pairs = array(widths, tf.int64).reshape(-1, 2)
            x = values(tf.float32, shape)
            yield op("MirrorPad", input=x, paddings=pairs, mode=mode).gradients()
        for name in ("MirrorPad", "MirrorPadGrad"):
            for pairs in ([[3, 0]], [[0, 4]], [[1, 1]], [[2, 2]], [[-1, 0]], [1, 1], [[0, 0]] * 2):
                yield op(name, input=values(tf.float32, (3,)), paddings=pairs, mode=mode).may_fail()
        yield op("MirrorPad", input=np.float32([]), paddings=[[0, 0]], mode=mode).may_fail()


def blocks_and_batch():
    for shape, block, margins in (
        ((2, 3), [], []),
        ((2, 3), [1], [[0, 0]]),
        ((2, 3), [1], [[1, 2]]),
        ((2, 7, 3), [3], [[4, 4]]),
        ((1, 2, 2), [7], [[2, 3]]),
        ((2, 9, 10), [4, 3], [[1, 2], [2, 0]]),
        ((1, 3, 2, 4, 5, 2), [2, 1, 3, 2], [[1, 0], [0, 0], [1, 1], [0, 1]]),
        ((0, 4, 2), [2], [[0, 0]]),
        ((2, 0, 2), [2], [[1, 3]]),
        ((1, *LARGE), [2, 3], [[1, 0], [2, 2]]),
    ):
        for dtype in INDICES[: 1 if np.prod(shape) > 1000 else 2]:
            sizes, pairs = array(block, dtype), array(margins, dtype).reshape(-1, 2)
            x = values(tf.float32, shape)
            yield with_blocks("SpaceToBatchND", x, sizes, pairs).gradients()
            folded = np.array(shape)
            folded[0] *= sizes.prod()
            folded[1 : 1 + len(block)] = (folded[1 : 1 + len(block)] + pairs.sum(1)) // sizes
            y = values(tf.float32, folded)
            yield with_blocks("BatchToSpaceND", y, sizes, pairs).gradients()
    x = values(tf.float32, (4, 4))
    for block, margins in (
        ([3], [[0, 0]]),
        ([0], [[0, 0]]),
        ([-2], [[0, 0]]),
        ([2], [[-2, 0]]),
        ([2], [[4, 5]]),
        ([2], [0, 0]),
        ([2, 2], [[0, 0], [0, 0]]),
    ):
        yield with_blocks("SpaceToBatchND", x, block, margins).fails()
        yield with_blocks("BatchToSpaceND", x, block, margins).fails()
    none = [[0, 0], [0, 0]]
    for shape in ((4, 4, 4), (3, 3, 4, 1)):
        yield op("SpaceToBatch", input=values(tf.int32, shape), paddings=none, block_size=2).fails()
        yield op("BatchToSpace", input=values(tf.int32, shape), crops=none, block_size=2).fails()


def blocks_and_depth():
    for shape, size in (
        ((2, 3, 6, 9), 3),
        ((0, 2, 2, 4), 2),
        ((1, 2, 2, 0), 2),
        ((3, 98, 62, 8), 2),
    ):
        for name in ("SpaceToDepth", "DepthToSpace"):
            yield op(name, input=values(tf.float32, shape), block_size=size).gradients()
    for shape in ((2, 2, 4), (1, 3, 2, 2), (1, 2, 3, 6)):
        for name in ("SpaceToDepth", "DepthToSpace"):
            yield op(name, input=values(tf.float32, shape), block_size=2).fails()


def cases():
    for dtype in STORED:
        yield from each_op(values(dtype, (4, 2, 6, 4)))
    yield from (case.gradients() for case in each_op(values(tf.float64, (4, 2, 6, 4))))
    yield from splits()
    yield from reversals()
    yield from mirrors()
    yield from blocks_and_batch()
    yield from blocks_and_depth()
