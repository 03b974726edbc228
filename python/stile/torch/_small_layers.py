"""PyTorch's pooling, batch norm and embedding layers."""

import torch
from torch import Tensor, nn

from stile.torch._layer import Layer, is_served
from stile.torch._lookup import embedding
from stile.torch._op import FLOATS, PLAIN_TENSORS, wants_gradient
from stile.torch._pooling import adaptive_avg_pool2d, avg_pool2d, batch_norm, max_pool2d


def is_for_inference(x: Tensor, *parameters: Tensor | None) -> bool:
    return is_served(x) and x.dim() == 4 and not wants_gradient(x, *parameters)


class Pool(Layer):
    def note(self) -> str:
        return "PyTorch serves calls that want a gradient"


class MaxPool2d(Pool):
    op, stock = "max_pool2d", nn.MaxPool2d

    @classmethod
    def objection(cls, module: nn.Module) -> str | None:
        return "it returns indices" if module.return_indices else super().objection(module)

    def forward(self, input: Tensor) -> Tensor:
        if not is_for_inference(input) or self.return_indices:
            return super().forward(input)
        options = {"padding": self.padding, "dilation": self.dilation, "ceil_mode": self.ceil_mode}
        return max_pool2d(input, self.kernel_size, stride=self.stride or None, **options)


class AvgPool2d(Pool):
    op, stock = "avg_pool2d", nn.AvgPool2d

    @classmethod
    def objection(cls, module: nn.Module) -> str | None:
        return "it has a divisor_override" if module.divisor_override else super().objection(module)

    def forward(self, input: Tensor) -> Tensor:
        if not is_for_inference(input) or self.divisor_override:
            return super().forward(input)
        options = {"padding": self.padding, "ceil_mode": self.ceil_mode, "count_include_pad": self.count_include_pad}
        return avg_pool2d(input, self.kernel_size, stride=self.stride or None, **options)


class AdaptiveAvgPool2d(Pool):
    op, stock = "adaptive_avg_pool2d", nn.AdaptiveAvgPool2d

    def forward(self, input: Tensor) -> Tensor:
        if not is_for_inference(input):
            return super().forward(input)
        size = self.output_size if isinstance(self.output_size, (tuple, list)) else [self.output_size] * 2
        return adaptive_avg_pool2d(input, [input.shape[2 + i] if side is None else side for i, side in enumerate(size)])


class BatchNorm2d(Layer):
    op, stock = "batch_norm", nn.BatchNorm2d

    @classmethod
    def objection(cls, module: nn.Module) -> str | None:
        return "it keeps no running statistics" if module.running_mean is None else super().objection(module)

    def note(self) -> str:
        return "PyTorch serves training, and calls that want a gradient"

    def forward(self, input: Tensor) -> Tensor:
        vectors = self.running_mean, self.running_var, self.weight, self.bias
        if self.training or vectors[0] is None or not is_for_inference(input, *vectors):
            return super().forward(input)
        dtypes = {vector.dtype for vector in vectors if vector is not None}
        if len(dtypes) > 1 or dtypes.pop() not in FLOATS:
            return super().forward(input)
        return batch_norm(input, *vectors, eps=self.eps)


def unserved_option(embedding: nn.Module) -> str | None:
    return next((option for option in ("max_norm", "scale_grad_by_freq", "sparse") if getattr(embedding, option)), None)


class Embedding(Layer):
    op, stock = "embedding", nn.Embedding

    @classmethod
    def objection(cls, module: nn.Module) -> str | None:
        option = unserved_option(module)
        return f"it has {option} set" if option else super().objection(module)

    def note(self) -> str:
        return "an id out of range gives zeros, where PyTorch gives an error"

    def forward(self, input: Tensor) -> Tensor:
        is_plain = type(input) is Tensor and type(self.weight) in PLAIN_TENSORS
        is_ids = is_plain and not input.is_nested and input.dtype in (torch.int32, torch.int64)
        if not is_ids or not is_served(self.weight) or unserved_option(self):
            return super().forward(input)
        return embedding(self.weight, input, padding_id=self.padding_idx)
