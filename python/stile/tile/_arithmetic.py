"""Elementwise functions, and matrix products."""

import operator
import os
from collections.abc import Callable
from typing import Any

from stile.tile._tensor import Tile, method, to_tensor
from stile.tile._types import PropagateNan, dtype, float32, name_of, native, refuse


def math_function(name: str, libdevice_name: str | None = None) -> Callable[..., Tile]:
    def function(x: Tile, *others: Tile) -> Tile:
        return native.math(libdevice_name or name, (x, *others))

    function.__name__ = function.__qualname__ = name
    return function


exp = method(math_function("exp", "fast_expf"))
exp2 = method(math_function("exp2"))
log = method(math_function("log"))
log2 = method(math_function("log2"))
sin = method(math_function("sin"))
cos = method(math_function("cos"))
sqrt = method(math_function("sqrt", "fast_sqrtf"))
sqrt_rn = method(math_function("sqrt_rn", "sqrt"))
rsqrt = method(math_function("rsqrt"))
erf = method(math_function("erf"))
floor = method(math_function("floor"))
ceil = method(math_function("ceil"))


def umulhi(x: Tile, y: Tile) -> Tile:
    return native.math("umulhi", (x, y))


def add(x: Tile, y: Tile, sanitize_overflow: bool = True) -> Tile:
    return x + y


def sub(x: Tile, y: Tile, sanitize_overflow: bool = True) -> Tile:
    return x - y


def mul(x: Tile, y: Tile, sanitize_overflow: bool = True) -> Tile:
    return x * y


def fdiv(x: Tile, y: Tile, ieee_rounding: bool = False) -> Tile:
    return native.divide(x, y, bool(ieee_rounding))


def div_rn(x: Tile, y: Tile) -> Tile:
    return native.divide(x, y, True)


def fma(x: Tile, y: Tile, z: Tile) -> Tile:
    return native.fma(to_tensor(x), to_tensor(y), to_tensor(z))


@method
def abs(x: Tile) -> Tile:
    return native.absolute(x)


def minimum(x: Tile, y: Tile, propagate_nan: PropagateNan = PropagateNan.NONE) -> Tile:
    return native.minimum(x, y, bool(propagate_nan))


def maximum(x: Tile, y: Tile, propagate_nan: PropagateNan = PropagateNan.NONE) -> Tile:
    return native.maximum(x, y, bool(propagate_nan))


def clamp(x: Tile, min: Tile, max: Tile, propagate_nan: PropagateNan = PropagateNan.NONE) -> Tile:
    return minimum(maximum(x, min, propagate_nan), max, propagate_nan)


def where(condition: Tile, x: Tile, y: Tile) -> Tile:
    return native.where(condition, x, y)


@method
def sigmoid(x: Tile) -> Tile:
    return native.sigmoid(x)


@method
def cdiv(x: Any, div: Any) -> Any:
    """Divides, rounding up, on the host or in a kernel."""
    return (x + (div - 1)) // div


def next_power_of_2(n: int) -> int:
    n = operator.index(n)
    return 1 << (n - 1).bit_length() if n > 0 else 0


def _log2(n: int) -> int:
    """Private in Triton too, but kernels that sort import it."""
    return operator.index(n).bit_length() - 1


def swizzle2d(i: Tile, j: Tile, size_i: Tile, size_j: Tile, size_g: Tile) -> tuple[Tile, Tile]:
    """Where element (i, j) goes when each band of `size_g` rows is filled column by column."""
    position, band = to_tensor(i * size_j + j), size_g * size_j
    top, within = position // band * size_g, position % band
    height = minimum(size_i - top, size_g)
    return top + within % height, within // height


def dot(
    input: Tile,
    other: Tile,
    acc: Tile | None = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: dtype = float32,
) -> Tile:
    if input_precision is not None and allow_tf32 is not None:
        refuse("dot takes input_precision or allow_tf32, not both")
    usual = os.environ.get("TRITON_F32_DEFAULT") or ("tf32" if allow_tf32 is None or allow_tf32 else "ieee")
    precision = (input_precision or usual).lower()
    # Products split into bfloat16 parts are served by the next more exact method.
    precision = {"bf16x3": "tf32x3", "bf16x6": "ieee"}.get(precision, precision)
    if max_num_imprecise_acc is not None and acc is not None and input.dtype.is_fp8():
        return acc + native.dot(input, other, None, precision, name_of(acc.dtype))
    return native.dot(input, other, acc, precision, name_of(out_dtype))


def dot_scaled(
    lhs: Tile,
    lhs_scale: Tile | None,
    lhs_format: str,
    rhs: Tile,
    rhs_scale: Tile | None,
    rhs_format: str,
    acc: Tile | None = None,
    fast_math: bool = False,
    lhs_k_pack: bool = True,
    rhs_k_pack: bool = True,
    out_dtype: dtype = float32,
) -> Tile:
    common = "float16" if "fp16" in (lhs_format, rhs_format) else "bfloat16"
    a = native.unpack_scaled(lhs, lhs_scale, lhs_format, -1, -1 if lhs_k_pack else -2, common)
    b = native.unpack_scaled(rhs, rhs_scale, rhs_format, -2, -2 if rhs_k_pack else -1, common)
    return dot(a, b, acc, out_dtype=out_dtype)
