"""Saving and restoring variables and tables, under the names that TensorFlow would use."""

from __future__ import annotations

import os
import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from tensord._errors import InvalidArgument
from tensord._output import Output, Variable

if TYPE_CHECKING:
    from tensord._graph import Graph
    from tensord._shared import Table

State: TypeAlias = "Iterable[Variable | Table] | Mapping[str, Output | Table]"


class Names:
    """A name that is in use gets a number: "w", "w_1", "w_2"."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._repeats: Counter[str] = Counter()
        self._lock = threading.Lock()

    def take(self, wanted: str) -> str:
        with self._lock:
            name = wanted
            while name in self._taken:
                self._repeats[wanted] += 1
                name = f"{wanted}_{self._repeats[wanted]}"
            self._taken.add(name)
            return name

    def exchange(self, taken: str, wanted: str) -> str:
        self._taken.discard(taken)
        return self.take(wanted)


class _Item(NamedTuple):
    node: Output  # a variable, or a table's handle
    dtypes: dict[str, object]  # of each tensor, by its name in the checkpoint


def _handle_of(graph: Graph, table: Table) -> Output:
    (key, value), shape = table.dtypes, table.shapes[1]
    attributes: dict[str, Any] = {"key_dtype": key, "value_dtype": value, "shared_name": table.name}
    if shape:
        return graph.ops.MutableHashTableOfTensorsV2(value_shape=shape, **attributes)
    return graph.ops.MutableHashTableV2(**attributes)


def _named(state: State) -> Iterator[tuple[str, object]]:
    from tensord._shared import Table  # which imports the graph

    if isinstance(state, Mapping):
        yield from state.items()
        return
    for item in [state] if isinstance(state, Output | Table) else state:
        if not isinstance(item, Variable | Table):
            raise InvalidArgument(f"{item!r} has no name for a checkpoint: give it one in a dict")
        yield item.name if isinstance(item, Table) else item.checkpoint_name, item


def _item(graph: Graph, name: str, value: object) -> _Item:
    from tensord._shared import Table

    if not isinstance(name, str) or not name:
        raise InvalidArgument(f"{name!r} cannot be a name in a checkpoint")
    if isinstance(value, Variable):
        return _Item(value, {name: value})
    node = _handle_of(graph, value) if isinstance(value, Table) else value
    if not isinstance(node, Output) or not {"key_dtype", "value_dtype"} <= {*node._node.attributes}:
        raise InvalidArgument(f"{value!r} is neither a variable nor a table")
    key, held = node._node.attributes["key_dtype"], node._node.attributes["value_dtype"]
    return _Item(node, {f"{name}-keys": key, f"{name}-values": held})


def _items(graph: Graph, state: State) -> tuple[list[_Item], list[str]]:
    """Also the names of all their tensors."""
    items = [_item(graph, name, value) for name, value in _named(state)]
    names = [name for item in items for name in item.dtypes]
    if not names:
        raise InvalidArgument("there is no variable or table for the checkpoint")
    name, count = Counter(names).most_common(1)[0]
    if count > 1:
        raise InvalidArgument(f"{name!r} would be in the checkpoint {count} times")
    return items, names


def _path(prefix: object) -> object:
    return os.fspath(prefix) if isinstance(prefix, os.PathLike) else prefix


def save(graph: Graph, prefix: object, state: State) -> Output:
    items, names = _items(graph, state)
    tensors: list[Output] = []
    for node, dtypes in items:
        if isinstance(node, Variable):
            tensors.append(node)
        else:
            key, value = dtypes.values()
            exported = graph.ops.LookupTableExportV2(node, Tkeys=key, Tvalues=value)
            tensors += exported, exported.output(1)
    return graph.ops.SaveV2(_path(prefix), names, [""] * len(names), tensors, name="save")


def restore(graph: Graph, prefix: object, state: State) -> Output:
    items, names = _items(graph, state)
    ops, dtypes = graph.ops, [dtype for item in items for dtype in item.dtypes.values()]
    read = ops.RestoreV2(_path(prefix), names, [""] * len(names), dtypes=dtypes, name="restore")
    values = {name: read.output(index) for index, name in enumerate(names)}
    # Nothing changes until the whole checkpoint is read, and fits the shapes that are known.
    checks = [
        ops.EnsureShape(values[name], shape=node._node.attributes["shape"], name=node.name[:200])
        for node, (name, *_) in items
        if isinstance(node, Variable)
    ]
    with graph.control_dependencies([graph.group(*checks)]):
        updates = [
            graph.apply(
                "Assign" if isinstance(node, Variable) else "LookupTableImportV2",
                node,
                *(values[name] for name in tensors),
            )
            for node, tensors in items
        ]
    return graph.group(*updates)
