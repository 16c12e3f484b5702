"""Nested lists, tuples and dicts, as branches and loops take and give them. None holds nothing."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from typing import Any

from tensord._errors import InvalidArgument


def _describe(value: object) -> str:
    if isinstance(value, dict):
        return f"a dict with the keys {list(value)}"
    if isinstance(value, list | tuple):
        return f"a sequence of {len(value)}"
    return "None" if value is None else "one value"


def leaves(structure: Any, like: Any, where: str) -> Iterator[Any]:
    """In the order of `like`, which it must match. Lists and tuples match each other."""
    if isinstance(like, dict) and isinstance(structure, dict) and like.keys() == structure.keys():
        for key in like:
            yield from leaves(structure[key], like[key], f"{where}[{key!r}]")
    elif isinstance(like, dict) or _describe(like) != _describe(structure):
        raise InvalidArgument(f"{where} is {_describe(structure)}, but must be {_describe(like)}")
    elif isinstance(like, list | tuple):
        for place, pair in enumerate(zip(structure, like, strict=True)):
            yield from leaves(*pair, f"{where}[{place}]")
    elif like is not None:
        yield structure


def flatten(structure: Any) -> list[Any]:
    return list(leaves(structure, structure, "the value"))


def assemble(like: Any, values: Iterator[Any]) -> Any:
    """The inverse of `flatten`."""
    if isinstance(like, dict):
        result = copy.copy(like)
        result.update({key: assemble(item, values) for key, item in like.items()})
        return result
    if isinstance(like, list | tuple):
        return getattr(like, "_make", type(like))([assemble(item, values) for item in like])
    return None if like is None else next(values)
