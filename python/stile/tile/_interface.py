"""What a kernel has in common with the decorators that wrap it, libraries' own among them."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")


@dataclasses.dataclass
class MockTensor:
    """Stands for an aligned array of this type in `kernel.warmup`."""

    dtype: Any
    shape: Sequence[int] = (1,)

    @staticmethod
    def wrap_dtype(argument: Any) -> Any:
        kind = type(argument)
        return MockTensor(argument) if (kind.__module__, kind.__name__) == ("torch", "dtype") else argument

    @staticmethod
    def data_ptr() -> int:
        return 0


class KernelInterface(Generic[Result]):
    """A subclass has `run`, which is given the grid, and whether only to compile."""

    run: Callable[..., Any]

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return functools.partial(self.run, grid=grid, warmup=False)

    def warmup(self, /, *args: Any, grid: Any = None, **kwargs: Any) -> Any:
        """Compiles the kernel, and launches nothing. A PyTorch type stands for an array."""
        return self.run(*map(MockTensor.wrap_dtype, args), grid=grid, warmup=True, **kwargs)
