"""PyTorch's convolution layers."""

from torch import Tensor, nn
from torch.nn import functional

from stile.torch._conv import conv2d
from stile.torch._images import is_channels_last
from stile.torch._layer import Layer, is_served

GRADIENTS = "PyTorch computes its gradients"


def convolve(layer: nn.Module, x: Tensor, w: Tensor) -> Tensor:
    padding = layer.padding
    if layer.padding_mode != "zeros" or isinstance(padding, str):
        sides = layer._reversed_padding_repeated_twice
        padding = sides[::-2]
        if layer.padding_mode != "zeros" or sides[::2] != sides[1::2]:
            mode = "constant" if layer.padding_mode == "zeros" else layer.padding_mode
            x, padding = functional.pad(x, sides, mode), [0] * len(padding)
    is_row = x.dim() == 3
    if is_row:
        x, w, padding = x.unsqueeze(2), w.unsqueeze(2), (0, *padding)
    out = conv2d(x, w, layer.bias, stride=layer.stride, padding=padding, dilation=layer.dilation, groups=layer.groups)
    return out.squeeze(2).contiguous() if is_row else out


class Conv2d(Layer):
    op, stock = "conv2d", nn.Conv2d

    def note(self) -> str:
        if is_channels_last(self.weight):
            return GRADIENTS
        return f"{GRADIENTS}, and it is faster after to(memory_format=torch.channels_last)"

    def forward(self, input: Tensor) -> Tensor:
        if is_served(input):
            w = self.weight
            if input.dim() == w.dim():
                return convolve(self, input, w)
            if input.dim() == w.dim() - 1:
                return convolve(self, input.unsqueeze(0), w).squeeze(0)
        return super().forward(input)


class Conv1d(Conv2d):
    """An image of one row."""

    stock = nn.Conv1d

    def note(self) -> str:
        return GRADIENTS
