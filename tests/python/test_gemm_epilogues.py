"""linear, and epilogues of the caller's own."""

import math

import numpy as np
import pytest
from products import (
    bf16,
    blank,
    e4m3,
    exact,
    f16,
    f32,
    full_only,
    holding,
    normal,
    require_close,
    require_no_spills,
    run,
)

import stile


def silu(x):
    return x / (1 + np.exp(-x))


ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))),
    "silu": silu,
    "swiglu": lambda x: silu(x[..., : x.shape[-1] // 2]) * x[..., x.shape[-1] // 2 :],
}


@pytest.mark.parametrize(
    ("activation", "backend", "schedule"),
    [
        ("gelu", "hopper", "tile_m=64 tile_n=16 consumers=1 swap=1"),
        ("gelu_tanh", "hopper", "tile_n=192 cluster_m=2 ping_pong=1 blocks=2"),
        ("silu", "hopper", "tile_n=32 splits=2"),
        ("swiglu", "hopper", "tile_n=256 cluster_m=2 blocks=2"),
        ("swiglu", "portable", None),
        *[full_only(name, "hopper", f"tile_n={n}") for name in ACTIVATIONS for n in (64, 256)],
        *[full_only(name, "portable", None) for name in ("relu", "gelu", "gelu_tanh", "silu")],
    ],
)
def test_bias_activation_and_residual(device, activation, backend, schedule):
    x, w, bias = normal((2, 75, 136)), normal((208, 136)), normal((208,), f32)
    w /= 8
    activated = ACTIVATIONS[activation](exact(x) @ exact(w).T + bias)
    residual, out = normal(activated.shape), blank(activated.shape, bf16)
    with stile.Context(backends=[backend], gemm_schedule=schedule):
        plan = run(device, stile.linear, x, w, bias, activation=activation, residual=residual, out=out)
    require_close(out, activated + exact(residual))
    assert {launch.backend for launch in plan.launches} == {backend}


def test_s1_one_odd_row(device):
    x, w, bias, out = normal((1, 107), f16), normal((105, 107), f16), normal((105,), f16), blank((1, 105), f16)
    run(device, stile.linear, x, w, bias, activation="relu", out=out)
    require_close(out, np.maximum(exact(x) @ exact(w).T + bias, 0))


@pytest.mark.parametrize("shifted", ["x", "w", "bias", "out"])
def test_s4_each_pointer_may_be_unaligned(device, shifted):
    shapes = {"x": (64, 64), "w": (64, 64), "bias": (64,), "out": (64, 64)}
    x, w, bias, out = (normal(shape, f16, seed=len(name), shift=name == shifted) for name, shape in shapes.items())
    run(device, stile.linear, x, w, bias, out=out)
    require_close(out, exact(x) @ exact(w).T + bias)


def test_an_epilogue_of_ones_own_gets_numbers_and_broadcast_arrays(device):
    source = """
        __device__ float soft_cap(float x, float cap) { return cap * tanhf(x / cap); }
        __device__ float epilogue(float x, float cap, float by_row, float by_column) {
          return soft_cap(x, cap) * by_row + by_column;  // braces {} and %s are just text
        }"""
    a, b, by_row, by_column = normal((20, 64)), normal((64, 96)), normal((20, 1), f32), normal((96,), np.int8)
    out = blank((20, 96), f32)
    plan = run(device, stile.matmul, a, b, alpha=2, epilogue=(source, 5.0, by_row, by_column), out=out)
    require_close(out, 5 * np.tanh(2 * exact(a) @ exact(b) / 5) * by_row + by_column)
    assert len(plan.launches) == 1


def test_fp8_output_saturates(device):
    a, b, out = normal((64, 64)), normal((64, 64), order="t", seed=1), blank((64, 64), e4m3)
    run(device, stile.matmul, a, b, alpha=32, out=out)
    require_close(out, (32 * exact(a) @ exact(b)).clip(-448, 448))


def test_a_broken_epilogue_names_its_own_line_and_leaves_out_alone():
    a, out = normal((8, 8)), normal((8, 8), seed=1)
    before = out.copy()
    broken = stile.Epilogue("__device__ float epilogue(float x) {\n  return y;\n}")
    with pytest.raises(stile.CompileError, match=r'epilogue\(2\): error: identifier "y"'):
        stile.matmul(a, a, epilogue=broken, out=out)
    assert out.tobytes() == before.tobytes()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"activation": "gleu"}, "activation is 'gleu'; it must be relu, gelu"),
        ({"activation": "swiglu"}, "w has 5 rows; swiglu needs an even number"),
        ({"bias": normal((4,))}, r"bias has shape \(4,\); it must have shape \(5,\)"),
        ({"bias": np.zeros(5)}, "bias is float64; convert it"),
        ({"residual": normal((2, 5))}, r"residual has shape \(2, 5\), which does not broadcast"),
        ({"out_dtype": "int32"}, "out is int32"),
        ({"epilogue": stile.Epilogue("", *[1.0] * 7)}, "can take 6 numbers"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(stile.InvalidArgument, match=words):
        stile.linear(normal((3, 8)), normal((5, 8)), **options)


def test_gelu_is_as_exact_as_float32(device):
    x = holding(np.append(np.linspace(-8, 8, 1020), [-1e30, -100, 100, 1e30]).reshape(-1, 1), f32)
    out = blank(x.shape, f32)
    run(device, stile.linear, x, holding([[1]], f32), activation="gelu", out=out)
    want = exact(x) * np.vectorize(math.erfc)(-exact(x) / math.sqrt(2)) / 2
    np.testing.assert_allclose(out, want, rtol=3e-7, atol=1e-7)


@pytest.mark.parametrize(
    ("activation", "has_bias", "schedule"),
    [
        ("gelu", False, "tile_n=256"),
        ("silu", True, "tile_n=224"),
        full_only("gelu", False, "tile_n=240"),
        full_only("gelu", True, "tile_n=192 swap=1"),
        full_only("gelu_tanh", True, "tile_n=224"),
    ],
)
def test_an_activation_has_room_beside_a_residual(activation, has_bias, schedule):
    x, bias = blank((512, 512), bf16), blank((512,), bf16) if has_bias else None
    with stile.Context(gemm_schedule=schedule), stile.dry_run() as plan:
        stile.linear(x, x, bias, activation=activation, residual=x)
    require_no_spills(plan)
