"""The vendor backend. The tests marked gpu run on a card, and also on the mock one of tests/python/mocks/vendor.c."""

import contextlib
import ctypes
import itertools
import os
import re
import subprocess
import sys
import types
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from card_array import CardArray
from products import bf16, blank, exact, f16, f32, memory_of, normal, require_close
from trusted import build_mock

import stile

ROOT = Path(__file__).parents[2]
f64 = np.float64
ON_MOCK = os.environ.get("STILE_TEST_ON_MOCK") == "1"
only_on_mock = pytest.mark.skipif(not ON_MOCK, reason="runs within test_on_the_mock_card")


@pytest.fixture(autouse=True)
def needs_the_libraries(request):
    if request.node.get_closest_marker("gpu"):
        for call in (("matmul", 8, 8, 8), ("conv2d", 1, 8, 8, 8, 3, 1)):
            if reason := stile.explain(*call, dtype="float64").plan.choices[0].refusals.get("vendor"):
                pytest.skip(reason)


def mock_variable(kind, name):
    return kind.in_dll(ctypes.CDLL("libcuda.so.1"), name)


def by_vendor(op, *arrays, out, **options):
    """Also requires that nothing around `out` changes."""
    places = {
        id(array): CardArray(array) for array in (*arrays, out, *options.values()) if isinstance(array, np.ndarray)
    }
    before, memory = memory_of(out).copy(), memory_of(out)
    with stile.Context(backends=["vendor"]):
        placed = {name: places.get(id(value), value) for name, value in options.items()}
        op(*(places[id(array)] for array in arrays), out=places[id(out)], **placed)
    result = places[id(out)].fetch().copy()
    np.ndarray(out.shape, out.dtype, before, out.ctypes.data - memory.ctypes.data, out.strides)[...] = result
    np.testing.assert_array_equal(memory, before)
    return result


def require_right(got, want):
    require_close(got, want, slack=1e-13 if got.dtype == f64 else 1e-4)


def scattered(shape, dtype, seed=0):
    """No axis is contiguous, and one runs backward."""
    return normal((*shape[:-1], 2 * shape[-1]), dtype, seed=seed)[..., ::-1, ::2]


LAYOUTS = [normal, lambda *given, **seed: normal(*given, **seed, order="t", pad=1, shift=1), scattered]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [f64, f32, f16, bf16])
def test_products_of_any_strides(dtype):
    for left, right, addend, result in itertools.product(LAYOUTS, repeat=4):
        a, b, c = left((5, 7), dtype), right((7, 6), dtype), addend((5, 6), dtype, seed=1)
        got = by_vendor(stile.matmul, a, b, c=c, alpha=0.1, beta=-0.3, out=result((5, 6), dtype))
        require_right(got, 0.1 * exact(a) @ exact(b) - 0.3 * exact(c))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((7,), (7, 3)),
        ((4, 7), (7,)),
        ((4, 1), (1, 3)),
        ((4, 0), (0, 3)),
        ((4, 7), (3, 7, 2)),
        ((2, 1, 3, 4, 7), (3, 1, 7, 2)),
    ],
)
def test_vectors_batches_and_empty_sums(left, right):
    a, b = normal(left, f64), normal(right, f64)
    require_right(by_vendor(stile.matmul, a, b, out=blank((a @ b).shape, f64)), a @ b)


@pytest.mark.gpu
def test_addends_that_broadcast_or_are_the_result():
    a, b, row, c = normal((3, 4, 5), f64)[::-1], normal((3, 5, 6), f64), normal((6,), f64), normal((3, 4, 6), f64)
    require_right(by_vendor(stile.matmul, a, b, c=row, beta=2, out=blank((3, 4, 6), f64)), a @ b + 2 * row)
    want = a @ b + c
    require_right(by_vendor(stile.matmul, a, b, c=c, beta=1, out=c), want)


@pytest.mark.gpu
@pytest.mark.parametrize("layout", LAYOUTS)
def test_linear_with_bias_and_residual(layout):
    x, w, bias, residual = normal((4, 8), f64), normal((6, 8), f64), layout((6, 2), f64)[:, 0], normal((4, 6), f64)
    got = by_vendor(stile.linear, x, w, bias, residual=residual, out=layout((4, 6), f64))
    require_right(got, x @ w.T + bias + residual)


