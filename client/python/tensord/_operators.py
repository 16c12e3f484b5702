"""The operators that a graph's outputs and resident tensors have in common."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

from tensord._errors import InvalidArgument

_Result = TypeVar("_Result")
_Axes: TypeAlias = int | Sequence[int] | None


class Operators(Generic[_Result]):
    """Each method is one op, which `_apply` adds to a graph or runs at once."""

    __slots__ = ()

    def _apply(self, op: str, /, *inputs: object, **attributes: object) -> _Result:
        raise NotImplementedError

    def _axes(self, *, is_reversed: bool = False) -> object:
        raise NotImplementedError

    def __add__(self, other: object) -> _Result:
        return self._apply("Add", self, other)

    def __radd__(self, other: object) -> _Result:
        return self._apply("Add", other, self)

    def __sub__(self, other: object) -> _Result:
        return self._apply("Sub", self, other)

    def __rsub__(self, other: object) -> _Result:
        return self._apply("Sub", other, self)

    def __mul__(self, other: object) -> _Result:
        return self._apply("Mul", self, other)

    def __rmul__(self, other: object) -> _Result:
        return self._apply("Mul", other, self)

    def __truediv__(self, other: object) -> _Result:
        return self._apply("RealDiv", self, other)

    def __rtruediv__(self, other: object) -> _Result:
        return self._apply("RealDiv", other, self)

    def __floordiv__(self, other: object) -> _Result:
        return self._apply("FloorDiv", self, other)

    def __rfloordiv__(self, other: object) -> _Result:
        return self._apply("FloorDiv", other, self)

    def __mod__(self, other: object) -> _Result:
        return self._apply("FloorMod", self, other)

    def __rmod__(self, other: object) -> _Result:
        return self._apply("FloorMod", other, self)

    def __pow__(self, other: object) -> _Result:
        return self._apply("Pow", self, other)

    def __rpow__(self, other: object) -> _Result:
        return self._apply("Pow", other, self)

    def __matmul__(self, other: object) -> _Result:
        return self._apply("BatchMatMulV2", self, other)

    def __rmatmul__(self, other: object) -> _Result:
        return self._apply("BatchMatMulV2", other, self)

    def __and__(self, other: object) -> _Result:
        return self._apply("LogicalAnd", self, other)

    def __rand__(self, other: object) -> _Result:
        return self._apply("LogicalAnd", other, self)

    def __or__(self, other: object) -> _Result:
        return self._apply("LogicalOr", self, other)

    def __ror__(self, other: object) -> _Result:
        return self._apply("LogicalOr", other, self)

    def __lt__(self, other: object) -> _Result:
        return self._apply("Less", self, other)

    def __le__(self, other: object) -> _Result:
        return self._apply("LessEqual", self, other)

    def __gt__(self, other: object) -> _Result:
        return self._apply("Greater", self, other)

    def __ge__(self, other: object) -> _Result:
        return self._apply("GreaterEqual", self, other)

    def __neg__(self) -> _Result:
        return self._apply("Neg", self)

    def __abs__(self) -> _Result:
        return self._apply("Abs", self)

    def __invert__(self) -> _Result:
        return self._apply("LogicalNot", self)

    @property
    def T(self) -> _Result:
        """The axes in reverse order."""
        return self._apply("Transpose", self, self._axes(is_reversed=True))

    def reshape(self, shape: object) -> _Result:
        return self._apply("Reshape", self, shape)

    def cast(self, dtype: object) -> _Result:
        return self._apply("Cast", self, DstT=dtype)

    def _reduce(self, op: str, axis: _Axes, keepdims: bool) -> _Result:
        return self._apply(op, self, self._axes() if axis is None else axis, keep_dims=keepdims)

    def reduce_sum(self, axis: _Axes = None, keepdims: bool = False) -> _Result:
        return self._reduce("Sum", axis, keepdims)

    def reduce_mean(self, axis: _Axes = None, keepdims: bool = False) -> _Result:
        return self._reduce("Mean", axis, keepdims)

    def reduce_max(self, axis: _Axes = None, keepdims: bool = False) -> _Result:
        return self._reduce("Max", axis, keepdims)

    def reduce_min(self, axis: _Axes = None, keepdims: bool = False) -> _Result:
        return self._reduce("Min", axis, keepdims)

    def __getitem__(self, key: object) -> _Result:
        """NumPy's basic indexing: integers, slices, None and an ellipsis."""
        masks = dict.fromkeys(("begin", "end", "ellipsis", "new_axis", "shrink_axis"), 0)
        ranges = []
        for position, item in enumerate(key if isinstance(key, tuple) else (key,)):
            bit, bounds = 1 << position, (0, 0, 1)
            if isinstance(item, slice):
                masks["begin"] |= bit * (item.start is None)
                masks["end"] |= bit * (item.stop is None)
                bounds = _index(item.start, 0), _index(item.stop, 0), _index(item.step, 1)
            elif item is None or item is ...:
                masks["new_axis" if item is None else "ellipsis"] |= bit
            else:
                masks["shrink_axis"] |= bit
                bounds = _index(item, 0), _index(item, 0) + 1, 1
            ranges.append(bounds)
        columns = [[bounds[column] for bounds in ranges] for column in range(3)]
        named = {f"{name}_mask": mask for name, mask in masks.items()}
        return self._apply("StridedSlice", self, *columns, **named)

    # Python would otherwise index from 0 until an IndexError, which never comes.
    __iter__ = None


def _index(item: Any, default: int) -> int:
    if item is None:
        return default
    if isinstance(item, bool) or not hasattr(item, "__index__") or getattr(item, "shape", None):
        raise InvalidArgument(f"an index must be an integer, not {item!r}: use ops.gather")
    return operator.index(item)


class Ops(Generic[_Result]):
    """Every op as a method, such as `ops.Relu(x)` or `ops.one_hot(labels, 10, 1.0, 0.0)`."""

    def __init__(self, apply: Callable[..., _Result]) -> None:
        self._apply = apply

    def __getattr__(self, op: str) -> Callable[..., _Result]:
        if op.startswith("_"):
            raise AttributeError(op)
        return lambda *inputs, **attributes: self._apply(op, *inputs, **attributes)
