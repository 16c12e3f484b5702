"""What a daemon says of its ops, and the dtypes and attributes that follow for one node."""

from __future__ import annotations

import difflib
import operator
import re
import reprlib
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tensord import _dtypes, _native
from tensord._errors import InvalidArgument, NotFound

_ATTRIBUTE = re.compile(r"(\w+): ([^=,]+?)(?: = (.*?))?(?:, |$)")
# Limits are checked here, because a node that the library or the daemon refuses ends its graph.
_MOST_ARGUMENTS = 1 << 16  # inputs of a node, and likewise outputs
_LONGEST_STRING = 1 << 20
_PLAIN_KINDS = ("bool", "int", "float", "string", "shape", "function")
# What Python's own values may become. One later in the list can stand for any before it.
_LITERAL_DTYPES = ("bool", "int32", "int64", "uint64", "float32", "complex64", _dtypes.STRING)


class Operand(NamedTuple):
    dtype: str
    is_literal: bool = False  # a Python value, which takes the dtype that the op needs


class FunctionName(str):
    """Of a function that the daemon has."""

    __slots__ = ()


class _Argument(NamedTuple):
    type: str  # a dtype, or an attribute
    repeats: str | None  # the attribute that says how often
    is_ref: bool

    @staticmethod
    def parse_all(text: str) -> list[_Argument]:
        lists = [part.split() for part in text.split(", ") if part]
        return [
            _Argument(words[-1], words[-3] if "*" in words else None, "ref" in words)
            for words in lists
        ]


def dtype_name(dtype: object) -> str:
    is_string = dtype is str or dtype is bytes or (isinstance(dtype, str) and dtype == "string")
    return _dtypes.STRING if is_string else _dtypes.name_of(dtype)


def edge_dtype_name(dtype: object) -> str:
    """Also "resource": a list, a dataset or a handle, which stays in the daemon."""
    return dtype if isinstance(dtype, str) and dtype == "resource" else dtype_name(dtype)


def widest_literal(dtypes: Iterable[str]) -> str:
    return max(dtypes, key=_LITERAL_DTYPES.index)


def _int64(value: Any) -> int:
    number = operator.index(value)
    if not -(2**63) <= number < 2**63:
        raise ValueError("int64 cannot hold it")
    return number


def _string(value: object) -> str:
    if not isinstance(value, str) or "\0" in value or len(value.encode()) > _LONGEST_STRING:
        raise ValueError(f"it takes a string of up to {_LONGEST_STRING} bytes, with no NUL")
    return value


def _numbers(values: Any, least: int, longest: int) -> tuple[int, ...]:
    numbers = tuple(-1 if value is None else _int64(value) for value in values)
    if len(numbers) > longest or min(numbers, default=least) < least:
        raise ValueError(f"it takes up to {longest} numbers of at least {least}")
    return numbers


def shape_pattern(value: Any) -> tuple[int, ...] | None:
    """None, as the shape or a size, is unknown."""
    return None if value is None else _numbers(value, -1, _native.max_rank)


def _specs(kind: str, values: Any) -> tuple[_native.Spec, ...]:
    if not isinstance(values, list | tuple) or len(values) > _MOST_ARGUMENTS:
        raise TypeError(f"it takes a list of up to {_MOST_ARGUMENTS} {kind}")
    if kind == "dtypes":
        return tuple((edge_dtype_name(value), None) for value in values)
    return tuple(("", shape_pattern(value)) for value in values)


def _encoding(declared: str) -> str:
    """How the library takes an attribute of this kind."""
    if declared in _PLAIN_KINDS:
        return declared
    if not declared.startswith("list of "):
        return "dtype"
    item = declared.removeprefix("list of ")
    if item in ("shape", "function", "string"):
        return f"{item}s"
    return "ints" if item in _PLAIN_KINDS else "dtypes"


def _function(value: object) -> str:
    if not isinstance(value, FunctionName):
        raise TypeError("it takes what Graph.function gives")
    return value


def _attribute_value(kind: str, value: Any) -> object:
    if kind == "shape":
        return shape_pattern(value)
    if kind in ("dtypes", "shapes"):
        return _specs(kind, value)
    if kind == "function":
        return _function(value)
    if kind == "functions":
        return tuple(map(_function, value))
    if kind == "strings":
        if not isinstance(value, list | tuple):
            raise TypeError("it takes a list of strings")
        return tuple(map(_string, value))
    if kind == "ints":
        return _numbers(value, -(2**63), 64)
    if kind == "dtype":
        return edge_dtype_name(value)
    if kind == "int":
        return _int64(value)
    if kind == "float":
        return float(value)
    if kind == "string":
        return _string(value)
    if not isinstance(value, bool | np.bool_):
        raise TypeError("it takes a bool")
    return bool(value)


