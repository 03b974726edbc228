"""What DLPack leaves to each array library: its current stream, and how to make a result of its kind.

The extension asks `framework_of` once for each array type, and imports no library that the caller has not.
"""

import math
import sys
from typing import Any

import ml_dtypes  # noqa: F401  (gives NumPy the names "bfloat16" and "float8_e4m3fn")
import numpy as np

from stile._core import Buffer, InvalidArgument, TensorView
from stile._messages import shown

Shape = tuple[int, ...]


def dtype_name(dtype: Any) -> str:
    """The name of a NumPy, PyTorch or JAX element type."""
    if isinstance(dtype, str):
        return dtype
    if type(dtype).__module__ == "torch":
        return str(dtype).removeprefix("torch.")
    try:
        return str(np.dtype(dtype).name)
    except (TypeError, ValueError):
        return shown(dtype)


class Framework:
    """Any library with `__dlpack__`, such as JAX."""

    def objection(self, array: Any, written: bool) -> str | None:
        """Why `array` cannot be used as it is, as the rest of a sentence that starts with its name."""
        return None

    def current_stream(self, ordinal: int) -> int | None:
        """With None the library hides its streams, so a call waits for its work before it returns."""
        return None

    def export(self, array: Any, stream: int | None) -> Any:
        """A DLPack capsule, once `stream` has been ordered after the work that makes `array`."""
        try:
            return array.__dlpack__(stream=stream, max_version=(1, 1))
        except TypeError:
            return array.__dlpack__(stream=stream)

    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        if not hasattr(like, "__array_namespace__"):
            raise InvalidArgument(f"cannot make a result of type {type(like).__name__}; pass one as out")
        library = like.__array_namespace__()
        return library.empty(shape, dtype=getattr(library, dtype), device=like.device)

    def mark_written(self, array: Any) -> None:
        pass


class Jax(Framework):
    def objection(self, array: Any, written: bool) -> str | None:
        if isinstance(array, sys.modules["jax"].core.Tracer):
            return "is being traced by JAX, and so has no memory; call the op outside jit, grad and vmap"
        if array.is_deleted():
            return "has been deleted, or donated to a JAX function; pass a live array"
        return "is a JAX array, which must not change; use the returned array" if written else None


class CuPy(Framework):
    def __init__(self) -> None:
        self.cupy = sys.modules["cupy"]

    def current_stream(self, ordinal: int) -> int:
        return int(self.cupy.cuda.get_current_stream(ordinal).ptr)

    # CuPy orders `stream` after the current stream of the current card, whichever card the array is on.
    def export(self, array: Any, stream: int | None) -> Any:
        with array.device:
            return super().export(array, stream)

    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        with like.device:
            return self.cupy.empty(shape, np.dtype(dtype))


class Torch(Framework):
    def __init__(self) -> None:
        self.torch = sys.modules["torch"]
        self.is_negated = self.torch.Tensor.is_neg  # apart from `objection`, which a tile kernel's launch skips

    def objection(self, array: Any, written: bool) -> str | None:
        if array.requires_grad and self.torch.is_grad_enabled():
            return "requires a gradient, which this call would lose; use stile.torch, detach() or torch.no_grad()"
        return None

    def current_stream(self, ordinal: int) -> int:
        return int(self.torch.cuda.current_stream(ordinal).cuda_stream)

    def export(self, array: Any, stream: int | None) -> Any:
        return super().export(array.detach(), stream)

    # DLPack's allocator would give a tensor that cannot be resized, and that record_stream ignores.
    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        return like.new_empty(size=shape, dtype=getattr(self.torch, dtype))  # a keyword is parsed faster

    def mark_written(self, array: Any) -> None:
        self.torch.autograd.graph.increment_version((array,))  # which passes over inference tensors


class NumPy(Framework):
    """Read through its own attributes, since its DLPack export refuses bfloat16."""

    @staticmethod
    def _is_plain(array: Any) -> bool:
        offsets = (array.ctypes.data, *array.strides)
        return bool(array.dtype.isnative) and all(offset % max(array.itemsize, 1) == 0 for offset in offsets)

    def objection(self, array: Any, written: bool) -> str | None:
        if isinstance(array, np.ma.MaskedArray):
            return "is a masked array, whose mask would be ignored; pass its filled()"
        if written and not self._is_plain(array):
            return "is byte-swapped or not aligned to its elements; pass an array from numpy.empty"
        return None

    def describe(self, array: Any) -> tuple[Any, int, str, Shape, Shape, bool]:
        """The array to keep alive, its address, type, shape and strides, and whether it may be written."""
        if not self._is_plain(array):
            array = array.astype(array.dtype.newbyteorder("="))
        strides = tuple(stride // max(array.itemsize, 1) for stride in array.strides)
        return array, array.ctypes.data, array.dtype.name, array.shape, strides, array.flags.writeable

    # Aligned as on a card. NumPy's own alignment varies from call to call, and the choice of kernel would follow it.
    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        memory = np.empty(math.prod(shape) * np.dtype(dtype).itemsize + 256, np.uint8)
        return np.ndarray(shape, dtype, memory, -memory.ctypes.data % 256)


class Buffers(Framework):
    """Stile's own views of a Buffer."""

    def current_stream(self, ordinal: int) -> int:
        return 0

    def empty(self, like: Any, shape: Shape, dtype: str) -> Any:
        return Buffer(like.buffer.device, math.prod(shape) * np.dtype(dtype).itemsize).view(dtype, shape)


def framework_of(kind: type) -> Framework | None:
    if issubclass(kind, np.ndarray):
        return NumPy()
    if kind is TensorView:
        return Buffers()
    known: dict[str, type[Framework]] = {"torch": Torch, "cupy": CuPy, "jax": Jax, "jaxlib": Jax}
    packages = (base.__module__.partition(".")[0] for base in kind.__mro__)
    adapter = next((known[package] for package in packages if package in known), Framework)
    is_tracer = adapter is Jax and issubclass(kind, sys.modules["jax"].core.Tracer)
    return adapter() if hasattr(kind, "__dlpack__") or is_tracer else None
