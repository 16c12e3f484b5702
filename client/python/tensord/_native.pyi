"""libtensord's calls. Each releases the GIL, and raises a `tensord.Error` if it fails.

One that waits in the main thread runs signal handlers, and ends if one raises.
"""

from typing import Any, NewType, TypeAlias

# Capsules, which end what they hold when they are collected.
Session = NewType("Session", object)
Tensor = NewType("Tensor", object)
View = NewType("View", object)
Draft = NewType("Draft", object)
Graph = NewType("Graph", object)
PartialRun = NewType("PartialRun", object)
Shared = NewType("Shared", object)
# Valid while its graph is.
Output = NewType("Output", object)

Shape: TypeAlias = tuple[int, ...]
# The tuple is a dtype, a shape, and the address of dense elements that outlast the call.
# For elements on a GPU, it goes on with their strides and their stream.
# The string is a handle or a name.
Input: TypeAlias = (
    Tensor | Draft | str | tuple[str, Shape, int] | tuple[str, Shape, int, Shape | None, int]
)
# A version and its members.
Bundle: TypeAlias = tuple[int, list[tuple[str, Tensor]]]

# A dtype, and a shape in which -1 and None are unknown.
Spec: TypeAlias = tuple[str, Shape | None]
# What a call on shared state gives: tensors, and a size or a count.
Reply: TypeAlias = tuple[list[Tensor], int]

# A name, a kind and a value. The kinds are bool, int, float, string, dtype, shape, ints, function
# and functions; and dtypes and shapes, whose values are tuples of Spec.
Attribute: TypeAlias = tuple[str, str, object]

version: str
max_rank: int
forever: float
no_wait: float
most_plain_feeds: int
has_cuda: int

def connect(
    address: str | None, token: str | None, token_file: str | None, ca_file: str | None, /
) -> Session: ...
def disconnect(session: Session, /) -> None: ...
def daemon_id(session: Session, /) -> int: ...
def flush(session: Session, /) -> None: ...
def put(
    session: Session, value: Input, name: str | None, device: str | None, ttl: float, /
) -> Tensor: ...
def get(session: Session, handle: str, /) -> Tensor: ...
def delete(session: Session, handle: str, /) -> None: ...
def publish(
    session: Session,
    name: str,
    members: tuple[tuple[str, Input], ...],
    ttl: float,
    conditional: bool,
    expected_version: int,
    device: str | None,
    /,
) -> int: ...
def get_bundle(session: Session, name: str, /) -> Bundle: ...
def pull(
    session: Session, peer: str, handles: tuple[str, ...], timeout: float, /
) -> list[Tensor]: ...
def pull_bundle(
    session: Session, peer: str, name: str, version: int, timeout: float, /
) -> Bundle: ...
def wait_bundle(session: Session, name: str, newer_than: int, timeout: float, /) -> Bundle: ...
def open_table(
    session: Session, name: str, key_and_value: tuple[Spec, ...], default: Input | None, /
) -> Shared:
    """With no specs, this and the next three open what exists."""

def open_accumulator(
    session: Session, name: str, gradient: tuple[Spec, ...], sparse: bool, sum: bool, /
) -> Shared: ...
def open_queue(
    session: Session,
    name: str,
    components: tuple[Spec, ...],
    capacity: int,
    pad: bool,
    shuffle: bool,
    reserve: int,
    seed: int,
    /,
) -> Shared: ...
def open_barrier(session: Session, name: str, components: tuple[Spec, ...], /) -> Shared: ...
def describe_shared(shared: Shared, /) -> tuple[str, list[Spec]]:
    """The kind and the components."""

def call_shared(
    shared: Shared,
    verb: str,
    inputs: tuple[Input, ...],
    number: int,
    flag: bool,
    timeout: float,
    replies: list[Reply],
    /,
) -> None:
    """Appends the reply, where a signal handler that raises as this returns cannot lose it."""