class Signature:
    def __init__(self, name: str, inputs: str, outputs: str, attributes: str) -> None:
        self.name = name
        self._inputs_text = inputs or "none"
        self._inputs, self._outputs = _Argument.parse_all(inputs), _Argument.parse_all(outputs)
        declared = _ATTRIBUTE.findall(attributes)
        self._kinds: dict[str, str] = {name: kind for name, kind, _ in declared}
        self._defaults: dict[str, str] = {name: default for name, _, default in declared if default}

    def _is_list(self, argument: _Argument) -> bool:
        return bool(argument.repeats) or self._kinds.get(argument.type, "").startswith("list")

    def group(self, inputs: Sequence[Any]) -> list[list[Any]]:
        """The values for each argument: one, or several where the op takes a list."""
        if len(inputs) != len(self._inputs):
            raise InvalidArgument(f"got {len(inputs)} inputs, but takes {self._inputs_text}")
        groups = []
        for position, (argument, value) in enumerate(zip(self._inputs, inputs, strict=True)):
            if self._is_list(argument) and not isinstance(value, list | tuple):
                raise InvalidArgument(f"input {position} must be a list")
            groups.append(list(value) if self._is_list(argument) else [value])
        if sum(map(len, groups)) > _MOST_ARGUMENTS:
            raise InvalidArgument(f"cannot have more than {_MOST_ARGUMENTS} inputs")
        return groups

    def refs(self, groups: Sequence[Sequence[Any]]) -> list[Any]:
        """The inputs that must be variables themselves, and not their values."""
        pairs = zip(self._inputs, groups, strict=True)
        return [value for argument, group in pairs if argument.is_ref for value in group]

    def attributes(self, values: Mapping[str, object]) -> tuple[_native.Attribute, ...]:
        encoded = []
        for name, value in values.items():
            if name not in self._kinds:
                raise InvalidArgument(f"no attribute {name!r} among {', '.join(self._kinds)}")
            kind = _encoding(self._kinds[name])
            try:
                encoded.append((name, kind, _attribute_value(kind, value)))
            except (TypeError, ValueError, OverflowError, InvalidArgument) as error:
                shown = reprlib.repr(value)
                raise InvalidArgument(f"attribute {name!r} cannot be {shown}: {error}") from None
        return tuple(encoded)

    def infer(
        self, groups: Sequence[Sequence[Operand]], attributes: Sequence[_native.Attribute]
    ) -> tuple[list[str], list[str]]:
        """The dtype of each input and of each output. The daemon checks that they are allowed."""
        known: dict[str, Any] = {name: value for name, _, value in attributes}
        for name in (name for name, kind, _ in attributes if kind == "dtypes"):
            known[name] = [dtype for dtype, _ in known[name]]
        literals: dict[str, list[str]] = {}
        for argument, group in zip(self._inputs, groups, strict=True):
            if argument.repeats:
                known.setdefault(argument.repeats, len(group))
            elif self._is_list(argument):
                known[argument.type] = [operand.dtype for operand in group]
            for operand in group if argument.type in self._kinds else ():
                if operand.is_literal:
                    literals.setdefault(argument.type, []).append(operand.dtype)
                else:
                    known.setdefault(argument.type, operand.dtype)
        for name, dtypes in literals.items():
            widest = widest_literal(dtypes)
            known.setdefault(name, "float32" if self._kinds[name] == "floating" else widest)
        known = {**self._defaults, **known}
        inputs = []
        for argument, group in zip(self._inputs, groups, strict=True):
            wanted = known.get(argument.type, argument.type)
            is_fixed = isinstance(wanted, str)
            inputs += [wanted if is_fixed and item.is_literal else item.dtype for item in group]
        return inputs, [dtype for output in self._outputs for dtype in self._expand(output, known)]

    def _expand(self, argument: _Argument, known: Mapping[str, Any]) -> list[str]:
        for name in (argument.type, argument.repeats):
            if name in self._kinds and name not in known:
                raise InvalidArgument(f"needs the attribute {name!r}")
        dtype = known.get(argument.type, argument.type)
        count = int(known[argument.repeats]) if argument.repeats else 1
        if not 0 <= count <= _MOST_ARGUMENTS:
            raise InvalidArgument(f"cannot have {count} outputs: the limit is {_MOST_ARGUMENTS}")
        return dtype if isinstance(dtype, list) else [dtype] * count


def op_key(op: str) -> str:
    return op.replace("_", "").lower()


class Registry:
    """One daemon's ops, found by name without regard to case or underscores."""

    def __init__(self, session: _native.Session) -> None:
        self._ops = {op_key(fields[0]): Signature(*fields) for fields in _native.list_ops(session)}

    def __getitem__(self, op: str) -> Signature:
        if signature := self._ops.get(op_key(op)):
            return signature
        near = difflib.get_close_matches(op_key(op), self._ops, 1)
        hint = f": did you mean {self._ops[near[0]].name}?" if near else ""
        raise NotFound(f"the daemon has no op {op!r}{hint}")


_registries: dict[int, Registry] = {}


def registry_of(daemon: int, session: _native.Session) -> Registry:
    return _registries.get(daemon) or _registries.setdefault(daemon, Registry(session))
