"""Graphs, kept in Python so that they belong to no session."""

from __future__ import annotations

import copy
import itertools
import re
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from tensord import _checkpoint, _control, _functions, _literals
from tensord._errors import InvalidArgument
from tensord._link import Link
from tensord._operators import Ops
from tensord._output import (
    CASE,
    COND,
    CONSTANT,
    GRADIENTS,
    HandleHolder,
    Node,
    Output,
    Persistent,
    Scope,
    Variable,
    scopes_around,
)
from tensord._signatures import dtype_name, edge_dtype_name, op_key
from tensord._tensor import Tensor

if TYPE_CHECKING:
    from tensord import _native
    from tensord._replica import Replica

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_./-]{0,199}")


def _typed(value: object, dtype: object) -> object:
    name = _literals.describe(value).dtype if dtype is None else dtype_name(dtype)
    return _literals.convert(value, name)


def constant_value(inputs: Sequence[object], attributes: Mapping[str, object]) -> object:
    """What the op Const would give. Its value travels as a tensor, and not as an attribute."""
    if inputs or not {"value"} <= attributes.keys() <= {"value", "dtype"}:
        raise InvalidArgument("Const takes no inputs, the attribute 'value', and maybe 'dtype'")
    return _typed(attributes["value"], attributes.get("dtype"))


