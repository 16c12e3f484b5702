"""Tensors that the daemon holds, and drafts that become them."""

from __future__ import annotations

import os
import weakref
from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
import numpy.typing as npt

from tensord import _dtypes, _native
from tensord._errors import FailedPrecondition, InvalidArgument, NotFound, Unavailable
from tensord._gpu import DLPACK_CUDA, GpuView, is_gpu
from tensord._link import Link
from tensord._memory import DLPACK_CPU, Array, Memory, Shape, memory_of, read_strings
from tensord._operators import Operators


def seconds_to_live(ttl: float | None) -> float:
    """The library takes 0 for no limit, which a caller who passes 0 does not mean."""
    if ttl is not None and not ttl > 0:
        raise InvalidArgument(f"ttl must be above 0 seconds, or None, but is {ttl}")
    return ttl or 0


def checked_name(name: str | None) -> str | None:
    """The library takes "" for no name, and the tensor would end with its holder."""
    if name == "":
        raise InvalidArgument("the name is empty: pass None for a tensor with no name")
    return name


class _Mapped:
    """NumPy's quickest way to take memory, whose array then keeps this object."""

    __slots__ = ("__array_struct__",)
    __array_struct__: object


class _Elements:
    """What lets NumPy, PyTorch and JAX take a tensor or a draft."""

    __slots__ = ("__weakref__", "_dtype", "_shape")
    _dtype: str
    _shape: Shape

    @property
    def dtype(self) -> str:
        """NumPy's name for it, such as "float32", or "string"."""
        return self._dtype

    @property
    def shape(self) -> Shape:
        return self._shape

    def numpy(self) -> Array:
        raise NotImplementedError

    def _exportable(self) -> Memory:
        raise NotImplementedError

    def _is_on_gpu(self) -> bool:
        raise NotImplementedError

    def _gpu_view(self) -> GpuView:
        raise NotImplementedError

    def __array__(self, dtype: npt.DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = self.numpy()
        if copy is False and dtype is not None and np.dtype(dtype) != array.dtype:
            raise ValueError(f"{self._dtype} cannot become {np.dtype(dtype)} without a copy")
        return array.astype(array.dtype if dtype is None else dtype, copy=bool(copy))

    def __dlpack__(
        self,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        if self._dtype == _dtypes.STRING:
            raise BufferError("DLPack has no strings: use numpy()")
        if not self._is_on_gpu():
            return self._exportable().dlpack(stream, max_version, dl_device, copy)
        if dl_device is None or tuple(dl_device) != DLPACK_CPU:
            return self._gpu_view().dlpack(stream, max_version, dl_device, copy)
        if copy is False:
            raise BufferError("a tensor on a GPU cannot reach the host without a copy")
        # A consumer may give a stream, as it would for any array on a GPU. The copy needs none.
        return self._exportable().dlpack(None, max_version, dl_device, copy=True)

    def __dlpack_device__(self) -> tuple[int, int]:
        return (DLPACK_CUDA, self._gpu_view().gpu) if self._is_on_gpu() else DLPACK_CPU

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        if not self._is_on_gpu():
            raise AttributeError("only what is on a GPU has __cuda_array_interface__")
        if _dtypes.carrier(self._dtype).name != self._dtype:
            raise AttributeError(f"__cuda_array_interface__ has no {self._dtype}: use DLPack")
        return self._gpu_view().interface()


class Tensor(_Elements, Operators["Tensor"]):
    """A value in the daemon, which never changes. This object holds it there."""

    __slots__ = ("_device", "_handle", "_link", "_peers", "_session", "_tensor", "_view")

    def __init__(self, link: Link, tensor: _native.Tensor) -> None:
        self._link = link
        self._session = link.session()
        self._tensor = tensor
        self._handle, self._dtype, self._shape, self._device = _native.describe(tensor)
        # Kept, because a consumer of __cuda_array_interface__ keeps only this object.
        self._view: GpuView | None = None
        self._peers: Sequence[weakref.ref[Tensor]] = ()  # to map with it, in the same call

    @property
    def handle(self) -> str:
        """What any session may pass to `get`, while one holds the tensor or it has a name."""
        return self._handle

    @property
    def device(self) -> str:
        return self._device

    def numpy(self) -> Array:
        """A read-only view, with no copy, that outlives the tensor, the session and the daemon.

        That of a tensor on a GPU is of a copy on the host.
        """
        if self._dtype == _dtypes.STRING:
            return self.eval()
        # Never read-only pages: torch.from_numpy ignores the flag, and a write ends the process.
        carrier, mapped = _dtypes.carrier(self._dtype), _Mapped()
        try:
            view = _native.map_array(self._tensor, carrier.kind, carrier.itemsize)
        except Unavailable:
            if not self._hold_after_fork():
                raise
            return self.numpy()
        if view is None:
            return memory_of(self.eval(), self._dtype).numpy()
        mapped.__array_struct__ = view
        array = np.asarray(mapped)
        return (
            array.view(_dtypes.to_numpy(self._dtype))
            if self._dtype in _dtypes.BEYOND_NUMPY
            else array
        )

    def eval(self) -> Array:
        """A writable copy, which keeps nothing in the daemon."""
        memory = self._map(is_private=False)
        if self._dtype == _dtypes.STRING:
            return read_strings(memory)
        return memory.numpy().copy()

    def _exportable(self) -> Memory:
        # Private, because a consumer does not say whether it honours read-only.
        return self._map(is_private=True)

    def _map(self, *, is_private: bool) -> Memory:
        try:
            view, address, _ = _native.map(self._tensor, is_private)
        except Unavailable:
            if not self._hold_after_fork():
                raise
            view, address, _ = _native.map(self._tensor, is_private)
        return Memory(view, address, self._dtype, self._shape)

    def _hold_after_fork(self) -> bool:
        """False unless this is a forked child, and the hold was its parent's."""
        session = self._link.session()
        if session is self._session:
            return False
        try:
            self._tensor = _native.get(session, self._handle)
        except NotFound as error:
            hint = "a parent must keep a Tensor that its forked child is to use"
            raise NotFound(f"{error}; {hint}") from None
        self._session = session
        return True

    def _is_on_gpu(self) -> bool:
        return is_gpu(self._device) and not self._link.is_remote  # which reads a copy on the host

    def _gpu_view(self) -> GpuView:
        if self._view and self._view.process == os.getpid():
            return self._view
        self._hold_after_fork()
        peers = (peer for reference in self._peers if (peer := reference()) is not None)
        others = [peer for peer in peers if peer is not self and peer._session is self._session]
        try:
            return _map_on_gpu([self, *others])[0]
        except NotFound:  # perhaps only one of the others is gone
            return _map_on_gpu([self])[0]

    def _apply(self, op: str, /, *inputs: object, **attributes: object) -> Tensor:
        from tensord import _eager  # which is built on this module

        result: Tensor = _eager.apply(self._link, op, inputs, attributes)
        return result

    def _axes(self, *, is_reversed: bool = False) -> list[int]:
        return sorted(range(len(self._shape)), reverse=is_reversed)

    def __bool__(self) -> bool:
        """That of its one element, so that `if loss < 1` means what it says."""
        return bool(self.numpy())

    def __int__(self) -> int:
        return int(self.numpy().item())

    def __float__(self) -> float:
        return float(self.numpy().item())

    def __complex__(self) -> complex:
        return complex(self.numpy().item())

    def __copy__(self) -> Tensor:
        return self

    def __deepcopy__(self, memo: object) -> Tensor:
        return self

    def __repr__(self) -> str:
        return f"<tensord.Tensor {self._dtype}{list(self._shape)} {self._handle!r}>"


def _map_on_gpu(tensors: list[Tensor]) -> list[GpuView]:
    mappings = _native.map_device(tuple(tensor._tensor for tensor in tensors))
    views = []
    for tensor, mapping in zip(tensors, mappings, strict=True):
        tensor._view = GpuView(*mapping, tensor._dtype, tensor._shape)
        views.append(tensor._view)
    return views


class Draft(_Elements):
    """Memory to fill, which then becomes a tensor with no copy. Dropping it abandons it."""

    __slots__ = ("_draft", "_link", "_memory")

    def __init__(self, link: Link, shape: Shape, dtype: str, device: str | None) -> None:
        self._link, self._shape, self._dtype = link, shape, dtype
        self._draft, address, gpu = _native.create_draft(link.session(), dtype, shape, device)
        self._memory = (
            Memory(self._draft, address, dtype, shape, writable=True)
            if gpu < 0
            else GpuView(self._draft, address, gpu, dtype, shape, writable=True)
        )

    def numpy(self) -> Array:
        """A writable view. After the commit, a write changes only this process's copy."""
        return self._exportable().numpy()

    def _exportable(self) -> Memory:
        if isinstance(self._memory, GpuView):
            raise InvalidArgument("a draft on a GPU has no host memory: fill it through DLPack")
        return self._memory

    def _is_on_gpu(self) -> bool:
        return isinstance(self._memory, GpuView)

    def _gpu_view(self) -> GpuView:
        if not isinstance(self._memory, GpuView) or self._memory.process != os.getpid():
            raise FailedPrecondition("the draft is not on a GPU of this process")
        return self._memory

    def commit(self, name: str | None = None, ttl: float | None = None) -> Tensor:
        """Stores the draft, as `Session.put` would. It can be stored once."""
        name, seconds = checked_name(name), seconds_to_live(ttl)
        tensor = _native.put(self._link.session(), self._draft, name, None, seconds)
        return Tensor(self._link, tensor)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Draft cannot be pickled or copied: commit it first")

    def __repr__(self) -> str:
        return f"<tensord.Draft {self._dtype}{list(self._shape)}>"
