"""What goes in comes out, whichever of NumPy, PyTorch and JAX is at each end."""

import array
import ctypes
import tracemalloc

import jax
import jax.numpy as jnp
import ml_dtypes  # noqa: F401 (teaches NumPy the names of the small floats)
import numpy as np
import pytest
import tensord
import torch

from tests.python.support import LARGE, is_in_daemon_memory

jax.config.update("jax_enable_x64", True)

DTYPES = [
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "bfloat16", "float8_e4m3fn", "float8_e5m2"),
    *("complex64", "complex128", "bool"),
]


def sample(dtype, shape):
    return np.random.default_rng(0).integers(0, 7, shape).astype(dtype)


def assert_same(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    assert actual.tobytes() == expected.tobytes()


def to_torch(values):
    raw = torch.from_numpy(values.view(np.uint8))
    return raw.view(getattr(torch, values.dtype.name))


@pytest.mark.parametrize("shape", [(2, 3), (300, 500)])
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_crosses_between_the_frameworks(session, dtype, shape):
    values = sample(dtype, shape)
    for source in (values, to_torch(values), jnp.asarray(values)):
        tensor = session.get(session.put(source, "x").handle)
        assert (tensor.dtype, tensor.shape) == (dtype, shape)
        assert_same(tensor.numpy(), values)
        assert_same(np.asarray(jnp.from_dlpack(tensor)), values)
        in_torch = torch.from_dlpack(tensor)
        assert (in_torch.dtype, in_torch.shape) == (getattr(torch, dtype), shape)
        assert in_torch.view(torch.uint8).numpy().tobytes() == values.tobytes()
    assert_same(session.put(values.T).eval(), values.T)
    assert_same(session.put(to_torch(values).T).eval(), values.T)


def test_each_framework_reads_the_daemons_own_pages(session):
    tensor = session.put(np.ones(LARGE, "float32"))
    in_numpy, in_torch, in_jax = tensor.numpy(), torch.from_dlpack(tensor), jnp.from_dlpack(tensor)
    for address in (in_numpy.ctypes.data, in_torch.data_ptr(), in_jax.unsafe_buffer_pointer()):
        assert is_in_daemon_memory(address)
        assert address % 256 == 0


LAYOUTS = {
    "transposed": lambda a: a.T,
    "reversed": lambda a: a[::-1, ::-2],
    "broadcast": lambda a: np.broadcast_to(a[0], a.shape),
    "big-endian": lambda a: a.astype(">f4"),
    "unaligned": lambda a: np.frombuffer(b"x" + a.tobytes(), "f4", offset=1),
    "scalar": lambda a: a[1, 1],
    "empty": lambda a: a[:0],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_is_stored_with_no_temporary_copy(session, layout):
    values = LAYOUTS[layout](sample("float32", (1024, 1024)))
    tracemalloc.start()
    tensor = session.put(values)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1 << 20
    assert_same(tensor.numpy(), np.asarray(values, "float32"))
    assert_same(np.from_dlpack(tensor), np.asarray(values, "float32"))
    assert torch.from_dlpack(tensor).shape == values.shape


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (b"a\0", np.array([97, 0], "uint8")),
        (bytearray(b"ab"), np.array([97, 98], "uint8")),
        (memoryview(array.array("h", [1, 2, 3]))[::2], np.array([1, 3], "int16")),
        ((ctypes.c_float * 2)(1, 2), np.array([1, 2], "float32")),
        ([[1.5], [2]], np.array([[1.5], [2]])),
        (True, np.array(True)),
        (torch.ones(2, requires_grad=True), np.ones(2, "float32")),
        (torch.tensor([1j]).conj(), np.array([0 - 1j], "complex64")),
        (torch.arange(6)[2::2], np.array([2, 4])),
        (torch.empty(0, 3), np.empty((0, 3), "float32")),
    ],
)
def test_buffers_and_python_values_are_stored(session, value, expected):
    assert_same(session.put(value).numpy(), expected)


def test_strings_keep_every_byte(session):
    tensor = session.put([["é", b"a\0"], ["", b"\xff"]])
    assert (tensor.dtype, tensor.shape) == ("string", (2, 2))
    assert tensor.numpy().tolist() == [["é".encode(), b"a\0"], [b"", b"\xff"]]
    assert session.put("text").eval().item() == b"text"
    assert session.put(np.array([["a", "b"], ["c", "d"]]).T).eval()[0].tolist() == [b"a", b"c"]
    assert session.put(np.empty((0, 2), object)).numpy().shape == (0, 2)
    with pytest.raises(BufferError, match="no strings"):
        np.from_dlpack(tensor)


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (None, "NoneType"),
        ([1, None], "NoneType"),
        ([1, 2**64], "more than 64 bits"),
        ([1, "a"], "among strings"),
        ({"a": 1}, "dict"),
        (torch.eye(2).to_sparse(), "cannot be exported"),
        (torch.ones(1, device="meta"), "cannot be exported"),
        ([[1], [1, 2]], "not an array"),
        (np.zeros(1, "datetime64[s]"), "datetime64"),
        (torch.zeros(1, dtype=torch.float8_e5m2fnuz), "float8_e5m2fnuz"),
    ],
)
def test_what_cannot_be_stored_is_refused_by_name(session, value, cause):
    with pytest.raises(tensord.InvalidArgument, match=cause):
        session.put(value)


