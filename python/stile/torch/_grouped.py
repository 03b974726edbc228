"""The products of a mixture of experts."""

from typing import Any

import torch
from torch import Tensor

import stile
from stile.torch._op import Op, autocast
from stile.torch._products import is_column_major, product_dtype, save_factors


def run(a: Tensor, b: Tensor, ends: Tensor, scale_a: Any, scale_b: Any, out_dtype: Any) -> Tensor:
    return stile.grouped_matmul(a, b, ends, scale_a=scale_a, scale_b=scale_b, out_dtype=out_dtype)


def fake(a: Tensor, b: Tensor, ends: Tensor, scale_a: Any, scale_b: Any, out_dtype: Any) -> Tensor:
    groups = ends.shape if b.dim() == 2 else ()
    dtype = product_dtype(a, out_dtype) if scale_a is None else out_dtype or torch.bfloat16
    return a.new_empty((*groups, a.shape[0], b.shape[-1]), dtype=dtype)


def save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, ends, scale_a, *_ = inputs
    save_factors(ctx, a, b, ends)
    ctx.scaled, ctx.over_rows, ctx.column_major = scale_a is not None, b.dim() == 3, is_column_major(b)


def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    if ctx.scaled:
        raise stile.InvalidArgument("grouped_matmul has no gradient with scales; detach() its inputs")
    a, b, ends = ctx.saved_tensors
    grad, grad_a, grad_b = grad.to(ctx.dtype), None, None

    def product(x: Tensor, y: Tensor) -> Tensor:
        return grouped_op(x, y, ends, None, None, None)

    if b is not None:
        grad_a = product(grad, b.mT) if ctx.over_rows else product(b, grad.mT).mT
    if a is not None:
        grad_b = product(grad.mT, a).mT if ctx.over_rows and ctx.column_major else product(a.mT, grad)
    return grad_a, grad_b


grouped_op = Op(
    "grouped_matmul(Tensor a, Tensor b, Tensor ends, Tensor? scale_a=None, Tensor? scale_b=None, "
    "ScalarType? out_dtype=None) -> Tensor",
    run,
    fake,
)
grouped_op.set_gradient(save, backward)


def grouped_matmul(
    a: Tensor,
    b: Tensor,
    ends: Tensor,
    *,
    scale_a: Tensor | None = None,
    scale_b: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """As `stile.grouped_matmul`, with gradients for a and b unless there are scales."""
    return grouped_op(*autocast(a, b), ends, scale_a, scale_b, out_dtype)
