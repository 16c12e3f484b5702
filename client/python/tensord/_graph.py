"""Graphs, kept in Python so that they belong to no session."""

from __future__ import annotations

import copy
import itertools
import re
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from tensord import _literals
from tensord._errors import InvalidArgument
from tensord._link import Link
from tensord._operators import Operators, Ops
from tensord._signatures import dtype_name, op_key
from tensord._tensor import Tensor

if TYPE_CHECKING:
    from tensord import _native
    from tensord._replica import Replica

# Nodes that the library builds by a call of their own. No op has such a name.
CONSTANT, GRADIENTS = "<constant>", "<gradients>"

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_./-]{0,199}")


def _typed(value: object, dtype: object) -> object:
    name = _literals.describe(value).dtype if dtype is None else dtype_name(dtype)
    return _literals.convert(value, name)


def constant_value(inputs: Sequence[object], attributes: Mapping[str, object]) -> object:
    """What the op Const would give. Its value travels as a tensor, and not as an attribute."""
    if inputs or not {"value"} <= attributes.keys() <= {"value", "dtype"}:
        raise InvalidArgument("Const takes no inputs, the attribute 'value', and maybe 'dtype'")
    return _typed(attributes["value"], attributes.get("dtype"))


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    op: str
    name: str
    inputs: Sequence[Any]  # outputs, values, and lists of those
    attributes: Mapping[str, object]  # an output stands for its dtype
    after: Sequence[Output]
    device: str | None


class Output(Operators["Output"]):
    """One output of a node. As a control dependency, or if there is no output, the node."""

    __array_ufunc__ = None  # so that `array * output` comes here

    def __init__(self, graph: Graph, node: Node, index: int = 0) -> None:
        self.graph = graph
        self._node = node
        self._index = index

    @property
    def name(self) -> str:
        """What errors call it."""
        return f"{self._node.name}:{self._index}" if self._index else self._node.name

    def output(self, index: int) -> Output:
        """Another output of the same node."""
        return Output(self.graph, self._node, index)

    def _apply(self, op: str, /, *inputs: object, **attributes: Any) -> Output:
        return self.graph.apply(op, *inputs, **attributes)

    def _axes(self, *, is_reversed: bool = False) -> Output:
        ops = self.graph.ops
        rank = ops.Rank(self)
        return ops.Range(rank - 1, -1, -1) if is_reversed else ops.Range(0, rank, 1)

    def __bool__(self) -> NoReturn:
        raise TypeError(f"{self!r} has no value until it is run")

    def __repr__(self) -> str:
        return f"<tensord.{type(self).__name__} {self.name!r}>"


class Variable(Output):
    """State that lasts between a session's runs. Each update gives the value after it."""

    initial_value: Output
    initializer: Output
    trainable: bool

    def assign(self, value: object) -> Output:
        return self.graph.ops.Assign(self, value)

    def assign_add(self, value: object) -> Output:
        return self.graph.ops.AssignAdd(self, value)

    def assign_sub(self, value: object) -> Output:
        return self.graph.ops.AssignSub(self, value)


class Persistent(Output):
    """A placeholder that keeps, in the daemon, the value that a session last fed it."""


class HandleHolder(Output):
    """A string input, which takes a Tensor to mean its handle."""