def convolved(x, w, stride, padding, dilation, groups):
    padded = np.pad(exact(x), [(0, 0), (0, 0), *((side, side) for side in padding)])
    spans = [(taps - 1) * step + 1 for taps, step in zip(w.shape[2:], dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, spans, axis=(2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    parts = zip(np.split(windows, groups, 1), np.split(exact(w), groups), strict=True)
    return np.concatenate([np.einsum("nchwrs,kcrs->nkhw", *part) for part in parts], 1)


def channels_last(shape, dtype):
    return normal((shape[0], *shape[2:], shape[1]), dtype).transpose(0, 3, 1, 2)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [f64, f32, f16, bf16])
@pytest.mark.parametrize(("dilation", "groups"), [((1, 1), 1), ((2, 1), 2)])
def test_convolutions_of_any_strides(dtype, dilation, groups):
    options = {"stride": (1, 2), "padding": (2, 1), "dilation": dilation, "groups": groups}
    for image, filters, result in itertools.product([normal, channels_last, scattered], repeat=3):
        x, w, bias = image((2, 4, 5, 6), dtype), filters((6, 4 // groups, 3, 2), dtype), normal((12,), dtype)[::2]
        want = convolved(x, w, **options)
        require_right(by_vendor(stile.conv2d, x, w, out=result(want.shape, dtype), **options), want)
        fused = by_vendor(stile.conv2d, x, w, bias, activation="relu", out=result(want.shape, dtype), **options)
        rounded_twice = 2 * float(ml_dtypes.finfo(dtype).eps) * np.abs(want).max()
        np.testing.assert_allclose(
            exact(fused), np.maximum(want + exact(bias)[:, None, None], 0), atol=4 * rounded_twice
        )


@pytest.mark.gpu
def test_float64_goes_to_the_vendor_unasked():
    a, out = CardArray(normal((8, 8), f64)), CardArray(blank((8, 8), f64))
    stile.matmul(a, a, out=out)
    require_right(out.fetch(), a.host @ a.host)


@pytest.mark.gpu
def test_the_vendor_says_what_it_cannot_do():
    x, out = normal((8, 8), f64), blank((8, 8), f64)
    with pytest.raises(stile.InvalidArgument, match="vendor: fuses no activation"):
        by_vendor(stile.linear, x, x, activation="gelu", out=out)
    with pytest.raises(stile.InvalidArgument, match="vendor: adds only tensors of the result's type"):
        by_vendor(stile.linear, x, x, normal((8,), f32), out=out)
    image = normal((1, 1, 1, 1), f64)
    with pytest.raises(stile.InvalidArgument, match="vendor: fuses no residual"):
        by_vendor(stile.conv2d, image, image, residual=image, out=blank(image.shape, f64))
    for setting in ("batch_invariant", "private_mode"):
        with stile.Context(**{setting: True}), pytest.raises(stile.InvalidArgument, match="vendor: cannot promise"):
            by_vendor(stile.matmul, x, x, out=out)


@pytest.mark.gpu
@only_on_mock
def test_float32_is_rounded_to_tf32_only_when_asked():
    x = normal((8, 8), f32)
    for tf32, compute_type in ((False, 68), (True, 77)):
        by_vendor(stile.matmul, x, x, tf32=tf32, out=blank((8, 8), f32))
        assert mock_variable(ctypes.c_int, "mock_last_compute").value == compute_type


@pytest.mark.gpu
@only_on_mock
def test_each_context_has_its_own_handle():
    x = normal((8, 8), f64)
    for context in (1, 0):
        mock_variable(ctypes.c_int, "mock_context_id").value = context
        require_right(by_vendor(stile.matmul, x, x, out=blank((8, 8), f64)), x @ x)


@pytest.mark.gpu
@only_on_mock
def test_a_failure_of_the_library_is_a_device_error():
    x, status = normal((8, 8), f64), mock_variable(ctypes.c_int, "mock_next_status")
    status.value = 13
    with pytest.raises(stile.DeviceError, match="cuBLASLt: the mock was told to fail"):
        by_vendor(stile.matmul, x, x, out=blank((8, 8), f64))
    status.value = 0


@pytest.mark.gpu
@only_on_mock
def test_a_call_follows_cupys_stream_and_waits_for_a_library_that_hides_its_own(monkeypatch):
    stream = types.SimpleNamespace(ptr=0x1230, device_id=0)
    cuda = types.SimpleNamespace(
        get_current_stream=lambda ordinal: stream, runtime=types.SimpleNamespace(getDevice=lambda: 0)
    )
    cupys = type("ndarray", (CardArray,), {"__module__": "cupy", "device": contextlib.nullcontext()})
    workspace = cupys(blank((32 << 20,), np.uint8))
    cupy = types.SimpleNamespace(cuda=cuda, empty=lambda shape, dtype: workspace)
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    waits, used = (
        mock_variable(ctypes.c_int, "mock_synchronizations"),
        mock_variable(ctypes.c_size_t, "mock_last_stream"),
    )

    def observe(*kinds, **settings):
        a, b, out = (kind(normal((4, 4), f64)) for kind in kinds)
        before = waits.value
        with stile.Context(**settings):
            stile.matmul(a, b, out=out)
        return used.value, a.consumers + b.consumers + out.consumers, waits.value - before

    assert observe(cupys, cupys, cupys) == (0x1230, [0x1230] * 3, 0)
    assert observe(cupys, cupys, cupys, stream=types.SimpleNamespace(ptr=0x40, device_id=-1)) == (0x40, [0x40] * 3, 0)
    assert observe(cupys, CardArray, cupys) == (0x1230, [0x1230] * 3, 1)
    assert observe(CardArray, CardArray, CardArray) == (0, [1] * 3, 1)  # DLPack calls the default stream 1


def test_on_the_mock_card(tmp_path):
    include = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "include")
    if not all((include / header).exists() for header in ("cuda.h", "cublasLt.h", "cudnn.h")):
        pytest.skip(f"the mock is built against the headers of CUDA, cuBLAS and cuDNN, which {include} lacks")
    # The driver's other functions must exist, and answer CUDA_ERROR_NOT_SUPPORTED.
    symbols = re.findall(r"X\(\w+, (cu\w+)", (ROOT / "src/runtime/cuda/driver.hpp").read_text())
    others, mock = tmp_path / "others.c", tmp_path / "libcuda.so.1"
    others.write_text("".join(f"__attribute__((weak)) int {symbol}() {{ return 801; }}\n" for symbol in symbols))
    variables = build_mock(mock, f"-I{include}", f"-I{ROOT}/include", ROOT / "tests/python/mocks/vendor.c", others)
    variables |= {"STILE_TEST_ON_MOCK": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    for name in ("libcublasLt.so.13", "libcudnn.so.9"):
        (tmp_path / name).symlink_to(mock)
    command = [sys.executable, "-m", "pytest", "-q", "--noconftest", "-p", "no:cacheprovider", "-m", "gpu", __file__]
    result = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "skipped" not in result.stdout


@pytest.mark.parametrize(
    ("call", "file", "remedy"),
    [
        (("matmul", 64, 64, 64), "cu13/lib/libcublasLt.so.13", "install cuBLAS 13"),
        (("conv2d", 1, 64, 8, 64, 3, 1), "cudnn/lib/libcudnn.so.9", "install cuDNN 9"),
    ],
)
def test_libraries_are_sought_in_nvidias_wheels_and_ops_need_none(cli, tmp_path, call, file, remedy):
    for folder in ("cu13/lib", "cudnn/lib"):
        (tmp_path / folder).mkdir(parents=True)
    (tmp_path / file).touch()
    variables = {"STILE_CUDA_HOME": str(tmp_path / "cu13")}
    served = cli("explain", *call, "--card", "h100", env=variables)
    assert served.returncode == 0
    assert re.search(f"hopper +chosen.*vendor +refused: cannot load .*{file}.*{remedy}", served.stdout, re.DOTALL)
    assert cli("explain", *call, "--dtype", "float64", env=variables).returncode == 2


def test_an_old_card_has_no_bfloat16():
    assert "8.0 for bfloat16" in stile.explain("matmul", 8, 8, 8, card="t4").plan.choices[0].refusals["vendor"]


def test_float64_on_the_simulator_says_what_to_do():
    reasons = "portable: has no kernel for float64; convert the operands.*vendor: runs only on a card"
    with pytest.raises(stile.InvalidArgument, match=re.compile(reasons, re.DOTALL)):
        stile.matmul(np.eye(2), np.eye(2))