def test_both_capsules_are_offered_and_an_unused_one_frees_its_view(session):
    tensor = session.put(np.ones(LARGE))
    capsules = [tensor.__dlpack__(), tensor.__dlpack__(max_version=(1, 0))]
    assert '"dltensor"' in repr(capsules[0])
    assert '"dltensor_versioned"' in repr(capsules[1])
    assert session.stats()["pins"] > 0
    del capsules
    assert session.stats()["pins"] == 0
    assert not np.from_dlpack(tensor).flags.writeable
    assert not is_in_daemon_memory(np.from_dlpack(tensor, copy=True).ctypes.data)
    with pytest.raises(BufferError, match="device"):
        tensor.__dlpack__(dl_device=(2, 0))


@pytest.mark.filterwarnings("ignore:The given NumPy array is not writable")
@pytest.mark.parametrize("count", [4, LARGE])
@pytest.mark.parametrize("take", [torch.from_dlpack, lambda t: torch.from_numpy(t.numpy())])
def test_a_write_in_pytorch_changes_only_its_own_view(session, take, count):
    session.publish("bundle", {"w": np.ones(count)})
    for tensor in (session.put(np.ones(count)), session.get_bundle("bundle")["w"]):
        written, other = take(tensor), take(tensor)
        written += 1
        assert written.sum() == 2 * count
        assert other.sum() == tensor.eval().sum() == count
        assert session.get(tensor.handle).numpy().sum() == count


def test_pytorch_may_write_to_arrays_made_before_its_import_however_many(daemon):
    output = daemon.run(f"""
        medium, large = session.put(np.ones(4096)), session.put(np.ones({LARGE}))
        arrays = [medium.numpy() for _ in range(16400)] + [large.numpy()]
        assert sum("memfd:" in line for line in open("/proc/self/maps")) < 16400
        assert not any(array.flags.writeable for array in arrays)
        import torch, warnings
        warnings.simplefilter("ignore")
        for index in (0, -2, -1):
            print(torch.from_numpy(arrays[index]).add_(1).min().item())
        print(arrays[1].max(), arrays[-3].max(), medium.eval().max(), large.eval().max())
    """)
    assert output.split() == ["2.0"] * 3 + ["1.0"] * 4


@pytest.mark.parametrize("count", [4, LARGE])
def test_pytorch_fills_a_draft_and_cannot_change_it_after_the_commit(session, count):
    draft = session.empty(count, torch.bfloat16)
    view = torch.from_dlpack(draft).fill_(3)
    tensor = draft.commit("x")
    view.fill_(4)
    assert (torch.from_dlpack(tensor) == 3).all()
    with pytest.raises(tensord.FailedPrecondition, match="committed"):
        draft.commit()


def test_numpy_is_the_only_dependency(daemon):
    output = daemon.run("""
        sys.modules["ml_dtypes"] = None
        tensor = session.put(session.empty(2, "bfloat16"))
        try:
            tensor.numpy()
        except tensord.Unimplemented as error:
            print(error)
        assert not {"torch", "jax"} & sys.modules.keys()
    """)
    assert "install ml_dtypes" in output


@pytest.mark.parametrize("number", [True, 2**60 + 1, 0.5, 1j])
def test_a_scalar_tensor_converts_to_a_number_and_stacks_in_a_list(session, number):
    tensor = session.put(number)
    assert type(number)(tensor) == number
    assert_same(session.put([tensor, tensor]).numpy(), np.array([number] * 2))


def test_an_empty_list_can_be_fed_as_strings(session):
    words = tensord.Graph().placeholder("string")
    assert_same(session.run(words, {words: []}), np.empty(0, object))


@pytest.mark.parametrize("count", [4, LARGE])
def test_a_draft_keeps_its_elements_through_a_failure(session, count):
    draft = session.empty(count)
    draft.numpy()[:] = 3
    with pytest.raises(tensord.InvalidArgument, match="name is empty"):
        draft.commit("")
    with pytest.raises(tensord.Aborted):
        session.publish("model", {"w": draft}, expected_version=7)
    session.put(np.zeros(count, "float32"))
    assert (session.put(draft.numpy()).numpy() == 3).all()
