"""Branches and loops, from Python callables."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tensord import _structure
from tensord._errors import InvalidArgument
from tensord._functions import Function, trace
from tensord._output import COND, WHILE, Output, distinct

if TYPE_CHECKING:
    from tensord._graph import Graph


def _call(graph: Graph, op: str, first: object, functions: list[Function]) -> Output:
    """A node whose second input is all that the functions use from outside."""
    captured = distinct(output for function in functions for output in function._free)
    node = graph._add(op, op.strip("<>"), [first, captured], {"functions": functions})
    return Output(graph, node)


def choose(graph: Graph, op: str, selector: object, branches: Sequence[Callable[[], Any]]) -> Any:
    if not branches:
        raise InvalidArgument("there must be at least one branch")
    names = ["if_true", "if_false"] if op == COND else [f"branch_{i}" for i in range(len(branches))]
    first, like = trace(graph, branches[0], (), names[0])

    def matching(name: str, branch: Callable[[], Any]) -> Function:
        where = f"the result of {name}"
        return trace(graph, branch, (), name, lambda got: _structure.leaves(got, like, where))[0]

    functions = [first, *map(matching, names[1:], branches[1:])]
    node = _call(graph, op, selector, functions)
    return _structure.assemble(like, map(node.output, range(len(first._results))))


def _as_output(graph: Graph, value: object) -> Output:
    return value if isinstance(value, Output) else graph.constant(value)


def repeat(
    graph: Graph, cond: Callable[..., Any], body: Callable[..., Any], values: Any, limit: object
) -> Any:
    initial = [_as_output(graph, value) for value in _structure.flatten(values)]
    if not initial:
        raise InvalidArgument("a loop needs at least one value")
    count, is_sequence = len(initial), isinstance(values, list | tuple)
    if limit is not None:
        limit = _as_output(graph, limit)
        initial.append(graph.ops.ZerosLike(limit))  # counts the iterations

    def call(function: Callable[..., Any], arguments: Sequence[Output]) -> Any:
        structure = _structure.assemble(values, iter(arguments))
        return function(*structure) if is_sequence else function(structure)

    def test(*arguments: Output) -> object:
        (verdict,) = _structure.leaves(call(cond, arguments), True, "the result of cond")
        return verdict if limit is None else (arguments[count] < limit) & verdict

    def step(*arguments: Output) -> list[object]:
        returned = call(body, arguments)
        if is_sequence and len(values) == 1 and not _is_wrapped(returned, values):
            returned = [returned]
        results = list(_structure.leaves(returned, values, "the result of body"))
        return results if limit is None else [*results, arguments[count] + 1]

    functions = [trace(graph, test, initial, "cond")[0], trace(graph, step, initial, "body")[0]]
    node = _call(graph, WHILE, initial, functions)
    return _structure.assemble(values, map(node.output, range(count)))


def _is_wrapped(returned: Any, values: Any) -> bool:
    """Whether a body has wrapped its one result, as the loop's one value was."""
    try:
        list(_structure.leaves(returned, values, ""))
    except InvalidArgument:
        return False
    return True
