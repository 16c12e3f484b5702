"""A graph as one session has it. A node is sent when a run first needs it."""

from __future__ import annotations

import threading
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tensord import _literals, _native
from tensord._errors import InvalidArgument
from tensord._graph import CONSTANT, GRADIENTS, Graph, Node, Output
from tensord._inputs import Source
from tensord._link import Link
from tensord._signatures import Operand, registry_of


class Built(NamedTuple):
    output: _native.Output
    dtype: str | None  # None for a node with no output
    is_handle: bool = False


def _outputs_in(values: Iterable[object]) -> Iterator[Output]:
    for value in values:
        if isinstance(value, Output):
            yield value
        elif isinstance(value, list):
            yield from _outputs_in(value)


class Replica:
    """It does not keep its link, so that it ends when the session is dropped."""

    def __init__(self, link: Link) -> None:
        self._registry = registry_of(link.daemon, link.session())
        self.graph = _native.create_graph(link.session())
        self.kept: dict[Node, _native.Tensor] = {}  # the values of persistent inputs
        self._built: dict[Node, list[Built]] = {}
        self._attempts: Counter[Node] = Counter()
        self._lock = threading.Lock()

    @staticmethod
    def of(graph: Graph, link: Link) -> Replica:
        replicas, session = graph._replicas.setdefault(link, {}), link.session()
        return replicas.get(session) or replicas.setdefault(session, Replica(link))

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
            needed = _outputs_in([*node.inputs, *node.attributes.values(), *node.after])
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
        return self._build_op(node, link)

    def _constant(self, value: object, link: Link) -> _native.Output:
        # Stored first: a put that fails can be tried again, but a builder's failure ends the graph.
        source = Source(value)
        stored = _native.put(link.session(), source.input(link), None, None, 0)
        return _native.constant(self.graph, stored)

    def _operand(self, value: object) -> Operand:
        if isinstance(value, Output):
            return Operand(self._dtype(value))
        if any(True for _ in _outputs_in([value])):
            raise InvalidArgument("got a list of outputs for one input: join them with ops.pack")
        return _literals.describe(value)

    def _build_op(self, node: Node, link: Link) -> list[Built]:
        signature = self._registry[node.op]
        groups = signature.group(node.inputs)
        attributes = signature.attributes(
            {
                name: self._dtype(value) if isinstance(value, Output) else value
                for name, value in node.attributes.items()
            }
        )
        operands = [[self._operand(value) for value in group] for group in groups]
        input_dtypes, dtypes = signature.infer(operands, attributes)
        values = [value for group in groups for value in group]
        inputs = tuple(
            self._found(value).output
            if isinstance(value, Output)
            else self._constant(_literals.convert(value, dtype), link)
            for value, dtype in zip(values, input_dtypes, strict=True)
        )
        after = tuple(self._found(output).output for output in node.after)
        # Ctrl-C can lose a node that was added, and a second of that name would end the graph.
        self._attempts[node] += 1
        name = node.name if self._attempts[node] == 1 else f"{node.name}-{self._attempts[node]}"
        first = _native.apply(self.graph, signature.name, name, inputs, attributes, after)
        is_handle = signature.name == "GetSessionHandle"
        return [
            Built(_native.output_at(first, index), dtype, is_handle)
            for index, dtype in enumerate(dtypes)
        ] or [Built(first, None)]
