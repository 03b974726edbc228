"""Control flow and compile-time values. A function with no tiles in it must give what Python gives."""

import collections
import dataclasses
import itertools
import math

import numpy as np
import pytest
from checked import run

import stile
import stile.tile as tl

PAIRS = np.array(list(itertools.product([-7, 0, 1, 2, 5, 12], [-3, -1, 1, 2, 9])), np.int32)
Span = collections.namedtuple("Span", "low high")


@tl.jit
def apply(pairs, out, function: tl.constexpr):
    i = tl.program_id(0)
    tl.store(out + i, function(tl.load(pairs + 2 * i), tl.load(pairs + 2 * i + 1)))


def steps_of_either_sign(a, b):
    total = 0
    for i in range(a, 3, b):
        total = total * 3 + i
    for i in range(a, -2, -2):
        total += i
    return total


def early_returns(a, b):
    if a < 0:
        return b
    if a > 4:
        if b == 2:
            return 100
        a += 10
    elif b < 0:
        c = a * b
        return c
    for limit in (1, 2, 20):
        if a + b < limit:
            return limit
    return a - b


def swaps_in_a_loop(a, b):
    x, y, unchanged = 0, 1, b
    while a > 0 and y < 50:
        x, y = y, x + y
        a -= 1
        if False:
            unchanged = 0
    return x + unchanged


def nested_loops_reuse_names(a, b):
    scratch, total = 0.5, 0
    for i in range(a):
        for j in range(i, b):
            scratch = i * j  # of another type than before, and never read across rounds
            total += scratch if scratch % 2 == 0 else -1
    for j in range(b):
        total += j
    return total


def logic(a, b):
    inside = 0 <= a < b or (not a and b != 1)
    return (a if a > b else 7) + (100 if inside else 0) + max(a, b, 3) - min(a, 1) + abs(b)


def tuples(a, b):
    span, rest = Span(a, b), (1, (2, a))
    for _ in range(3):
        if span.low < span.high:
            span = Span(span.low + rest[0], span.high - rest[1][0])
        rest = (rest[1][1], (rest[0], b))
    return span.low * 100 + span.high + sum([x * 2 for x in (*span, 4)])


@dataclasses.dataclass(frozen=True)
class Counter:
    total: object
    step: object

    def advanced(self):
        return Counter(self.total + self.step, self.step)


def a_dataclass(a, b):
    counter = Counter(0, b)
    for _ in range(a):
        counter = counter.advanced()
    return counter.total


@pytest.mark.parametrize(
    "function",
    [steps_of_either_sign, early_returns, swaps_in_a_loop, nested_loops_reuse_names, logic, tuples, a_dataclass],
)
def test_scalar_code_agrees_with_python(function):
    out = np.zeros(len(PAIRS), np.int32)
    run(apply, (len(PAIRS),), PAIRS, out, tl.jit(function))
    assert out.tolist() == [function(a, b) for a, b in PAIRS.tolist()]


def test_a_method_may_be_a_kernel_function():
    @tl.core._aggregate
    class Walker:
        at: tl.tensor
        STEP: tl.constexpr

        @tl.constexpr_function
        def __init__(self, at, step):
            self.at, self.STEP = at, tl.constexpr(step)

        @tl.jit
        def moved(self):
            return Walker(self.at + tl.sum(tl.arange(0, self.STEP)) if self.at < 9 else self.at, self.STEP)

    @tl.jit
    def walk(a, b):
        walker = Walker(a, 3)
        for _ in range(b):
            walker = walker.moved()
        return walker.at

    out = np.zeros(2, np.int32)
    run(apply, (2,), np.int32([[1, 2], [1, 7]]), out, walk)
    assert out.tolist() == [7, 10]


def test_a_kernel_returns_from_branches_and_loops():
    @tl.jit
    def kernel(out):
        i = tl.program_id(0)
        if i != 1:
            value = tl.arange(0, 3) + i
        else:
            return
        for j in range(3):
            if j == i - 2:
                return
            tl.store(out + 3 * i + j, tl.sum(value) + j)

    out = np.zeros((5, 3), np.int32)
    run(kernel, (5,), out)
    assert out.tolist() == [[3, 4, 5], [0, 0, 0], [0, 0, 0], [12, 0, 0], [15, 16, 0]]


