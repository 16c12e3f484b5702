"""Turns buffers, DLPack objects and Python values into what the library sends, with one copy."""

from __future__ import annotations

import sys
from collections.abc import Hashable
from contextlib import suppress
from numbers import Number
from typing import Any

import numpy as np

from tensord import _dtypes, _native
from tensord._errors import InvalidArgument
from tensord._gpu import GpuArray, gpu_array_of, is_gpu
from tensord._link import Link
from tensord._memory import DLPACK_CPU, Array, Memory, capsule_of, lay_out_strings, read_capsule
from tensord._tensor import Draft, Tensor

# DLPack's device types that the CPU can read: plain, and pinned by CUDA or by ROCm.
_HOST_DEVICES = (1, 3, 11)

_SMALL_BYTES = 64 << 10


def _from_dlpack(value: Any) -> tuple[Array, str]:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor):
        try:
            # DLPack cannot express autograd, or a conjugation or a negation that is still pending.
            value = value.detach().cpu().resolve_conj().resolve_neg()
        except NotImplementedError as error:  # it has no data
            raise InvalidArgument(f"the value cannot be exported: {error}") from error
    device, memory = read_capsule(capsule_of(value), value)
    if device not in _HOST_DEVICES:
        with suppress(TypeError, BufferError):  # it is too old to copy itself, or it will not
            copy = value.__dlpack__(max_version=(1, 1), dl_device=DLPACK_CPU, copy=True)
            device, memory = read_capsule(copy, value)
    if device not in _HOST_DEVICES:
        raise InvalidArgument(f"the value is on DLPack device type {device}: move it to the CPU")
    return memory.bits(), memory.dtype


def as_array(value: Any) -> tuple[Array, str]:
    """The value where it lies in host memory, and its stored dtype."""
    if not isinstance(value, np.ndarray | np.generic):
        if hasattr(value, "__dlpack__"):
            return _from_dlpack(value)
        if isinstance(value, bytes):
            value = memoryview(value)
    try:
        array = np.asarray(value)
    except UnicodeDecodeError:  # text beside bytes that are not ASCII
        array = np.array(value, object)
    except ValueError as error:
        raise InvalidArgument(f"the value is not an array: {error}") from None
    if array.dtype.kind not in "OSTU":
        return array, _dtypes.name_of(array.dtype)
    if not isinstance(value, np.ndarray):
        array = np.array(value, object)  # NumPy's own strings lose trailing zero bytes
    if not _native.are_strings(array.ravel().tolist()):
        others = [item for item in array.flat if not isinstance(item, str | bytes)]
        raise InvalidArgument(_why_not_stored(others))
    return array, _dtypes.STRING


def _why_not_stored(items: list[object]) -> str:
    """Numbers are the items of an object array only through some other fault, so that is named."""
    for item in items:
        if not isinstance(item, Number):
            return f"cannot store a value of type {type(item).__name__}"
        if isinstance(item, int) and not -(2**63) <= item < 2**64:
            return "an integer needs more than 64 bits: pass a float"
    return f"cannot store {items[0]!r} in an object array, or among strings"


class Source:
    """A value to send. Keep it until the call that takes its `input` has returned."""

    __slots__ = ("_kept", "_value")
    _value: Tensor | Draft | GpuArray | Memory | tuple[Array, str]

    def __init__(self, value: Any) -> None:
        if dtype := _dtypes.name_if_plain(value):
            self._value = value, dtype
        elif isinstance(value, Tensor | Draft | Memory):
            self._value = value
        else:
            self._value = gpu_array_of(value) or as_array(value)
        self._kept: object = None

    def identity(self) -> Hashable:
        """Equal for two sources that are the same memory, seen in the same way."""
        if isinstance(self._value, Tensor | Draft | Memory):
            return id(self._value)
        if isinstance(self._value, GpuArray):
            return self._value
        array, dtype = self._value
        return array.ctypes.data, array.shape, array.strides, array.dtype, dtype

    def is_small(self) -> bool:
        """Whether it is an array of numbers that a graph can copy and keep without the daemon."""
        if not isinstance(self._value, tuple):
            return False
        array, dtype = self._value
        is_plain = dtype != _dtypes.STRING and array.flags.c_contiguous and array.dtype.isnative
        return is_plain and array.nbytes <= _SMALL_BYTES and array.ndim <= _native.max_rank

    def input(self, link: Link, device: str | None = None) -> _native.Input:
        if not isinstance(self._value, tuple):
            if isinstance(self._value, Tensor):
                return self._value._tensor
            if isinstance(self._value, Memory):
                return self._value.dtype, self._value.shape, self._value.address
            return self._value._draft if isinstance(self._value, Draft) else self._value.input()
        array, dtype = self._value
        if dtype == _dtypes.STRING:
            self._kept = memory = lay_out_strings(array)
            return dtype, memory.shape, memory.address
        if array.flags.c_contiguous and array.dtype.isnative:
            return dtype, array.shape, _native.address_of(array)
        # Gathered straight into the daemon's pages, so this is still the only copy.
        draft = Draft(link, array.shape, dtype, None if is_gpu(device) else device)
        np.copyto(draft._exportable().bits().view(array.dtype.newbyteorder("=")), array)
        self._kept = draft
        return draft._draft
