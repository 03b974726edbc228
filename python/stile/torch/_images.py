"""What the ops on [N, C, H, W] share."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

import stile

Pair = int | Sequence[int]


def to_pair(op: str, name: str, value: Any) -> tuple[int, int]:
    if type(value) is tuple and len(value) == 2 and type(value[0]) is type(value[1]) is int:
        return value  # as layers hold it; the general check below costs as much as a launch
    sides = list(value) if isinstance(value, Sequence) else [value]
    if len(sides) not in (1, 2) or not all(isinstance(side, (int, Integral, torch.SymInt)) for side in sides):
        raise stile.InvalidArgument(f"{op}: {name} is {value!r}; pass an integer, or two for H and W")
    return sides[0], sides[-1]


def is_channels_last(x: Tensor) -> bool:
    """By PyTorch's rule, in which the strides of axes of extent 1 count too."""
    (_, channels, height, width), (image, channel, row, column) = x.shape, x.stride()
    return bool(0 < channel * channels <= column and column * width <= row and channel < row * height <= image)


def memory_format(x: Tensor, w: Tensor | None = None) -> torch.memory_format:
    """That of a result: channels-last if either operand is, as in PyTorch. Models rely on it when they call view()."""
    is_last = is_channels_last(x) or (w is not None and is_channels_last(w))
    return torch.channels_last if is_last else torch.contiguous_format
