"""A graph as one session has it. A node is sent when a run first needs it."""

from __future__ import annotations

import itertools
import threading
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, cast

from tensord import _literals, _native
from tensord._errors import InvalidArgument
from tensord._functions import Function, functions_in
from tensord._graph import Graph
from tensord._inputs import Source
from tensord._link import Link
from tensord._output import (
    CASE,
    COND,
    CONSTANT,
    GRADIENTS,
    WHILE,
    Node,
    Output,
    Scope,
    outputs_in,
    scopes_around,
)
from tensord._plain import PlainRuns
from tensord._signatures import FunctionName, Operand, op_key, registry_of, widest_literal


class Built(NamedTuple):
    output: _native.Output
    dtype: str | None  # None for a node with no output
    is_handle: bool = False


def _needed(values: Iterable[object]) -> Iterator[Output]:
    """The outputs among a node's inputs or attributes, and those that its functions are made of."""
    for value in values:
        if isinstance(value, Output):
            yield value
        elif isinstance(value, list):
            yield from _needed(value)
        elif isinstance(value, Function):
            yield from _needed([value._arguments, value._results])


class Replica:
    """It does not keep its link, so that it ends when the session is dropped."""

    def __init__(self, link: Link) -> None:
        self._registry = registry_of(link.daemon, link.session())
        self.graph = _native.create_graph(link.session())
        self.kept: dict[Node, _native.Tensor] = {}  # the values of persistent inputs
        self.plain_runs = PlainRuns()
        self._built: dict[Node, list[Built]] = {}
        self._attempts: Counter[Node] = Counter()
        self._function_numbers = itertools.count()
        # The variables that each function needs themselves, where it is given the others' values.
        self._updated: defaultdict[Scope, set[Node]] = defaultdict(set)
        self._lock = threading.Lock()

    @staticmethod
    def of(graph: Graph, link: Link) -> Replica:
        session = link.session()
        try:
            return graph._replicas[link][session]
        except KeyError:
            pass
        return graph._replicas.setdefault(link, {}).setdefault(session, Replica(link))

    def __getitem__(self, node: Node) -> list[Built]:
        return self._built[node]

    def find(self, output: Output, link: Link) -> Built:
        if output._node not in self._built:
            with self._lock:
                self._build_with_ancestors(output._node, link)
        return self._found(output)

    def _found(self, output: Output) -> Built:
        outputs = self._built[output._node]
        if not 0 <= output._index < len(outputs):
            raise InvalidArgument(f'node "{output._node.name}" has no output {output._index}')
        return outputs[output._index]

    def _dtype(self, output: Output) -> str:
        dtype = self._found(output).dtype
        if dtype is None:
            raise InvalidArgument(f'node "{output.name}" has no output to use')
        return dtype

    def _build_with_ancestors(self, last: Node, link: Link) -> None:
        """With a stack of its own, since a graph may be deeper than Python's."""
        stack = [last]
        while stack:
            node = stack.pop()
            if node in self._built:
                continue
            needed = _needed([*node.inputs, *node.attributes.values(), *node.after])
            if missing := [output._node for output in needed if output._node not in self._built]:
                stack += [node, *reversed(missing)]
                continue
            try:
                self._built[node] = self._build(node, link)
            except InvalidArgument as error:
                raise InvalidArgument(f'node "{node.name}": {error}') from None

    def _build(self, node: Node, link: Link) -> list[Built]:
        _native.set_device(self.graph, node.device)
        if node.op == CONSTANT:
            return [Built(self._constant(node.inputs[0], link), self._operand(node.inputs[0])[0])]
        if node.op == GRADIENTS:
            dtypes = [self._dtype(output) for output in node.inputs]
            y, *xs = (self._found(output).output for output in node.inputs)
            return list(map(Built, _native.gradients(y, tuple(xs)), dtypes[1:]))
        if node.op in (COND, CASE):
            return self._build_choice(node, link)
        if node.op == WHILE:
            return self._build_loop(node, link)
        return self._build_op(node, link)

    def _constant(self, value: object, link: Link) -> _native.Output:
        source = Source(value)
        if source.is_small():
            return _native.constant(self.graph, source.input(link))
        # A put that fails can be tried again, but a builder's failure ends the graph. So the value
        # is stored first, and a second put shows that there is room for the builder's own handle.
        stored = _native.put(link.session(), source.input(link), None, None, 0)
        _native.put(link.session(), stored, None, None, 0)
        return _native.constant(self.graph, stored)

    def _operand(self, value: object) -> Operand:
        if isinstance(value, Output):
            return Operand(self._dtype(value))
        if any(True for _ in outputs_in([value])):
            raise InvalidArgument("got a list of outputs for one input: join them with ops.pack")
        return _literals.describe(value)

    def _input(self, value: object, dtype: str, link: Link) -> _native.Output:
        if isinstance(value, Output):
            return self._found(value).output
        return self._constant(_literals.convert(value, dtype), link)

    def _attribute(self, value: object, link: Link) -> object:
        if isinstance(value, list):
            return [self._attribute(item, link) for item in value]
        if isinstance(value, Function):
            results = [item for item in value._results if not self._is_target(item)]
            dtypes = [self._operand(item).dtype for item in results]
            return self._define(value, value.captured, self._inputs(results, dtypes, link))
        return self._dtype(value) if isinstance(value, Output) else value

    def _inputs(
        self, values: Sequence[object], dtypes: Sequence[str], link: Link
    ) -> list[_native.Output]:
        return [self._input(*pair, link) for pair in zip(values, dtypes, strict=True)]

    def _apply(
        self,
        node: Node,
        op: str,
        inputs: Iterable[_native.Output],
        attributes: tuple[_native.Attribute, ...],
    ) -> _native.Output:
        # For what lies outside a function, it is the node that calls the function that waits.
        inner = (output for output in node.after if output._node.scope is node.scope)
        after = tuple(self._found(output).output for output in inner)
        # Ctrl-C can lose a node that was added, and a second of that name would end the graph.
        self._attempts[node] += 1
        name = node.name if self._attempts[node] == 1 else f"{node.name}-{self._attempts[node]}"
        return _native.apply(self.graph, op, name, tuple(inputs), attributes, after)

    def _build_op(self, node: Node, link: Link) -> list[Built]:
        signature = self._registry[node.op]
        groups = signature.group(node.inputs)
        attributes = signature.attributes(
            {name: self._attribute(value, link) for name, value in node.attributes.items()}
        )
        operands = [[self._operand(value) for value in group] for group in groups]
        input_dtypes, dtypes = signature.infer(operands, attributes)
        if node.scope:
            for variable in outputs_in(signature.refs(groups)):
                self._note_update(node.scope, variable._node)
            for function in functions_in(node.attributes):
                for updated in list(self._updated[function._scope]):
                    self._note_update(node.scope, updated)
        inputs = self._inputs([value for group in groups for value in group], input_dtypes, link)
        first = self._apply(node, signature.name, inputs, attributes)
        is_handle = signature.name == "GetSessionHandle"
        return [
            Built(_native.output_at(self.graph, first, index), dtype, is_handle)
            for index, dtype in enumerate(dtypes)
        ] or [Built(first, None)]

    # Functions, and the nodes that call them

    def _note_update(self, scope: Scope, variable: Node) -> None:
        while variable.scope is scope and op_key(variable.op) == "identity":
            if not isinstance(variable.inputs[0], Output):
                return
            variable = variable.inputs[0]._node
        if not variable.inputs:
            for around in scopes_around(scope):
                self._updated[around].add(variable)
        elif variable.scope is not scope:
            raise InvalidArgument(
                f'it is given only the value of "{variable.name}": use the variable itself'
            )

    def _passed(self, functions: Sequence[Function], captured: list[Output]) -> list[Output]:
        if (effect := next(filter(self._is_target, captured), None)) is not None:
            raise InvalidArgument(
                f'"{effect.name}" was made outside, so it would run in any case: make it inside'
            )
        updated = set().union(*(self._updated[function._scope] for function in functions))
        return [output for output in captured if output._node not in updated]

    def _is_target(self, value: object) -> bool:
        return isinstance(value, Output) and self._found(value).dtype is None

    def _define(
        self,
        function: Function,
        captured: Sequence[Output],
        results: Sequence[_native.Output],
        targets: Iterable[object] | None = None,
    ) -> FunctionName:
        """By default, its targets are those of its results that have no value."""
        effects = filter(self._is_target, function._results) if targets is None else targets
        inner = (output for output in outputs_in(effects) if output._node.scope is function._scope)
        name = FunctionName(f"{function._name}.{next(self._function_numbers)}")
        _native.define_function(
            self.graph,
            name,
            tuple(self._found(output).output for output in (*function._arguments, *captured)),
            tuple(results),
            tuple(self._found(output).output for output in inner),
        )
        return name

    def _expect(self, value: object, dtype: str, what: str, link: Link) -> _native.Output:
        operand = self._operand(value)
        if operand.dtype != dtype and not operand.is_literal:
            raise InvalidArgument(f"{what} is {operand.dtype}, but must be {dtype}")
        return self._input(value, dtype, link)

    def _shared_dtype(self, values: Sequence[object]) -> str | None:
        """Of what the branches give in one place. None if one of them gives no value there."""
        if any(map(self._is_target, values)):
            return None
        operands = [self._operand(value) for value in values]
        typed = (operand.dtype for operand in operands if not operand.is_literal)
        return next(typed, None) or widest_literal(operand.dtype for operand in operands)

    def _build_choice(self, node: Node, link: Link) -> list[Built]:
        branches = cast("list[Function]", node.attributes["functions"])
        selector, passed = node.inputs[0], self._passed(branches, node.inputs[1])
        places = zip(*(branch._results for branch in branches), strict=True)
        dtypes = [self._shared_dtype(values) for values in places]
        names = []
        for branch in branches:
            pairs = list(zip(branch._results, dtypes, strict=True))
            results = [
                self._expect(value, dtype, f"result {place} of {branch._name}", link)
                for place, (value, dtype) in enumerate(pairs)
                if dtype
            ]
            targets = [value for value, dtype in pairs if not dtype]
            names.append(self._define(branch, passed, results, targets))
        attributes: dict[str, object] = {"Tout": [dtype for dtype in dtypes if dtype]}
        if node.op == COND:
            op, chooser = "If", self._expect(selector, "bool", "the predicate", link)
            attributes.update(then_branch=names[0], else_branch=names[1])
        else:
            op, chooser = "Case", self._expect(selector, "int32", "the index", link)
            attributes.update(branches=names)
        inputs = [chooser, *(self._found(output).output for output in passed)]
        first = self._apply(node, op, inputs, self._registry[op].attributes(attributes))
        indices = itertools.count()
        return [
            Built(_native.output_at(self.graph, first, next(indices)) if dtype else first, dtype)
            for dtype in dtypes
        ]

    def _build_loop(self, node: Node, link: Link) -> list[Built]:
        cond, body = functions = cast("list[Function]", node.attributes["functions"])
        initial, passed = node.inputs[0], self._passed(functions, node.inputs[1])
        dtypes = [self._dtype(output) for output in initial]
        unchanged = [self._found(output).output for output in passed]
        verdict = self._expect(cond._results[0], "bool", "the condition", link)
        results = [
            self._expect(value, dtype, f"result {place} of the body", link)
            for place, (value, dtype) in enumerate(zip(body._results, dtypes, strict=True))
        ]
        attributes = {
            "cond": self._define(cond, passed, [verdict]),
            "body": self._define(body, passed, [*results, *unchanged]),
        }
        inputs = [*self._inputs(initial, dtypes, link), *unchanged]
        first = self._apply(node, "While", inputs, self._registry["While"].attributes(attributes))
        return [
            Built(_native.output_at(self.graph, first, index), dtype)
            for index, dtype in enumerate(dtypes)
        ]
