"""Makes a function of Stile's a PyTorch custom op. _rowwise.py has short examples."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

# By name, since every call uses these, and Python is slow to look in a module that has a __getattr__.
from torch import Tensor, is_grad_enabled
from torch._C import (
    _are_functorch_transforms_active,
    _get_tracing_state,
    _is_any_autocast_enabled,
    _is_torch_function_mode_enabled,
    _len_torch_dispatch_stack,
)
from torch.autograd import _profiler_enabled, forward_ad
from torch.compiler import is_dynamo_compiling

import stile
from stile._context import current
from stile.torch import _settings

library = torch.library.Library("stile", "DEF")

PLAIN_TENSORS = (Tensor, torch.nn.Parameter)
# Results follow their inputs' strides, so a compiler must pass inputs as it traced them.
TAGS = (torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides)
FLOATS = (torch.bfloat16, torch.float16, torch.float32)


def is_watched() -> bool:
    """Whether a mode, a transform or a tracer expects ops to pass through PyTorch's dispatcher."""
    return bool(
        _len_torch_dispatch_stack()
        or _is_torch_function_mode_enabled()
        or _are_functorch_transforms_active()
        or _get_tracing_state()
        or _profiler_enabled()
    )


def is_transformed() -> bool:
    """Whether forward-mode AD or a transform of torch.func is on. Patched layers leave such calls to PyTorch."""
    if is_dynamo_compiling():
        return False
    return bool(forward_ad._current_level >= 0 or _are_functorch_transforms_active())


def is_lazy(x: Any) -> bool:
    """A negated view, or zeros with no memory, as some of autograd's gradients are."""
    return isinstance(x, Tensor) and (x.is_neg() or x._is_zerotensor())


def wants_gradient(*tensors: Tensor | None) -> bool:
    return is_grad_enabled() and any(tensor is not None and tensor.requires_grad for tensor in tensors)


def autocast_dtype(x: Tensor) -> torch.dtype:
    """The type in which a product would take x."""
    kind = "cuda" if x.is_cuda else "cpu"
    return torch.get_autocast_dtype(kind) if x.dtype in FLOATS and torch.is_autocast_enabled(kind) else x.dtype


def autocast(*tensors: Any) -> Sequence[Any]:
    """The operands of a product, in autocast's type if that is on."""
    if not _is_any_autocast_enabled():
        return tensors
    return [x.to(autocast_dtype(x)) if isinstance(x, Tensor) else x for x in tensors]


