"""`@jit`: a Python function as a kernel."""

import functools
import inspect
import re
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from stile._core import CompileError, InvalidArgument
from stile._core import tile as _native
from stile.tile import _frontend
from stile.tile._arrays import array
from stile.tile._types import constexpr, dtype, pointer_type
from stile.tile._warmed import CompiledKernel

# Each option that a launch takes, with its attribute in the IR and its range.
_OPTIONS = {
    "num_warps": ("warps", range(1, 33)),
    "num_stages": ("stages", range(17)),
    "maxnreg": ("max_registers", range(16, 257)),
    "launch_pdl": ("dependent_launch", range(2)),
    "enable_fp_fusion": ("contract", range(2)),
    "capability": ("capability", range(80, 130)),
}
# Triton's options that change nothing here.
_IGNORED_OPTIONS = (
    "num_ctas",
    "extern_libs",
    "enable_reflect_ftz",
    "ptx_options",
    "waves_per_eu",
    "matrix_instr_nonkdim",
    "kpack",
    "sanitize_overflow",
)

_launch = _native.launch_function()


def _row(parameter: inspect.Parameter, space: dict[str, Any]) -> tuple[Any, ...]:
    """A parameter as the extension takes it."""
    if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
        raise InvalidArgument(f"a launched kernel cannot take {parameter}; pass a tuple")
    kind = parameter.annotation
    if isinstance(kind, str):
        first, *rest = kind.split(".")
        kind = functools.reduce(lambda owner, name: getattr(owner, name, None), rest, space.get(first))
    is_constexpr = kind is constexpr or "constexpr" in str(parameter.annotation)
    element = kind.stile_name if isinstance(kind, dtype) and not isinstance(kind, pointer_type) else None
    default = () if parameter.default is parameter.empty else (parameter.default,)
    return (parameter.name, is_constexpr, kind is array, element, *default)


def _globals_read(function: Any, seen: set[Any]) -> Iterator[tuple[dict[str, Any], str, Any]]:
    """The globals that a function names, and those of the kernels among them."""
    seen.add(function)
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, types.CodeType)]
        for name in function.__globals__.keys() & code.co_names:
            value = function.__globals__[name]
            yield function.__globals__, name, value
            if isinstance(value, JITFunction) and value.fn not in seen:
                yield from _globals_read(value.fn, seen)


class JITFunction:
    """`kernel[grid](...)` launches it, and another kernel may call it."""

    def __init__(self, fn: Callable[..., Any], unspecialized: Sequence[int | str] = (), debug: bool = False) -> None:
        if not inspect.isfunction(fn):
            raise InvalidArgument(f"jit takes a function, not {fn!r}; it goes below autotune and heuristics")
        functools.update_wrapper(self, fn)
        _frontend.remember_source(fn)
        self.fn = fn
        self.signature = inspect.signature(fn)
        self.arg_names = list(self.signature.parameters)
        self._unspecialized = {self.arg_names[name] if isinstance(name, int) else name for name in unspecialized}
        self._debug = debug
        self._variants: dict[int, CompiledKernel] = {}  # what launches have returned

    def _rows(self) -> list[tuple[Any, ...]]:
        return [_row(parameter, self.fn.__globals__) for parameter in self.signature.parameters.values()]

    @property
    def constexprs(self) -> list[int]:
        """The positions of the parameters that are annotated so."""
        return [index for index, (_, is_constexpr, *_) in enumerate(self._rows()) if is_constexpr]

    @functools.cached_property
    def _launcher(self) -> _native.Launcher:
        rows = self._rows()
        options = [name for name in (*_OPTIONS, "debug") if name not in self.arg_names]
        rows += [(name, True, False, None, None) for name in options]
        return _native.Launcher(self.fn.__name__, rows, len(self.arg_names), _IGNORED_OPTIONS)

    def __getitem__(self, grid: Any) -> Callable[..., CompiledKernel]:
        return types.MethodType(_launch, (self._launcher, self, self._variants, grid))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _frontend.inline(self.fn, args, kwargs)

    def __repr__(self) -> str:
        return f"<tile kernel {self.fn.__qualname__}>"

    def __reduce__(self) -> str:
        return self.fn.__qualname__

    def run(self, /, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        return self.warmup(*args, **kwargs) if warmup else self[grid](*args, **kwargs)

    def warmup(self, /, *args: Any, grid: Any = None, **kwargs: Any) -> CompiledKernel:
        """Compiles the kernel, and launches nothing."""
        compiled = self._launcher.compile(self, args, kwargs, False)
        return self._described(compiled, dict(zip(self.arg_names, args, strict=False), **kwargs))

    def trial(self, grid: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> float | None:
        """The cost of a launch, which leaves the arrays as they were. None where nothing is timed."""
        cost: float | None = self._launcher.trial(self, grid, args, kwargs)
        return cost

    def compile(self, /, *args: Any, **kwargs: Any) -> _native.Compiled:
        """The PTX that a launch with these arguments would run, and the IR after each pass."""
        return self._launcher.compile(self, args, kwargs, True)

    def export(self, /, *args: Any, **kwargs: Any) -> str:
        """The IR for arguments of these types, as text that `Kernel.parse` and C++ read. It names no folder."""
        return re.sub(r'(?m)^(line @\d+ = ")[^"]*/', r"\1", str(self._launcher.traced(self, args, kwargs)))

    def _trace(self, described: dict[str, Any]) -> _native.Kernel:
        attributes: dict[str, Any] = {}
        for option, (attribute, allowed) in _OPTIONS.items():
            value = described[option]
            if value is None or (option in self.arg_names and isinstance(value, _frontend.Runtime)):
                continue
            if value not in allowed:
                span = f"{allowed.start} to {allowed.stop - 1}"
                raise InvalidArgument(f"{self.fn.__name__}: {option} is {value!r}; it must be from {span}")
            attributes[attribute] = int(value)
        arguments = {name: described[name] for name in self.arg_names}
        debug = self._debug or described["debug"] is True
        function = _frontend.trace(self, arguments, debug, attributes.get("warps", 4), attributes.get("capability"))
        if self._unspecialized:
            names = enumerate(function.parameter_names)
            attributes["unspecialized"] = [index for index, name in names if name in self._unspecialized]
        self._launcher.watch(list(_globals_read(self.fn, set())))
        return _native.make_kernel(function, attributes)

    def _described(self, compiled: _native.Compiled, given: dict[str, Any]) -> CompiledKernel:
        return CompiledKernel(self, compiled, given)

    @staticmethod
    def _with_source(message: str) -> str:
        return str(_frontend.with_source(CompileError(message)))


def jit(
    fn: Callable[..., Any] | None = None,
    *,
    do_not_specialize: Sequence[int | str] | None = None,
    do_not_specialize_on_alignment: Sequence[int | str] | None = None,
    debug: bool | None = None,
    noinline: bool | None = None,
    launch_metadata: object = None,
    repr: object = None,
    version: object = None,
) -> Any:
    """Makes a kernel of a function. The last four options are Triton's, and change nothing here."""
    unspecialized = (*(do_not_specialize or ()), *(do_not_specialize_on_alignment or ()))
    decorate = functools.partial(JITFunction, unspecialized=unspecialized, debug=bool(debug))
    return decorate if fn is None else decorate(fn)
