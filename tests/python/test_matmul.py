"""stile.matmul as a front: how arrays get in and out. tests/ops covers the kernels.

Inputs are small whole numbers, so that every product is exact and can be compared for equality.
"""

import asyncio
import threading

import ml_dtypes
import numpy as np
import pytest

import stile


def whole(*shape, dtype=np.float16):
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(dtype)


def product(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def backends_used():
    with stile.dry_run() as plan:
        stile.matmul(whole(128, 128), whole(128, 128))
    return {launch.backend for launch in plan.launches}


class Foreign:
    """An array of a library that Stile has never heard of."""

    def __init__(self, array):
        self.__array = array

    def __dlpack__(self, stream=None):
        return self.__array.__dlpack__(stream=stream)

    def __dlpack_device__(self):
        return self.__array.__dlpack_device__()


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_numpy_in_gives_numpy_out(dtype):
    a, b = whole(24, 32, dtype=dtype), whole(32, 16, dtype=dtype)
    result = stile.matmul(a, b)
    assert (type(result), result.dtype) == (np.ndarray, dtype)
    np.testing.assert_array_equal(result.astype(np.float64), product(a, b))


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "change",
    [
        np.asfortranarray,
        lambda a: a[::-1, ::-1],
        lambda a: np.broadcast_to(a[0], a.shape),
        lambda a: a.astype(">f2"),
        lambda a: a[0],
        unaligned,
    ],
)
def test_any_numpy_view_is_read(change):
    a, b = change(whole(24, 32)), whole(32, 16)
    np.testing.assert_array_equal(stile.matmul(a, b), product(a, b))


@pytest.mark.parametrize("out_dtype", ["float32", np.float32, np.dtype("float32")])
def test_options_reach_the_kernel(out_dtype):
    a, b, c = whole(24, 32), whole(32, 16), whole(24, 16, dtype=np.float32)
    result = stile.matmul(a, b, c=c, alpha=0.5, beta=2, out_dtype=out_dtype)
    assert result.dtype == np.float32
    np.testing.assert_array_equal(result, 0.5 * product(a, b) + 2 * c)


def test_out_is_filled_in_place_and_returned():
    a, b, wide = whole(24, 32), whole(32, 16), np.full((24, 32), np.nan, np.float16)
    out = wide[:, 8:24]
    assert stile.matmul(a, b, out=out) is out
    np.testing.assert_array_equal(out, product(a, b))
    assert np.isnan(wide[:, :8]).all() and np.isnan(wide[:, 24:]).all()


def test_empty_arrays_give_an_empty_result():
    assert stile.matmul(whole(0, 256), whole(256, 256)).shape == (0, 256)


def test_an_unknown_library_needs_out():
    a, b, out = whole(24, 32), whole(32, 16), np.empty((24, 16), np.float16)
    stile.matmul(Foreign(a), Foreign(b), out=Foreign(out))
    np.testing.assert_array_equal(out, product(a, b))
    with pytest.raises(stile.InvalidArgument, match="type Foreign; pass one as out"):
        stile.matmul(Foreign(a), b)


def test_buffer_views_need_no_framework(device):
    a = whole(32, 32)
    view = stile.Buffer(device, a.nbytes).view("float16", a.shape)
    view.buffer.upload(a)
    np.testing.assert_array_equal(stile.matmul(view, view).numpy(), product(a, a))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"a": [[1.0]]}, "matmul: a is of type list"),
        ({"b": None}, "matmul: b is of type NoneType"),
        ({"b": whole(9, 8)}, r"\(9, 8\)"),
        ({"b": whole(8, 8, dtype=np.complex64)}, "b has dtype complex64"),
        ({"b": whole(8, 8, dtype=ml_dtypes.bfloat16)}, "bfloat16"),
        ({"a": np.ma.masked_equal(whole(8, 8), 0)}, "a is a masked array"),
        ({"a": whole(*[1] * 8, 8)}, "a has 9 axes"),
        ({"out_dtype": "half float"}, "'half float' is unknown"),
        ({"out_dtype": np.float32}, "out is float16 but the dtype asked for is float32"),
        ({"out": np.broadcast_to(np.float16(0), (8, 8))}, "out is read-only"),
        ({"out": np.empty((8, 8), ">f2")}, "out is byte-swapped"),
        ({"beta": 1}, "beta"),
    ],
)
def test_bad_input_is_named_and_out_untouched(changes, words):
    out = np.full((8, 8), 7, np.float16)
    with pytest.raises(stile.InvalidArgument, match=words) as refusal:
        stile.matmul(**{"a": whole(8, 8), "b": whole(8, 8), "out": out} | changes)
    assert isinstance(refusal.value, ValueError)
    assert (out == 7).all()


