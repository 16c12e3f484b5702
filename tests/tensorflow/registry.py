"""What tensord and TensorFlow each declare about an op."""

import re
from dataclasses import dataclass
from functools import cache

import tensorflow.compat.v1 as tf
from tensorflow.python.framework import kernels, op_def_registry

from tests.tensorflow import inputs
from tests.tensorflow.daemon import Daemon

DTYPE_SETS = {
    "any": inputs.STORED,
    "type": (*inputs.STORED, tf.resource),
    "real": inputs.REALS,
    "floating": inputs.FLOATS,
    "integer": inputs.INTEGERS,
    "signed": inputs.SIGNED,
    "unsigned": inputs.UNSIGNED,
    "index": inputs.INDICES,
    "resource": (tf.resource,),
    "complex": inputs.COMPLEXES,
    "float8": inputs.FLOAT8S,
    **{dtype.name: (dtype,) for dtype in inputs.STORED},
}
PLAIN_KINDS = ("bool", "int", "float", "string", "shape", "tensor")


@dataclass(frozen=True)
class Attribute:
    kind: str  # as TensorFlow writes it
    dtypes: frozenset
    default: str | None


@cache
def registered_ops():
    daemon = Daemon()
    try:
        return {op["name"]: op for op in daemon.tensorctl("ops")["ops"]}
    finally:
        daemon.stop()


def split(declarations):
    """The names and texts of a list in the notation of docs/ops.md."""
    return dict(re.findall(r'(\w+): ((?:"[^"]*"|,(?! )|[^,])+)', declarations or ""))


def attributes(op):
    """Those of an entry of `tensorctl ops`, by name."""
    found = {}
    for name, text in split(op["attributes"]).items():
        whole, _, default = text.partition(" = ")
        kind, dtypes = whole.removeprefix("list of "), frozenset()
        if kind == "function":
            kind = "func"
        elif kind not in PLAIN_KINDS:
            kind, dtypes = "type", frozenset().union(*map(DTYPE_SETS.get, kind.split("|")))
        kind = f"list({kind})" if whole.startswith("list of ") else kind
        found[name] = Attribute(kind, dtypes, default or None)
    return found


def only_moves(op):
    """Whether the op takes strings wherever it takes floats, and so cannot round them."""
    sets = [attribute.dtypes for attribute in attributes(op).values()]
    fixed = f"{op['inputs']} {op['outputs']}"
    return "float" not in fixed and all(tf.string in each for each in sets if tf.float32 in each)


@cache
def _type_attributes(name):
    return [each.name for each in op_def_registry.get(name).attr if each.type == "type"]


def signature(operation):
    """The op of a node, and the dtypes that choose its kernel."""
    name = operation.type
    return name, tuple((key, operation.get_attr(key)) for key in _type_attributes(name))


@cache
def _cpu_constraints(name):
    return [
        {each.name: set(each.allowed_values.list.type) for each in kernel.constraint}
        for kernel in kernels.get_registered_kernels_for_op(name).kernel
        if kernel.device_type in ("CPU", "DEFAULT") and not kernel.label
    ]


@cache
def has_kernel(name, dtypes):
    """Whether TensorFlow can run the op with these (attribute, dtype) pairs."""

    def admits(allowed):
        return all(
            not allowed.get(key) or dtype.as_datatype_enum in allowed[key] for key, dtype in dtypes
        )

    declared = {each.name: each.allowed_values.list.type for each in op_def_registry.get(name).attr}
    return admits(declared) and any(map(admits, _cpu_constraints(name)))
