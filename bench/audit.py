"""What an audit costs beside the checks, on one core. Each figure comes from a process of its own."""

import argparse
import os
import resource
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import ml_dtypes
import numpy as np
from simulator import SOURCE

import stile

MORE = """
__global__ void rounds(float* out, const float* in) {
  unsigned state = __float_as_uint(in[threadIdx.x]);
  for (int step = 0; step < 200000; ++step) state = (state ^ state >> 7) * 1664525 + (state << 8 & 0xff00ff00);
  out[threadIdx.x] = in[state % 256];
}

__global__ void lookup(float* out, const float* in) {
  const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
  out[i] = in[i ^ int(in[i])];
}
"""
LAUNCHES = {  # blocks, and threads in each
    "arithmetic": (1024, 256),
    "reduction": (16384, 256),
    "streaming": (32768, 256),
    "lookup": (16384, 256),
    "rounds": (1, 256),
    "rounds, one thread": (8, 1),
}


def prepare(case: str) -> tuple[Callable[[], Any], list[Any]]:
    """The work, once it is compiled, and its secret inputs."""
    if case in LAUNCHES:
        blocks, threads = LAUNCHES[case]
        kernel = stile.Module.compile(stile.Device.sim(), SOURCE + MORE).kernel(case.partition(",")[0])
        out, values = np.ones((2, 256 * blocks), np.float32)
        return lambda: kernel.launch(out, values, grid=blocks, block=threads), [values]
    op: Callable[..., Any] = getattr(stile, case)
    shape = (2, 512, 512) if case == "matmul" else (3, 1, 2, 512, 64)
    inputs = list(np.random.default_rng(0).normal(size=shape).astype(ml_dtypes.bfloat16))
    op(*inputs)
    return lambda: op(*inputs), inputs


def measure(case: str, audits: bool) -> tuple[float, float]:
    """Seconds of CPU time, and the process's peak in megabytes."""
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    work, secrets = prepare(case)
    before = resource.getrusage(resource.RUSAGE_SELF)
    with stile.audit(secret=secrets) if audits else stile.check():
        work()
    after = resource.getrusage(resource.RUSAGE_SELF)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, after.ru_maxrss * 1024 / 1e6


def in_new_process(case: str, audits: bool) -> tuple[float, float]:
    with ProcessPoolExecutor(1) as process:
        return process.submit(measure, case, audits).result()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3, help="the best of which is shown")
    runs = parser.parse_args().runs
    print("| Kernel | CPU seconds, check / audit | Ratio | Peak MB, check / audit | Ratio |\n|---|---|---|---|---|")
    for case in [*LAUNCHES, "matmul", "attention"]:
        # In turns, since the host's speed may drift.
        turns = [[in_new_process(case, audits) for audits in (False, True)] for _ in range(runs)]
        (check_time, check_peak), (time, peak) = np.min(turns, axis=0)
        times = f"{check_time:.2f} / {time:.2f} | {time / check_time:.1f}"
        print(f"| {case} | {times} | {check_peak:.0f} / {peak:.0f} | {peak / check_peak:.1f} |", flush=True)


if __name__ == "__main__":
    main()
