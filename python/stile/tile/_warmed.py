"""What a launch or `kernel.warmup` gives: a kernel's resources, by which host code sizes its grid."""

import functools
import re
import types
from collections.abc import Callable
from typing import Any

from stile._core import KernelResources, assemble
from stile._core.tile import Compiled
from stile._frameworks import framework_of


def _holds_array(value: Any) -> bool:
    if isinstance(value, tuple | list):
        return any(map(_holds_array, value))
    return framework_of(type(value)) is not None or hasattr(value, "data_ptr")


class CompiledKernel:
    """`kernel[grid](...)` takes every argument in order, or all but the constexprs. It keeps its options."""

    def __init__(self, jit: Any, compiled: Compiled, given: dict[str, Any]) -> None:
        self.name: str = jit.fn.__name__
        self.asm = {"ptx": compiled.ptx}
        self.metadata = types.SimpleNamespace(
            name=self.name,
            shared=compiled.shared_bytes,
            num_warps=compiled.threads // 32,
            num_stages=3 if given.get("num_stages") is None else given["num_stages"],
            num_ctas=1,
        )
        self._jit = jit
        constant = {jit.arg_names[index] for index in jit.constexprs}
        # An array is passed at run time whatever its annotation, and must not be kept alive here.
        self._varying = [name for name in jit.arg_names if name not in constant or _holds_array(given.get(name))]
        self._fixed = {name: value for name, value in given.items() if name not in self._varying}

    @functools.cached_property
    def _resources(self) -> KernelResources:
        ptx = self.asm["ptx"]
        return assemble(ptx, re.findall(r"(?m)^\.target (\w+)", ptx)[0]).kernels[0]

    @property
    def n_regs(self) -> int:
        return self._resources.registers

    @property
    def n_spills(self) -> int:
        """As in Triton, the words of local memory that a thread uses."""
        return self._resources.stack_bytes // 4

    def _init_handles(self) -> None:
        """Triton needs it before `n_regs` is read."""

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def launch(*args: Any) -> None:
            names = self._varying if len(args) == len(self._varying) else self._jit.arg_names
            if len(args) != len(names):
                raise TypeError(f"{self.name}() takes ({', '.join(names)}), but got {len(args)} arguments")
            self._jit[grid](**self._fixed | dict(zip(names, args, strict=True)))

        return launch
