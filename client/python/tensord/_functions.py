"""Functions: the nodes that a Python callable adds, and what they take from outside."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tensord import _structure
from tensord._errors import InvalidArgument
from tensord._output import Node, Output, Scope, Variable, distinct, outputs_in

if TYPE_CHECKING:
    from tensord._graph import Graph


def _ancestors(outputs: Iterable[Output], follows: Callable[[Node], bool]) -> Iterator[Node]:
    """Their nodes and all that those need, each once, as far as the nodes that pass the test."""
    stack, seen = [output._node for output in outputs], set()
    while stack:
        node = stack.pop()
        if node not in seen and follows(node):
            seen.add(node)
            yield node
            stack += (output._node for output in (*outputs_in(node.inputs), *node.after))


def _outside(scope: Scope, results: Sequence[Output]) -> tuple[list[Output], list[Output]]:
    """The values from outside the scope that its results need, and the nodes that they wait for."""
    nodes = list(_ancestors(results, lambda node: node.scope is scope))
    values = [*results, *(output for node in nodes for output in outputs_in(node.inputs))]
    awaited = [output for node in nodes for output in node.after]
    return (
        distinct(output for output in values if output._node.scope is not scope),
        distinct(output for output in awaited if output._node.scope is not scope),
    )


class Function:
    """A part of a graph that an op calls, with the declared arguments and then `captured`."""

    graph: Graph

    def __init__(
        self, graph: Graph, name: str, scope: Scope, arguments: list[Output], results: list[object]
    ) -> None:
        self.graph = graph
        self._name, self._scope, self._arguments, self._results = name, scope, arguments, results
        self._free, self._awaited = _outside(scope, list(outputs_in(results)))

    @property
    def captured(self) -> list[Output]:
        """The values from outside that it uses. It reaches variables by itself."""
        return [output for output in self._free if not isinstance(output, Variable)]

    def __repr__(self) -> str:
        return f"<tensord.Function {self._name!r}>"


def functions_in(attributes: Mapping[str, object]) -> Iterator[Function]:
    for value in attributes.values():
        items = value if isinstance(value, list) else [value]
        yield from (item for item in items if isinstance(item, Function))


def trace(
    graph: Graph,
    body: Callable[..., Any],
    dtypes: Sequence[str | Output],
    name: str = "function",
    flatten: Callable[[Any], Iterable[object]] = _structure.flatten,
) -> tuple[Function, Any]:
    """Calls `body` with a placeholder of each dtype. Also gives what it returned."""
    scope = Scope(graph._scope)
    with graph._inside(scope):
        arguments = [graph.ops.Placeholder(dtype=dtype, name="argument") for dtype in dtypes]
        returned = body(*arguments)
        results = [graph._freeze(value) for value in flatten(returned)]
    return Function(graph, name, scope, arguments, results), returned


def check_gradients(scope: Scope, y: Output, xs: Sequence[Output]) -> None:
    """A gradient that is taken inside a function can follow only the nodes there."""
    wanted = {x._node for x in xs}
    for value in _outside(scope, [y])[0]:
        for node in _ancestors(outputs_in(value._node.inputs), lambda _: True):
            if node in wanted:
                raise InvalidArgument(
                    f'a gradient inside a branch or a loop cannot reach "{node.name}" through '
                    f'"{value.name}", which is outside: compute that inside too'
                )
