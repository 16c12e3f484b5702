"""Gathers, partitions and stitches, and the embedding look-ups that are made of them."""

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import Variable, graph, op
from tests.tensorflow.inputs import FLOATS, INDICES, LARGE, STORED, array, indices, special, values

F = tf.float32


def gathers():
    for dtype in STORED:
        params, rows = values(dtype, (5, 3)), indices(5, (2, 4))
        yield op("Gather", params=params, indices=rows)
        yield op("GatherV2", params=params, indices=indices(3), axis=1)
        yield op("GatherNd", params=params, indices=indices(3, (7, 2)))
        yield op("ResourceGather", resource=Variable(params), indices=rows, dtype=dtype)
        yield op("ResourceGatherNd", resource=Variable(params), indices=[[4], [0]], dtype=dtype)
    for dtype in (tf.int16, *INDICES):
        params = values(F, (4, 67))
        yield op("GatherV2", params=params, indices=indices(4, 300, dtype), axis=np.int64(0))
        yield op("GatherNd", params=params, indices=indices(4, (300, 2), dtype))
    yield op("Gather", params=special(F), indices=indices(11, dtype=tf.int64))
    for shape, count in ((LARGE, 700), ((1000,), 140000), ((3, 40001), 5)):
        yield op("Gather", params=values(F, shape), indices=indices(shape[0], count))
    yield op("GatherV2", params=values(F, LARGE), indices=indices(443, 500), axis=1)
    yield op("GatherNd", params=values(F, LARGE), indices=indices(301, (70000, 2)))


def gather_axes():
    params = values(F, (2, 3, 4, 5))
    for shape in ((), (0,), (6,), (2, 0), (2, 3)):
        rows = indices(2, shape)
        yield op("Gather", params=params, indices=rows)
        for axis in (0, 1, 3, -2):
            yield op("GatherV2", params=params, indices=rows, axis=axis)
    for batch_dims, shape in ((1, (2,)), (1, (2, 6)), (2, (2, 3, 2, 2)), (-1, (2, 3, 7))):
        rows = indices(3, shape)
        for axis in (2, -1):
            yield op("GatherV2", params=params, indices=rows, axis=axis, batch_dims=batch_dims)
        if batch_dims > 0:
            variable = Variable(params)
            yield op(
                "ResourceGather", resource=variable, indices=rows, dtype=F, batch_dims=batch_dims
            )
    for shape in ((0,), (2,), (4,), (3, 0), (0, 2), (3, 1), (2, 3, 3)):
        yield op("GatherNd", params=params, indices=indices(2, shape))
    yield op(
        "GatherNd", params=params, indices=[[1, 3], [1, 2], [-1, 0]], bad_indices_policy="IGNORE"
    )


def bad_gathers():
    params, hollow = values(F, (2, 3)), values(F, (3, 0))
    for rows in ([0, 2], [-1], array([1 << 32], tf.int64)):
        tuples = np.asarray(rows)[:, None]
        yield op("Gather", params=params, indices=rows).fails()
        yield op("GatherNd", params=params, indices=tuples).fails()
        yield op("ResourceGather", resource=Variable(params), indices=rows, dtype=F).fails()
        yield op("ResourceGatherNd", resource=Variable(params), indices=tuples, dtype=F).fails()
    yield op("Gather", params=1.0, indices=0).fails()
    yield op("Gather", params=values(F, (0, 3)), indices=[0]).fails()
    yield op("Gather", params=hollow, indices=[5])
    yield op("ResourceGather", resource=Variable(hollow), indices=[5], dtype=F).fails()
    yield op("ResourceGather", resource=Variable(dtype=F), indices=[0], dtype=F).fails()
    for axis, batch_dims in ((2, 0), (-3, 0), ([0], 0), (0, 1), (1, 2), (1, -3)):
        yield op(
            "GatherV2", params=params, indices=[0, 1], axis=axis, batch_dims=batch_dims
        ).fails()
    yield op("GatherV2", params=params, indices=[0, 1, 0], axis=1, batch_dims=1).fails()
    for rows in (0, [0, 0, 0], [[0, 3]]):
        yield op("GatherNd", params=params, indices=rows).fails()
    yield op("GatherNd", params=hollow, indices=[[0]]).fails()
    yield op("GatherNd", params=params, indices=[0], bad_indices_policy="MAYBE").fails()