def save_snapshot(session: Session, /) -> tuple[int, int, int, int]: ...
def list_stats(session: Session, /) -> list[tuple[str, int]]: ...
def list_entries(
    session: Session, /
) -> list[tuple[str, str, str, str | None, Shape | None, int, str, float, float, int, int, int]]:
    """The fields of `tensord.Entry`."""

def list_ops(session: Session, /) -> list[tuple[str, str, str, str]]:
    """Each op's name, inputs, outputs and attributes."""

def create_graph(session: Session, /) -> Graph: ...
def set_device(graph: Graph, device: str | None, /) -> None: ...
def apply(
    graph: Graph,
    op: str,
    name: str,
    inputs: tuple[Output, ...],
    attributes: tuple[Attribute, ...],
    after: tuple[Output, ...],
    /,
) -> Output: ...
def constant(graph: Graph, value: Input, /) -> Output: ...
def output_at(graph: Graph, output: Output, index: int, /) -> Output: ...
def define_function(
    graph: Graph,
    name: str,
    arguments: tuple[Output, ...],
    results: tuple[Output, ...],
    targets: tuple[Output, ...],
    /,
) -> None: ...
def gradients(y: Output, xs: tuple[Output, ...], /) -> list[Output]: ...
def create_partial_run(
    graph: Graph,
    feeds: tuple[Output, ...],
    fetches: tuple[Output, ...],
    targets: tuple[Output, ...],
    /,
) -> PartialRun: ...
def run(
    graph: Graph,
    feeds: tuple[tuple[Output, Input], ...],
    fetches: tuple[Output, ...],
    targets: tuple[Output, ...],
    timeout: float,
    partial: PartialRun | None,
    is_traced: bool,
    /,
) -> tuple[list[Tensor], bytes]:
    """The results, and the trace's JSON. A signal handler that raises cancels the run."""

def run_plain(
    graph: Graph,
    keys: tuple[Output, ...],
    values: list[Input],
    wanted: Output,
    is_fetch: bool,
    timeout: float,
    /,
) -> Any:
    """`run`, for one fetch or target. Gives a Tensor or None."""

def describe(tensor: Tensor, /) -> tuple[str, str, Shape, str]:
    """The handle, dtype, shape and device."""

def read_scalar(tensor: Tensor, /) -> tuple[str, bytes] | None:
    """The dtype and the bytes of a single number, or None for any other tensor."""

def map(tensor: Tensor, is_private: bool, /) -> tuple[View, int, int]:
    """A view, its address, and -1."""

def map_array(tensor: Tensor, kind: str, item_size: int, /) -> object | None:
    """A private view, as NumPy's __array_struct__, or None if mappings must be spared."""

def address_of(array: object, /) -> int:
    """NumPy's `ctypes.data`, without the objects that it makes."""

def map_device(tensors: tuple[Tensor, ...], /) -> list[tuple[View, int, int]]:
    """For each, a view, its address and its GPU's ordinal."""

def create_draft(
    session: Session, dtype: str, shape: Shape, device: str | None, /
) -> tuple[Draft, int, int]:
    """A draft, its address, and its GPU's ordinal or -1."""

def export_dlpack(
    owner: object,
    address: int,
    device: tuple[int, int],
    code_and_bits: tuple[int, int],
    shape: Shape,
    is_versioned: bool,
    is_read_only: bool,
    is_copied: bool,
    /,
) -> object:
    """A capsule of dense elements, which keeps `owner` until its consumer is done."""

def read_dlpack(capsule: object, /) -> tuple[int, int, tuple[int, int], int, Shape, Shape | None]:
    """The address, device type, type code and bits, lanes, shape, and strides in elements."""

def are_strings(items: list[object], /) -> bool:
    """Whether each is a `str` or `bytes`."""

def point_at_strings(items: list[str | bytes], address: int, /) -> None:
    """Writes there each item's address and size, which last as long as it. Text becomes UTF-8."""

def copy_strings(address: int, count: int, /) -> list[bytes]:
    """The inverse of `point_at_strings`."""
