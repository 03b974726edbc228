"""How a module comes to run on Stile: its class becomes a subclass with another `forward`, and nothing else changes."""

import functools
from typing import Any, ClassVar

import torch
from torch import nn
from torch.nn.utils import parametrize

from stile.torch._op import FLOATS, PLAIN_TENSORS, is_transformed


class Layer(nn.Module):
    """What goes in front of a module's own class. `super().forward` is still the stock one."""

    op: ClassVar[str]  # for the report
    stock: ClassVar[Any]  # the class whose `forward` this stands in for
    original: ClassVar[type]  # the module's class before, which is `stock` or a subclass of it

    @classmethod
    def matches(cls, module: nn.Module) -> bool:
        return isinstance(module, cls.stock)

    @classmethod
    def objection(cls, module: nn.Module) -> str | None:
        """Why a module that matches must be left."""
        for method in ("forward", "_conv_forward"):
            if getattr(type(module), method, None) is not getattr(cls.stock, method, None):
                return f"{type(module).__name__} has a {method} of its own"
        return common_objection(module)

    @classmethod
    def adopt(cls, module: nn.Module) -> None:
        module.__class__ = patched_class(cls, type(module))  # type: ignore[arg-type]

    def release(self) -> None:
        self.__class__ = self.original

    def note(self) -> str | None:
        """What a user should know of this layer, such as which of its calls PyTorch still serves."""
        return None

    def _get_name(self) -> str:
        return f"stile.{type(self).__name__}"

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        return new_module, type(self).__bases__, self.__getstate__()


def common_objection(module: nn.Module) -> str | None:
    if "forward" in vars(module):
        return "something else has replaced its forward; patch first"
    if parametrize.is_parametrized(module):
        return "it is parametrised; patch first"
    for name in [*vars(Layer), *Layer.__annotations__]:
        if not name.startswith("_") and hasattr(module, name):
            return f"it has an attribute named {name}, which Stile's class would hide"
    for name, parameter in module.named_parameters(recurse=False):
        if nn.parameter.is_lazy(parameter):
            return "it is lazy; run the model once first"
        if type(parameter) not in PLAIN_TENSORS and type(parameter).__name__ != "DTensor":
            return f"its {name} is a {type(parameter).__name__}"
        if parameter.dtype not in FLOATS:
            return f"its {name} is {parameter.dtype}"
        if parameter.layout != torch.strided:
            return f"its {name} is {parameter.layout}"
    return None


def is_served(x: Any) -> bool:
    """Whether Stile takes such an input."""
    if not isinstance(x, torch.Tensor) or is_transformed():
        return False
    return x.dtype in FLOATS and x.layout == torch.strided and not x.is_nested


# The names stay, since libraries choose by them which modules to wrap, split, initialise or trace into.
@functools.cache
def patched_class(layer: Any, original: Any) -> Any:
    return type(original.__name__, (layer, original), {"original": original, "__module__": original.__module__})


def new_module(layer: Any, original: Any) -> Any:
    """Pickles name this function and the layer's class, so neither may move."""
    return object.__new__(patched_class(layer, original))
