"""The smallest kernels that would break what a pass takes for granted."""

import re

import numpy as np
import pytest
from checked import normal, run, whole

import stile
import stile.tile as tl


@tl.jit
def quarters(out, n, START: tl.constexpr):
    at = tl.arange(0, 1024)
    numbers = START(at, n)
    tl.store(out + at, numbers // tl.full((), 4, numbers.dtype))


@tl.jit
def narrowed(at, n):
    return at.to(tl.int8)


@tl.jit
def after_quotient(at, n):
    return n // 2 * 16 + at


@tl.jit
def after_remainder(at, n):
    return n % 4 * 16 + at


@tl.jit
def after_negative_divisor(at, n):
    return (tl.program_id(0) + 6) // -2 * 16 + at


@tl.jit
def after_unsigned(at, n):
    return n.to(tl.uint32).to(tl.int32) * 16 + at


@pytest.mark.parametrize(
    ("start", "numbers"),
    [
        (narrowed, np.arange(1024).astype(np.int8)),
        (after_quotient, np.arange(1024) - 48),
        (after_remainder, np.arange(1024) - 32),
        (after_negative_divisor, np.arange(1024) - 48),
        (after_unsigned, np.arange(1024) - 96),
    ],
)
def test_negative_numbers_share_no_quotient(start, numbers):
    out = np.zeros(1024, np.int32)
    run(quarters, (1,), out, -6, start)
    np.testing.assert_array_equal(out, np.trunc(numbers / 4))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_remainders_are_exact_however_large_the_quotient(dtype):
    @tl.jit
    def remainder(x, y, out):
        at = tl.arange(0, 256)
        tl.store(out + at, tl.load(x + at) % tl.load(y + at))

    most = 120 if dtype == np.float32 else 500
    x, y = (np.ldexp(normal(256, dtype=dtype, seed=i), whole(-most, most, 256, seed=i)) for i in (0, 1))
    x[:4], y[:4] = [np.inf, 1, -1, np.nan], [1, 0, np.inf, 1]
    out = np.zeros_like(x)
    run(remainder, (1,), x, y, out)
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(out, np.fmod(x, y))
    assert not stile.assemble(remainder.compile(x, y, out).ptx).warnings


@tl.jit
def sum_of_products(a, b, c, n):
    at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
    sums = tl.zeros((64, 64), tl.float32)
    for i in range(n):
        sums += tl.dot(tl.load(a + i * 4096 + at), tl.load(b + i * 4096 + at))
    tl.store(c + at, sums)


def operands():
    a = np.arange(1, 4, dtype=np.float16).repeat(4096)
    return a, 2 * a, np.zeros(4096, np.float32), 3


@pytest.mark.parametrize("name", ["", ' "same"'])
def test_the_names_of_values_change_nothing(name):
    arguments = operands()
    text = re.sub(r'(%\d+)( "\w+")?:', rf"\1{name}:", sum_of_products.export(*arguments))
    tl.Kernel.parse(text).launch((1,), *arguments)
    assert (arguments[2] == 64 * 2 * (1 + 4 + 9)).all()


@pytest.mark.parametrize(
    ("pattern", "added", "cause"),
    [
        (r'kernel "\w+" {', "cluster = 99, ", "cluster is 99; use 1 to 8"),
        (r'kernel "\w+" {', "max_registers = 1, ", "max_registers is 1; use 16 to 256"),
        (r'kernel "\w+" {', 'map0 = "a", ', "tensor maps are the compiler's"),
        (r"= dot\(.*\)", " {in_place = 1}", r"\.py:\d+: the attribute 'in_place' is the compiler's"),
    ],
)
def test_text_cannot_overrule_the_compiler(pattern, added, cause):
    text = re.sub(pattern, rf"\g<0>{added}", sum_of_products.export(*operands(), num_warps=4))
    with pytest.raises(stile.CompileError, match=cause):
        tl.Kernel.parse(text).launch((1,), *operands())


def test_a_long_chain_of_sums_may_lead_to_a_box():
    @tl.jit
    def square(a, c, step):
        at = tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        place = tl.program_id(0)
        for _ in tl.static_range(300):
            place += step
        tl.store(c + place * 64 + at, tl.dot(tl.load(a + at), tl.load(a + at)))

    c = np.zeros((664, 64), np.float32)
    run(square, (1,), np.ones(4096, np.float16), c, 2)
    assert (c[:600] == 0).all() and (c[600:] == 64).all()


def test_a_block_is_given_no_more_registers_than_there_are():
    assert ".maxnreg 64\n" in sum_of_products.compile(*operands(), num_warps=32, maxnreg=255).ptx


def test_no_product_is_fused_into_a_reduction_when_fusion_is_off():
    @tl.jit
    def norm(x):
        values = tl.load(x + tl.arange(0, 1024))
        tl.store(x, tl.sum(values * values))

    assert "fma" in norm.compile(normal(1024)).ptx
    assert "fma" not in norm.compile(normal(1024), enable_fp_fusion=False).ptx


@tl.jit
def nest(x, n, DEPTH: tl.constexpr):
    if DEPTH == 0:
        tl.store(x, tl.load(x) + 1)
    else:
        for _ in range(n):
            nest(x, n, DEPTH - 1)


def test_loops_nest_ten_deep():
    x = np.zeros(1, np.int32)
    run(nest, (1,), x, 2, 10)
    assert x[0] == 1024
    with pytest.raises(stile.CompileError, match=r"\.py:\d+: loops may nest at most 10 deep"):
        nest[(1,)](x, 2, 30)


def test_bad_assembly_is_refused_at_its_line():
    @tl.jit
    def frob(x):
        tl.store(x, tl.inline_asm_elementwise("frob.b32 $0, $1;", "=r,r", [tl.load(x)], tl.int32, True, 1))

    with pytest.raises(stile.CompileError, match=r"\.py:\d+: this assembly is refused: .*frob"):
        frob[(1,)](np.zeros(1, np.int32))


@pytest.mark.parametrize("shift", [0, 4])
def test_an_array_may_come_in_by_two_parameters(shift):
    @tl.jit
    def reverse(x, out):
        at = tl.arange(0, 1024)
        tl.store(out + at, tl.load(x + 1023 - at))

    x = normal(1028)
    expected = x[1023::-1].copy()
    run(reverse, (1,), x[:1024], x[shift : shift + 1024])
    assert np.array_equal(x[shift : shift + 1024], expected)
    assert "bar.sync" not in reverse.compile(x, x.copy()).ptx


def test_an_array_may_come_in_as_two_types():
    @tl.jit
    def narrow(arrays):
        at = tl.arange(0, 2048)
        tl.store(arrays[1] + at, tl.load(arrays[0] + at))

    x = normal(2048)
    expected = x.astype(np.float16)
    run(narrow, (1,), (x, x.view(np.float16)))
    assert np.array_equal(x.view(np.float16)[:2048], expected)


def test_a_product_may_overwrite_its_operand():
    @tl.jit
    def product(a, b, c):
        sums = tl.zeros((64, 128), tl.float32)
        for k in range(0, 128, 32):
            sums += tl.dot(a.load([0, k]), b.load([k, 0]))
        c.store([0, 0], sums)

    a, b = whole(-3, 4, 64, 128, dtype=np.float16), whole(-3, 4, 128, 128, dtype=np.float16)
    expected, box = a @ b, tl.TensorDescriptor.from_tensor
    run(product, (1,), box(a, [64, 32]), box(b, [32, 128]), box(a, [64, 128]))
    assert np.array_equal(a, expected)


@pytest.mark.parametrize("how", ["branch", "where", "loop"])
def test_a_pointer_may_be_chosen_between_parameters(how):
    @tl.jit
    def reverse(x, other, turns, HOW: tl.constexpr):
        out, spare = other, x
        if HOW == "where":
            out = tl.where(turns > 1, x, other)
        elif HOW == "loop":
            for _ in range(turns):
                out, spare = spare, out
        elif turns > 1:
            tl.store(other, 0)
            out = x
        at = tl.arange(0, 1024)
        tl.store(out + at, tl.load(x + 1023 - at))

    x = normal(1024)
    expected = x[::-1].copy()
    run(reverse, (1,), x, x.copy(), 3, how)
    assert np.array_equal(x, expected)


@pytest.mark.parametrize(
    "mix",
    [
        lambda p, q: tl.cat(p, q),
        lambda p, q: tl.interleave(q, p),
        lambda p, q: tl.split(tl.join(p, q))[0],
        lambda p, q: tl.flip(p, 0),
        lambda p, q: tl.reduce(tl.join(q, p), 1, lambda a, b: b),
        lambda p, q: tl.associative_scan(p, 0, lambda a, b: b),
    ],
)
def test_pointers_that_are_rearranged_still_lead_into_their_arrays(mix):
    @tl.jit
    def mark_and_read(x, other, out, MIX: tl.constexpr):
        at = tl.arange(0, 512)
        tl.store(MIX(x + at, other + at), 1)
        tl.store(out + tl.arange(0, 500), tl.load(x + 499 - tl.arange(0, 500)))

    x, other, out = np.zeros((3, 512), np.int32)
    run(mark_and_read, (1,), x, other, out, mix)
    assert out[:500].all()


def test_a_loop_does_not_load_ahead_what_it_stores_by_another_parameter():
    @tl.jit
    def next_rows(x, out):
        for row in tl.range(5, num_stages=3):
            at = row * 512 + tl.arange(0, 512)
            tl.store(out + at, tl.load(x + at) + 1)

    x = np.zeros((6, 512), np.float32)
    run(next_rows, (1,), x, x[1:])
    assert np.array_equal(x, np.indices(x.shape)[0])
    assert "cp.async" in next_rows.compile(x, x.copy()).ptx


def test_elementwise_work_in_place_needs_no_barrier():
    @tl.jit
    def double(x, out):
        tl.store(out + tl.arange(0, 1024), 2 * tl.load(x + tl.arange(0, 1024)))

    x = np.ones(1024, np.float32)
    assert "bar.sync" not in double[(1,)](x, x).asm["ptx"]
    assert (x == 2).all()
