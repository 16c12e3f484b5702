"""One op at a time on resident tensors, through small graphs that are kept for the next call."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from tensord import _literals, _native
from tensord._errors import InvalidArgument
from tensord._gpu import is_gpu
from tensord._graph import Graph, constant_value
from tensord._link import Link
from tensord._output import Output
from tensord._run import run
from tensord._signatures import registry_of
from tensord._tensor import Tensor


@functools.lru_cache(maxsize=256)
def _graph_for(
    op: str,
    dtypes: tuple[str, ...],
    lengths: tuple[int | None, ...],
    attributes: tuple[_native.Attribute, ...],
    output_count: int,
    device: str | None,
) -> tuple[list[Output], object]:
    """The placeholders and the fetches. Every input is fed, so a graph serves all values."""
    graph = Graph()
    placeholders = [graph.placeholder(dtype, name="operand") for dtype in dtypes]
    rest = iter(placeholders)
    inputs = [next(rest) if n is None else [next(rest) for _ in range(n)] for n in lengths]
    named: dict[str, Any] = {name: value for name, _, value in attributes}
    with graph.device(device):
        node = graph.apply(op, *inputs, **named)
        handles = tuple(graph.get_session_handle(node.output(i)) for i in range(output_count))
    return placeholders, handles[0] if output_count == 1 else handles or node


def apply(link: Link, op: str, inputs: Sequence[object], attributes: Mapping[str, object]) -> Any:
    """A Tensor, or a tuple of them from an op with several outputs.

    It runs on the GPU of its first Tensor that is on one.
    """
    signature = registry_of(link.daemon, link.session())[op]
    if signature.name == "Const":
        return apply(link, "Identity", [constant_value(inputs, attributes)], {})
    try:
        groups, encoded = signature.group(inputs), signature.attributes(attributes)
        operands = [[_literals.describe(value) for value in group] for group in groups]
        dtypes, outputs = signature.infer(operands, encoded)
        flat = [value for group in groups for value in group]
        values = list(map(_literals.convert, flat, dtypes))
    except InvalidArgument as error:
        raise InvalidArgument(f"{signature.name}: {error}") from None
    lengths = tuple(
        None if group and group[0] is given else len(group)
        for group, given in zip(groups, inputs, strict=True)
    )
    gpu = next((v.device for v in values if isinstance(v, Tensor) and is_gpu(v.device)), None)
    keys, fetches = _graph_for(signature.name, tuple(dtypes), lengths, encoded, len(outputs), gpu)
    return run(link, fetches, dict(zip(keys, values, strict=True)))
