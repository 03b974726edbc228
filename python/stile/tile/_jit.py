"""`@jit`: a Python function as a kernel."""

import dataclasses
import functools
import hashlib
import inspect
import re
import textwrap
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from stile._core import CompileError, InvalidArgument
from stile._core import tile as _native
from stile.tile import _frontend
from stile.tile._arrays import array
from stile.tile._interface import KernelInterface
from stile.tile._source import function_from_text
from stile.tile._types import constexpr, dtype, dtype_named, pointer_type
from stile.tile._warmed import CompiledKernel

# Each option that a launch takes, with its attribute in the IR and its range.
_OPTIONS = {
    "num_warps": ("warps", range(1, 33)),
    "num_stages": ("stages", range(17)),
    "maxnreg": ("max_registers", range(16, 257)),
    "launch_pdl": ("dependent_launch", range(2)),
    "launch_cooperative_grid": ("cooperative", range(2)),
    "enable_fp_fusion": ("contract", range(2)),
    "capability": ("capability", range(80, 130)),
}
# Triton's options that change nothing here.
_IGNORED_OPTIONS = (
    "num_ctas",
    "extern_libs",
    "enable_reflect_ftz",
    "ptx_options",
    "ptx_version",
    "arch",
    "warp_size",
    "waves_per_eu",
    "matrix_instr_nonkdim",
    "kpack",
    "sanitize_overflow",
)
# Annotations that fix a number's type. `int` is not one, since it would refuse what needs 64 bits.
_SPELLINGS = {
    "float": dtype_named("float32"),
    "bf16": dtype_named("bfloat16"),
    **{f"fp{bits}": dtype_named(f"float{bits}") for bits in (16, 32, 64)},
    **{f"{kind[0]}{bits}": dtype_named(f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}

_launch = _native.launch_function()


def _annotated_type(annotation: Any, space: dict[str, Any]) -> Any:
    """A text is what it names in the kernel's module, or else a type as Triton abbreviates it."""
    if isinstance(annotation, str):
        first, *rest = annotation.split(".")
        if first.startswith("*") and first[1:] in _SPELLINGS:
            return pointer_type(_SPELLINGS[first[1:]])
        named = functools.reduce(lambda owner, name: getattr(owner, name, None), rest, space.get(first))
        return named or _SPELLINGS.get(annotation)
    return _SPELLINGS["float"] if annotation is float else annotation


def _as_annotated(described: Any, kind: Any) -> Any:
    """A pointer's annotation overrules the type of the array, and makes an address of an integer."""
    is_pointer = isinstance(kind, pointer_type) and isinstance(described, _frontend.Runtime)
    return dataclasses.replace(described, seen_as=kind) if is_pointer else described


@dataclasses.dataclass(frozen=True)
class Parameter:
    num: int
    name: str
    default: Any
    is_constexpr: bool
    do_not_specialize: bool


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


class JITFunction(KernelInterface[Any]):
    """`kernel[grid](...)` launches it, and another kernel may call it."""

    def __init__(
        self,
        fn: Callable[..., Any],
        version: object = None,
        do_not_specialize: Sequence[int | str] | None = None,
        do_not_specialize_on_alignment: Sequence[int | str] | None = None,
        debug: bool | None = None,
        noinline: bool | None = None,
        repr: Callable[[Any], str] | None = None,
        launch_metadata: object = None,
    ) -> None:
        if not inspect.isfunction(fn):
            raise InvalidArgument(f"jit takes a function, not {fn!r}; it goes below autotune and heuristics")
        self.do_not_specialize = [*(do_not_specialize or ()), *(do_not_specialize_on_alignment or ())]
        self.debug = bool(debug)
        self.repr = repr or (lambda _: fn.__name__)
        self._adopt(fn)

    def _adopt(self, fn: Any) -> None:
        functools.update_wrapper(self, fn)
        self._source = _frontend.remember_source(fn)
        self.fn = fn
        self.__globals__ = fn.__globals__
        self.signature = inspect.signature(fn)
        self.arg_names = list(self.signature.parameters)
        self._variants: dict[int, CompiledKernel] = {}  # what launches have returned
        vars(self).pop("_launcher", None)

    def get_capture_scope(self) -> dict[str, Any]:
        return {**self.fn.__globals__, **inspect.getclosurevars(self.fn).nonlocals}

    def _unsafe_update_src(self, new_src: str) -> None:
        """Private in Triton too, but it is how libraries make a kernel from a text."""
        self._adopt(function_from_text(new_src, self.get_capture_scope()))

    def _type_of(self, name: str) -> Any:
        return _annotated_type(self.signature.parameters[name].annotation, self.fn.__globals__)

    @property
    def params(self) -> list[Parameter]:
        return [
            Parameter(
                index,
                name,
                given.default,
                self._type_of(name) is constexpr or "constexpr" in str(given.annotation),
                name in self.do_not_specialize or index in self.do_not_specialize,
            )
            for index, (name, given) in enumerate(self.signature.parameters.items())
        ]

    def _row(self, parameter: Parameter) -> tuple[Any, ...]:
        """As the extension takes it."""
        given, kind = self.signature.parameters[parameter.name], self._type_of(parameter.name)
        if given.kind in (given.VAR_POSITIONAL, given.VAR_KEYWORD):
            raise InvalidArgument(f"a launched kernel cannot take {given}; pass a tuple")
        element = kind.stile_name if isinstance(kind, dtype) and not isinstance(kind, pointer_type) else None
        default = () if given.default is given.empty else (given.default,)
        return (
            parameter.name,
            parameter.is_constexpr,
            kind is array,
            element,
            not parameter.do_not_specialize,
            *default,
        )

    @property
    def src(self) -> str:
        """The text of the function, from its `def` on."""
        return textwrap.dedent("".join(self._source.lines[self._source.definition.lineno - 2 :]))

    @property
    def cache_key(self) -> str:
        """Changes with the text of the kernel and of those that it calls, and with their constexpr globals."""
        texts = {self.src}
        for _, name, value in _globals_read(self.fn, set()):
            if isinstance(value, JITFunction | constexpr):
                texts.add(f"{name} = {getattr(value, 'src', value)!r}")
        return hashlib.sha256("".join(sorted(texts)).encode()).hexdigest()

    @property
    def constexprs(self) -> list[int]:
        """The positions of the parameters that are annotated so."""
        return [parameter.num for parameter in self.params if parameter.is_constexpr]

    @functools.cached_property
    def _launcher(self) -> _native.Launcher:
        rows = list(map(self._row, self.params))
        options = [name for name in (*_OPTIONS, "debug") if name not in self.arg_names]
        rows += [(name, True, False, None, True, None) for name in options]
        return _native.Launcher(self.fn.__name__, rows, len(self.arg_names), _IGNORED_OPTIONS)

    def __getitem__(self, grid: Any) -> Callable[..., CompiledKernel]:
        return types.MethodType(_launch, (self._launcher, self, self._variants, grid))

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return _frontend.inline(self.fn, args, kwargs)

    def __repr__(self) -> str:
        return f"<tile kernel {self.fn.__qualname__}>"

    def __reduce__(self) -> str:
        return str(self.fn.__qualname__)

    def run(self, /, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        if not warmup:
            return self[grid](*args, **kwargs)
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
        arguments = {name: _as_annotated(described[name], self._type_of(name)) for name in self.arg_names}
        debug = self.debug or described["debug"] is True
        function = _frontend.trace(self, arguments, debug, attributes.get("warps", 4), attributes.get("capability"))
        if unspecialized := {parameter.name for parameter in self.params if parameter.do_not_specialize}:
            names = enumerate(function.parameter_names)
            attributes["unspecialized"] = [index for index, name in names if name in unspecialized]
        self._launcher.watch(list(_globals_read(self.fn, set())))
        return _native.make_kernel(function, attributes)

    def _described(self, compiled: _native.Compiled, given: dict[str, Any]) -> CompiledKernel:
        return CompiledKernel(self, compiled, given)

    @staticmethod
    def _with_source(message: str) -> str:
        return str(_frontend.with_source(CompileError(message)))


def jit(fn: Callable[..., Any] | None = None, **options: Any) -> Any:
    """Makes a kernel of a function. Of JITFunction's options, only `debug` and `do_not_specialize...` change it."""
    return functools.partial(JITFunction, **options) if fn is None else JITFunction(fn, **options)
