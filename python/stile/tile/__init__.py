"""The tile language. It stands in for both `triton` and `triton.language`; see docs/tile.md."""

# Every name imported here is public.
# ruff: noqa: F401
# mypy: implicit-reexport

import sys as _sys
import typing as _typing
from builtins import slice, tuple

from stile._core import CompileError as CompilationError
from stile._core import Error as TritonError
from stile._core.tile import Kernel
from stile.tile import compiler, extra, math, random, runtime, target_info, testing, tools
from stile.tile._arithmetic import (
    _log2,
    abs,
    add,
    cdiv,
    ceil,
    clamp,
    cos,
    div_rn,
    dot,
    dot_scaled,
    erf,
    exp,
    exp2,
    fdiv,
    floor,
    fma,
    log,
    log2,
    maximum,
    minimum,
    mul,
    next_power_of_2,
    rsqrt,
    sigmoid,
    sin,
    sqrt,
    sqrt_rn,
    sub,
    swizzle2d,
    umulhi,
    where,
)
from stile.tile._arrays import (
    array,
    load_tensor_descriptor,
    make_block_ptr,
    make_tensor_descriptor,
    store_tensor_descriptor,
    tensor_descriptor,
)
from stile.tile._autotune import Autotuner, Config, autotune, heuristics
from stile.tile._directives import (
    assume,
    condition,
    declassify,
    device_assert,
    device_print,
    inline_asm_elementwise,
    max_constancy,
    max_contiguous,
    multiple_of,
    must_use_result,
    range,
    static_assert,
    static_print,
    static_range,
)
from stile.tile._host import reinterpret, set_allocator, strides
from stile.tile._interface import KernelInterface, MockTensor
from stile.tile._jit import JITFunction, jit
from stile.tile._memory import (
    advance,
    atomic_add,
    atomic_and,
    atomic_cas,
    atomic_max,
    atomic_min,
    atomic_or,
    atomic_xchg,
    atomic_xor,
    debug_barrier,
    load,
    store,
)
from stile.tile._reductions import (
    argmax,
    argmin,
    associative_scan,
    bitonic_merge,
    cumprod,
    cumsum,
    histogram,
    map_elementwise,
    max,
    min,
    reduce,
    reduce_or,
    softmax,
    sort,
    sum,
    topk,
    xor_sum,
)
from stile.tile._shapes import (
    TRITON_MAX_TENSOR_NUMEL,
    arange,
    broadcast,
    broadcast_to,
    cat,
    expand_dims,
    flip,
    full,
    gather,
    interleave,
    join,
    num_programs,
    permute,
    program_id,
    ravel,
    reshape,
    split,
    trans,
    view,
    zeros,
    zeros_like,
)
from stile.tile._tensor import cast, tensor, to_tensor
from stile.tile._types import (
    PropagateNan,
    _aggregate,
    bfloat16,
    block_type,
    const,
    constexpr_function,
    dtype,
    float8e4b8,
    float8e4b15,
    float8e4nv,
    float8e5,
    float8e5b16,
    float16,
    float32,
    float64,
    get_int_dtype,
    int1,
    int8,
    int16,
    int32,
    int64,
    pi32_t,
    pointer_type,
    uint8,
    uint16,
    uint32,
    uint64,
    void,
)
from stile.tile._types import unwrap as _unwrap_if_constexpr
from stile.tile.extra import libdevice
from stile.tile.random import (
    pair_uniform_to_normal,
    philox,
    philox_impl,
    rand,
    rand4x,
    randint,
    randint4x,
    randn,
    randn4x,
    uint_to_uniform_float,
)
from stile.tile.tools.tensor_descriptor import TensorDescriptor

if _typing.TYPE_CHECKING:

    class constexpr(_typing.Any):  # type: ignore[misc]
        """A parameter with this annotation stands for its value, whatever type that has."""

else:
    from stile.tile._types import constexpr

OutOfResources = CompilationError
CONSTEXPR_0 = constexpr(0)

# The version of Triton whose language this is. Kernels test it to choose their imports.
__version__ = "3.6.0"

# Kernels reach the same names by several of Triton's module paths.
language = core = standard = errors = _sys.modules[__name__]
for _alias in ("language", "core", "standard", "errors", "language.core", "language.standard"):
    _sys.modules[f"{__name__}.{_alias}"] = language
for _alias in ("autotuner", "errors", "jit"):
    _sys.modules[f"{__name__}.runtime.{_alias}"] = runtime
    setattr(runtime, _alias, runtime)
_sys.modules[f"{__name__}.runtime.driver"] = runtime
for _alias in ("compiler", "errors"):
    _sys.modules[f"{__name__}.compiler.{_alias}"] = compiler
    setattr(compiler, _alias, compiler)
for _inner in ("math", "random", "target_info", "extra", "extra.libdevice", "extra.cuda", "extra.cuda.libdevice"):
    _sys.modules[f"{__name__}.language.{_inner}"] = _sys.modules[f"{__name__}.{_inner}"]

__all__ = [name for name in globals() if not name.startswith("_")]
