"""One version of a bundle, and binding it to a PyTorch module."""

from __future__ import annotations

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

    def __init__(self, name: str, version: int, members: dict[str, Tensor]) -> None:
        self.name = name
        self.version = version
        self._members = members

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
        from torch.utils.dlpack import from_dlpack

        state = module.state_dict(keep_vars=True)
        self._check_fit(state, strict)
        views: dict[int, Any] = {}
        for key, old in state.items():
            if key in self and id(old) not in views:
                view = from_dlpack(self[key])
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
            elif old.device.type not in ("cpu", "meta"):
                yield f"{key!r} is on {old.device}, and a view would move it to the CPU"
            elif first != key and not _are_equal(self[first], self[key]):
                yield f"{first!r} and {key!r} are tied in the module and differ in the bundle"


def _are_equal(a: Tensor, b: Tensor) -> bool:
    """Weights that were tied when published share their pages, which then need no reading."""
    if a.dtype != b.dtype:
        return False
    left, right = (tensor._map(is_private=False).bits().ravel().view(np.uint8) for tensor in (a, b))
    return left.ctypes.data == right.ctypes.data or np.array_equal(left, right)
