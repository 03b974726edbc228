"""Attention for patched layers, which must also answer the calls that Stile's attention kernels do not take."""

import math

import torch
from torch import Tensor
from torch.nn import functional

from stile.torch._op import autocast_dtype, is_transformed, wants_gradient
from stile.torch._products import matmul
from stile.torch._rowwise import softmax

HALVES = (torch.bfloat16, torch.float16)


def limits(dtype: torch.dtype | None, head_dim: int | None, dropout: float) -> str | None:
    """For a layer's entry in the report: which of its calls `kernels_serve` is known to refuse."""
    calls = []
    if head_dim is not None and not fits(head_dim):
        return f"PyTorch attends, since the head dimension, {head_dim}, is not a multiple of 8 up to 256"
    if dtype == torch.float32:
        calls.append("in float32, outside autocast")
    if dropout:
        calls.append("in training, since it has dropout")
    return f"PyTorch attends {', and '.join(calls)}" if calls else None


def fits(head_dim: int) -> bool:
    return head_dim % 8 == 0 and head_dim <= 256


def kernels_serve(q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, dropout: float) -> bool:
    if dropout or not fits(q.shape[-1]) or v.shape[-1] != q.shape[-1] or autocast_dtype(q) not in HALVES:
        return False
    if is_transformed():
        return False
    if not torch.is_grad_enabled():
        return True
    untuned_backward = q.is_cuda and torch.cuda.get_device_capability(q.device) != (9, 0)
    return not wants_gradient(mask) and not (untuned_backward and wants_gradient(q, k, v))


def with_bias(mask: Tensor | None, bias: Tensor) -> Tensor:
    if mask is None:
        return bias
    return torch.where(mask, bias, -math.inf) if mask.dtype == torch.bool else mask + bias


def causal_mask(q: Tensor, k: Tensor) -> Tensor:
    queries, keys = q.shape[-2], k.shape[-2]
    return q.new_ones((queries, keys), dtype=torch.bool).tril(keys - queries)


def by_pytorch(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor | None, causal: bool, scale: float | None, dropout: float
) -> Tensor:
    """`causal` goes with no mask, and with as many queries as keys."""
    group = q.shape[1] // k.shape[1]
    # PyTorch's only kernel for masks or float32 in linear memory does not take grouped heads.
    if group > 1 and (mask is not None or autocast_dtype(q) not in HALVES):
        k, v, group = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1), 1
    return functional.scaled_dot_product_attention(
        q, k, v, attn_mask=mask, dropout_p=dropout, is_causal=causal, scale=scale, enable_gqa=bool(group > 1)
    )


def with_weights(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Tensor | None,
    scale: float | None,
    dropout: float,
    softcap: float | None = None,
    sinks: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """The result and its weights, by Stile's matmul and softmax."""
    group = q.shape[1] // k.shape[1]
    if group > 1:
        k, v = k.repeat_interleave(group, 1), v.repeat_interleave(group, 1)
    scores = matmul(q, k.mT, alpha=q.shape[-1] ** -0.5 if scale is None else scale, out_dtype=torch.float32)
    if softcap is not None:
        scores = softcap * torch.tanh(scores / softcap)
    # A finite floor keeps a padded query, which sees no key, from spreading NaNs through the next layer.
    scores = with_bias(mask, scores).clamp(min=torch.finfo(torch.float32).min / 2)
    if sinks is not None:
        scores = torch.cat([scores, sinks.view(-1, 1, 1).expand(*scores.shape[:-1], 1)], -1)
    weights = softmax(scores, out_dtype=autocast_dtype(v))[..., : k.shape[-2]]
    weights = functional.dropout(weights, dropout, training=dropout > 0)
    return matmul(weights, v), weights
