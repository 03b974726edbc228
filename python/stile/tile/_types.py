"""Types and compile-time values, with the attributes that Triton gives them."""

import dataclasses
import enum
import functools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from stile._core import tile_language

# Tiles, numbers and compile-time values mix freely in a kernel, which static types cannot say.
native: Any = tile_language


def refuse(cause: str) -> NoReturn:
    """Raises CompileError at the line being compiled."""
    native.refuse(cause)
    raise AssertionError


# Triton's name: Stile's name, bits, and for a real its bits of fraction and its exponent's bias.
_INTEGERS = {f"{sign}int{bits}": (f"{sign}int{bits}", bits) for sign in ("", "u") for bits in (8, 16, 32, 64)}
_REALS = {
    "fp8e4nv": ("float8_e4m3fn", 8, 3, 7),
    "fp8e5": ("float8_e5m2", 8, 2, 15),
    "fp16": ("float16", 16, 10, 15),
    "bf16": ("bfloat16", 16, 7, 127),
    "fp32": ("float32", 32, 23, 127),
    "fp64": ("float64", 64, 52, 1023),
    # Kernels may compare types with these, but no tile can have them.
    "fp8e4b15": ("float8e4b15", 8, 3, 15),
    "fp8e4b8": ("float8e4b8", 8, 3, 8),
    "fp8e5b16": ("float8e5b16", 8, 2, 16),
}
_SCALARS: dict[str, tuple[Any, ...]] = {"void": ("void", 0), "int1": ("bool", 1), **_INTEGERS, **_REALS}


class dtype:
    """The type of a scalar."""

    SIGNEDNESS = enum.Enum("SIGNEDNESS", "SIGNED UNSIGNED", start=0)
    KIND = enum.Enum("KIND", "BOOLEAN INTEGRAL FLOATING", start=0)

    def __init__(self, name: str) -> None:
        self.name = name
        self.stile_name: str = _SCALARS[name][0]
        self.primitive_bitwidth = _SCALARS[name][1]
        self.itemsize = self.primitive_bitwidth // 8
        if name in _REALS:
            self.fp_mantissa_width, self.exponent_bias = _REALS[name][2:]
        else:
            self.int_bitwidth = self.primitive_bitwidth

    def __eq__(self, other: object) -> bool:
        other = unwrap(other)
        return isinstance(other, dtype) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name

    @property
    def scalar(self) -> "dtype":
        return self

    @property
    def int_signedness(self) -> enum.Enum:
        return self.SIGNEDNESS.SIGNED if self.is_int_signed() else self.SIGNEDNESS.UNSIGNED

    def kind(self) -> enum.Enum:
        return self.KIND.BOOLEAN if self.is_bool() else self.KIND.INTEGRAL if self.is_int() else self.KIND.FLOATING

    def with_element_ty(self, element_ty: "dtype") -> "dtype":
        return element_ty

    def is_bool(self) -> bool:
        return self.name == "int1"

    def is_int_signed(self) -> bool:
        return self.name.startswith("int") and not self.is_bool()

    def is_int_unsigned(self) -> bool:
        return self.name.startswith("uint") or self.is_bool()

    def is_int(self) -> bool:
        return self.is_int_signed() or self.is_int_unsigned()

    def is_floating(self) -> bool:
        return self.name in _REALS

    def is_fp8(self) -> bool:
        return self.name.startswith("fp8")

    def is_standard_floating(self) -> bool:
        return self.is_floating() and not self.is_fp8()

    def is_ptr(self) -> bool:
        return isinstance(self, pointer_type)

    def is_block(self) -> bool:
        return isinstance(self, block_type)

    def get_int_min_value(self) -> int:
        return -(1 << (self.int_bitwidth - 1)) if self.is_int_signed() else 0

    def get_int_max_value(self) -> int:
        return self.get_int_min_value() + (1 << int(self.int_bitwidth)) - 1


for _name in _SCALARS:
    setattr(dtype, f"is_{_name}", lambda self, name=_name: self.name == name)


class pointer_type(dtype):
    def __init__(self, element_ty: dtype, address_space: int = 1, const: bool = False) -> None:
        self.element_ty: dtype = unwrap(element_ty)
        self.address_space = address_space
        self.name = f"pointer<{self.element_ty}>"
        self.stile_name = f"*{name_of(self.element_ty)}"


