"""A `for` loop counts as Python's range does, however near its numbers are to the limits of their types."""

import itertools

import numpy as np
import pytest
from checked import run

import stile.tile as tl

MOST_TURNS = 7


@tl.jit
def visit(visited, turns, bounds, ones, KNOWN: tl.constexpr, STAGES: tl.constexpr):
    """Each program has a loop of its own. `ones` has a row for each turn, so a load for any other turn is a fault."""
    case = tl.program_id(0)
    start, end, step = [tl.load(bounds[i] + case) if KNOWN[i] is None else KNOWN[i] for i in (0, 1, 2)]
    turn = 0
    total = tl.zeros((128,), tl.float32)
    for index in tl.range(start, end, step, num_stages=STAGES):
        total += tl.load(ones + turn * 128 + tl.arange(0, 128))
        tl.store(visited + case * MOST_TURNS + turn, index)
        turn += 1  # noqa: SIM113 - a kernel has no enumerate at run time
    tl.store(turns + case, tl.max(total))


def length(case):
    start, end, step = case
    return max(0, -((start - end) // step))


def check(cases, dtypes, known, stages):
    for count, alike in itertools.groupby(sorted(cases, key=length), length):
        alike = list(alike)
        bounds = tuple(np.array(column, dtype) for column, dtype in zip(zip(*alike, strict=True), dtypes, strict=True))
        visited, turns = np.zeros((len(alike), MOST_TURNS), dtypes[0]), np.zeros(len(alike), int)
        ones = np.ones((max(count, 1), 128), np.float32)
        run(visit, (len(alike),), visited, turns, bounds, ones, known, stages, num_warps=1)
        assert (turns == count).all(), alike
        assert visited[:, :count].tolist() == [list(range(*case)) for case in alike]
    assert ("cp.async" in visit.compile(visited, turns, bounds, ones, known, stages, num_warps=1).ptx) == (stages > 1)


@pytest.mark.parametrize("stages", [1, 3])
@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64, np.uint64])
def test_bounds_and_steps_near_the_limits(dtype, stages):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    points = {low, low + 5, 0, high // 2 + 3, high - 5, high}
    steps = [step for step in (1, -1, 4, -4, high // 3, -high // 3, high, low) if step >= low and step != 0]
    cases = [case for case in itertools.product(points, points, steps) if length(case) <= MOST_TURNS]
    check(cases, [dtype] * 3, (None, None, None), stages)
    fixed = [(0, None, None), (high, None, None), (None, low, None), (0, None, high // 3), (0, high, high // 3)]
    for known in fixed + [(None, None, step) for step in steps]:
        matching = [case for case in cases if all(k in (None, part) for k, part in zip(known, case, strict=True))]
        check(matching, [dtype] * 3, known, stages)


@pytest.mark.parametrize(("unsigned", "top"), [(np.uint32, 2**32 - 1), (np.uint64, 2**63 - 1)])
def test_an_unsigned_start_may_count_down(unsigned, top):
    for step in (None, -2):
        check([(top, top - 9, -2), (3, 0, -2), (0, top, -2)], [unsigned, unsigned, np.int32], (None, None, step), 1)
    check([(4, -1, -2), (top, 2**31 - 1, 1)], [unsigned, np.int32, np.int32], (None, None, None), 1)


def test_a_step_that_was_narrowed_may_be_negative():
    @tl.jit
    def total(out, step):
        for i in range(9, 0, tl.load(step).to(tl.int32)):
            tl.atomic_add(out, i)

    out = np.zeros(1, np.int32)
    run(total, (1,), out, np.array([2**32 - 4], np.uint32))
    assert out[0] == 9 + 5 + 1