class Op:
    """torch.ops.stile.NAME, and a faster way to call it.

    `run` and `fake` take every argument of the schema, by position. The op itself has one more, `context`, which holds
    the settings of a stile.Context in traced graphs.
    """

    def __init__(self, schema: str, run: Callable[..., Any], fake: Callable[..., Any]) -> None:
        parameters, _, results = schema.rpartition(") -> ")
        self.name = library.define(f'{parameters}, str context="") -> {results}', tags=TAGS)
        self.overload = getattr(torch.ops.stile, self.name).default
        self.run = run
        self.save: Callable[..., None] = lambda ctx, inputs, output: None
        self.backward: Callable[..., Sequence[Any]] = self.refuse_gradient

        arguments = self.overload._schema.arguments
        self.defaults = tuple(argument.default_value for argument in arguments)
        self.tensor_places = tuple(
            place for place, argument in enumerate(arguments) if str(argument.type) in ("Tensor", "Optional[Tensor]")
        )
        self.written = {place: argument.name for place, argument in enumerate(arguments) if argument.is_write}
        library.impl(self.name, self.run_dispatched, "CompositeExplicitAutograd")
        torch.library.register_fake(self.overload, lambda *given: fake(*self.complete(given)[:-1]), lib=library)
        if not self.written:
            torch.library.register_autograd(self.overload, self.differentiate, setup_context=self.record, lib=library)
        methods = {"forward": staticmethod(self.run_recorded), "backward": staticmethod(self.differentiate)}
        function: Any = type(f"Stile{self.name.title().replace('_', '')}", (torch.autograd.Function,), methods)
        # Function's own apply only adds the handling of functorch, whose calls take the dispatcher.
        self.apply = super(torch.autograd.Function, function).apply  # type: ignore[misc]

    def set_gradient(self, save: Callable[..., None], backward: Callable[..., Sequence[Any]]) -> None:
        """As `save(ctx, inputs, output)` and `backward(ctx, *grads)`, which may leave out trailing Nones."""
        self.save, self.backward = save, backward

    def __call__(self, *arguments: Any) -> Any:
        """Takes all arguments but `context`. Skips the dispatcher where it can, as that costs more than a launch."""
        if self.written:
            self.refuse_unrecorded_writes(arguments)
        if is_dynamo_compiling():
            # With no backward pass the caller's own Context is in force when the graph runs, and needs no new graph.
            return self.dispatch(arguments, _settings.as_text if is_grad_enabled() else "")
        if forward_ad._current_level >= 0:
            self.refuse_tangents(arguments)
        recorded, is_recording = False, is_grad_enabled()
        for place in self.tensor_places:
            tensor = arguments[place]
            if tensor is not None:
                if type(tensor) not in PLAIN_TENSORS or tensor.is_meta:
                    return self.dispatch(arguments, _settings.as_text)
                recorded = recorded or (is_recording and tensor.requires_grad)
        if is_watched():
            return self.dispatch(arguments, _settings.as_text)
        try:
            return self.apply(*arguments) if recorded else self.run(*arguments)
        except stile.InvalidArgument:
            # They are too rare to look for in every call. The dispatcher gives them memory.
            if not any(map(is_lazy, arguments)):
                raise
        return self.dispatch(arguments, _settings.as_text)

    def dispatch(self, arguments: Sequence[Any], context: str) -> Any:
        if any(type(argument).__name__ == "DTensor" for argument in arguments):
            import stile.torch._sharding  # noqa: F401  (slow, so only those who need it pay)
        return self.overload(*arguments, context)

    def complete(self, given: Sequence[Any]) -> tuple[Any, ...]:
        """The dispatcher drops trailing arguments that equal their defaults."""
        return (*given, *self.defaults[len(given) :])

    def run_dispatched(self, *given: Any) -> Any:
        *arguments, context = self.complete(given)
        self.refuse_unrecorded_writes(arguments)
        with torch.no_grad(), _settings.applied(_settings.from_text(context)):
            return self.run(*arguments)

    def run_recorded(self, ctx: Any, *arguments: Any) -> Any:
        output = self.run(*arguments)
        ctx.settings = _settings.changes_in(current.get())
        self.save(ctx, arguments, output)
        return output

    def record(self, ctx: Any, inputs: Sequence[Any], output: Any) -> None:
        ctx.settings = _settings.changes_in(current.get()) | _settings.from_text(inputs[-1])
        self.save(ctx, inputs[:-1], output)

    def differentiate(self, ctx: Any, *grads: Any) -> tuple[Any, ...]:
        if ctx.settings:
            with _settings.applied(ctx.settings):
                leading = self.backward(ctx, *grads)
        else:
            leading = self.backward(ctx, *grads)
        count = len(ctx.needs_input_grad)
        return *leading[:count], *[None] * (count - len(leading))

    def refuse_tangents(self, arguments: Sequence[Any]) -> None:
        """PyTorch would take a custom op's derivative to be zero."""
        if any(isinstance(x, Tensor) and forward_ad.unpack_dual(x).tangent is not None for x in arguments):
            raise stile.InvalidArgument(f"{self.name} has no forward-mode derivative; use backward(), or PyTorch's op")

    def refuse_unrecorded_writes(self, arguments: Sequence[Any]) -> None:
        """Autograd cannot follow a custom op's write, and would give the gradient of the old values."""
        for place, name in self.written.items():
            if wants_gradient(arguments[place]):
                raise stile.InvalidArgument(
                    f"{self.name}: {name} requires a gradient; detach() it, or use torch.no_grad()"
                )

    def refuse_gradient(self, ctx: Any, *grads: Any) -> Sequence[Any]:
        raise stile.InvalidArgument(f"{self.name} has no gradient; detach() its inputs, or use torch.no_grad()")
