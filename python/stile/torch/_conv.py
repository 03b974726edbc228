"""conv2d. Stile has only its forward kernel, so the gradients come from PyTorch's."""

from typing import Any

import torch
from torch import Tensor

import stile
from stile.torch._activations import ACTIVATIONS
from stile.torch._images import Pair, memory_format, to_pair
from stile.torch._op import Op, autocast


def empty_result(x: Tensor, w: Tensor, stride: Any, padding: Any, dilation: Any, out_dtype: Any) -> Tensor | None:
    """None where the real op will explain what is wrong."""
    image, taps = x.shape, w.shape
    if len(image) != 4 or len(taps) != 4 or stride[0] < 1 or stride[1] < 1:
        return None
    rows = (image[2] + 2 * padding[0] - dilation[0] * (taps[2] - 1) - 1) // stride[0] + 1
    columns = (image[3] + 2 * padding[1] - dilation[1] * (taps[3] - 1) - 1) // stride[1] + 1
    if rows < 1 or columns < 1:
        return None
    shape = image[0], taps[0], rows, columns
    return torch.empty(size=shape, dtype=out_dtype or x.dtype, device=x.device, memory_format=memory_format(x, w))


def run(x: Tensor, w: Tensor, bias: Any, residual: Any, *options: Any) -> Tensor:
    stride, padding, dilation, groups, activation, residual_first, out_dtype = options
    return stile.conv2d(
        x,
        w,
        bias,
        stride=stride,
        padding=padding,
        dilation=dilation,
        groups=groups,
        activation=activation,
        residual=residual,
        residual_first=residual_first,
        out=empty_result(x, w, stride, padding, dilation, out_dtype),
    )


def fake(x: Tensor, w: Tensor, bias: Any, residual: Any, *options: Any) -> Tensor:
    stride, padding, dilation, *_, out_dtype = options
    out = empty_result(x, w, stride, padding, dilation, out_dtype)
    if out is None:
        raise stile.InvalidArgument(f"conv2d: x of shape {tuple(x.shape)} and w of {tuple(w.shape)} give no result")
    return out


def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, w, bias, residual, *ctx.geometry, ctx.activation, ctx.residual_first, _ = inputs
    inner_terms = (bias, residual if ctx.residual_first else None) if ctx.activation in ACTIVATIONS else ()
    ctx.save_for_backward(x, w, *inner_terms)
    ctx.residual_shape = None if residual is None else residual.shape


def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, w, *inner_terms = ctx.saved_tensors
    inner, needs = grad, ctx.needs_input_grad
    if inner_terms:
        before = conv2d_op(x, w, *inner_terms, *ctx.geometry, None, False, grad.dtype)
        inner = ACTIVATIONS[ctx.activation].backward(grad, before)
    *steps, groups = ctx.geometry
    grad_x, grad_w, _ = torch.ops.aten.convolution_backward(
        inner.to(x.dtype), x, w, None, *steps, False, [0, 0], groups, [needs[0], needs[1], False]
    )
    grad_bias = inner.sum((0, 2, 3)) if any(needs[2:3]) else None
    grad_residual = None
    if ctx.residual_shape is not None:
        grad_residual = (inner if ctx.residual_first else grad).sum_to_size(ctx.residual_shape)
    return grad_x, grad_w, grad_bias, grad_residual


conv2d_op = Op(
    "conv2d(Tensor x, Tensor w, Tensor? bias=None, Tensor? residual=None, int[2] stride=1, int[2] padding=0, "
    "int[2] dilation=1, int groups=1, str? activation=None, bool residual_first=False, ScalarType? out_dtype=None)"
    " -> Tensor",
    run,
    fake,
)
conv2d_op.set_gradient(save, backward)


def conv2d(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    stride: Pair = 1,
    padding: Pair = 0,
    dilation: Pair = 1,
    groups: int = 1,
    activation: str | None = None,
    residual: Tensor | None = None,
    residual_first: bool = False,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """As `stile.conv2d`. Its gradients are computed by PyTorch's kernels."""
    steps = to_pair("conv2d", "stride", stride), to_pair("conv2d", "padding", padding)
    geometry = *steps, to_pair("conv2d", "dilation", dilation), groups
    return conv2d_op(*autocast(x, w), bias, residual, *geometry, activation, residual_first, out_dtype)
