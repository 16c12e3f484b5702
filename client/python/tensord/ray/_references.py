"""How Ray pickles a Tensor or a Bundle: as a reference to a parcel (see _keeper.py).

Only Ray's pickler is taught this. `pickle` and `multiprocessing` keep their leases.
"""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

import ray

from tensord._bundle import Bundle
from tensord._errors import Error, InvalidArgument, NotFound
from tensord._tensor import Tensor
from tensord.ray import _actors, _sessions
from tensord.ray._desk import Desk

_ONLY_KEY = "tensor"


class Reference(NamedTuple):
    node: str
    parcel: str
    anchor: Any  # Ray counts this ObjectRef in whatever contains the pickle


# By the id of what was passed. While the sender has that, so that passing it again finds the copies
# that other nodes have made.
_references: dict[int, Reference] = {}


def _refer(passed: Tensor | Bundle, members: Mapping[str, Tensor]) -> Reference | None:
    if id(passed) in _references or not members:
        return _references.get(id(passed))
    node = _sessions.node_of(next(iter(members.values()))._link)
    if node is None:
        raise InvalidArgument(
            f"Ray cannot pass {passed!r}, which is not in a daemon of the cluster: "
            "use tensord.ray.session(), not tensord.connect()"
        )
    contents = tuple((key, member.handle) for key, member in members.items())
    try:
        parcel, anchor = _sessions.aside(_actors.ask_keeper, node, "hold", contents).result()
    except Error as error:
        raise type(error)(f"Ray cannot pass {passed!r}: {error}") from None
    reference = _references[id(passed)] = Reference(node, parcel, anchor)
    weakref.finalize(passed, _references.pop, id(passed), None)
    return reference


def _open(reference: Reference, what: str) -> Bundle:
    try:
        session = _sessions.session()
        try:
            return session.get_bundle(reference.parcel)
        except NotFound:
            Desk(_actors.this_node()).ask("fetch", reference.node, reference.parcel)
            return session.get_bundle(reference.parcel)
    except Error as error:
        raise type(error)(f"cannot load {what} from Ray node {reference.node}: {error}") from None


def _save_tensor(tensor: Tensor) -> tuple[Reference | None, str]:
    return _refer(tensor, {_ONLY_KEY: tensor}), f"{tensor.dtype}{list(tensor.shape)}"


def _load_tensor(saved: tuple[Reference, str]) -> Tensor:
    reference, description = saved
    return _open(reference, f"the tensor {description}")[_ONLY_KEY]


def _save_bundle(bundle: Bundle) -> tuple[Reference | None, str, int]:
    return _refer(bundle, bundle), bundle.name, bundle.version


def _load_bundle(saved: tuple[Reference | None, str, int]) -> Bundle:
    reference, name, version = saved
    members = _open(reference, f"version {version} of {name!r}") if reference else {}
    return Bundle(name, version, dict(members))


def register() -> None:
    ray.util.register_serializer(Tensor, serializer=_save_tensor, deserializer=_load_tensor)
    ray.util.register_serializer(Bundle, serializer=_save_bundle, deserializer=_load_bundle)
