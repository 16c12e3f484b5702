"""Elements at an address, as NumPy and DLPack see them."""

import math
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from tensord import _dtypes, _native
from tensord._errors import InvalidArgument

Array: TypeAlias = npt.NDArray[Any]
Shape: TypeAlias = tuple[int, ...]

DLPACK_CPU = (1, 0)


class Memory:
    """Elements that last as long as `owner`. Every array and capsule made from this keeps it."""

    def __init__(
        self,
        owner: object,
        address: int,
        dtype: str,
        shape: Shape,
        *,
        strides: Shape | None = None,
        writable: bool = False,
    ) -> None:
        self.owner = owner
        self.address = address
        self.dtype = dtype
        self.shape = shape
        self.strides = strides  # in elements; None is dense
        self.writable = writable

    @property
    def __array_interface__(self) -> dict[str, object]:
        carrier = _dtypes.carrier(self.dtype)
        return {
            "version": 3,
            # NumPy takes a null address to mean no array, and never reads that of an empty one.
            "data": (self.address or carrier.itemsize, not self.writable),
            "typestr": carrier.str,
            "shape": self.shape,
            "strides": tuple(s * carrier.itemsize for s in self.strides) if self.strides else None,
        }

    def bits(self) -> Array:
        """An array of the dtype's carrier, which needs no ml_dtypes."""
        return np.asarray(self)

    def numpy(self) -> Array:
        return self.bits().view(_dtypes.to_numpy(self.dtype))

    def dlpack(
        self,
        stream: object,
        max_version: tuple[int, int] | None,
        dl_device: tuple[int, int] | None,
        copy: bool | None,
    ) -> object:
        if stream is not None and stream != -1:
            raise BufferError(f"a tensor in host memory takes no stream, but got {stream!r}")
        if dl_device is not None and tuple(dl_device) != DLPACK_CPU:
            raise BufferError(f"a tensor in host memory cannot be exported to device {dl_device}")
        memory = memory_of(self.bits().copy(), self.dtype, writable=True) if copy else self
        return _native.export_dlpack(
            memory,
            memory.address,
            DLPACK_CPU,
            _dtypes.DLPACK_TYPES[self.dtype],
            self.shape,
            is_versioned(max_version),
            not memory.writable,
            bool(copy),
        )


def is_versioned(max_version: tuple[int, int] | None) -> bool:
    return max_version is not None and max_version[0] >= 1


def capsule_of(value: Any, **options: int) -> object:
    try:
        try:
            return value.__dlpack__(max_version=(1, 1), **options)
        except TypeError:
            return value.__dlpack__(**options)
    except (BufferError, NotImplementedError) as error:  # sparse, sharded or without data
        raise InvalidArgument(f"the value cannot be exported: {error}") from error


def read_capsule(capsule: object, value: object) -> tuple[int, Memory]:
    """The type of device, and the elements there. `value` is what the capsule came from."""
    address, device, (code, bits), lanes, shape, strides = _native.read_dlpack(capsule)
    dtype = _dtypes.DLPACK_NAMES.get((code, bits))
    if dtype is None or lanes != 1:
        described = getattr(value, "dtype", f"DLPack type {code} of {lanes} x {bits} bits")
        raise InvalidArgument(f"{described} is not a dtype that tensord stores")
    if not address and 0 not in shape:
        raise InvalidArgument("the value has a shape but no data")
    return device, Memory(capsule, address, dtype, shape, strides=strides)


def memory_of(dense: Array, dtype: str, *, writable: bool = False) -> Memory:
    return Memory(dense, _native.address_of(dense), dtype, dense.shape, writable=writable)


def read_strings(memory: Memory) -> Array:
    """Copies the library's strings, each an address and a size, into an array of `bytes`."""
    strings = _native.copy_strings(memory.address, math.prod(memory.shape))
    return np.array(strings, object).reshape(memory.shape)


def lay_out_strings(array: Array) -> Memory:
    """The inverse of `read_strings`. Text becomes UTF-8."""
    strings = array.ravel().tolist()
    table = np.empty((len(strings), 2), np.uintp)
    _native.point_at_strings(strings, table.ctypes.data)
    return Memory((table, strings), table.ctypes.data, _dtypes.STRING, array.shape)
