"""Elements on a GPU, as DLPack and the CUDA array interface give and take them."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tensord import _dtypes, _native
from tensord._errors import InvalidArgument
from tensord._memory import Shape, capsule_of, is_versioned, read_capsule

DLPACK_CUDA = 2
_DLPACK_MANAGED = 13

# Both protocols number the default streams as CUDA does, and neither allows 0.
_LEGACY_STREAM = 1
_NO_STREAM = -1


def is_gpu(device: str | None) -> bool:
    return device is not None and "gpu" in device.lower()


@dataclass(frozen=True)
class GpuView:
    """The daemon's memory, mapped for as long as `owner` lasts. No work on it is pending."""

    owner: object
    address: int
    gpu: int  # its ordinal in this process
    dtype: str
    shape: Shape
    writable: bool = False
    process: int = field(default_factory=os.getpid)

    def dlpack(
        self,
        stream: object,
        max_version: tuple[int, int] | None,
        dl_device: tuple[int, int] | None,
        copy: bool | None,
    ) -> object:
        if stream is not None and (
            not isinstance(stream, int) or not (stream == _NO_STREAM or stream >= _LEGACY_STREAM)
        ):
            raise BufferError(f"a CUDA stream is None, -1, 1, 2 or a pointer, but got {stream!r}")
        device = DLPACK_CUDA, self.gpu
        if dl_device is not None and tuple(dl_device) != device:
            raise BufferError(f"a tensor on device {device} cannot be exported to {dl_device}")
        if copy:
            raise BufferError("a tensor on a GPU is exported only as a view: copy that")
        return _native.export_dlpack(
            self,
            self.address,
            device,
            _dtypes.DLPACK_TYPES[self.dtype],
            self.shape,
            is_versioned(max_version),
            not self.writable,
            False,
        )

    def interface(self) -> dict[str, object]:
        return {
            "version": 3,
            # PyTorch refuses an array that says it is read-only. The mapping is so regardless.
            "data": (0 if 0 in self.shape else self.address, False),
            "typestr": _dtypes.carrier(self.dtype).str,
            "shape": self.shape,
            "strides": None,
            "stream": None,
        }


@dataclass(frozen=True)
class GpuArray:
    """Another library's array, which is ready in the order of `stream`."""

    owner: object = field(compare=False)
    address: int
    dtype: str
    shape: Shape
    strides: Shape | None  # in elements; None is dense
    stream: int = _LEGACY_STREAM

    def input(self) -> _native.Input:
        return self.dtype, self.shape, self.address, self.strides, self.stream


def _from_dlpack(value: Any) -> GpuArray:
    capsule = capsule_of(value, stream=_LEGACY_STREAM)
    device, memory = read_capsule(capsule, value)
    if device not in (DLPACK_CUDA, _DLPACK_MANAGED):
        raise InvalidArgument(f"the value says it is on a GPU, but exports device type {device}")
    return GpuArray(capsule, memory.address, memory.dtype, memory.shape, memory.strides)


def _from_interface(value: object, interface: dict[str, Any]) -> GpuArray:
    element, shape = np.dtype(interface["typestr"]), tuple(interface["shape"])
    steps = interface.get("strides")
    if interface.get("mask") is not None or not element.isnative:
        raise InvalidArgument("an array on a GPU can be neither masked nor big-endian")
    dtype = _dtypes.name_of(element)
    if steps and any(step % element.itemsize for step in steps):
        raise InvalidArgument(f"strides of {steps} bytes are not whole elements of {dtype}")
    strides = tuple(step // element.itemsize for step in steps) if steps else None
    stream = interface.get("stream") or _LEGACY_STREAM
    return GpuArray(value, interface["data"][0] or 0, dtype, shape, strides, stream)


def _from_torch(torch: Any, value: Any) -> GpuArray:
    if value.layout != torch.strided:
        raise InvalidArgument(f"the value cannot be exported: its layout is {value.layout}")
    with torch.cuda.device(value.device):  # it exports only from the current one
        # Its kernel gathers a strided tensor far faster than the driver's copies do.
        return _from_dlpack(value.detach().resolve_conj().resolve_neg().contiguous())


def _from_cupy(value: Any) -> GpuArray:
    with value.device:  # it orders its export after the stream of the current one
        return _from_dlpack(value if value.flags.c_contiguous else value.copy(order="C"))


def _says_gpu(value: Any) -> bool:
    try:
        return value.__dlpack_device__()[0] in (DLPACK_CUDA, _DLPACK_MANAGED)
    except BufferError:  # its export will say why
        return False


def gpu_array_of(value: Any) -> GpuArray | None:
    """None for a value on the host, or one that its own library must copy there."""
    if isinstance(value, GpuArray):
        return value
    if not _native.has_cuda and hasattr(value, "__dlpack__"):
        return None
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and isinstance(value, torch.Tensor):
        # Built for AMD's GPUs, it calls those "cuda" too.
        return _from_torch(torch, value) if value.is_cuda and not torch.version.hip else None
    if cupy and isinstance(value, cupy.ndarray):
        return _from_cupy(value) if _says_gpu(value) else None
    if hasattr(value, "__dlpack_device__"):
        return _from_dlpack(value) if _says_gpu(value) else None
    interface = getattr(value, "__cuda_array_interface__", None)
    return None if interface is None else _from_interface(value, interface)
