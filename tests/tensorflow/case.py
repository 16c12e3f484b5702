"""Cases: small graphs that TensorFlow's in-process session and tensord must agree on.

Each file in cases/ has a generator `cases()`; see cases/arithmetic.py, and inputs.py for dtypes,
shapes and seeded arrays.

    yield op("Sum", input=values(dtype, (3, 5)), axis=[1], keep_dims=True)
    yield op("AddN", inputs=[values(dtype), values(dtype)]).gradients()
    yield op("AssignAdd", ref=Variable(values(dtype)), value=values(dtype))
    yield op("RandomUniform", shape=[5], dtype=dtype, seed=1, seed2=2).runs(3)
    yield op("Div", x=[1], y=[0]).fails()
    yield graph("Softmax", lambda x: tf.nn.softmax(x, axis=0), values(dtype, (3, 5))).ranked()

`op` takes the arguments of tf.raw_ops. `graph` takes a name to be grouped under, a function from
tensors to any nest of tensors and operations, and its inputs.

Inputs are fed through placeholders of unknown shape, so that the session judges them and not
Python's shape inference. A Python int is an int32 and a float a float32, unless the op gives the
argument another dtype. A `Variable` is set before the run and compared after it.

The outputs must have the same dtypes, shapes and NaNs. Floats have a tolerance by dtype, unless the
case runs only ops that move elements; all else is exact. A case fails if TensorFlow raises an error
that it does not announce with `fails()`.

Where TensorFlow has no kernel for a dtype, it is given the case in a wider one, and its results are
cast back. A case that it cannot build or run even so is left out, and covers no op.

    TENSORD_BUILD=build/test pytest tests/tensorflow/test_ops.py [--family arithmetic] [-k Add]

`--rehearse` needs no daemon: it only checks that TensorFlow does what the cases announce.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import tensorflow.compat.v1 as tf
from tensorflow.python.framework import op_def_registry


@dataclass(frozen=True)
class Variable:
    """With no `value`, it is left unset. `op` chooses the style that the argument needs."""

    value: np.ndarray | None = None
    resource: bool = False
    dtype: tf.DType | None = None


@dataclass(frozen=True)
class Handle:
    """A string input: the handle that an earlier run made for `value`."""

    value: np.ndarray


@dataclass(frozen=True)
class Case:
    name: str
    build: Callable
    inputs: dict
    attributes: dict
    must_fail: bool = False
    can_fail: bool = False
    gradient_inputs: tuple | None = None
    run_count: int = 1
    tolerance: tuple[float, float] | None = None
    has_ranks: bool = False
    has_shapes: bool = False
    is_widened: bool = False

    def fails(self):
        """Both raise the same class of error, and tensord leaves the variables as they were."""
        return replace(self, must_fail=True, can_fail=True)

    def may_fail(self):
        """Like `fails` if TensorFlow raises an error: for sweeps over good and bad arguments."""
        return replace(self, can_fail=True)

    def gradients(self, *inputs):
        """Also compares tf.gradients for these inputs (names or positions), or all float ones."""
        return replace(self, gradient_inputs=inputs)

    def runs(self, count):
        """Compares each of several runs in one session."""
        return replace(self, run_count=count)

    def within(self, relative, absolute=None):
        return replace(self, tolerance=(relative, relative if absolute is None else absolute))

    def exactly(self):
        """Floats too must be equal, down to the sign of zero."""
        return self.within(0)

    def ranked(self):
        """The placeholders have known ranks, which some wrappers and gradients need."""
        return replace(self, has_ranks=True)

    def shaped(self):
        """The placeholders have known shapes."""
        return replace(self, has_shapes=True)

    def widened(self):
        """TensorFlow works in the wider dtype: for sums that it would round at every step."""
        return replace(self, is_widened=True)

    def __str__(self):
        arguments = {**self.inputs, **self.attributes}
        listed = ", ".join(f"{key}={_describe(value)}" for key, value in arguments.items())
        return f"{self.name}({listed})" + (" with gradients" * (self.gradient_inputs is not None))


def _describe(value):
    if isinstance(value, np.ndarray):
        elements = f" {value.tolist()}" if value.size <= 8 and value.dtype != object else ""
        return f"{tf.as_dtype(value.dtype).name}{list(value.shape)}{elements}"
    if isinstance(value, Variable | Handle):
        return f"{type(value).__name__}({_describe(value.value)})"
    if isinstance(value, list):
        return f"[{', '.join(map(_describe, value))}]"
    return value.name if isinstance(value, tf.DType) else repr(value)


def _as_input(value, dtype=None):
    if isinstance(value, Variable | Handle):
        return value if value.value is None else replace(value, value=_as_input(value.value))
    if isinstance(value, np.ndarray | np.generic):
        value = np.asarray(value)
        return value.astype(object) if value.dtype.kind in "SU" else value
    if dtype:
        return np.array(value, tf.as_dtype(dtype).as_numpy_dtype)
    guess = np.array(value)
    if guess.size == 0:
        return guess.astype(np.int32)
    narrow = {"i": np.int32, "f": np.float32, "S": object, "U": object}
    return np.array(value, narrow.get(guess.dtype.kind, guess.dtype))


@cache
def _parameters(name):
    return list(inspect.signature(getattr(tf.raw_ops, name)).parameters)


def op(name, /, **arguments):
    inputs, parameters = {}, _parameters(name)
    for position, argument in enumerate(op_def_registry.get(name).input_arg):
        # Python renames a few inputs, such as Sum's `reduction_indices` to `axis`.
        key = argument.name if argument.name in parameters else parameters[position]
        value = arguments.pop(key if key in arguments else argument.name)
        if isinstance(value, Variable):
            value = replace(value, resource=not argument.is_ref and argument.type == tf.resource)
        if argument.number_attr or argument.type_list_attr:
            inputs[key] = [_as_input(element, argument.type) for element in value]
        else:
            inputs[key] = _as_input(value, argument.type)
    return Case(name, getattr(tf.raw_ops, name), inputs, arguments)


def graph(name, function, *inputs):
    def build(**tensors):
        return function(*tensors.values())

    return Case(name, build, {str(i): _as_input(value) for i, value in enumerate(inputs)}, {})
