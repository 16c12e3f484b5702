"""Scatters into variables of both styles, into tensors and into zeros."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import Variable, graph, op
from tests.tensorflow.inputs import LARGE, REALS, STORED, array, indices, positive, special, values

F = tf.float32
KINDS = ("Update", "Add", "Sub", "Min", "Max")
# TensorFlow's result depends on timing when it splits updates to repeated indices among threads.
SHUFFLED = np.arange(LARGE[0]) * 7 % LARGE[0]


def scatter(name, target, rows, updates, **attributes):
    if name.startswith("Tensor"):
        return op(name, tensor=target, indices=rows, updates=updates, **attributes)
    key = "resource" if name.startswith("Resource") and "Nd" not in name else "ref"
    return op(name, **{key: Variable(target)}, indices=rows, updates=updates, **attributes)


def by_rows(name):
    for dtype in STORED if name.endswith("Update") else REALS:
        draw = positive if name.endswith("Div") else values
        yield scatter(name, values(dtype, (4, 19)), [3, 0, 3], draw(dtype, (3, 19)))
        yield scatter(name, values(dtype, (3, 2)), array([[2], [0]], tf.int64), draw(dtype, ()))
    target = values(F, (4, 3))
    yield scatter(name, target, 2, values(F, 3))
    yield scatter(name, target, [], values(F, (0, 3)))
    yield scatter(name, target, [1, 4], values(F, (2, 3))).fails()


def row_shapes(name):
    target = values(F, (4, 3))
    yield scatter(name, values(F, 9), indices(9, (2, 20)), values(F, (2, 20)))
    yield scatter(name, values(F, (3, 0)), [1], values(F, (1, 0)))
    yield scatter(name, values(F, LARGE), SHUFFLED, values(F, LARGE))
    yield scatter(name, values(F, (3, 20001)), [2, 0], 0.5)
    yield scatter(name, special(F), np.arange(11), special(F)[::-1])
    yield scatter(name, target, [0, -1], 1.0).fails()
    yield scatter(name, target, [0, 1], values(F, 6)).fails()
    yield scatter(name, values(F, ()), [0], values(F, 1)).fails()


def by_tuples(name):
    for dtype in STORED if name.endswith("Update") else REALS:
        yield scatter(name, values(dtype, (4, 19)), [[3], [0], [3]], values(dtype, (3, 19)))
    target = values(F, (4, 3))
    yield scatter(name, target, indices(3, (2, 5, 2), tf.int64), values(F, (2, 5)))
    yield scatter(name, target, [[1, 1], [0, 3]], values(F, 2)).fails()
    yield scatter(name, target, [[4], [1], [-1]], values(F, (3, 3)), bad_indices_policy="IGNORE")


def tuple_shapes(name):
    target = values(F, (4, 3))
    yield scatter(name, values(F, LARGE), SHUFFLED[:, None], values(F, LARGE))
    yield scatter(name, special(F), np.arange(11)[:, None], special(F)[::-1])
    yield scatter(name, values(F, (0, 2)), indices(1, (0, 1)), values(F, (0, 2)))
    yield scatter(name, values(F, (3, 0)), [[1]], values(F, (1, 0))).fails()
    for rows, updates in (
        ((0, 1), (0, 3)),
        ((1,), (1, 3)),  # of a longer vector, TensorFlow applies only the first
        ((2, 1), (3, 3)),
        ((2, 1), (2, 2)),
        ((2, 3), (2,)),
        ((2, 0), (2, 4, 3)),
    ):
        yield scatter(name, target, indices(3, rows), values(F, updates)).may_fail()


def into_zeros():
    def fresh(rows, updates, shape, **attributes):
        return op("ScatterNd", indices=rows, updates=updates, shape=shape, **attributes)

    for dtype in (*REALS, tf.bool):
        yield fresh([[3], [0], [3]], values(dtype, (3, 19)), [5, 19])
    yield fresh(SHUFFLED[:, None], values(F, LARGE), array(LARGE, tf.int64))
    yield fresh(indices(3, (2, 5, 2)), values(F, (2, 5)), [3, 4]).gradients()
    yield fresh(indices(1, (0, 1)), values(F, 0), [3])
    yield fresh([[7], [1]], values(F, 2), [3], bad_indices_policy="IGNORE")
    for shape in ([1], [-3], [3, 2], [0], [], [[3]]):
        yield fresh([[1]], values(F, 1), shape).fails()


def tensors():
    for kind in KINDS:
        case = scatter(f"TensorScatter{kind}", values(F, (4, 3)), [[3], [0]], values(F, (2, 3)))
        yield case.gradients()

    def with_spare_inputs(tensor, rows, updates):
        """The op may overwrite its indices and updates, which are as large as the tensor."""
        return tensor - tf.tensor_scatter_nd_add(tensor, -rows, -updates)

    yield graph("TensorScatterAdd", with_spare_inputs, [10, 20, 30], [[-2], [0], [-2]], [1, 2, 3])


def cases():
    for style in ("", "Resource"):
        for kind in (*KINDS, "Mul", "Div"):
            yield from by_rows(f"{style}Scatter{kind}")
        yield from row_shapes(f"{style}ScatterUpdate")
        yield from row_shapes(f"{style}ScatterSub")
    # TensorFlow's ref form crashes on an integer zero, and its resource form refuses any zero.
    yield scatter("ScatterDiv", [6.0, 0.0], [0, 1], 0.0)
    yield scatter("ResourceScatterDiv", [6, 8], [0, 1], [2, 0]).fails()
    for prefix in ("ScatterNd", "ResourceScatterNd", "TensorScatter"):
        for kind in KINDS:
            yield from by_tuples(prefix + kind)
        yield from tuple_shapes(prefix + "Update")
        yield from tuple_shapes(prefix + "Add")
    yield from into_zeros()
    yield from tensors()
