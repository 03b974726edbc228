"""Descriptors of which each access sees only a run of rows, such as one sequence of a packed batch."""

import dataclasses
from collections.abc import Sequence
from typing import Any

from stile.tile._arrays import tensor_descriptor
from stile.tile._tensor import Tile, to_tensor
from stile.tile._types import int32
from stile.tile.tools.tensor_descriptor import TensorDescriptor


def create_ragged_descriptor(T: Any, block_shape: Sequence[int], ragged_dim: int = 0) -> TensorDescriptor:
    return TensorDescriptor.from_tensor(T, block_shape)


def _rows(whole: tensor_descriptor, first: Tile, count: Tile, axis: int) -> tensor_descriptor:
    shape = list(whole.shape)
    shape[axis] = to_tensor(count).to(int32)
    return dataclasses.replace(whole, base=whole.base + first * whole.strides[axis], shape=tuple(shape))


def load_ragged(TMA: Any, batch_offset: Tile, batch_size: Tile, coords: Any, ragged_dim: int = 0) -> Tile:
    return _rows(TMA, batch_offset, batch_size, ragged_dim).load(coords)


def store_ragged(TMA: Any, batch_offset: Tile, batch_size: Tile, coords: Any, data: Tile, ragged_dim: int = 0) -> None:
    _rows(TMA, batch_offset, batch_size, ragged_dim).store(coords, data.reshape(TMA.block_shape))


def atomic_add_ragged(
    TMA: Any, batch_offset: Tile, batch_size: Tile, coords: Any, data: Tile, ragged_dim: int = 0
) -> None:
    _rows(TMA, batch_offset, batch_size, ragged_dim).atomic_add(coords, data.reshape(TMA.block_shape))
