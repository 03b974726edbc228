"""Runs the timing test on Stile's GEMM and attention, and prints a table for docs/timing-test.md."""

import argparse
from collections.abc import Callable, Iterator

import torch
from timing import measure

import stile

RANDOM_VALUES = 8
EARLY_EXIT = """
extern "C" __global__ void early_exit(const volatile short* secret, int* equal, int n) {
  int i = 0;
  while (i < n && secret[i] == 0) ++i;
  *equal = i == n;
}
"""

Op = tuple[str, Callable[[], object], list[torch.Tensor]]  # its label, the work and its secret inputs


def ops(device: str) -> Iterator[Op]:
    """The simulator gets tiny shapes, which only show that this script runs."""

    def normal(*shape: int) -> torch.Tensor:
        return torch.randn(*shape, dtype=torch.bfloat16, device=device)

    kernel = stile.Module.compile(stile.Device("cuda" if device == "cuda" else "sim"), EARLY_EXIT).kernel("early_exit")
    word, equal = normal(32), torch.zeros(1, dtype=torch.int32, device=device)
    yield "a planted early exit", lambda: kernel.launch(word, equal, len(word)), [word]
    # Each sample sends its secrets from the host, so they are kept small.
    m, n, k, heads, tokens, dim = (128, 16384, 1024, 2, 256, 128) if device == "cuda" else (8, 8, 8, 1, 4, 16)
    x, w, product = normal(m, k), normal(n, k), normal(m, n)
    yield f"GEMM {m} x {n} x {k}", lambda: stile.linear(x, w, out=product), [x]
    q, k, v, out = (normal(1, heads, tokens, dim) for _ in range(4))
    yield (
        f"causal attention {heads} x {tokens} x {dim}",
        lambda: stile.attention(q, k, v, causal=True, out=out),
        [q, k, v],
    )


def classes(like: torch.Tensor) -> dict[str, tuple[list[torch.Tensor], list[torch.Tensor]]]:
    fixed, *random = (torch.randn_like(like, device="cpu") for _ in range(1 + RANDOM_VALUES))
    return {
        "identical": (random, random),
        "fixed, random": ([fixed], random),
        "zeros, random": ([torch.zeros_like(fixed)], random),
    }


def under_load(size: int = 4096) -> str:
    """Back to back, the card is at its power limit, which single samples on an idle card never reach."""
    x, w, out = (torch.randn(size, size, dtype=torch.bfloat16, device="cuda") for _ in range(3))
    inputs = {"zeros": torch.zeros_like(x), "random values": x}
    times = measure({name: lambda _, x=x: stile.linear(x, w, out=out) for name, x in inputs.items()}, 1)
    return f"Back to back, a GEMM of {size} takes " + ", and ".join(f"{us:.0f} µs on {on}" for on, us in times.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--samples", type=int, default=10_000)
    parser.add_argument("--simulator", action="store_true", help="count instructions on tiny shapes, with no card")
    arguments = parser.parse_args()
    print("| Op, in `bfloat16` | Classes | Means | t | Smallest effect | Verdict |\n|---|---|---|---|---|---|")
    for label, work, secrets in ops("cpu" if arguments.simulator else "cuda"):
        values = [classes(secret) for secret in secrets]
        for name in values[0]:
            inputs = [(secret, *each[name]) for secret, each in zip(secrets, values, strict=True)]
            report = stile.timing_test(work, inputs, samples=arguments.samples)
            print(
                f"| {label} | {name} | {report.first_mean:.2f}, {report.second_mean:.2f} {report.unit} | "
                f"{report.t:.1f} | {report.smallest_effect:.3g} | {'differs' if report.differs else 'none seen'} |",
                flush=True,
            )
    if not arguments.simulator:
        print(f"\n{under_load()}")


if __name__ == "__main__":
    main()
