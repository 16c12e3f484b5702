"""The stored dtypes, and what NumPy and DLPack call them."""

import importlib
from typing import Any

import numpy as np

from tensord._errors import InvalidArgument, Unimplemented

STRING = "string"

# DLPack's type code, and the bits in an element.
DLPACK_TYPES = {
    **{f"int{bits}": (0, bits) for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, bits) for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (2, bits) for bits in (16, 32, 64)},
    "bfloat16": (4, 16),
    "complex64": (5, 64),
    "complex128": (5, 128),
    "bool": (6, 8),
    "float8_e4m3fn": (10, 8),
    "float8_e5m2": (12, 8),
}
DLPACK_NAMES = {code_and_bits: name for name, code_and_bits in DLPACK_TYPES.items()}

BEYOND_NUMPY = {"bfloat16": "uint16", "float8_e4m3fn": "uint8", "float8_e5m2": "uint8"}
_CARRIERS = {name: np.dtype(BEYOND_NUMPY.get(name, name)) for name in DLPACK_TYPES}
# NumPy works a dtype's name out on each use, which takes longer than storing a small tensor.
_NAMES = {dtype: name for name, dtype in _CARRIERS.items() if name not in BEYOND_NUMPY}


def name_of(dtype: Any) -> str:
    """The name of a numeric dtype of NumPy, PyTorch or JAX, or of one given by name."""
    if isinstance(dtype, np.dtype):
        name = _NAMES.get(dtype) or dtype.name
    elif (name := str(dtype).removeprefix("torch.")) not in DLPACK_TYPES:
        try:
            name = np.dtype(dtype).name
        except TypeError:
            raise InvalidArgument(f"{dtype!r} is not a numeric dtype that tensord stores") from None
    if name not in DLPACK_TYPES:
        raise InvalidArgument(f"{name} is not a numeric dtype that tensord stores")
    return name


def name_if_plain(value: object) -> str | None:
    """The dtype of what most values are: NumPy's own array, of its own numbers in native order."""
    return _NAMES.get(value.dtype) if type(value) is np.ndarray else None


def carrier(name: str) -> np.dtype[Any]:
    """A dtype of NumPy's own that holds the same bits."""
    return _CARRIERS[name]


def to_numpy(name: str) -> np.dtype[Any]:
    if name not in BEYOND_NUMPY:
        return _CARRIERS[name]
    try:
        dtype: np.dtype[Any] = np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except ImportError:
        raise Unimplemented(
            f"NumPy has no {name}: install ml_dtypes, or read the tensor through DLPack"
        ) from None
    return dtype
