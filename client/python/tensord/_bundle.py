"""One version of a bundle, and binding it to a PyTorch module."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tensord import _dtypes
from tensord._errors import InvalidArgument
from tensord._tensor import Tensor

if TYPE_CHECKING:
    import torch


class Bundle(Mapping[str, Tensor]):
    """Tensors by key, in the order of publishing. Later versions do not change it."""

    name: str
    version: int

    def __init__(self, name: str, version: int, members: dict[str, Tensor]) -> None:
        self.name = name
        self.version = version
        self._members = members
        # The first member to be mapped on a GPU brings the others that are there.
        by_device: dict[str, list[weakref.ref[Tensor]]] = {}
        for member in filter(Tensor._is_on_gpu, members.values()):
            peers = by_device.setdefault(member.device, [])
            peers.append(weakref.ref(member))
            member._peers = peers

    def __getitem__(self, key: str) -> Tensor:
        return self._members[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._members)

    def __len__(self) -> int:
        return len(self._members)

    def __repr__(self) -> str:
        return f"<tensord.Bundle {self.name!r} version {self.version}, {len(self)} tensors>"

    def bind(self, module: torch.nn.Module, *, strict: bool = True) -> None:
        """Replaces the module's parameters and buffers with views of this bundle, with no copy.

        Weights that are tied in the module stay tied. The bundle must fit the module, in its keys
        too if `strict`; otherwise this raises InvalidArgument and changes nothing.
        """
        import torch

        state = module.state_dict(keep_vars=True)
        self._check_fit(state, strict)
        views: dict[int, Any] = {}
        for key, old in state.items():
            if key in self and id(old) not in views:
                view = _view_for(self[key], old)
                is_parameter = isinstance(old, torch.nn.Parameter)
                views[id(old)] = (
                    torch.nn.Parameter(view, old.requires_grad) if is_parameter else view
                )
        bound = {key: views.get(id(old), old) for key, old in state.items()}
        state.update(bound)  # in place, since it carries the versions of the module's layers
        module.load_state_dict(state, assign=True)

    def _check_fit(self, state: Mapping[str, Any], strict: bool) -> None:
        problems = []
        if strict:
            problems += [f"the bundle lacks {key!r}" for key in state if key not in self]
            problems += [f"the module lacks {key!r}" for key in self if key not in state]
        problems += self._misfits({key: old for key, old in state.items() if key in self})
        if problems:
            more = f", and {len(problems) - 3} more" if len(problems) > 3 else ""
            raise InvalidArgument(f"cannot bind {self.name!r}: {'; '.join(problems[:3])}{more}")

    def _misfits(self, state: Mapping[str, Any]) -> Iterator[str]:
        first_keys: dict[int, str] = {}
        for key, old in state.items():
            first = first_keys.setdefault(id(old), key)
            here = f"{self[key].dtype}{list(self[key].shape)}"
            there = f"{_dtypes.name_of(old.dtype)}{list(old.shape)}"
            if here != there:
                yield f"{key!r} is {here} in the bundle and {there} in the module"
            elif old.device.type not in ("cpu", "meta") and (
                old.numel() and (place := _place_of(self[key])) != str(old.device)
            ):
                yield f"{key!r} is on {old.device}, and a view would move it to {place}"
            elif first != key and not _are_equal(
                self[first], self[key], is_for_cpu=old.device.type == "cpu"
            ):
                yield f"{first!r} and {key!r} are tied in the module and differ in the bundle"


def _place_of(member: Tensor) -> str:
    return f"cuda:{member._gpu_view().gpu}" if member._is_on_gpu() else "the CPU"


def _view_for(member: Tensor, old: torch.Tensor) -> torch.Tensor:
    """On the device of `old`, unless that is "meta"."""
    from torch.utils.dlpack import from_dlpack

    if old.device.type == "cpu":
        return from_dlpack(member._exportable().dlpack(None, None, None, None))
    if old.device.type != "meta" and old.numel() == 0:
        return old.detach()  # an empty array is stored on the host, wherever it came from
    return from_dlpack(member)


def _are_equal(a: Tensor, b: Tensor, *, is_for_cpu: bool) -> bool:
    """Weights that were tied when published share their pages, which then need no reading."""
    if a.dtype != b.dtype:
        return False
    are_mapped_on_gpu = not is_for_cpu and a._is_on_gpu() and b._is_on_gpu()
    if are_mapped_on_gpu and a._gpu_view().address == b._gpu_view().address:
        return True
    left, right = (tensor._map(is_private=False).bits().ravel().view(np.uint8) for tensor in (a, b))
    return left.ctypes.data == right.ctypes.data or np.array_equal(left, right)