MODE = tl.constexpr("double")
SIZES = [2, 3]


@tl.constexpr_function
def bits_for(n):
    return math.ceil(math.log2(n))


@tl.jit
def factorial(n: tl.constexpr, *, start=1):
    return start if n == 0 else factorial(n - 1, start=start * n)


def test_compile_time_values(capsys):
    enclosed = 40

    @tl.jit
    def kernel(out, absent, KIND: tl.constexpr, N: tl.constexpr = 5):
        half = N // 2
        SHAPE: tl.constexpr = SIZES + [half]  # noqa: RUF005
        tl.static_assert(KIND.is_floating() and KIND.primitive_bitwidth == 16, f"{KIND} is not half")
        tl.static_print("tracing", KIND, N.value)
        tl.store(out, tl.full(SHAPE, 1, KIND).sum().to(out.dtype.element_ty))
        if absent is not None:
            tl.store(absent, 0)
        tl.store(out + 1, factorial(N) + enclosed if MODE in ("double", "triple") else missing)  # noqa: F821
        tl.store(out + 2, bits_for(N) + tl.cdiv(N, 2) + -N // 2 + int(float("inf") > N) + len(SHAPE))
        tl.store(out + 3, tl.sum(tl.arange(0, tl.extra.cuda.num_threads()) >= 0))

    out = np.zeros(4, np.int64)
    run(kernel, (1,), out, None, tl.bfloat16, num_warps=2)
    assert out.tolist() == [12, 160, 3 + 3 - 3 + 1 + 3, 64]
    assert capsys.readouterr().out == "tracing bf16 5\n"


def test_a_constexpr_acts_as_its_value_on_the_host():
    three = tl.constexpr(3)
    assert (three * 2, 7 - three, three == 3, [0, 1, 2, 9][three], {3: "x"}[three]) == (6, 4, True, 9, "x")
    assert [tl.next_power_of_2(n) for n in (0, 1, 5, 64)] == [0, 1, 8, 64]


def test_assertions_are_checked_only_with_debug():
    @tl.jit
    def kernel(n):
        tl.device_assert(tl.arange(0, 4) < n, "too few", mask=tl.arange(0, 4) < 3)
        assert n != 9

    kernel[(1,)](2)
    kernel[(1,)](3, debug=True)
    for n, message in ((2, "too few"), (9, "n != 9")):
        with pytest.raises(stile.DeviceError, match=message):
            kernel[(1,)](n, debug=True)


def test_what_an_else_arm_first_needs_is_there_after_the_other_arm():
    @tl.jit
    def kernel(x, out):
        at = tl.arange(0, 64)
        start = tl.zeros([64], tl.float32) if tl.program_id(0) == 0 else tl.load(x + at)
        tl.store(out + tl.program_id(0) * 64 + at, start + 1)

    x, out = np.arange(64, dtype=np.float32), np.zeros((2, 64), np.float32)
    run(kernel, (2,), x, out, num_warps=2)
    np.testing.assert_array_equal(out, [np.ones(64), x + 1])


def test_a_loop_carries_a_tuple_whose_items_it_assigns():
    @tl.jit
    def kernel(out, n):
        sums = [0, 0]
        before = sums
        for i in range(n):
            for power in tl.static_range(2):
                sums[power] += i if power else 1
        tl.store(out, 100 * sums[0] + sums[1] + before[0])

    out = np.zeros(1, np.int32)
    run(kernel, (1,), out, 5)
    assert out[0] == 510


def test_a_dataclass_inherits_methods():
    @dataclasses.dataclass
    class Cursor:
        at: tl.tensor

        @tl.jit
        def put(self, value):
            tl.store(self.at, value)

    class Named(Cursor):
        pass

    @tl.jit
    def kernel(out):
        Named(out).put(7)

    out = np.zeros(1, np.int32)
    run(kernel, (1,), out)
    assert out[0] == 7
