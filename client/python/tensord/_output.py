"""A graph's nodes and their outputs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn

from tensord._operators import Operators

if TYPE_CHECKING:
    from tensord._graph import Graph

# Nodes that the library builds by calls of their own. No op has such a name.
CONSTANT, GRADIENTS = "<constant>", "<gradients>"
COND, CASE, WHILE = "<cond>", "<case>", "<while>"


@dataclass(frozen=True, eq=False, repr=False)
class Scope:
    """The inside of one function. None stands for the graph itself."""

    outer: Scope | None


def scopes_around(scope: Scope | None) -> Iterator[Scope]:
    """Itself first."""
    while scope:
        yield scope
        scope = scope.outer


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    op: str
    name: str
    inputs: Sequence[Any]  # outputs, values, and lists of those
    attributes: Mapping[str, object]  # an output stands for its dtype
    after: Sequence[Output]
    device: str | None
    scope: Scope | None


class Output(Operators["Output"]):
    """One output of a node. As a control dependency, or if there is no output, the node."""

    __array_ufunc__ = None  # so that `array * output` comes here

    graph: Graph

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
    checkpoint_name: str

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


def outputs_in(values: Iterable[object]) -> Iterator[Output]:
    for value in values:
        if isinstance(value, Output):
            yield value
        elif isinstance(value, list):
            yield from outputs_in(value)


def distinct(outputs: Iterable[Output]) -> list[Output]:
    return list({(output._node, output._index): output for output in outputs}.values())