def gather_gradients():
    for dtype in FLOATS:
        yield op("Gather", params=values(dtype, (5, 3)), indices=[4, 0, 4]).gradients()
        yield op("GatherNd", params=values(dtype, (5, 3)), indices=[[4, 1], [0, 2]]).gradients()
    params = values(F, (2, 3, 4))
    yield op("GatherNd", params=params, indices=[[1], [1]]).gradients().shaped()
    for axis, batch_dims in ((0, 0), (1, 0), (-1, 0), (1, 1), (2, 1)):

        def gather(params, rows, axis=axis, batch_dims=batch_dims):
            return tf.gather(params, rows, axis=axis, batch_dims=batch_dims)

        case = graph("gather", gather, params, indices(2, (2, 5))).gradients()
        yield from (case.ranked(), case.shaped())
    variable = Variable(params)
    yield op("ResourceGather", resource=variable, indices=[1, 1], dtype=F).gradients().shaped()
    yield op("ResourceGatherNd", resource=variable, indices=[[1, 2]], dtype=F).gradients().shaped()


def partition(data, partitions, count):
    return op("DynamicPartition", data=data, partitions=partitions, num_partitions=count)


def partitions():
    for dtype in STORED:
        yield partition(values(dtype, (9, 2)), indices(3, 9), 4)
    for shape, axes in (((), 0), ((3,), 0), ((0, 3), 1), ((3, 0), 1), ((2, 3, 5), 2), (LARGE, 2)):
        yield partition(values(F, shape), indices(3, shape[:axes]), 3)
    yield partition(values(F, (6, 2)), indices(3, 6), 3).gradients()
    for bad in ([0, 2], [-1, 0], [0], [[0, 0]]):
        yield partition(values(F, 2), bad, 2).fails()


def stitches():
    for name in ("DynamicStitch", "ParallelDynamicStitch"):
        for dtype in STORED:
            data = [values(dtype, (2, 2, 3)), values(dtype, 3), values(dtype, (0, 3))]
            yield op(name, indices=[[[4, 0], [1, 3]], 2, []], data=data)
        order = np.argsort(values(F, LARGE[0])).astype(np.int32)
        yield op(name, indices=np.split(order, [100]), data=np.split(values(F, LARGE), [100]))
        yield op(name, indices=[[]], data=[values(F, (0, 2))])
        pair = [values(F, (2, 3)), values(F, (1, 3))]
        yield op(name, indices=[[2, 0], [1]], data=pair).gradients()
        yield op(name, indices=[[0, 1], [1, 2]], data=pair).fails()
        yield op(name, indices=[[0, 1], 2], data=pair).fails()
    yield op("DynamicStitch", indices=[[0, 1, 0], [1]], data=[values(F, 3), values(F, 1)])
    yield op("DynamicStitch", indices=[[0, 3]], data=[values(F, 2)])
    yield op("DynamicStitch", indices=[[1, -1]], data=[values(F, 2)]).fails()


def look_up_resources(ids, *tables):
    variables = [tf.Variable(table, use_resource=True) for table in tables]
    with tf.control_dependencies([variable.initializer for variable in variables]):
        rows = tf.nn.embedding_lookup(variables, ids)
    return rows, [(each.values, each.indices) for each in tf.gradients(rows * rows, variables)]


def embeddings():
    shards = [values(F, (rows, 5)) for rows in (4, 3, 3)]
    ids = indices(10, (3, 4), tf.int64)
    for tables in ([np.concatenate(shards)], shards):
        for options in ({}, {"partition_strategy": "div"}, {"max_norm": 2.0}):

            def look_up(ids, *tables, options=options):
                return tf.nn.embedding_lookup(list(tables), ids, **options)

            case = graph("embedding_lookup", look_up, ids, *tables).gradients()
            yield from (case.ranked(), case.shaped())
        yield graph("embedding_lookup", look_up, ids, *map(Variable, tables)).gradients().shaped()
        yield graph("embedding_lookup", look_up_resources, ids, *tables).shaped()

    def look_up_sparse(table, positions, ids):
        return tf.nn.embedding_lookup_sparse(table, tf.SparseTensor(positions, ids, [3, 2]), None)

    positions = array([[0, 0], [0, 1], [2, 0]], tf.int64)
    inputs = (shards[0], positions, array([3, 1, 3], tf.int64))
    yield graph("embedding_lookup_sparse", look_up_sparse, *inputs).gradients().ranked()


def cases():
    for group in (gathers, gather_axes, bad_gathers, gather_gradients, partitions, stitches):
        yield from group()
    yield from embeddings()
