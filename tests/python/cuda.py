"""A small CUDA library for the tests: arrays that DLPack and the array interface give and take.

It knows nothing of tensord's own reading and writing of the two, and uses only the driver.
"""

import ctypes
import functools
import math
from ctypes import POINTER, byref, c_int, c_int64, c_size_t, c_uint64, c_void_p

import numpy as np

CUDA = 2
LEGACY_STREAM = 1
PAGE = 2 << 20


class DLTensor(ctypes.Structure):
    _fields_ = (
        ("data", c_void_p),
        ("device", c_int * 2),
        ("rank", c_int),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", c_uint64),
    )


class Legacy(ctypes.Structure):
    _fields_ = (("tensor", DLTensor), ("context", c_void_p), ("deleter", c_void_p))


class Versioned(ctypes.Structure):
    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("context", c_void_p),
        ("deleter", c_void_p),
        ("flags", c_uint64),
        ("tensor", DLTensor),
    )


def python_function(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


capsule_new = python_function(
    "PyCapsule_New", ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p
)
capsule_name = python_function("PyCapsule_GetName", ctypes.c_char_p, ctypes.py_object)
capsule_pointer = python_function(
    "PyCapsule_GetPointer", c_void_p, ctypes.py_object, ctypes.c_char_p
)
capsule_rename = python_function("PyCapsule_SetName", c_int, ctypes.py_object, ctypes.c_char_p)

# The rest have had one signature since the versions that tensord's own loader asks for.
VERSIONS = {
    "cuInit": 2000,
    "cuDevicePrimaryCtxRetain": 7000,
    "cuCtxSetCurrent": 4000,
    "cuStreamCreate": 2000,
    "cuStreamSynchronize": 2000,
    "cuMemcpyHtoDAsync": 3020,
    "cuMemcpyDtoHAsync": 3020,
}


@functools.cache
def function(name):
    address = c_void_p()
    find = ctypes.CDLL("libcuda.so.1").cuGetProcAddress
    assert find(name.encode(), byref(address), VERSIONS.get(name, 10020), c_uint64(1)) == 0
    return ctypes.cast(address, ctypes.CFUNCTYPE(c_int))


def call(name, *arguments):
    assert function(name)(*arguments) == 0, name


def use(gpu):
    context = c_void_p()
    call("cuInit", 0)
    call("cuDevicePrimaryCtxRetain", byref(context), gpu)
    call("cuCtxSetCurrent", context)


def allocate(gpu, size):
    """Never freed."""
    use(gpu)
    size, handle, base = c_size_t(size + -size % PAGE), c_uint64(), c_uint64()
    pinned, on_device, read_write = 1, 1, 3
    call("cuMemCreate", byref(handle), size, (c_int * 8)(pinned, 0, on_device, gpu), c_uint64())
    call("cuMemAddressReserve", byref(base), size, c_size_t(), c_uint64(), c_uint64())
    call("cuMemMap", base, size, c_size_t(), handle, c_uint64())
    call("cuMemSetAccess", base, size, (c_int * 3)(on_device, gpu, read_write), c_size_t(1))
    return base.value


def new_stream():
    stream, non_blocking = c_void_p(), 1
    call("cuStreamCreate", byref(stream), non_blocking)
    return stream.value


def write(address, array, stream):
    """It may still be pending afterwards."""
    source, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
    call("cuMemcpyHtoDAsync", c_uint64(address), source, size, c_void_p(stream))


def read(gpu, address, shape, dtype):
    use(gpu)
    array = np.empty(shape, dtype)
    target, size = c_void_p(array.ctypes.data), c_size_t(array.nbytes)
    call("cuMemcpyDtoHAsync", target, c_uint64(address), size, None)
    call("cuStreamSynchronize", None)
    return array


def read_interface(value):
    interface = value.__cuda_array_interface__
    assert interface["version"] == 3
    assert interface["strides"] is None
    return read(0, interface["data"][0], interface["shape"], interface["typestr"])


class Imported:
    """A float32 array from a capsule, taken as a consumer must: it lasts until `close`."""

    def __init__(self, capsule):
        self.kind = capsule_name(capsule)
        layout = {b"dltensor": Legacy, b"dltensor_versioned": Versioned}[self.kind]
        self.header = layout.from_address(capsule_pointer(capsule, self.kind))
        capsule_rename(
            capsule, b"used_dltensor" if layout is Legacy else b"used_dltensor_versioned"
        )
        self.tensor = self.header.tensor
        self.shape = tuple(self.tensor.shape[: self.tensor.rank])

    def read(self):
        tensor = self.tensor
        assert (tensor.device[0], tensor.code, tensor.bits, tensor.lanes) == (CUDA, 2, 32, 1)
        dense = [math.prod(self.shape[axis + 1 :]) for axis in range(tensor.rank)]
        assert tensor.strides[: tensor.rank] == dense
        return read(tensor.device[1], tensor.data + tensor.byte_offset, self.shape, "float32")

    def close(self):
        """Without the GIL, as a framework's thread would."""
        ctypes.CFUNCTYPE(None, c_void_p)(self.header.deleter)(ctypes.addressof(self.header))


class Array:
    """`view` of a copy of `base` on the GPU, whose upload is pending on a stream of its own."""

    def __init__(self, base, view=lambda array: array):
        self.expected = view(base)
        self.base = allocate(0, base.nbytes or 1)
        self.offset = self.expected.ctypes.data - base.ctypes.data
        self.stream = new_stream()
        write(self.base, base, self.stream)


class InterfaceArray(Array):
    @property
    def __cuda_array_interface__(self):
        return {
            **self.expected.__array_interface__,
            "data": (self.base + self.offset, False),
            "stream": self.stream,
        }


class DLPackArray(Array):
    """Of float32. It orders its work before the consumer's only if that gives a stream."""

    def __dlpack_device__(self):
        return CUDA, 0

    def __dlpack__(self, *, stream=-1):
        if stream == LEGACY_STREAM:
            call("cuStreamSynchronize", c_void_p(self.stream))
        rank = self.expected.ndim
        shape = (c_int64 * rank)(*self.expected.shape)
        strides = (c_int64 * rank)(*(step // 4 for step in self.expected.strides))
        tensor = DLTensor(self.base, (CUDA, 0), rank, 2, 32, 1, shape, strides, self.offset)
        self.header = Legacy(tensor)
        return capsule_new(ctypes.addressof(self.header), b"dltensor", None)
