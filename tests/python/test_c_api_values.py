"""Each op of the C API, with all its options set, gives the bits that Python's gives. Each case costs a compilation."""

import ctypes
import itertools
import struct

import ml_dtypes
import numpy as np
import pytest
from products import FULL, bf16, blank, f16, f32, normal

import stile

pytestmark = pytest.mark.skipif(not FULL, reason="runs in make test-full")

TYPES = {"float32": 0, "float16": 2, "int8": 3, "int32": 10, "bfloat16": 14, "float8_e4m3fn": 28, "bool": 256}
SIMULATOR = struct.pack("Qq", 16, 2**32 - 1)
library = ctypes.CDLL(stile._core.__file__)
library.stile_last_error.restype = ctypes.c_char_p
seeds = itertools.count()


def call(op, *arguments):
    """An array is a stile_tensor, a tuple a struct's fields after `size`, and a list a pointer to those numbers."""
    kept = []

    def address(data):
        kept.append(ctypes.create_string_buffer(data))
        return ctypes.addressof(kept[-1])

    def word(value):
        if isinstance(value, np.ndarray):
            strides = [stride // value.itemsize for stride in value.strides]
            value = value.ctypes.data, TYPES[value.dtype.name] | value.ndim << 32, list(value.shape), strides
        if isinstance(value, tuple):
            value = [8 + 8 * len(value), *value]
        if isinstance(value, (list, str)):
            value = address(value.encode() if isinstance(value, str) else b"".join(map(word, value)))
        return struct.pack("d" if isinstance(value, float) else "q", value or 0)

    words = [ctypes.c_int64.from_buffer_copy(word(argument)) for argument in arguments]
    assert getattr(library, f"stile_{op}")(SIMULATOR, *words) == 0, library.stile_last_error()


def some(*shape, dtype=f16):
    return normal(shape, dtype, seed=next(seeds))


def ints(*values):
    return np.array(values, np.int32)


def blanks(*arrays):
    return [blank(array.shape, array.dtype) for array in arrays]


def require_equal(got, want):
    for ours, theirs in zip(got, want, strict=True):
        assert ours.tobytes() == theirs.tobytes()


def test_quantized_and_grouped_products():
    x, bias = some(16, 32), some(16)
    a, scales = stile.quantize(x, per="tensor")
    call("quantize", x, *(got := blanks(a, scales)), ("tensor",))
    require_equal(got, (a, scales))

    b, of_a, of_b = some(16, 32, dtype=ml_dtypes.float8_e4m3fn).T, some(16, 1, dtype=f32), some(1, 16, dtype=f32)
    want = stile.scaled_matmul(a, b, of_a, of_b, bias=bias, fast_accumulation=True)
    call("scaled_matmul", a, b, of_a, of_b, *(got := blanks(want)), (bias, 1))
    require_equal(got, [want])

    groups, ends = some(2, 32, 16), ints(5, 16)
    want = stile.grouped_matmul(x, groups, ends)
    call("grouped_matmul", x, groups, ends, *(got := blanks(want)), None)
    require_equal(got, [want])


def test_norms_softmax_and_their_gradients():
    x, residual, grad, grad_sum, w, bias = some(8, 32), some(8, 32), some(8, 32), some(8, 32), some(32), some(32)
    got = blanks(x, x)
    call("rms_norm", x, w, got[0], ([0.5], residual, got[1]))
    require_equal(got, stile.rms_norm(x, w, eps=0.5, residual=residual))
    call("rms_norm_backward", x, w, (grad, grad_sum, *(got := blanks(x, w))), ([0.5],))
    require_equal(got, stile.rms_norm_backward(x, w, grad, grad_sum=grad_sum, eps=0.5))
    call("layer_norm", x, w, *(got := blanks(x)), ([0.5], bias))
    require_equal(got, [stile.layer_norm(x, w, bias, eps=0.5)])
    call("layer_norm_backward", x, w, (grad, *(got := blanks(x, w, w))), ([0.5], bias))
    require_equal(got, stile.layer_norm_backward(x, w, bias, grad, eps=0.5))
    call("softmax_backward", x, grad, *(got := blanks(x)), ([0],))
    require_equal(got, [stile.softmax_backward(x, grad, axis=0)])


@pytest.mark.parametrize("op", ["attention", "varlen_attention"])
def test_attention_and_its_gradients(op):
    shape, offsets = ((1, 2, 9, 64), []) if op == "attention" else ((9, 2, 64), [ints(0, 4, 9), ints(0, 6, 9)])
    q, k, v, grad = (some(*shape) for _ in range(4))
    mask = None if offsets else some(9, 9)
    options, fields = {"mask": mask, "scale": 0.3, "window": (3, 1), "softcap": 2.0}, (0, mask, [0.3], [3, 1], 2.0)
    out, lse = getattr(stile, op)(q, k, v, *offsets, **options, return_lse=True)
    got = blanks(out, lse)
    call(op, q, k, v, *offsets, got[0], (*fields, got[1]))
    require_equal(got, (out, lse))
    grad_lse = some(*lse.shape, dtype=f32)
    call(f"{op}_backward", q, k, v, *offsets, out, (grad, grad_lse, *(got := blanks(q, k, v))), (*fields, lse))
    want = getattr(stile, f"{op}_backward")(q, k, v, *offsets, out, lse, grad, grad_lse=grad_lse, **options)
    require_equal(got, want)


def test_pages():
    q, k, v, offsets = some(3, 4, 64), some(3, 2, 64), some(3, 2, 64), ints(0, 1, 3)
    pages = [some(4, 16, 2, 64, dtype=ml_dtypes.float8_e4m3fn) for _ in range(2)]
    requests, scales = (ints([2, 0], [1, 3]), ints(18, 5)), (np.full(2, 0.5, f32), np.full(2, 2, f32))
    options = {"q_offsets": offsets, "k_scale": scales[0], "v_scale": scales[1]}
    call("append_to_pages", k, v, (*(got := [each.copy() for each in pages]), *requests, *scales), offsets)
    stile.append_to_pages(k, v, *pages, *requests, **options)
    require_equal(got, pages)
    call("paged_attention", q, (*pages, *requests, *scales), offsets, *(got := blanks(q)), (1,))
    require_equal(got, [stile.paged_attention(q, *pages, *requests, causal=True, **options)])


def test_convolution():
    x, w, bias, residual = some(1, 16, 6, 7), some(16, 8, 2, 3), some(16), some(16, 1, 1)
    geometry = {"stride": (2, 1), "padding": (1, 2), "dilation": (3, 2), "groups": 2}
    want = stile.conv2d(x, w, bias, **geometry, activation="silu", residual=residual, residual_first=True)
    call("conv2d", x, w, *(got := blanks(want)), (bias, 2, 1, 1, 2, 3, 2, 2, "silu", residual, 1))
    require_equal(got, [want])


@pytest.mark.parametrize(
    ("operands", "result", "compute", "factors"),
    [
        (bf16, f32, 68, np.array([2, -1], f32)),
        (f16, f16, 2, np.array([2, -1], f16)),  # a cudaDataType, as callers before CUDA 11 pass
        (np.int8, f32, 68, np.array([2, -1], f32)),
        (np.int8, np.int32, 72, ints(1, 0)),
    ],
)
def test_gemm_ex_takes_cublass_types(operands, result, compute, factors):
    draw = np.random.default_rng(0).integers
    a, b, c = (draw(-3, 4, shape).astype(t) for shape, t in [((5, 7), operands), ((6, 7), operands), ((6, 5), result)])
    want = factors[0] * (b.astype(int) @ a.astype(int).T) + factors[1] * c
    of_a, of_b, of_c = ((x.ctypes.data, TYPES[x.dtype.name], x.shape[1]) for x in (a, b, c))
    call("gemm_ex", 1, 0, 5, 6, 7, factors.ctypes.data, *of_a, *of_b, factors[1:].ctypes.data, *of_c, compute, -1)
    np.testing.assert_array_equal(c, want)