class Graph:
    """A computation. Any session may run it, and each has private variables of its own."""

    def __init__(self) -> None:
        self.ops = Ops(self.apply)
        self.variables: list[Variable] = []
        self._numbers = itertools.count()
        self._thread = threading.local()
        # A link has another session after each fork.
        self._replicas: weakref.WeakKeyDictionary[Link, dict[_native.Session, Replica]]
        self._replicas = weakref.WeakKeyDictionary()

    def _own(self, output: object) -> Output:
        if not isinstance(output, Output):
            raise InvalidArgument(f"expected an output of a graph, but got {output!r}")
        if output.graph is not self:
            raise InvalidArgument(f"{output!r} belongs to another graph")
        return output

    def _freeze(self, value: object) -> object:
        if isinstance(value, list | tuple):
            return [self._freeze(item) for item in value]
        return self._own(value) if isinstance(value, Output) else _literals.freeze(value)

    def _add(
        self, op: str, name: str, inputs: Iterable[object], attributes: Mapping[str, object]
    ) -> Node:
        if not _NAME.fullmatch(name):
            raise InvalidArgument(f"{name!r} is not a name of up to 200 letters, digits and _./-")
        frozen = {
            key: self._own(value) if isinstance(value, Output) else copy.copy(value)
            for key, value in attributes.items()
        }
        # The library keeps some scopes for gradients, so no node here is in a scope.
        name = f"{name.replace('/', '.')}.{next(self._numbers)}"
        return Node(
            op, name, [self._freeze(value) for value in inputs], frozen, self._after, self._device
        )

    def apply(self, op: str, /, *inputs: object, name: str = "", **attributes: object) -> Output:
        """Adds any op and returns its first output. A mistake fails the runs that need it."""
        if op_key(op) == "const":
            value = constant_value(inputs, attributes)
            return self.apply("Identity", value, name=name or op)
        return Output(self, self._add(op, name or op, inputs, attributes))

    @property
    def _after(self) -> tuple[Output, ...]:
        return getattr(self._thread, "after", ())

    @contextmanager
    def control_dependencies(self, outputs: Iterable[Output] | None) -> Iterator[None]:
        """Nodes that this thread adds meanwhile wait for `outputs`. None lifts the outer ones."""
        outer = self._after
        self._thread.after = () if outputs is None else (*outer, *map(self._own, outputs))
        try:
            yield
        finally:
            self._thread.after = outer

    @property
    def _device(self) -> str | None:
        return getattr(self._thread, "device", None)

    @contextmanager
    def device(self, name: str | None) -> Iterator[None]:
        """Places the nodes that this thread adds meanwhile, as on "GPU:0". None is the default."""
        if name is not None and not (isinstance(name, str) and name.isprintable()):
            raise InvalidArgument(f"{name!r} is not the name of a device")
        outer, self._thread.device = self._device, name
        try:
            yield
        finally:
            self._thread.device = outer

    def group(self, *outputs: Output) -> Output:
        """A node that runs all of `outputs`, and fetches as None."""
        with self.control_dependencies(outputs):
            return self.ops.NoOp()

    def _waiting(self, output: Output) -> Output:
        """Constants and gradients cannot have control dependencies themselves."""
        return self.ops.Identity(output) if self._after else output

    def constant(self, value: object, dtype: object = None) -> Output:
        """A copy of the value. Python's numbers are int32 and float32 by default."""
        with self.control_dependencies(None):
            node = self._add(CONSTANT, "constant", [_typed(value, dtype)], {})
        return self._waiting(Output(self, node))

    def _input(self, dtype: object, shape: Sequence[int | None] | None, name: str) -> Node:
        return self._add("Placeholder", name, (), {"dtype": dtype_name(dtype), "shape": shape})

    def placeholder(
        self, dtype: object, shape: Sequence[int | None] | None = None, name: str = "placeholder"
    ) -> Output:
        """An input to feed. None, as the shape or as a size, accepts any."""
        return Output(self, self._input(dtype, shape, name))

    def persistent(
        self, dtype: object, shape: Sequence[int | None] | None = None, name: str = "persistent"
    ) -> Persistent:
        """An input that a session need feed only when its value changes."""
        return Persistent(self, self._input(dtype, shape, name))

    def variable(
        self,
        initial_value: object,
        dtype: object = None,
        name: str | None = None,
        *,
        trainable: bool = True,
        container: str | None = None,
    ) -> Variable:
        """It has no value until its initializer runs. A container shares it as "container/name"."""
        if container and not name:
            raise InvalidArgument("a variable in a container needs a name")
        attributes: dict[str, object] = {"shape": None}
        if container:
            attributes.update(container=container, shared_name=name)
        with self.control_dependencies(None):
            if isinstance(initial_value, Output):
                initial = initial_value if dtype is None else initial_value.cast(dtype)
            else:
                initial = self.constant(initial_value, dtype)
                attributes["shape"] = np.shape(initial._node.inputs[0])
            attributes["dtype"] = initial
            variable = Variable(self, self._add("VariableV2", name or "variable", (), attributes))
            variable.initial_value, variable.trainable = initial, trainable
            variable.initializer = variable.assign(initial)
        self.variables.append(variable)
        return variable

    def initializer(self) -> Output:
        """A node that gives every variable made so far its initial value."""
        return self.group(*(variable.initializer for variable in self.variables))

    def gradients(self, y: Output, xs: Iterable[Output]) -> list[Output]:
        """For each x, the gradient of the sum of y's elements."""
        inputs = [self._own(output) for output in (y, *xs)]
        with self.control_dependencies(None):
            node = self._add(GRADIENTS, "gradients", inputs, {})
        return [self._waiting(Output(self, node, index)) for index in range(len(inputs) - 1)]

    def get_session_handle(self, value: object) -> Output:
        """Fetching this gives a Tensor, and leaves the value in the daemon."""
        return self.ops.GetSessionHandle(value)

    def _holder(self, handle: str | Tensor) -> HandleHolder:
        default = handle.handle if isinstance(handle, Tensor) else handle
        return HandleHolder(
            self, self._add("PlaceholderWithDefault", "holder", [default], {"shape": ()})
        )

    def get_session_tensor(self, handle: str | Tensor, dtype: object) -> tuple[Output, Output]:
        """An input for a handle or a name, which is `handle` unless fed, and the value there."""
        holder = self._holder(handle)
        return holder, self.ops.GetSessionTensor(holder, dtype=dtype_name(dtype))

    def delete_session_tensor(self, handle: str | Tensor) -> tuple[Output, Output]:
        """An input for a handle, which is `handle` unless fed, and a node that ends its hold."""
        holder = self._holder(handle)
        return holder, self.ops.DeleteSessionTensor(holder)
