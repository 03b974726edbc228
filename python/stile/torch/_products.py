"""matmul and linear."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

import stile
from stile.torch._activations import ACTIVATIONS
from stile.torch._op import Op, autocast, wants_gradient


def product_dtype(a: Tensor, out_dtype: torch.dtype | None) -> torch.dtype:
    return out_dtype or (torch.int32 if a.dtype == torch.int8 else a.dtype)


def allows_tf32(a: Tensor) -> bool:
    return bool(a.dtype == torch.float32 and a.is_cuda and torch.backends.cuda.matmul.fp32_precision == "tf32")


def is_column_major(x: Tensor) -> bool:
    strides = x.stride()
    return len(strides) > 1 and bool(strides[-1] != 1 and strides[-2] == 1)


def is_sharded(x: Tensor, axes: Iterable[int]) -> bool:
    return any(placement.is_shard(axis) for placement in getattr(x, "placements", ()) for axis in axes)


def save_factors(ctx: Any, a: Tensor, b: Tensor, *others: Tensor | None) -> None:
    """Each factor is kept only for the other's gradient, so a frozen layer does not hold its input."""
    needs = ctx.needs_input_grad
    ctx.save_for_backward(a if needs[1] else None, b if needs[0] else None, *others)
    ctx.dtype = a.dtype


def factor_gradient(x: Tensor, y: Tensor, shape: Any, column_major: bool, alpha: float, tf32: bool) -> Tensor:
    """alpha * (x @ y), summed over the batches that `shape` was broadcast along, and rounded once."""
    if column_major:
        # Autograd would copy a gradient that is not laid out as its parameter is.
        return factor_gradient(y.mT, x.mT, (*shape[:-2], shape[-1], shape[-2]), False, alpha, tf32).mT
    inner = range(1, x.dim() - 1)  # a DTensor cannot merge these axes into the first while they are sharded
    if len(shape) == 2 and x.dim() > 2 and not (is_sharded(x.mT, inner) or is_sharded(y, inner)):
        # The batches join the contraction, so no product is stored for each.
        x, y = x.mT.flatten(0, -2).mT, y.flatten(0, -2)
    elif x.dim() > 2 and torch.broadcast_shapes(x.shape[:-2], y.shape[:-2]) != shape[:-2]:
        return matmul_op(x, y, None, alpha, 0.0, torch.float32, tf32).sum_to_size(shape).to(x.dtype)
    return matmul_op(x, y, None, alpha, 0.0, None, tf32)


def run_matmul(a: Tensor, b: Tensor, c: Tensor | None, alpha: float, beta: float, out_dtype: Any, tf32: bool) -> Tensor:
    return stile.matmul(a, b, c=c, alpha=alpha, beta=beta, out_dtype=out_dtype, tf32=tf32 or allows_tf32(a))


def fake_matmul(a: Tensor, b: Tensor, c: Any, alpha: float, beta: float, out_dtype: Any, tf32: bool) -> Tensor:
    batches = torch.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    columns = b.shape[-1:] if b.dim() > 1 else ()
    return a.new_empty((*batches, *a.shape[-2:-1], *columns), dtype=product_dtype(a, out_dtype))


