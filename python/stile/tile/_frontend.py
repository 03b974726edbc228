"""From a Python function to the tile IR. Its syntax tree is walked once, and calls are inlined."""

import dataclasses
import re
from typing import Any

from stile._core import CompileError
from stile.tile._arrays import array, tensor_descriptor
from stile.tile._frame import RESULT, Options, current_frame, running
from stile.tile._source import remember_source, with_source
from stile.tile._statements import Statements
from stile.tile._tensor import Tile
from stile.tile._types import block_type, dtype, like, native, refuse, unwrap

__all__ = ["Runtime", "RuntimeArray", "RuntimeDescriptor", "inline", "remember_source", "trace", "with_source"]


@dataclasses.dataclass(frozen=True)
class Runtime:
    """An argument that is a scalar or a pointer."""

    type: dtype
    seen_as: dtype | None = None


@dataclasses.dataclass(frozen=True)
class RuntimeArray:
    element: dtype
    rank: int


@dataclasses.dataclass(frozen=True)
class RuntimeDescriptor:
    element: dtype
    block_shape: tuple[int, ...]
    padding: str


def _identifier(name: str) -> str:
    """PTX allows only ASCII, and no lone underscore."""
    return "__" if name == "_" else re.sub(r"[^\w]", lambda found: f"u{ord(found[0]):x}", name, flags=re.ASCII)


def _array_parameters(name: str, element: dtype, rank: int, extent: str) -> tuple[Tile, Any, Any]:
    return (
        native.parameter(name, "*" + element.stile_name),
        tuple(native.parameter(f"{name}_extent{axis}", extent) for axis in range(rank)),
        tuple(native.parameter(f"{name}_stride{axis}", "int64") for axis in range(rank)),
    )


def _parameter(name: str, given: Any) -> Any:
    if isinstance(given, Runtime):
        return native.parameter(name, given.type.stile_name).to(given.seen_as or given.type)
    if isinstance(given, RuntimeArray):
        return array(*_array_parameters(name, given.element, given.rank, "int64"))
    if isinstance(given, RuntimeDescriptor):
        parameters = _array_parameters(name, given.element, len(given.block_shape), "int32")
        return tensor_descriptor(*parameters, block_type(given.element, given.block_shape), given.padding)
    if isinstance(given, tuple):
        return like(given, (_parameter(f"{name}_{index}", item) for index, item in enumerate(given)))
    return unwrap(given)


def _run(frame: Statements) -> None:
    token = running.set(frame)
    try:
        frame.run(frame.source.definition.body)
    finally:
        running.reset(token)


def inline(fn: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Calls a kernel's function from the one being traced."""
    caller = current_frame()
    frame = Statements(fn, caller, caller.options)
    try:
        bound = frame.source.signature.bind(*args, **kwargs)
    except TypeError as error:
        refuse(f"in the call of {fn.__name__}: {error}")
    bound.apply_defaults()
    frame.scope |= {name: unwrap(value) for name, value in bound.arguments.items()}
    _run(frame)
    caller.resume(caller.line)
    return frame.read(RESULT) if RESULT in frame.scope else None


def trace(
    jit: Any, arguments: dict[str, Any], debug: bool = False, warps: int = 4, capability: int | None = None
) -> Any:
    """The kernel's IR. An argument is one of the descriptions above, a tuple of them, or a compile-time value."""
    frame = Statements(jit.fn, None, Options(debug, warps, capability))

    def body() -> None:
        frame.at(frame.source.definition.lineno)
        try:
            frame.scope |= {name: _parameter(_identifier(name), given) for name, given in arguments.items()}
            _run(frame)
        except CompileError:
            raise
        except RecursionError:
            frame.resume(frame.line)
            refuse("calls or expressions are nested too deeply; recursion must end at compile time")
        except Exception as error:
            refuse(f"{type(error).__name__}: {error}")

    try:
        return native.trace(_identifier(jit.fn.__name__), body)
    except CompileError as error:
        raise with_source(error) from None