def test_an_output_may_not_overlap_an_input():
    a = whole(8, 8)
    with pytest.raises(stile.InvalidArgument, match="overlaps a"):
        stile.matmul(a, whole(8, 8), out=a)


def test_a_dry_run_compiles_and_writes_nothing():
    out, before = np.full((136, 264), 7, np.float16), stile.compile_counts().to_ptx
    with stile.dry_run() as plan:
        stile.matmul(whole(136, 72), whole(72, 264), out=out)
    assert (out == 7).all() and stile.compile_counts().to_ptx == before
    assert plan.launches and all(launch.kernel in launch.source for launch in plan.launches)


def test_contexts_nest_and_unwind():
    assert backends_used() == {"hopper"}
    with stile.Context(backends=["no such backend"]):
        with stile.Context(backends=["hopper"]), stile.Context(batch_invariant=True):
            assert backends_used() == {"hopper"}
        with pytest.raises(stile.InvalidArgument, match="no such backend"), stile.Context(batch_invariant=True):
            backends_used()
    assert backends_used() == {"hopper"}
    with pytest.raises(stile.InvalidArgument, match="pass a list"):
        stile.Context(backends="hopper")


def test_a_context_stays_in_its_thread_and_task():
    seen = []

    async def hold(entered, done):
        with stile.Context(backends=["no such backend"]):
            thread = threading.Thread(target=lambda: seen.append(backends_used()))
            thread.start()
            thread.join()
            entered.set()
            await done.wait()

    async def main():
        entered, done = asyncio.Event(), asyncio.Event()
        task = asyncio.create_task(hold(entered, done))
        await entered.wait()
        seen.append(backends_used())
        done.set()
        await task

    asyncio.run(main())
    assert seen == [{"hopper"}] * 2


def test_a_lent_workspace_is_used_or_found_too_small():
    a, b = whole(24, 31), whole(31, 17)
    with stile.dry_run() as plan:
        stile.matmul(a, b)
    workspace = np.full(plan.workspace_bytes + 256, 0xFF, np.uint8)
    with stile.Context(workspace=workspace):
        np.testing.assert_array_equal(stile.matmul(a, b), product(a, b))
    assert (workspace != 0xFF).any()
    with stile.Context(workspace=workspace[:16]), pytest.raises(stile.InvalidArgument, match="this call needs"):
        stile.matmul(a, b)


@pytest.mark.gpu
def test_cupy_runs_on_its_current_stream():
    cupy = pytest.importorskip("cupy")
    a, b = whole(24, 31), whole(31, 17)
    nap = cupy.RawKernel('extern "C" __global__ void nap() { for (int i = 0; i < 100; ++i) __nanosleep(1e6); }', "nap")
    with cupy.cuda.Stream(non_blocking=True):
        left, right = cupy.zeros(a.shape, a.dtype), cupy.asarray(b)
        source = cupy.asarray(a)
        stile.matmul(left, right)
        nap((1,), (1,), ())
        left[...] = source
        result = stile.matmul(left, right)
        assert isinstance(result, cupy.ndarray)
        np.testing.assert_array_equal(result.get(), product(a, b))


def test_jax_in_gives_jax_out(device, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    a = whole(32, 32, dtype=ml_dtypes.bfloat16)
    array = jax.device_put(a, jax.devices("cpu" if device.is_sim else "cuda")[0])
    once, twice = stile.matmul(array, array), stile.matmul(array + array, array)
    assert isinstance(once, jax.Array) and once.device == array.device
    np.testing.assert_array_equal(np.asarray(once + twice.astype("float32")), 3 * product(a, a))
    with pytest.raises(stile.InvalidArgument, match="out is a JAX array"):
        stile.matmul(array, array, out=once)
