"""Says how a result differs from TensorFlow's."""

import numpy as np
import tensorflow.compat.v1 as tf

# Relative and absolute: a few roundings, which two orders of summation may differ by.
TOLERANCES = {
    "float16": 4e-3,
    "bfloat16": 3e-2,
    "float32": 1e-5,
    "float64": 1e-12,
    "complex64": 1e-5,
    "complex128": 1e-12,
}
EXACT = (0, 0)


def as_array(value):
    return np.array(value, object) if isinstance(value, bytes | str) else np.asarray(value)


def _agreement(actual, expected, tolerance):
    if expected.dtype.kind in "biuO":
        return actual == expected
    if expected.dtype.kind == "c":
        tolerance = tolerance or (TOLERANCES[expected.dtype.name],) * 2
        real = _agreement(actual.real, expected.real, tolerance)
        return real & _agreement(actual.imag, expected.imag, tolerance)
    relative, absolute = tolerance or (TOLERANCES.get(expected.dtype.name, 0),) * 2
    with np.errstate(all="ignore"):
        actual, expected = actual.astype(np.float64), expected.astype(np.float64)
        close = np.isclose(actual, expected, relative, absolute, equal_nan=True)
    if tolerance == EXACT:
        close &= np.isnan(expected) | (np.signbit(actual) == np.signbit(expected))
    return close


def difference(actual, expected, tolerance=None):
    """A sentence, or None if the two agree. Either may be an array, an error, or None."""
    if any(each is None or isinstance(each, tf.OpError) for each in (actual, expected)):
        if type(actual) is type(expected):
            return None
        return f"tensord gives {_summary(actual)}; TensorFlow gives {_summary(expected)}"
    actual, expected = as_array(actual), as_array(expected)
    if (actual.dtype, actual.shape) != (expected.dtype, expected.shape):
        return f"tensord gives {_summary(actual)}; TensorFlow gives {_summary(expected)}"
    wrong = np.flatnonzero(~np.asarray(_agreement(actual, expected, tolerance)))
    if wrong.size == 0:
        return None
    first = wrong[:4]
    return (
        f"{wrong.size} of {actual.size} elements differ; at {first.tolist()} tensord gives "
        f"{actual.ravel()[first].tolist()} and TensorFlow {expected.ravel()[first].tolist()}"
    )


def _summary(value):
    if isinstance(value, tf.OpError):
        lines = value.message.partition("Original stack trace")[0].strip().splitlines()
        reason = " ".join(line for line in lines if not line.startswith("  "))
        return f"{type(value).__name__} ({reason[-300:]})"
    if value is None:
        return "no error"
    value = as_array(value)
    return f"{value.dtype}{list(value.shape)}"
