"""Builds a case's nodes in the default graph."""

from dataclasses import replace

import numpy as np
import tensorflow.compat.v1 as tf

from tests.tensorflow import registry
from tests.tensorflow.case import Handle, Variable
from tests.tensorflow.inputs import FLOAT8S, FLOATS, INDICES, INTEGERS

raw = tf.raw_ops

WIDER = {
    **dict.fromkeys((tf.float16, tf.bfloat16, *FLOAT8S), tf.float32),
    **dict.fromkeys(set(INTEGERS) - set(INDICES), tf.int64),
}


def widen(case):
    def wider(value):
        if isinstance(value, tf.DType):
            return WIDER.get(value, value)
        if isinstance(value, np.ndarray):
            return value.astype(wider(tf.as_dtype(value.dtype)).as_numpy_dtype)
        if isinstance(value, Variable):
            return replace(value, value=wider(value.value), dtype=wider(value.dtype))
        return [wider(each) for each in value] if isinstance(value, list) else value

    return replace(
        case,
        inputs={key: wider(value) for key, value in case.inputs.items()},
        attributes={key: wider(value) for key, value in case.attributes.items()},
    )


def needed_signatures(fetches):
    """Those of the nodes that a run of `fetches` needs."""
    pending = [getattr(fetch, "op", fetch) for fetch in fetches]
    seen = set()
    while pending:
        if (operation := pending.pop()) not in seen:
            seen.add(operation)
            pending += [tensor.op for tensor in operation.inputs] + operation.control_inputs
    return set(map(registry.signature, seen))


def with_kernels(*outputs):
    """Those that TensorFlow can compute: for a case that tries many ops in each dtype."""
    return [
        output
        for output in tf.nest.flatten(outputs)
        if all(registry.has_kernel(*signature) for signature in needed_signatures([output]))
    ]


def without_control_flow_v2(build):
    """Has it make Switch, Enter and tensor arrays, in place of If, While and tensor lists."""

    def older_build(*tensors):
        tf.disable_control_flow_v2()
        try:
            return build(*tensors)
        finally:
            tf.enable_control_flow_v2()

    return older_build


def _uneven(like):
    """A gradient to start from. All ones would hide elements that are sent to the wrong place."""
    ramp = raw.Range(start=0, limit=raw.Size(input=like), delta=1)
    small = raw.Sub(x=raw.FloorMod(x=ramp, y=5), y=1)
    return raw.Reshape(tensor=raw.Cast(x=small, DstT=like.dtype), shape=raw.Shape(input=like))


class Subgraph:
    """Run `handles` and `setup`, then `fetches` as often as the case says, then `variables`."""

    def __init__(self, case):
        self.case = case
        self.setup, self.variables, self.feeds = [], [], {}
        self.handles = {}  # the op that makes each, by the placeholder that it is fed to
        self._dtypes = {}
        tensors = {key: self._input(value) for key, value in case.inputs.items()}
        self.outputs = tf.nest.flatten(case.build(**tensors, **case.attributes))
        self.gradients = [] if case.gradient_inputs is None else self._gradients(tensors)
        self.forward_signatures = needed_signatures(self.outputs)
        self.signatures = needed_signatures(
            [*self.setup, *self.handles.values(), *self.fetches, *self.variables]
        )

    @property
    def fetches(self):
        return self.outputs + self.gradients

    @property
    def has_kernels(self):
        return all(registry.has_kernel(*signature) for signature in self.signatures)

    def _shape(self, value):
        if value is None or not (self.case.has_shapes or self.case.has_ranks):
            return tf.TensorShape(None)
        return tf.TensorShape(value.shape if self.case.has_shapes else [None] * value.ndim)

    def _input(self, value):
        if isinstance(value, list):
            return [self._input(each) for each in value]
        if isinstance(value, Variable):
            return self._variable(value)
        if isinstance(value, Handle):
            placeholder = raw.Placeholder(dtype=tf.string)
            self.handles[placeholder] = raw.GetSessionHandle(value=self._input(value.value))
            return placeholder
        placeholder = raw.Placeholder(dtype=tf.as_dtype(value.dtype), shape=self._shape(value))
        self.feeds[placeholder] = value
        return placeholder

    def _variable(self, variable):
        dtype = tf.as_dtype(variable.dtype or variable.value.dtype)
        shape = self._shape(variable.value)
        value = None if variable.value is None else self._input(variable.value)
        if variable.resource:
            name = tf.get_default_graph().unique_name("variable")
            handle = raw.VarHandleOp(dtype=dtype, shape=shape, shared_name=name)
            self._dtypes[handle] = dtype
            if value is not None:
                self.setup.append(raw.AssignVariableOp(resource=handle, value=value))
                self.variables.append(raw.ReadVariableOp(resource=handle, dtype=dtype))
            return handle
        ref = raw.VariableV2(dtype=dtype, shape=shape)
        if value is not None:
            self.setup.append(raw.Assign(ref=ref, value=value, validate_shape=False).op)
            self.variables.append(ref)
        return ref

    def _is_float(self, tensor):
        return isinstance(tensor, tf.Tensor) and (
            self._dtypes.get(tensor, tensor.dtype).base_dtype in FLOATS
        )

    def _gradients(self, tensors):
        chosen = [tensors[str(key)] for key in self.case.gradient_inputs or tensors]
        xs = list(filter(self._is_float, tf.nest.flatten(chosen)))
        ys = list(filter(self._is_float, self.outputs))
        if not xs or not ys:
            return []  # so that one line can sweep over integers too
        gradients = []
        for gradient in tf.gradients(ys, xs, [_uneven(tf.identity(y)) for y in ys]):
            if isinstance(gradient, tf.IndexedSlices):
                gradients += [gradient.values, gradient.indices]
            elif gradient is not None:
                gradients.append(gradient)
        assert gradients, "TensorFlow has no gradient for it"
        return gradients
