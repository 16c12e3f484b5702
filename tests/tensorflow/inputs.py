"""Sets of dtypes and shapes, and seeded arrays, for the cases."""

import zlib

import numpy as np
import tensorflow.compat.v1 as tf

# The sets have the meanings that they have in an op's declaration.
FLOATS = (tf.float16, tf.bfloat16, tf.float32, tf.float64)
SIGNED = (tf.int8, tf.int16, tf.int32, tf.int64)
UNSIGNED = (tf.uint8, tf.uint16, tf.uint32, tf.uint64)
INTEGERS = SIGNED + UNSIGNED
REALS = FLOATS + INTEGERS
INDICES = (tf.int32, tf.int64)
COMPLEXES = (tf.complex64, tf.complex128)
FLOAT8S = (tf.as_dtype("float8_e5m2"), tf.as_dtype("float8_e4m3fn"))
STORED = (*REALS, *COMPLEXES, *FLOAT8S, tf.bool, tf.string)

SCALAR = ()
EMPTY = (0, 3)
ODD = (67,)  # whole vectors and then a tail, at every vector width
LARGE = (301, 443)  # enough to be split among threads
SHAPES = (SCALAR, EMPTY, ODD, (2, 3, 5))
BROADCASTS = (
    (SCALAR, ODD),
    (ODD, SCALAR),
    ((5, 1), (1, 19)),
    ((2, 1, 3), (4, 3)),
    ((1, 3), EMPTY),
)

_generator = np.random.default_rng(0)


def reseed(name):
    """Each file of cases has its own sequence, whichever others are loaded."""
    global _generator
    _generator = np.random.default_rng(zlib.crc32(name.encode()))


def array(elements, dtype):
    return np.array(elements, tf.as_dtype(dtype).as_numpy_dtype)


def values(dtype, shape=ODD, low=None, high=None):
    """The next seeded array. Floats lie in [-3, 3) and integers in [-9, 10), or [low, high)."""
    dtype = tf.as_dtype(dtype)
    if dtype == tf.string:
        lengths = _generator.choice([0, 1, 5, 24, 130], shape)
        strings = [_generator.bytes(int(length)) for length in np.ravel(lengths)]
        return np.array(strings, object).reshape(shape)
    if dtype == tf.bool:
        return np.array(_generator.random(shape) < 0.5)
    if dtype.is_integer:
        low = -9 if low is None else low
        low = max(low, 0) if dtype.is_unsigned else low
        return np.asarray(_generator.integers(low, 10 if high is None else high, shape)).astype(
            dtype.as_numpy_dtype
        )
    bounds = (-3 if low is None else low, 3 if high is None else high)
    elements = _generator.uniform(*bounds, shape)
    if dtype.is_complex:
        elements = elements + 1j * _generator.uniform(*bounds, shape)
    return np.asarray(elements).astype(dtype.as_numpy_dtype)


def positive(dtype, shape=ODD):
    """Values that are safe to divide by, or to take the root or logarithm of."""
    return values(dtype, shape, low=1 if tf.as_dtype(dtype).is_integer else 0.25)


def indices(limit, shape=ODD, dtype=tf.int32):
    return values(dtype, shape, 0, limit)


def special(dtype):
    """NaN, the infinities and both zeros among ordinary floats; or an integer type's extremes."""
    dtype = tf.as_dtype(dtype)
    if dtype.is_integer:
        return array([dtype.min, dtype.min + 1, 0, 1, 2, dtype.max - 1, dtype.max], dtype)
    return array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1, -1, 0.5, -2.5, 100, -100], dtype)


def special_pairs(dtype):
    """Two vectors that pair every special value with every other."""
    x, y = np.meshgrid(special(dtype), special(dtype))
    return x.ravel(), y.ravel()
