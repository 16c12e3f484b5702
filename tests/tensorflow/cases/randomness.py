"""Random ops, which give TensorFlow's very numbers, run after run."""

from functools import partial

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow.case import graph, op
from tests.tensorflow.inputs import (
    FLOAT8S,
    FLOATS,
    INDICES,
    LARGE,
    SHAPES,
    STORED,
    array,
    special,
    values,
)

WIDE_INTEGERS = (*INDICES, tf.uint32, tf.uint64)

# The three ways to give an op its stream.
NODE = {"seed": 87654321, "seed2": -42}
SEED = {"seed": [7, -3]}
# The counter's low half soon overflows into its high one.
KEY = {"key": [2**63 + 5], "counter": [2**64 - 3, 11], "alg": 1}

FLOAT_OPS = {
    **dict.fromkeys(("RandomUniform", "RandomStandardNormal", "TruncatedNormal"), NODE),
    **{
        f"Stateless{name}{version}": stream
        for name in ("RandomUniform", "RandomNormal", "TruncatedNormal")
        for version, stream in (("", SEED), ("V2", KEY))
    },
}


def draw(name, **arguments):
    return op(name, **arguments).runs(3).exactly()


def bad_streams(stream):
    if stream is SEED:
        yield from ({"seed": seed} for seed in (1, [1], [1, 2, 3], [[1, 2]]))
    if stream is KEY:
        yield from (KEY | {"key": key} for key in (1, [], [1, 2]))
        # TensorFlow reads past the end of a counter of one number, so that is left out.
        yield from (KEY | {"counter": counter} for counter in (1, [[1, 2]]))
        yield from (KEY | {"alg": alg} for alg in (2, [1]))


def other_streams(stream):
    if stream is NODE:
        return [{"seed": 0, "seed2": 1}, {"seed": -(2**63), "seed2": 0}]
    if stream is SEED:
        return [{"seed": [0, 0]}, {"seed": array([2**40, -(2**50)], tf.int64)}]
    return [KEY | {"alg": 3}, KEY | {"counter": [0, 0, 9]}]


def fills(name, stream, variants):
    """Each variant is the arguments for one dtype."""
    for variant in variants:
        for shape in (*SHAPES, (20001,)):
            yield draw(name, shape=list(shape), **stream, **variant)
    usual = variants[-1]
    yield draw(name, shape=array(LARGE, tf.int64), **stream, **usual)
    for other in other_streams(stream):
        yield draw(name, shape=[5], **other, **usual)
    for bad in bad_streams(stream):
        yield op(name, shape=[5], **bad, **usual).fails()
    for shape in (3, [[3]], [2, -1]):
        yield op(name, shape=shape, **stream, **usual).fails()


def bounds(dtype, low, high):
    return {"minval": array(low, dtype), "maxval": array(high, dtype)}


def integers():
    for name, stream in (
        ("RandomUniformInt", NODE),
        ("StatelessRandomUniformInt", SEED),
        ("StatelessRandomUniformIntV2", KEY),
    ):
        yield from fills(name, stream, [bounds(dtype, 3, 1000) for dtype in INDICES])
        for dtype in INDICES:
            for low, high in ((dtype.min, dtype.max), (dtype.min, dtype.min + 1)):
                yield draw(name, shape=[67], **stream, **bounds(dtype, low, high))
            for low, high in ((4, 4), (dtype.max, 4), ([1], 4), (1, [4])):
                yield op(name, shape=[3], **stream, **bounds(dtype, low, high)).fails()
            yield draw(name, shape=[0], **stream, **bounds(dtype, 4, 4))
    for version, stream in (("", SEED), ("V2", KEY)):
        variants = [{"dtype": dtype} for dtype in WIDE_INTEGERS]
        yield from fills(f"StatelessRandomUniformFullInt{version}", stream, variants)


def keys():
    yield op("StatelessRandomGetAlg")
    for name in ("StatelessRandomGetKeyCounter", "StatelessRandomGetKeyCounterAlg"):
        for stream in (SEED, *other_streams(SEED)):
            yield op(name, **stream)
        for bad in bad_streams(SEED):
            yield op(name, **bad).fails()


def shuffles():
    for name, stream in (("RandomShuffle", NODE), ("StatelessShuffle", KEY)):
        for dtype in STORED:
            if stream is NODE or dtype not in FLOAT8S:  # the oracle would widen the key too
                yield draw(name, value=values(dtype, (9, 2)), **stream)
        for shape in (*SHAPES, (1, 4), (4, 0), (2,), (5,), (6,), (20001,), LARGE):
            yield draw(name, value=values(tf.float32, shape), **stream)
        for bad in bad_streams(stream):
            yield op(name, value=[1, 2], **bad).fails()
            yield op(name, value=[1], **bad).fails()


def classes():
    """TensorFlow's draws depend on its threads once it splits the rows, so large cases have one."""
    for name, stream in (("Multinomial", NODE), ("StatelessMultinomial", SEED)):
        for dtype in FLOATS:
            yield draw(name, logits=values(dtype, (3, 7)), num_samples=19, **stream)
        logits = values(tf.float32, (2, 3))
        yield draw(name, logits=logits, num_samples=5, output_dtype=tf.int32, **stream)
        for shape, count in (((0, 3), 4), ((2, 3), 0), ((3, 1), 2), ((1, 3001), 20001)):
            yield draw(name, logits=values(tf.float32, shape), num_samples=count, **stream)
        for row in (special(tf.float32)[:-2], [1e30, -1e30, 1e30], [-np.inf, np.nan]):
            yield draw(name, logits=array([row], tf.float32), num_samples=67, **stream)
        for shape, count in (((3,), 1), ((2, 0), 1), ((2, 3), -1), ((2, 3), [1])):
            yield op(name, logits=values(tf.float32, shape), num_samples=count, **stream).fails()
        for bad in bad_streams(stream):
            yield op(name, logits=logits, num_samples=1, **bad).fails()


def wrappers():
    random = tf.random
    for function in (random.uniform, random.normal, random.truncated_normal):
        yield graph("tf.random", partial(function, seed=5), [3, 4]).runs(2)
    for function in (
        random.stateless_uniform,
        partial(random.stateless_uniform, minval=-5, maxval=5, dtype=tf.int64),
        partial(random.stateless_uniform, minval=None, dtype=tf.uint32),
        random.stateless_normal,
        random.stateless_truncated_normal,
    ):
        yield graph("tf.random", function, [3, 4], [1, 2]).shaped()
    logits = values(tf.float32, (2, 5))
    yield graph("tf.random", partial(random.categorical, seed=5), logits, 4).runs(2)
    yield graph("tf.random", random.stateless_categorical, logits, 4, [1, 2])
    yield graph("tf.random", random.experimental.stateless_shuffle, values(tf.int32), [1, 2])


def cases():
    for name, stream in FLOAT_OPS.items():
        yield from fills(name, stream, [{"dtype": dtype} for dtype in FLOATS])
    yield from integers()
    yield from keys()
    yield from shuffles()
    yield from classes()
    yield from wrappers()
