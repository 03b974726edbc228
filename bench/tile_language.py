"""Runs the kernels of examples/tile under Stile and under Triton, from the same source and over the same configs.

With --compile-only it needs no card, and compares the time from Python to a cubin.
"""

import argparse
import importlib
import math
import os
import statistics
import sys
import tempfile
import time
import types
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
import triton
import triton.language
from timing import input_sets_for, measure, require_close

import stile
import stile.tile

EXAMPLES = Path(__file__).parents[1] / "examples/tile"
Modules = dict[str, types.ModuleType]
# Its name, the example's function, and a maker of that function's arguments, whose results start as zeros.
Problem = tuple[str, str, Callable[[], list[Any]]]


def load_examples(language: str, folder: Path) -> Modules:
    """The examples, with `language` in the place of stile.tile."""
    folder.mkdir()
    names = [path.stem for path in EXAMPLES.glob("*.py") if not path.stem.startswith("explicit")]
    for name in names:
        (folder / f"{name}.py").write_text((EXAMPLES / f"{name}.py").read_text().replace("stile.tile", language))
    sys.path.insert(0, str(folder))
    for name in names:
        importlib.import_module(name)
    return {name: sys.modules.pop(name) for name in names}


class CdivOnBothSides(triton.JITFunction):
    """Triton has one cdiv for kernels and another for the host."""

    def __call__(self, x: int, divisor: int) -> int:
        return -(-x // divisor)


def triton_in_one_module() -> str:
    module = sys.modules["triton_names"] = types.ModuleType("triton_names")
    vars(module).update({name: getattr(triton.language, name) for name in triton.language.__all__})
    vars(module).update({name: getattr(triton, name) for name in ("jit", "autotune", "Config", "next_power_of_2")})
    vars(module).update(cdiv=CdivOnBothSides(triton.language.cdiv.fn), strides=stile.tile.strides)
    triton.set_allocator(lambda size, alignment, stream: torch.empty(size, dtype=torch.int8, device="cuda"))
    return module.__name__


def problems(device: str) -> Iterator[Problem]:
    def random(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        return torch.randn(shape, dtype=dtype, device=device)

    def zeros(*shape: int, dtype: torch.dtype = torch.bfloat16) -> torch.Tensor:
        return torch.zeros(shape, dtype=dtype, device=device)

    def whole(end: int, count: int) -> torch.Tensor:
        return torch.randint(end, (count,), device=device)

    f32, n, rows, columns, size = torch.float32, 2**25, 8192, 4096, 4096
    yield "add", "add.add", lambda: [random(n, dtype=f32), random(n, dtype=f32), zeros(n, dtype=f32)]
    yield "softmax", "softmax.softmax", lambda: [random(rows, columns), zeros(rows, columns)]
    yield (
        "layer norm",
        "layer_norm.layer_norm",
        lambda: [
            *(random(rows, columns), random(columns), random(columns)),
            *(zeros(rows, columns), zeros(rows, dtype=f32), zeros(rows, dtype=f32)),
        ],
    )
    yield (
        "layer norm backward",
        "layer_norm.layer_norm_backward",
        lambda: [
            *(
                random(rows, columns),
                random(rows, columns),
                random(columns),
                random(rows, dtype=f32),
                random(rows, dtype=f32),
            ),
            *(zeros(rows, columns), zeros(2, columns, dtype=f32), zeros(528, 2, columns, dtype=f32)),
        ],
    )
    yield "dropout", "dropout.dropout", lambda: [random(n, dtype=f32), zeros(n, dtype=f32), 0.1, 7]
    yield "matmul", "matmul.matmul", lambda: [random(size, size), random(size, size), zeros(size, size)]
    yield (
        "persistent matmul",
        "persistent_matmul.persistent_matmul",
        lambda: [*(random(size, size), random(size, size), zeros(size, size), 132)],
    )
    yield (
        "attention",
        "attention.causal_attention",
        lambda: [
            *(random(64, size, 128) for _ in range(3)),
            zeros(64, size, 128),
        ],
    )
    yield (
        "cross-entropy",
        "cross_entropy.cross_entropy",
        lambda: [*(random(2048, 32000), whole(32000, 2048), zeros(2048, dtype=f32), zeros(2048, 32000))],
    )
    yield (
        "rotary",
        "rotary.rotary",
        lambda: [
            *(random(rows, 32, 128), whole(rows, rows), random(rows, 64, dtype=f32), random(rows, 64, dtype=f32)),
            zeros(rows, 32, 128),
        ],
    )


def function_of(modules: Modules, path: str) -> Any:
    module, name = path.split(".")
    return getattr(modules[module], name)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def speeds(functions: dict[str, Any], make: Callable[[], list[Any]]) -> dict[str, float]:
    first = make()
    tensors = [value for value in first if isinstance(value, torch.Tensor)]
    theirs = [value.clone() if isinstance(value, torch.Tensor) else value for value in first]
    functions["stile"](*first)
    functions["triton"](*theirs)
    for got, want in zip(tensors, (value for value in theirs if isinstance(value, torch.Tensor)), strict=True):
        require_close(got, want, 4e-2)  # two block sizes of attention differ by up to 2e-2, from rounding alone
    sets = [first] + [make() for _ in range(1, input_sets_for(sum(tensor.nbytes for tensor in tensors)))]
    return measure({name: lambda i, f=f: f(*sets[i]) for name, f in functions.items()}, len(sets), rounds=3)


def launch_microseconds(languages: dict[str, Modules]) -> dict[str, float]:
    """Host time of a warm launch of the add kernel, without its autotuner. The languages take turns."""
    x = torch.zeros(1024, device="cuda")
    batches: dict[str, list[float]] = {language: [] for language in languages}
    for _ in range(60):
        for language, modules in languages.items():
            kernel = modules["add"].add_kernel.fn
            spent = seconds(lambda k=kernel: [k[(1,)](x, x, x, 1024, BLOCK=1024) for _ in range(200)])
            batches[language].append(spent / 200)
            torch.cuda.synchronize()
    return {language: 1e6 * statistics.median(times) for language, times in batches.items()}


class CompileOnly:
    """Stands in for a kernel. A launch compiles its last config to an H100's cubin, and runs nothing."""

    def __init__(self, kernel: Any) -> None:
        self.options = kernel.configs[-1].all_kwargs() if hasattr(kernel, "configs") else {}
        self.jit = kernel.fn if self.options else kernel

    def __getitem__(self, grid: object) -> Callable[..., None]:
        return lambda *args, **kwargs: self.compile(args, kwargs | self.options)

    def compile(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        if isinstance(self.jit, stile.tile.JITFunction):
            with stile.dry_run() as plan:
                self.jit[(1,)](*args, **kwargs)
            stile.assemble(plan.launches[0].source)
            return
        named = dict(zip(self.jit.arg_names, args, strict=False)) | kwargs
        types_, constants, aligned = {}, {}, {}
        for index, parameter in enumerate(self.jit.params):
            value = named.pop(parameter.name)
            constant = parameter.is_constexpr or (isinstance(value, int) and value == 1)
            types_[parameter.name] = "constexpr" if constant else triton.runtime.jit.mangle_type(value)
            if constant:
                constants[parameter.name] = value
            elif isinstance(value, torch.Tensor) or (isinstance(value, int) and value % 16 == 0):
                aligned[(index,)] = [["tt.divisibility", 16]]
        source = triton.compiler.ASTSource(self.jit, types_, constants, aligned)
        triton.compile(source, target=triton.backends.compiler.GPUTarget("cuda", 90, 32), options=named)


def compare_compilers(languages: dict[str, Modules]) -> None:
    for module in (module for modules in languages.values() for module in modules.values()):
        vars(module).update(
            {name: CompileOnly(value) for name, value in vars(module).items() if name.endswith("_kernel")}
        )
    print("| Kernel | Stile, s | Triton, s | Share |\n|---|--:|--:|--:|")
    for name, path, make in problems("cpu"):
        arguments = make()
        ours, theirs = (seconds(lambda m=m: function_of(m, path)(*arguments)) for m in languages.values())  # noqa: B023
        print(f"| {name} | {ours:.2f} | {theirs:.2f} | {ours / theirs:.2f} |", flush=True)


def compare_speeds(languages: dict[str, Modules], only: list[str]) -> None:
    print("| Kernel | Stile, µs | Triton, µs | Ratio |\n|---|--:|--:|--:|")
    ratios = []
    for name, path, make in problems("cuda"):
        if only and name not in only:
            continue
        times = speeds({language: function_of(modules, path) for language, modules in languages.items()}, make)
        ratios.append(times["triton"] / times["stile"])
        print(f"| {name} | {times['stile']:.1f} | {times['triton']:.1f} | {ratios[-1]:.2f} |", flush=True)
    print(f"\nGeometric mean: {math.prod(ratios) ** (1 / len(ratios)):.2f}")
    for language, microseconds in launch_microseconds(languages).items():
        print(f"A warm launch under {language}: {microseconds:.1f} µs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kernels", nargs="*", help="only these")
    parser.add_argument("--compile-only", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(STILE_CACHE_DIR=f"{folder}/stile-cache", TRITON_CACHE_DIR=f"{folder}/triton-cache")
        names = {"stile": "stile.tile", "triton": triton_in_one_module()}
        languages = {name: load_examples(language, Path(folder, name)) for name, language in names.items()}
        if options.compile_only:
            compare_compilers(languages)
        else:
            compare_speeds(languages, options.kernels)


if __name__ == "__main__":
    main()
