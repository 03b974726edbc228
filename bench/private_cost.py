"""What private mode costs on groups of a speed suite: each problem is timed with and without it, side by side."""

import argparse
import statistics
from pathlib import Path

import report
from suite import known_groups, read_suite
from timing import Case, Contender, measure

import stile

RUNS = 3


def in_private(contender: Contender) -> Contender:
    def run(input_set: int) -> object:
        with stile.Context(private_mode=True):
            return contender(input_set)

    return run


def time_ratios(case: Case) -> list[float]:
    with stile.Context(private_mode=True):
        case.check()
    usual = case.contenders["stile"]
    runs = [measure({"usual": usual, "private": in_private(usual)}, case.input_sets, rounds=2) for _ in range(RUNS)]
    return [times["private"] / times["usual"] for times in runs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path, help="one JSON problem per line")
    parser.add_argument("groups", nargs="*", default=["gemm-large", "attention"])
    options = parser.parse_args()
    makers, specs = known_groups(), read_suite(options.suite)
    for group in options.groups:
        problems = []
        for spec in (spec for spec in specs if spec["group"] == group):
            problems.append(time_ratios(makers[group](spec)))
            print(f"{report.label(spec)}: {statistics.median(problems[-1]) - 1:+.1%}", flush=True)
        runs = [statistics.geometric_mean(run) - 1 for run in zip(*problems, strict=True)]
        each = ", ".join(f"{run:+.1%}" for run in runs)
        print(f"{group}: private mode takes {statistics.median(runs):+.1%} more time (the median of {each})\n")


if __name__ == "__main__":
    main()