class Graph:
    """A computation. Any session may run it, and each has private variables of its own."""

    ops: Ops[Output]
    variables: list[Variable]

    def __init__(self) -> None:
        self.ops = Ops(self.apply)
        self.variables = []
        self._numbers = itertools.count()
        self._checkpoint_names = _checkpoint.Names()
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

    def _usable(self, output: object) -> Output:
        """Checks that a node which this thread adds now can take it."""
        owned = self._own(output)
        if owned._node.scope and owned._node.scope not in scopes_around(self._scope):
            raise InvalidArgument(
                f"{output!r} was made inside a branch, a loop or a function, and has no value here"
            )
        return owned

    def _freeze(self, value: object) -> object:
        if isinstance(value, list | tuple):
            return [self._freeze(item) for item in value]
        return self._usable(value) if isinstance(value, Output) else _literals.freeze(value)

    def _freeze_attribute(self, value: object) -> object:
        if isinstance(value, list):
            return [self._freeze_attribute(item) for item in value]
        if isinstance(value, _functions.Function):
            if value.graph is not self:
                raise InvalidArgument(f"{value!r} belongs to another graph")
            return value
        return self._own(value) if isinstance(value, Output) else copy.copy(value)

    def _add(
        self, op: str, name: str, inputs: Iterable[object], attributes: Mapping[str, object]
    ) -> Node:
        if not _NAME.fullmatch(name):
            raise InvalidArgument(f"{name!r} is not a name of up to 200 letters, digits and _./-")
        frozen = {key: self._freeze_attribute(value) for key, value in attributes.items()}
        # The library keeps some scopes for gradients, so no node here is in a scope.
        name = f"{name.replace('/', '.')}.{next(self._numbers)}"
        values = [self._freeze(value) for value in inputs]
        after = self._after
        for function in _functions.functions_in(frozen):
            after += tuple(map(self._usable, function._awaited))
        return Node(op, name, values, frozen, after, self._device, self._scope)

    def apply(
        self, op: str, /, *inputs: object, name: str | None = None, **attributes: object
    ) -> Output:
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
        self._thread.after = () if outputs is None else (*outer, *map(self._usable, outputs))
        try:
            yield
        finally:
            self._thread.after = outer

    @property
    def _scope(self) -> Scope | None:
        return getattr(self._thread, "scope", None)

    @contextmanager
    def _inside(self, scope: Scope | None) -> Iterator[None]:
        """Also lifts the control dependencies."""
        outer, self._thread.scope = self._scope, scope
        try:
            with self.control_dependencies(None):
                yield
        finally:
            self._thread.scope = outer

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

    def _source(
        self, op: str, name: str, inputs: Iterable[object], attributes: Mapping[str, object]
    ) -> Node:
        """A node that a run can feed, so never one inside a function."""
        with self._inside(None) if self._scope else nullcontext():
            return self._add(op, name, inputs, attributes)

    def _input(self, dtype: object, shape: Sequence[int | None] | None, name: str) -> Node:
        return self._source("Placeholder", name, (), {"dtype": dtype_name(dtype), "shape": shape})

    def placeholder(
        self, dtype: object, shape: Sequence[int | None] | None = None, name: str | None = None
    ) -> Output:
        """An input to feed. None, as the shape or as a size, accepts any."""
        return Output(self, self._input(dtype, shape, name or "placeholder"))

    def persistent(
        self, dtype: object, shape: Sequence[int | None] | None = None, name: str | None = None
    ) -> Persistent:
        """An input that a session need feed only when its value changes."""
        return Persistent(self, self._input(dtype, shape, name or "persistent"))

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
        with self._inside(None):
            if isinstance(initial_value, Output):
                initial = initial_value if dtype is None else initial_value.cast(dtype)
            else:
                initial = self.constant(initial_value, dtype)
                attributes["shape"] = np.shape(initial._node.inputs[0])
            attributes["dtype"] = initial
            variable = Variable(self, self._add("VariableV2", name or "variable", (), attributes))
            variable.initial_value, variable.trainable = initial, trainable
            variable.initializer = variable.assign(initial)
        variable.checkpoint_name = self._checkpoint_names.take(name or "Variable")
        self.variables.append(variable)
        return variable

    def initializer(self) -> Output:
        """A node that gives every variable made so far its initial value."""
        return self.group(*(variable.initializer for variable in self.variables))

    def gradients(self, y: Output, xs: Iterable[Output]) -> list[Output]:
        """For each x, the gradient of the sum of y's elements."""
        inputs = [self._usable(output) for output in (y, *xs)]
        if self._scope:
            _functions.check_gradients(self._scope, inputs[0], inputs[1:])
        with self.control_dependencies(None):
            node = self._add(GRADIENTS, "gradients", inputs, {})
        return [self._waiting(Output(self, node, index)) for index in range(len(inputs) - 1)]

    def cond(self, pred: object, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
        """The results of one branch. The nodes that the other one made do not run."""
        return _control.choose(self, COND, pred, [if_true, if_false])

    def switch_case(self, index: object, branches: Iterable[Callable[[], Any]]) -> Any:
        """The results of the branch at `index`, or of the last one if that is out of range."""
        return _control.choose(self, CASE, index, list(branches))

    def while_loop(
        self,
        cond: Callable[..., Any],
        body: Callable[..., Any],
        values: Any,
        *,
        maximum_iterations: object = None,
    ) -> Any:
        """Replaces `values` with the results of `body` while `cond` holds, and gives the last.

        Each of the two takes the items of a list or a tuple, and anything else whole.
        """
        return _control.repeat(self, cond, body, values, maximum_iterations)

    def function(self, body: Callable[..., Any], dtypes: Iterable[object]) -> _functions.Function:
        """For an op's attribute. `body` takes an output of each dtype."""
        return _functions.trace(self, body, [edge_dtype_name(dtype) for dtype in dtypes])[0]

    def save(self, prefix: object, state: _checkpoint.State | None = None) -> Output:
        """A node that writes a checkpoint: by default, of every variable made so far."""
        return _checkpoint.save(self, prefix, self.variables if state is None else state)

    def restore(self, prefix: object, state: _checkpoint.State | None = None) -> Output:
        """A node that reads one back. The variables need not have been initialized."""
        return _checkpoint.restore(self, prefix, self.variables if state is None else state)

    def get_session_handle(self, value: object) -> Output:
        """Fetching this gives a Tensor, and leaves the value in the daemon."""
        return self.ops.GetSessionHandle(value)

    def _holder(self, handle: str | Tensor) -> HandleHolder:
        default = handle.handle if isinstance(handle, Tensor) else handle
        return HandleHolder(
            self, self._source("PlaceholderWithDefault", "holder", [default], {"shape": ()})
        )

    def get_session_tensor(self, handle: str | Tensor, dtype: object) -> tuple[Output, Output]:
        """An input for a handle or a name, which is `handle` unless fed, and the value there."""
        holder = self._holder(handle)
        return holder, self.ops.GetSessionTensor(holder, dtype=dtype_name(dtype))

    def delete_session_tensor(self, handle: str | Tensor) -> tuple[Output, Output]:
        """An input for a handle, which is `handle` unless fed, and a node that ends its hold."""
        holder = self._holder(handle)
        return holder, self.ops.DeleteSessionTensor(holder)