class block_type(dtype):
    """The type of a tile."""

    def __init__(self, element_ty: dtype, shape: Sequence[int]) -> None:
        self.element_ty = element_ty
        self.shape = tuple(shape)
        self.numel = math.prod(shape)
        self.name = f"<{list(shape)}, {element_ty}>"
        self.stile_name = element_ty.stile_name

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    @property
    def nbytes(self) -> int:
        return int(self.numel * self.element_ty.itemsize)

    def with_element_ty(self, element_ty: dtype) -> dtype:
        return block_type(element_ty, self.shape)

    def get_block_shapes(self) -> tuple[int, ...]:
        return self.shape


@functools.cache
def dtype_named(name: str) -> dtype:
    """From Stile's name for it, as "bfloat16" or "*bool"."""
    if name.startswith("*"):
        return pointer_type(dtype_named(name[1:]))
    return dtype({facts[0]: short for short, facts in _SCALARS.items()}[name])


def name_of(type: object) -> str:
    if not isinstance(type, dtype):
        refuse(f"{type!r} is not a type of the tile language, such as tl.float32")
    return type.stile_name


def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    return dtype_named("bool" if bitwidth == 1 else f"{'' if signed else 'u'}int{bitwidth}")


void = dtype_named("void")
int1 = dtype_named("bool")
int8 = dtype_named("int8")
int16 = dtype_named("int16")
int32 = dtype_named("int32")
int64 = dtype_named("int64")
uint8 = dtype_named("uint8")
uint16 = dtype_named("uint16")
uint32 = dtype_named("uint32")
uint64 = dtype_named("uint64")
float8e4nv = dtype_named("float8_e4m3fn")
float8e5 = dtype_named("float8_e5m2")
float8e4b15 = dtype_named("float8e4b15")
float8e4b8 = dtype_named("float8e4b8")
float8e5b16 = dtype_named("float8e5b16")
float16 = dtype_named("float16")
bfloat16 = dtype_named("bfloat16")
float32 = dtype_named("float32")
float64 = dtype_named("float64")


class const:
    """Annotates a pointer that the kernel only reads. It is not checked."""


class PropagateNan(enum.IntEnum):
    NONE = 0
    ALL = 1


class constexpr:
    """Annotates a parameter or a variable whose value is known at compile time, or wraps such a value.

    A kernel sees only the value. On the host, the wrapper acts as its value does.
    """

    def __init__(self, value: Any) -> None:
        self.value: Any = value.value if isinstance(value, constexpr) else value

    def __repr__(self) -> str:
        return f"constexpr({self.value!r})"

    def __hash__(self) -> int:
        return hash(self.value)

    def __iter__(self) -> Iterator[Any]:
        yield from self.value


def _forward(name: str, function: Callable[..., Any]) -> None:
    setattr(constexpr, f"__{name}__", lambda self, *others: function(self.value, *map(unwrap, others)))


for _name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor"):
    _forward(_name, _function := getattr(operator, f"__{_name}__"))
    _forward(f"r{_name}", functools.partial(lambda function, right, left: function(left, right), _function))
for _name in ("eq", "ne", "lt", "le", "gt", "ge", "neg", "invert", "index", "getitem"):
    _forward(_name, getattr(operator, _name))
for _kind in (bool, int, float):
    _forward(_kind.__name__, _kind)


def like(sequence: Sequence[Any], items: Iterator[Any]) -> Any:
    """A tuple of the items, which keeps the names of a named tuple."""
    return sequence._make(items) if hasattr(sequence, "_make") else tuple(items)


def unwrap(value: Any) -> Any:
    """A value as a kernel holds it: with no constexpr around it, and with tuples for lists."""
    if not isinstance(value, (constexpr, tuple, list, np.generic)):
        return value
    if isinstance(value, constexpr):
        return unwrap(value.value)
    return value.item() if isinstance(value, np.generic) else like(value, map(unwrap, value))


def constexpr_function(fn: Callable[..., Any]) -> Callable[..., Any]:
    """A Python function that kernels call at compile time."""

    @functools.wraps(fn)
    def call(*args: Any, **kwargs: Any) -> Any:
        return fn(*unwrap(args), **{name: unwrap(value) for name, value in kwargs.items()})

    return call


def _aggregate(cls: type) -> type:
    """Triton's private way to declare a dataclass."""
    return dataclasses.dataclass(cls, eq=False)


pi32_t = dtype_named("*int32")