def save_matmul(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    a, b, c, ctx.alpha, ctx.beta, _, ctx.tf32 = inputs
    save_factors(ctx, a, b)
    ctx.shapes, ctx.column_major = (a.shape, b.shape), (is_column_major(a), is_column_major(b))
    ctx.c_shape = None if c is None else c.shape


def matmul_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    a, b = ctx.saved_tensors
    a_shape, b_shape = ctx.shapes
    grad_a = grad_b = grad_c = None
    if ctx.c_shape is not None and ctx.needs_input_grad[2]:
        grad_c = ctx.beta * grad.sum_to_size(ctx.c_shape)

    # A vector gets back the axis that the product dropped.
    left, right, grad = a_shape, b_shape, grad.to(ctx.dtype)
    if len(b_shape) == 1:
        right, grad = (*b_shape, 1), grad.unsqueeze(-1)
    if len(a_shape) == 1:
        left, grad = (1, *a_shape), grad.unsqueeze(-2)
    if b is not None:
        grad_a = factor_gradient(grad, b.view(right).mT, left, ctx.column_major[0], ctx.alpha, ctx.tf32).view(a_shape)
    if a is not None:
        grad_b = factor_gradient(a.view(left).mT, grad, right, ctx.column_major[1], ctx.alpha, ctx.tf32).view(b_shape)
    return grad_a, grad_b, grad_c


matmul_op = Op(
    "matmul(Tensor a, Tensor b, Tensor? c=None, float alpha=1., float beta=0., ScalarType? out_dtype=None, "
    "bool tf32=False) -> Tensor",
    run_matmul,
    fake_matmul,
)
matmul_op.set_gradient(save_matmul, matmul_backward)


def matmul(
    a: Tensor,
    b: Tensor,
    *,
    c: Tensor | None = None,
    alpha: float = 1,
    beta: float = 0,
    tf32: bool = False,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """alpha * (a @ b) + beta * c, as `stile.matmul`, with gradients for a, b and c."""
    return matmul_op(*autocast(a, b), c, float(alpha), float(beta), out_dtype, tf32)


def run_linear(x: Tensor, w: Tensor, bias: Any, residual: Any, activation: Any, out_dtype: Any, tf32: bool) -> Tensor:
    tf32 = tf32 or allows_tf32(x)
    return stile.linear(x, w, bias, activation=activation, residual=residual, out_dtype=out_dtype, tf32=tf32)


def fake_linear(x: Tensor, w: Tensor, bias: Any, residual: Any, activation: Any, out_dtype: Any, tf32: bool) -> Tensor:
    columns = w.shape[0] // 2 if activation == "swiglu" else w.shape[0]
    return x.new_empty((*x.shape[:-1], columns), dtype=product_dtype(x, out_dtype))


def save_linear(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, w, bias, residual, ctx.activation, _, ctx.tf32 = inputs
    save_factors(ctx, x, w, *((x, w, bias) if ctx.activation in ACTIVATIONS else ()))
    ctx.column_major = is_column_major(w)
    ctx.residual_shape = None if residual is None else residual.shape


def linear_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    x, w, *activated = ctx.saved_tensors
    grad_x = grad_w = grad_bias = grad_residual = None
    if any(ctx.needs_input_grad[3:4]):
        grad_residual = grad.sum_to_size(ctx.residual_shape)
    if activated:
        grad = ACTIVATIONS[ctx.activation].backward(grad, linear_op(*activated, None, None, grad.dtype, ctx.tf32))
    if any(ctx.needs_input_grad[2:3]):
        grad_bias = grad.sum_to_size(grad.shape[-1])

    grad = grad.to(ctx.dtype)
    if w is not None:
        grad_x = matmul_op(grad, w, None, 1.0, 0.0, None, ctx.tf32)
    if x is not None:
        if x.dim() == 1:
            grad, x = grad.unsqueeze(0), x.unsqueeze(0)
        grad_w = factor_gradient(grad.mT, x, (grad.shape[-1], x.shape[-1]), ctx.column_major, 1.0, ctx.tf32)
    return grad_x, grad_w, grad_bias, grad_residual


linear_op = Op(
    "linear(Tensor x, Tensor w, Tensor? bias=None, Tensor? residual=None, str? activation=None, "
    "ScalarType? out_dtype=None, bool tf32=False) -> Tensor",
    run_linear,
    fake_linear,
)
linear_op.set_gradient(save_linear, linear_backward)


def linear(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    activation: str | None = None,
    residual: Tensor | None = None,
    tf32: bool = False,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """activation(x @ w.T + bias) + residual, as `stile.linear`, with gradients for all four."""
    x, w = autocast(x, w)
    if activation not in ACTIVATIONS or not wants_gradient(x, w, bias):
        return linear_op(x, w, bias, residual, activation, out_dtype, tf32)
    # The gradient needs the value before the activation, which the fused op would have to multiply out again.
    out = ACTIVATIONS[activation].forward(linear_op(x, w, bias, None, None, out_dtype, tf32))
    return out if residual is None else (out + residual.expand_as(out)).to(out.dtype)
