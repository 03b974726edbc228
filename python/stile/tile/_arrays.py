"""Three ways to name a tile of an array. Each is a few scalars, so loops and branches can carry it."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

from stile._messages import in_kernel
from stile.tile import _types
from stile.tile._tensor import Tile, integers, tensor, to_tensor
from stile.tile._types import native, refuse

Scalars = tuple[Tile, ...]


def _scalars(given: Any) -> Scalars:
    return tuple(given) if isinstance(given, tuple | list) else (given,)


def _tile_type(base: Tile, block_shape: Any, **parts: Any) -> _types.block_type:
    if not isinstance(base, tensor) or not base.type.is_ptr():
        refuse(f"the base must be one pointer, not {in_kernel(base)}")
    extents = integers(block_shape)
    for name, part in parts.items():
        if len(_scalars(part)) != len(extents):
            refuse(f"block_shape has {len(extents)} axes, but {name} has {len(_scalars(part))}")
    return _types.block_type(base.dtype.element_ty, extents)


def _padding(option: str) -> float:
    if option not in ("", None, "zero", "nan"):
        refuse(f"padding_option is {option!r}; use 'zero' or 'nan'")
    return math.nan if option == "nan" else 0


@dataclasses.dataclass(frozen=True, eq=False)
class block_pointer:
    base: Tile
    extents: Scalars
    strides: Scalars
    offsets: Scalars
    block_type: _types.block_type

    @property
    def dtype(self) -> _types.pointer_type:
        return _types.pointer_type(self.block_type)

    type = dtype

    def advance(self, offsets: Any) -> "block_pointer":
        steps = _scalars(offsets)
        if len(steps) != len(self.offsets):
            refuse(f"the block pointer has {len(self.offsets)} axes, but is advanced along {len(steps)}")
        moved = (at if isinstance(step, int) and step == 0 else at + step for at, step in zip(self.offsets, steps))  # noqa: B905
        return dataclasses.replace(self, offsets=tuple(moved))

    def load(self, boundary_check: Any = (), padding_option: str = "") -> Tile:
        return native.load_box(self._box(boundary_check), _padding(padding_option))

    def store(self, value: Tile, boundary_check: Any = ()) -> None:
        native.store_box(self._box(boundary_check), value, "")

    def _box(self, boundary_check: Any) -> Any:
        checked = integers(() if boundary_check is None else boundary_check)
        return native.Box(self.base, self.extents, self.strides, self.offsets, self.block_type.shape, checked)


def make_block_ptr(base: Tile, shape: Any, strides: Any, offsets: Any, block_shape: Any, order: Any) -> block_pointer:
    # As in Triton, its tiles are the bytes that hold the bools.
    if isinstance(base, tensor) and base.dtype == _types.pointer_type(_types.int1):
        base = base.to(_types.pointer_type(_types.int8))
    tile = _tile_type(base, block_shape, shape=shape, strides=strides, offsets=offsets, order=order)
    return block_pointer(base, _scalars(shape), _scalars(strides), tuple(map(to_tensor, _scalars(offsets))), tile)


def _combining(operation: str) -> Callable[..., None]:
    def store(self: Any, offsets: Sequence[Tile], value: Tile) -> None:
        native.store_box(self._box(offsets), value, operation)

    return store


@dataclasses.dataclass(frozen=True, eq=False)
class tensor_descriptor:
    base: Tile
    shape: Scalars
    strides: Scalars
    block_type: _types.block_type
    padding: str

    @property
    def dtype(self) -> _types.dtype:
        return self.block_type.element_ty

    @property
    def block_shape(self) -> tuple[int, ...]:
        return self.block_type.shape

    def load(self, offsets: Sequence[Tile]) -> Tile:
        return native.load_box(self._box(offsets), _padding(self.padding))

    store = _combining("")
    atomic_add = _combining("add")
    atomic_min = _combining("min")
    atomic_max = _combining("max")
    atomic_and = _combining("and")
    atomic_or = _combining("or")
    atomic_xor = _combining("xor")

    def gather(self, rows: Tile, column: Tile) -> Tile:
        return native.load(*self._rows(rows, column), _padding(self.padding), "", "", False)

    def scatter(self, value: Tile, rows: Tile, column: Tile) -> None:
        pointers, inside = self._rows(rows, column)
        native.store(pointers, value, inside, "", "")

    def _box(self, offsets: Sequence[Tile]) -> Any:
        return native.Box(self.base, self.shape, self.strides, _scalars(offsets), self.block_shape, None)

    def _rows(self, rows: Tile, column: Tile) -> tuple[Tile, Tile]:
        if len(self.block_shape) != 2 or self.block_shape[0] != 1:
            refuse(f"gather and scatter need a descriptor whose block is one row, not {self.block_shape}")
        i, j = rows[:, None], column + native.arange(0, self.block_shape[1])[None, :]
        inside = (i >= 0) & (i < self.shape[0]) & (j >= 0) & (j < self.shape[1])
        return self.base + i.to(_types.int64) * self.strides[0] + j * self.strides[1], inside


def make_tensor_descriptor(
    base: Tile, shape: Any, strides: Any, block_shape: Any, padding_option: str = "zero"
) -> tensor_descriptor:
    tile = _tile_type(base, block_shape, shape=shape, strides=strides)
    extents = tuple(to_tensor(extent).to(_types.int32) for extent in _scalars(shape))
    steps = tuple(to_tensor(stride).to(_types.int64) for stride in _scalars(strides))
    return tensor_descriptor(base, extents, steps, tile, padding_option)


def load_tensor_descriptor(desc: tensor_descriptor, offsets: Sequence[Tile]) -> Tile:
    return desc.load(offsets)


def store_tensor_descriptor(desc: tensor_descriptor, offsets: Sequence[Tile], value: Tile) -> None:
    desc.store(offsets, value)


@dataclasses.dataclass(frozen=True, eq=False)
class array:
    """Annotates a parameter that takes a whole array, with its shape and strides.

    The array is cut into tiles of any one shape. An index counts tiles, and whatever lies past the edge is left out.
    """

    base: Tile
    shape: Scalars
    strides: Scalars

    @property
    def dtype(self) -> Any:
        return self.base.dtype.element_ty

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def load(self, index: Any, shape: Any, *, other: Tile = 0) -> Tile:
        return native.load_box(self._box(index, integers(shape)), other)

    def store(self, index: Any, tile: Tile) -> None:
        native.store_box(self._box(index, to_tensor(tile).shape), tile, "")

    def atomic_add(self, index: Any, tile: Tile) -> None:
        native.store_box(self._box(index, to_tensor(tile).shape), tile, "add")

    def _box(self, index: Any, shape: tuple[int, ...]) -> Any:
        return native.tile_at(self.base, self.shape, self.strides, _scalars(index), shape)
