"""Decorators that choose some of a kernel's arguments: `autotune` by trial, and `heuristics` by rule."""

import dataclasses
import functools
import inspect
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from stile._core import CompileError, InvalidArgument
from stile.tile._interface import KernelInterface, MockTensor

Arguments = dict[str, Any]


@dataclasses.dataclass(eq=False)
class Config:
    """One candidate: values for some parameters, and launch options. `pre_hook` is given the arguments by name."""

    kwargs: Arguments
    num_warps: int = 4
    num_stages: int = 3
    num_ctas: int = 1
    maxnreg: int | None = None
    pre_hook: Callable[[Arguments], object] | None = None
    ir_override: str | None = None

    def all_kwargs(self) -> Arguments:
        chosen = dict(self.kwargs)
        for name in ("num_warps", "num_ctas", "num_stages", "maxnreg", "ir_override"):
            if (value := getattr(self, name)) is not None:
                chosen[name] = value
        return chosen

    def __str__(self) -> str:
        return ", ".join(f"{name}: {value}" for name, value in self.all_kwargs().items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and (str(self), self.pre_hook) == (str(other), other.pre_hook)

    def __hash__(self) -> int:
        return hash(str(self))


class _Wrapper(KernelInterface[Any]):
    """Adds keyword arguments to the launches of the kernel or wrapper below it."""

    def __init__(self, fn: Any) -> None:
        if not hasattr(fn, "arg_names"):
            raise InvalidArgument(f"autotune and heuristics take a kernel, not {fn!r}; put @jit below them")
        functools.update_wrapper(self, fn, updated=())
        self.fn = fn
        self.arg_names: list[str] = fn.arg_names

    def _complete(self, grid: Any, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        raise NotImplementedError

    def _named(self, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        return dict(zip(self.arg_names, args), **kwargs)  # noqa: B905 - a keyword would slow every launch

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.fn(*args, **kwargs)

    def run(self, /, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        if warmup:
            return self.fn.run(*args, grid=grid, warmup=True, **self._complete((0,), args, kwargs))
        return self.fn[grid](*args, **self._complete(grid, args, kwargs))

    def trial(self, grid: Any, args: tuple[Any, ...], kwargs: Arguments) -> Any:
        return self.fn.trial(grid, args, self._complete(grid, args, kwargs))


class Heuristics(_Wrapper):
    def __init__(self, fn: Any, values: Mapping[str, Callable[[Arguments], Any]]) -> None:
        super().__init__(fn)
        self.values = values

    def _complete(self, grid: Any, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        named, completed = self._named(args, kwargs), dict(kwargs)
        for name, rule in self.values.items():
            named[name] = completed[name] = rule(named)
        return completed


def _zero(array: Any) -> None:
    if array is not None:
        array[...] = 0


def _no_hook(named: Arguments, **_: Any) -> None:
    pass


class Autotuner(_Wrapper):
    """`cache` holds the choice for each key, and `configs_timings` the costs of the last trials.

    Libraries derive from it, so its parameters, public attributes and `_bench` are Triton's. The options about timing
    are ignored.
    """

    def __init__(
        self,
        fn: Any,
        arg_names: Sequence[str] | None,
        configs: Sequence[Config],
        key: Sequence[str],
        reset_to_zero: Sequence[str] | None = None,
        restore_value: Sequence[str] | None = None,
        pre_hook: Callable[..., object] | None = None,
        post_hook: Callable[..., object] | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        warmup: object = None,
        rep: object = None,
        use_cuda_graph: bool = False,
        do_bench: object = None,
        cache_results: bool = False,
    ) -> None:
        super().__init__(fn)
        self.base_fn = fn
        while not inspect.isfunction(self.base_fn):
            self.base_fn = self.base_fn.fn
        self.nargs: Arguments | None = None  # the arguments given by position, which a subclass's `run` sets
        self.configs = list(configs) or [Config({})]
        self.keys = list(key)
        self.cache: dict[tuple[Any, ...], Config] = {}
        self.configs_timings: dict[Config, float] = {}
        self.best_config: Config | None = None
        self._untimed: dict[tuple[Any, ...], Config] = {}  # choices that stand until a launch can be timed
        self.reset_to_zero, self.restore_value = list(reset_to_zero or ()), list(restore_value or ())
        self.pre_hook, self.post_hook = pre_hook or _no_hook, post_hook or _no_hook
        self.user_defined_pre_hook, self.user_defined_post_hook = bool(pre_hook), bool(post_hook)
        pruning = prune_configs_by or {}
        self.early_config_prune = pruning.get("early_config_prune")
        self.perf_model = pruning.get("perf_model")
        self.configs_top_k = pruning.get("top_k", 1.0)

    def _complete(self, grid: Any, args: tuple[Any, ...], kwargs: Arguments) -> Arguments:
        named = self._named(args, kwargs)
        if len(self.configs) == 1:
            self.best_config = self.configs[0]
            return self._apply(self.best_config, named, kwargs)
        arrays = [value for value in named.values() if hasattr(value, "dtype")]
        device = getattr(arrays[0], "device", None) if arrays else None
        place = device if device.__hash__ else str(device)
        key = (*map(named.get, self.keys), *[array.dtype for array in arrays], place)
        config = self.best_config = self.cache.get(key) or self._choose(key, grid, args, kwargs)
        return self._apply(config, named, kwargs)

    def _apply(self, config: Config, named: Arguments, kwargs: Arguments) -> Arguments:
        chosen = config.all_kwargs()
        for name in config.kwargs:
            if name in named:
                raise InvalidArgument(f"{name} is passed to a kernel whose autotune sets it; leave it out")
        if config.pre_hook:
            config.pre_hook(named | chosen)
        return chosen | kwargs if kwargs else chosen

    def prune_configs(self, kwargs: Arguments) -> list[Config]:
        return self._candidates(self.nargs or {}, kwargs)

    def _candidates(self, positional: Arguments, kwargs: Arguments) -> list[Config]:
        configs = self.configs
        if prune := self.early_config_prune:
            configs = list(prune(configs, positional, **kwargs))
        if model := self.perf_model:
            keep = self.configs_top_k
            ranked = sorted(configs, key=lambda config: model(**positional | kwargs | config.all_kwargs()))
            configs = ranked[: max(1, int(len(self.configs) * keep)) if isinstance(keep, float) else keep]
        if not configs:
            raise InvalidArgument("early_config_prune left no config")
        return configs

    def warmup(self, /, *args: Any, grid: Any = None, **kwargs: Any) -> Any:
        """Compiles each config, and gives a list."""
        args = tuple(map(MockTensor.wrap_dtype, args))
        configs = self._candidates(self._named(args, {}), kwargs)
        return [self.fn.warmup(*args, grid=grid, **config.all_kwargs() | kwargs) for config in configs]

    def _try(self, config: Config, grid: Any, args: tuple[Any, ...], kwargs: Arguments) -> Any:
        kwargs = self._apply(config, self._named(args, kwargs), kwargs)
        # Only the author's hooks: those that a subclass sets restore the arrays, as a trial does anyway.
        named = self._named(args, kwargs)
        if self.user_defined_pre_hook:
            self.pre_hook(named)
        try:
            return self.fn.trial(grid, args, kwargs)
        finally:
            if self.user_defined_post_hook:
                self.post_hook(named, exception=sys.exc_info()[1])

    def _bench(self, /, *args: Any, config: Config, grid: Any, warmup: bool = False, **kwargs: Any) -> list[float]:
        """A config's cost, as its median and two quantiles."""
        try:
            return [self._try(config, grid, args, kwargs) or 0.0] * 3
        except CompileError:
            return [math.inf] * 3

    def _costs(self, configs: list[Config], grid: Any, args: tuple[Any, ...], kwargs: Arguments) -> dict[Config, Any]:
        """Of the configs that compile. Where nothing is timed, only the first is there, with None."""
        costs, errors = {}, []
        for config in configs:
            try:
                costs[config] = self._try(config, grid, args, kwargs)
            except CompileError as error:
                errors.append(error)
                continue
            if costs[config] is None:
                break
        if not costs:
            raise errors[0]
        return costs

    def _choose(self, key: tuple[Any, ...], grid: Any, args: tuple[Any, ...], kwargs: Arguments) -> Config:
        named, untimed = self._named(args, kwargs), self._untimed.get(key)
        if untimed and self.fn.trial(grid, args, self._apply(untimed, named, kwargs)) is None:
            return untimed
        configs = self._candidates(self._named(args, {}), kwargs)
        costs = self._costs(configs, grid, args, kwargs) if len(configs) > 1 else {configs[0]: math.nan}
        best = min(costs, key=costs.__getitem__)
        if costs[best] == 0:
            return best  # a dry run, or an empty grid
        # Trials leave no mark, but a kernel written for Triton may count on this.
        for name in self.reset_to_zero:
            _zero(named.get(name))
        if self.user_defined_pre_hook:
            self.pre_hook(named | best.all_kwargs(), reset_only=True)
        if costs[best] is None:
            return self._untimed.setdefault(key, best)
        self.configs_timings = costs
        return self.cache.setdefault(key, best)


def autotune(
    configs: Sequence[Config],
    key: Sequence[str],
    prune_configs_by: Mapping[str, Any] | None = None,
    reset_to_zero: Sequence[str] | None = None,
    restore_value: Sequence[str] | None = None,
    **options: Any,
) -> Callable[[Any], Autotuner]:
    """Tries each config for each new value of the arguments that `key` names, and keeps the fastest.

    Trials leave the arrays as they were. A config that does not compile is passed over. During graph capture, in
    private mode, and on the simulator unless `Context(tune=True)`, a new key gets the first config that compiles.
    """
    options["prune_configs_by"] = prune_configs_by
    return lambda fn: Autotuner(fn, None, configs, key, reset_to_zero, restore_value, **options)


def heuristics(values: Mapping[str, Callable[[Arguments], Any]]) -> Callable[[Any], Heuristics]:
    """Computes each named argument from the others."""
    return lambda fn: Heuristics(fn, values)
