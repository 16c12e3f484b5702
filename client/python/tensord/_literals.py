"""The dtypes of Python's own values, and converting values without changing their meaning."""

from __future__ import annotations

import numpy as np

from tensord import _dtypes
from tensord._errors import InvalidArgument
from tensord._gpu import gpu_array_of
from tensord._inputs import as_array
from tensord._memory import Array
from tensord._signatures import Operand
from tensord._tensor import Draft, Tensor

_NARROWED = {"float64": "float32", "complex128": "complex64"}


def _array_of(value: object) -> tuple[Array, str]:
    """Here `bytes` is a string, where `put` takes it for a buffer."""
    array, dtype = as_array(np.array(value, object) if type(value) is bytes else value)
    return (array if dtype == _dtypes.STRING else _as_declared(array, dtype)), dtype


def _as_declared(array: Array, dtype: str) -> Array:
    """DLPack's bfloat16 and float8 arrive as integers of the same bits."""
    is_carried = array.dtype.kind == "u" and not dtype.startswith("uint")
    return array.view(_dtypes.to_numpy(dtype)) if is_carried else array


def _holds(dtype: str, integers: Array) -> bool:
    limits = np.iinfo(dtype)
    return limits.min <= int(integers.min()) and int(integers.max()) <= limits.max


def _is_literal(value: object) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_literal, value))
    return type(value) in (bool, int, float, complex)


def describe(value: object) -> Operand:
    """Python's numbers are int32 and float32 unless something else decides."""
    if isinstance(value, Tensor | Draft):
        return Operand(value.dtype)
    if on_gpu := gpu_array_of(value):
        return Operand(on_gpu.dtype)
    array, dtype = _array_of(value)
    if not _is_literal(value):
        return Operand(dtype)
    if array.size == 0 or (array.dtype.kind in "iu" and _holds("int32", array)):
        return Operand("int32", is_literal=True)
    return Operand(_NARROWED.get(dtype, dtype), is_literal=True)


def convert(value: object, dtype: str) -> object:
    """Floats may be rounded, but no integer wraps and no fraction is dropped."""
    if _dtypes.name_if_plain(value) == dtype:
        return value
    if isinstance(value, Tensor | Draft):
        if value.dtype != dtype:
            raise InvalidArgument(f"the tensor is {value.dtype}, where {dtype} is needed")
        return value
    if on_gpu := gpu_array_of(value):
        if on_gpu.dtype != dtype:
            raise InvalidArgument(f"the GPU's array is {on_gpu.dtype}, where {dtype} is needed")
        return value
    array, found = _array_of(value)
    if found == dtype:
        return array
    if dtype == _dtypes.STRING and array.size == 0:
        return array.astype(object)
    if dtype in _dtypes.DLPACK_TYPES and found != _dtypes.STRING:
        if array.size == 0 or dtype.startswith("complex"):
            is_safe = True
        elif "int" in dtype:
            is_safe = array.dtype.kind in "biu" and _holds(dtype, array)
        else:
            is_safe = "float" in dtype and array.dtype.kind != "c"
        if is_safe:
            return array.astype(_dtypes.to_numpy(dtype))
    shown = repr(array.item()) if array.ndim == 0 else f"{found}{list(array.shape)}"
    raise InvalidArgument(f"{dtype} cannot hold {shown}")


def freeze(value: object) -> object:
    """The value as it is now, whatever its owner does to it later."""
    if isinstance(value, Draft):
        raise InvalidArgument("a draft cannot be part of a graph: commit it first")
    if isinstance(value, Tensor | np.generic | bool | int | float | complex | str | bytes):
        return value
    return _array_of(value)[0].copy()
