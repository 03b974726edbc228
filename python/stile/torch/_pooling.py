"""Pooling and inference batch norm, which have no gradients."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

import stile
from stile.torch._images import Pair, memory_format, to_pair
from stile.torch._op import Op


def empty_image(op: str, x: Tensor, sides: Callable[[int], int]) -> Tensor:
    """In x's memory format. A side that is too short is left for the real op to explain."""
    if x.dim() != 4:
        raise stile.InvalidArgument(f"{op}: x has shape {tuple(x.shape)}; it must be (N, C, H, W)")
    shape = *x.shape[:2], max(sides(0), 0), max(sides(1), 0)
    return torch.empty(size=shape, dtype=x.dtype, device=x.device, memory_format=memory_format(x))


def pooled(op: str, x: Tensor, size: Any, stride: Any, padding: Any, ceil_mode: bool, dilation: Any = (1, 1)) -> Tensor:
    def side(i: int) -> Any:
        step, room = max(stride[i], 1), x.shape[2 + i] + 2 * padding[i] - dilation[i] * (size[i] - 1) - 1
        last = (room + step - 1) // step if ceil_mode else room // step
        return last if ceil_mode and last * step >= x.shape[2 + i] + padding[i] else last + 1

    return empty_image(op, x, side)


def run_max(x: Tensor, size: Any, stride: Any, padding: Any, ceil_mode: bool, dilation: Any) -> Tensor:
    out = pooled("max_pool2d", x, size, stride, padding, ceil_mode, dilation)
    return stile.max_pool2d(x, size, stride=stride, padding=padding, dilation=dilation, ceil_mode=ceil_mode, out=out)


def run_avg(x: Tensor, size: Any, stride: Any, padding: Any, ceil_mode: bool, include: bool) -> Tensor:
    out = pooled("avg_pool2d", x, size, stride, padding, ceil_mode)
    return stile.avg_pool2d(
        x, size, stride=stride, padding=padding, ceil_mode=ceil_mode, count_include_pad=include, out=out
    )


def fake_adaptive(x: Tensor, size: Any) -> Tensor:
    return empty_image("adaptive_avg_pool2d", x, lambda i: size[i])


def fake_batch_norm(x: Tensor, *_: Any) -> Tensor:
    return torch.empty_like(x, memory_format=memory_format(x) if x.dim() == 4 else torch.preserve_format)


def run_batch_norm(x: Tensor, mean: Tensor, var: Tensor, w: Any, bias: Any, *rest: Any) -> Tensor:
    residual, eps, activation, first = rest
    out = fake_batch_norm(x)
    return stile.batch_norm(
        x, mean, var, w, bias, eps=eps, activation=activation, residual=residual, residual_first=first, out=out
    )


WINDOW = "Tensor x, int[2] kernel_size, int[2] stride, int[2] padding, bool ceil_mode"
max_op = Op(f"max_pool2d({WINDOW}, int[2] dilation) -> Tensor", run_max, lambda *given: pooled("max_pool2d", *given))
avg_op = Op(
    f"avg_pool2d({WINDOW}, bool count_include_pad) -> Tensor", run_avg, lambda *given: pooled("avg_pool2d", *given[:-1])
)
adaptive_op = Op(
    "adaptive_avg_pool2d(Tensor x, SymInt[2] output_size) -> Tensor",
    lambda x, size: stile.adaptive_avg_pool2d(x, size, out=fake_adaptive(x, size)),
    fake_adaptive,
)
batch_norm_op = Op(
    "batch_norm(Tensor x, Tensor mean, Tensor var, Tensor? w=None, Tensor? bias=None, Tensor? residual=None, "
    "float eps=1e-05, str? activation=None, bool residual_first=False) -> Tensor",
    run_batch_norm,
    fake_batch_norm,
)


def to_window(op: str, size: Pair, stride: Pair | None, padding: Pair) -> tuple[Pair, ...]:
    step = size if stride is None else stride
    return to_pair(op, "kernel_size", size), to_pair(op, "stride", step), to_pair(op, "padding", padding)


def max_pool2d(
    x: Tensor,
    kernel_size: Pair,
    *,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    ceil_mode: bool = False,
) -> Tensor:
    """As `stile.max_pool2d`. It has no gradient."""
    window = to_window("max_pool2d", kernel_size, stride, padding)
    return max_op(x, *window, ceil_mode, to_pair("max_pool2d", "dilation", dilation))


def avg_pool2d(
    x: Tensor,
    kernel_size: Pair,
    *,
    stride: Pair | None = None,
    padding: Pair = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """As `stile.avg_pool2d`. It has no gradient."""
    return avg_op(x, *to_window("avg_pool2d", kernel_size, stride, padding), ceil_mode, count_include_pad)


def adaptive_avg_pool2d(x: Tensor, output_size: Pair) -> Tensor:
    """As `stile.adaptive_avg_pool2d`. It has no gradient."""
    return adaptive_op(x, to_pair("adaptive_avg_pool2d", "output_size", output_size))


def batch_norm(
    x: Tensor,
    mean: Tensor,
    var: Tensor,
    w: Tensor | None = None,
    bias: Tensor | None = None,
    *,
    eps: float = 1e-5,
    activation: str | None = None,
    residual: Tensor | None = None,
    residual_first: bool = False,
) -> Tensor:
    """As `stile.batch_norm`. It has no gradients."""
    return batch_norm_op(x, mean, var, w, bias, residual, eps, activation, residual_first)
