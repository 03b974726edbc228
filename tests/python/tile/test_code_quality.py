"""What the compiler makes of a kernel: vectors, barriers, bank conflicts, and its limits."""

import json
import mmap
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from checked import normal, run, whole
from random_programs import INTEGERS, aligned

import stile
import stile.tile as tl
import stile.tile.explicit as tx


def count(compiled, instruction):
    return len(re.findall(rf"\s{re.escape(instruction)}", compiled.ptx))


@tl.jit
def copy(x, out, rows, columns, out_row, out_column, M: tl.constexpr, N: tl.constexpr):
    row, column = tl.arange(0, M)[:, None], tl.arange(0, N)[None, :]
    inside = (row < rows) & (column < columns)
    tl.store(out + row * out_row + column * out_column, tl.load(x + row * columns + column, inside), inside)


@pytest.mark.parametrize("dtype", [np.int8, np.float16, np.float32])
@pytest.mark.parametrize(("m", "n"), [(64, 64), (48, 96), (112, 176)])
def test_a_transposition_takes_16_bytes_at_a_time_and_has_few_bank_conflicts(dtype, m, n):
    x, out = aligned(whole(0, 100, m, n, dtype=dtype)), aligned(np.zeros((n, m), dtype))
    arguments = (x, out, m, n, 1, m, m, n)
    with stile.check() as report:
        copy[(1,)](*arguments)
    report.require_clean()
    assert np.array_equal(out, x.T)
    assert set(re.findall(r"\.global(\S+) ", copy.compile(*arguments).ptx)) == {".v4.b32"}
    # Unswizzled, a column would lie in one or two banks.
    (line,) = (line for line in json.loads(report.json())["lines"] if line["shared_wavefronts"])
    assert line["bank_conflicts"] <= (0 if dtype == np.float16 else line["shared_wavefronts"] / 3)


def test_a_ragged_or_misaligned_array_is_read_an_element_at_a_time():
    x = aligned(normal(17 * 32))
    for source, columns in [(x[:510].reshape(17, 30), 30), (x[1:513].reshape(16, 32), 32)]:
        out = aligned(np.zeros_like(source))
        run(copy, (1,), source, out, len(source), columns, columns, 1, 32, 32)
        assert np.array_equal(out, source)


def test_a_tile_larger_than_shared_memory_changes_hands_in_rounds():
    x, out = aligned(normal(256, 256)), aligned(np.zeros((256, 256), np.float32))
    run(copy, (1,), x, out, 256, 256, 1, 256, 256, 256, num_warps=16)
    assert np.array_equal(out, x.T)


def test_a_tile_too_big_for_the_registers_is_refused_at_its_line():
    x = normal(4, 4)
    with pytest.raises(stile.CompileError, match=r"test_code_quality.py:\d+: a tile of .*\[1024,512\] is too big"):
        copy.compile(x, x, 4, 4, 4, 1, 1024, 512)


def test_a_gather_too_big_for_shared_memory_is_refused_at_its_line():
    @tl.jit
    def permute(x):
        at = tl.arange(0, 65536)
        tl.store(x + at, tl.gather(tl.load(x + at), at ^ 77, 0))

    with pytest.raises(stile.CompileError, match=r"test_code_quality.py:\d+: the kernel needs 262144 bytes of shared"):
        permute.compile(normal(65536), num_warps=32)


def test_a_reduction_across_warps_takes_one_barrier():
    @tl.jit
    def normalize(x, rows):
        for row in range(rows):
            at = x + row * 1024 + tl.arange(0, 1024)
            values = tl.load(at)
            values -= tl.max(values)
            tl.store(at, values / tl.sum(values))

    x = aligned(normal(3, 1024))
    shifted = x - x.max(1, keepdims=True)
    run(normalize, (1,), x, 3)
    np.testing.assert_allclose(x, shifted / shifted.sum(1, keepdims=True), rtol=1e-5)
    assert count(normalize.compile(x, 3), "bar.sync") == 2


def test_a_loop_carries_a_scalar_in_place_of_its_pointers_and_indices():
    @tl.jit
    def total(x, out, n):
        column = tl.arange(0, 64)
        at = x + tl.arange(0, 32)[:, None] * n + column[None, :]
        sums = tl.zeros([32, 64], tl.float32)
        for _ in range(0, n, 64):
            sums += tl.load(at, mask=column[None, :] < n)
            at += 64
            column += 64
        tl.store(out + tl.arange(0, 32)[:, None] * 64 + tl.arange(0, 64)[None, :], sums)

    x, out = aligned(whole(0, 9, 32, 160, dtype=np.float32)), aligned(np.zeros((32, 64), np.float32))
    run(total, (1,), x, out, 160)
    assert np.array_equal(out, np.pad(x, ((0, 0), (0, 32))).reshape(32, 3, 64).sum(1))
    compiled = total.compile(x, out, 160)
    assert (compiled.shared_bytes, count(compiled, "ld.global.v4"), count(compiled, "ld.global")) == (0, 4, 4)
    carried = re.search(r"(.*) = for_loop", dict(compiled.stages)["lowered"])[1]
    assert sorted(re.findall(r": (\S+?),?(?: |$)", carried)) == ["*float32", "float32[32,64]", "int32"]


@tl.jit
def store_then_load(x, same, out):
    row, column = tl.arange(0, 32)[:, None], tl.arange(0, 32)[None, :]
    tl.store(x + row * 32 + column, row * 100 + column)
    tl.store(out + row + column * 32, tl.load(same + row + column * 32) + 1)


@pytest.mark.parametrize("one_parameter", [True, False])
def test_a_program_reads_what_it_stored_in_another_distribution(one_parameter):
    @tl.jit
    def through_one(x, out):
        store_then_load(x, x, out)

    x, out = aligned(np.zeros((32, 32), np.int32)), aligned(np.zeros((32, 32), np.int32))
    run(through_one, (1,), x, out) if one_parameter else run(store_then_load, (1,), x, x, out)
    assert np.array_equal(out, np.arange(32)[:, None] * 100 + np.arange(32) + 1)


def test_a_row_is_rotated_in_place_and_then_scattered_over():
    @tl.jit
    def rotate(x):
        at = tl.arange(0, 128)
        tl.store(x + at, tl.load(x + (at + 50) % 128))
        tl.store(x + at * 37 % 128, -1, mask=at % 2 == 0)

    x = np.arange(128, dtype=np.int32)
    run(rotate, (1,), x)
    assert np.array_equal(x, np.where(np.arange(128) % 2, np.roll(np.arange(128), -50), -1))


def test_roles_exchange_side_by_side():
    @tl.jit
    def center(x, out):
        at = tl.arange(0, 48)[:, None] * 48 + tl.arange(0, 48)[None, :]
        for _ in range(2):
            values = tl.load(x + at)
            tl.store(out + at, tl.trans(values - tl.max(values)))

    @tl.jit
    def both(x, out):
        tx.role(center, x, out, warps=4)
        tx.role(center, x + 48 * 48, out + 48 * 48, warps=3)

    x, out = aligned(normal(2, 48, 48)), aligned(np.zeros((2, 48, 48), np.float32))
    run(both, (1,), x, out)
    assert np.array_equal(out, (x - x.max((1, 2), keepdims=True)).swapaxes(1, 2))


def test_a_lock_orders_whole_programs():
    @tl.jit
    def count_up(sums, lock):
        while tl.atomic_cas(lock, 0, 1) == 1:
            pass
        at = sums + tl.arange(0, 300)
        tl.store(at, tl.load(at) + tl.program_id(0))
        tl.atomic_xchg(lock, 0)

    sums = np.zeros(300, np.int32)
    run(count_up, (5,), sums, np.zeros(1, np.int32))
    assert (sums == 10).all()


def test_masks_and_loops_that_go_with_an_address_do_not_wrap_either():
    @tl.jit
    def fill_end(x, wrapped, first, blocks, n):
        for block in range(first, first + blocks):
            at = block * 1024 + tl.arange(0, 1024)
            tl.store(x + at, block % 100, mask=at < n)
        tl.store(wrapped, (first + 1) * 1024)

    n, first = 2**31 + 1500, 2**21 - 1
    x, wrapped = np.frombuffer(mmap.mmap(-1, n + 1024), np.uint8), np.zeros(1, np.int64)
    fill_end[(1,)](x, wrapped, first, 3, n)
    assert np.array_equal(x[first * 1024 - 1 :], np.repeat([0, 51, 52, 53, 0], [1, 1024, 1024, 476, 1024]))
    assert wrapped[0] == -(2**31)


def test_a_remainder_of_negative_indices_is_not_taken_for_contiguous():
    @tl.jit
    def roll(x, out, shift, n):
        at = tl.arange(0, 512)
        source = (at - shift) % n
        tl.store(out + at, tl.load(x + tl.where(source < 0, source + n, source)))

    x, out = aligned(normal(32)), aligned(np.zeros(512, np.float32))
    run(roll, (1,), x, out, 64, 32)
    assert np.array_equal(out, np.tile(x, 16))


def test_a_scalar_is_updated_in_place():
    @tl.jit
    def increment(counter, times):
        for _ in range(times):
            tl.store(counter, tl.load(counter) + 1)

    counter = np.zeros(1, np.int32)
    run(increment, (1,), counter, 5)
    assert counter[0] == 5


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64", "int32", "int64"])
@pytest.mark.parametrize("n", [3, 1024])
def test_atomic_sums_count_each_element_once(capability, dtype, n):
    @tl.jit
    def accumulate(sums, before, N: tl.constexpr):
        at = tl.arange(0, N)
        tl.atomic_add(sums + at, (at % 5).to(sums.dtype.element_ty))
        tl.store(before + tl.program_id(0) * N + at, tl.atomic_add(sums + N + at, 1))

    sums, before = aligned(np.zeros((2, n), dtype)), aligned(np.zeros((3, n), dtype))
    run(accumulate, (3,), sums, before, n, capability=capability)
    assert np.array_equal(sums, [3 * (np.arange(n) % 5), np.full(n, 3)])
    assert np.array_equal(np.sort(before.astype(int), 0), np.arange(3)[:, None] * np.ones(n))
    compiled = accumulate.compile(sums, before, n, capability=capability)
    assert stile.assemble(compiled.ptx, target={80: "sm_80", 90: "sm_90a"}[capability]).warnings == []


@pytest.mark.parametrize("capability", [80, 90])
@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_float8_conversions_are_exact_with_or_without_the_instructions(capability, name):
    @tl.jit
    def convert(x, out, N: tl.constexpr):
        tl.store(out + tl.arange(0, N), tl.load(x + tl.arange(0, N)).to(out.dtype.element_ty))

    every, wide = np.arange(256, dtype=np.uint8).view(name), np.zeros(256, np.float32)
    run(convert, (1,), every, wide, 256, capability=capability)
    np.testing.assert_array_equal(wide, every.astype(np.float32))

    finite = np.sort(wide[np.isfinite(wide)])
    halfway = (finite[1:] + finite[:-1]) / 2
    x = np.concatenate([finite, halfway, np.nextafter(halfway, 0), np.nextafter(halfway, 1e9), [1e9, -np.inf, np.nan]])
    x, narrow = x.astype(np.float32), np.zeros(len(x), name)
    run(convert, (1,), x, narrow, len(x), capability=capability)
    np.testing.assert_array_equal(
        narrow.astype(np.float32), x.clip(finite[0], finite[-1]).astype(name).astype(np.float32)
    )
    assert stile.assemble(
        convert.compile(x, narrow, len(x), capability=capability).ptx,
        target=f"sm_{capability}" + "a" * (capability == 90),
    ).kernels


@pytest.mark.parametrize("dtype", INTEGERS)
def test_division_by_a_constant_is_exact_and_needs_no_divider(dtype):
    limits = np.iinfo(dtype)
    divisors = (2, 3, 7, 10, 64, 100, limits.max // 3, limits.max // 2 + 1, limits.max // 2 - 1)

    @tl.jit
    def divide(x, out, DIVISORS: tl.constexpr):
        at = tl.arange(0, 512)
        values = tl.load(x + at)
        for i in tl.static_range(len(DIVISORS)):
            divisor = tl.full([], DIVISORS[i], values.dtype)
            tl.store(out + 1024 * i + at, values // divisor)
            tl.store(out + 1024 * i + 512 + at, values % divisor)

    x = np.random.default_rng(0).integers(limits.min, limits.max, 512, dtype)
    x[:200] = np.arange(-100, 100).astype(dtype)
    x[200:204] = limits.min, limits.min + 1, limits.max - 1, limits.max
    out = np.zeros((len(divisors), 2, 512), dtype)
    run(divide, (1,), x, out, divisors)
    for divisor, (quotients, remainders) in zip(np.array(divisors, dtype), out, strict=True):
        assert np.array_equal(remainders, np.fmod(x, divisor))
        assert np.array_equal(quotients, (x - remainders) // divisor)
    assert dtype.startswith("u") or count(divide.compile(x, out, divisors), "div.") == 0


def test_messages_and_inlined_lines_assemble():
    @tl.jit
    def complain(values):
        tl.device_print("values", values)
        tl.device_assert(values < 100, "too large")

    @tl.jit(debug=True)
    def outer(x):
        complain(tl.load(x + tl.arange(0, 3)))

    ptx = outer.compile(normal(3)).ptx
    assert "inlined_at" in ptx
    assert stile.assemble(ptx).warnings == []


def test_the_page_on_the_compiler_runs(tmp_path, capsys):
    page = (Path(__file__).parents[3] / "docs/tile-compiler.md").read_text()
    (tmp_path / "page.py").write_text("\n".join(re.findall(r"```python\n(.*?)```", page, re.DOTALL)))
    runpy.run_path(tmp_path / "page.py")
    assert re.search(r"= load\(.*\[24.*,96.*\] \(", capsys.readouterr().out)


def test_the_same_source_gives_the_same_ptx():
    x = normal(48, 96)
    assert len({tl.jit(copy.fn).compile(x, x, 48, 96, 1, 48, 48, 96).ptx for _ in range(3)}) == 1


def test_a_scan_down_the_rows_is_mostly_within_threads():
    @tl.jit
    def kernel(x):
        at = x + tl.arange(0, 64)[:, None] * 64 + tl.arange(0, 64)[None, :]
        tl.store(at, tl.cumsum(tl.load(at), 0))

    x = aligned(whole(0, 100, 64, 64))
    expected = x.cumsum(0)
    run(kernel, (1,), x)
    assert np.array_equal(x, expected)
    assert count(kernel.compile(x), "shfl") <= 12


def test_a_column_that_updates_a_carried_tile_is_loaded_in_vectors():
    @tl.jit
    def kernel(columns, state, steps):
        at = state + tl.arange(0, 128)[:, None] * 16 + tl.arange(0, 16)[None, :]
        total = tl.load(at)
        for step in range(steps):
            total += tl.load(columns + step * 128 + tl.arange(0, 128))[:, None]
        tl.store(at, total)

    columns, state = aligned(whole(0, 100, 3, 128)), aligned(np.zeros((128, 16), np.int32))
    run(kernel, (1,), columns, state, 3, num_warps=1)
    assert (state == columns.sum(0)[:, None]).all()
    assert set(re.findall(r"\.global(\S+) ", kernel.compile(columns, state, 3, num_warps=1).ptx)) == {".v4.b32"}


@pytest.mark.parametrize(("rows", "fences"), [(16, 0), (64, 1)])
def test_only_wgmma_waits_for_a_fence(rows, fences):
    @tl.jit
    def kernel(x, M: tl.constexpr):
        at = x + tl.arange(0, M)[:, None] * M + tl.arange(0, M)[None, :]
        tl.store(at, tl.dot(tl.load(at), tl.load(at)))

    assert count(kernel.compile(aligned(np.zeros((rows, rows), np.float16)), rows), "fence.proxy") == fences


@pytest.mark.parametrize("where", ["first", "last", "before an inner loop"])
def test_a_loop_keeps_its_hints_on_pointers(where):
    @tl.jit(do_not_specialize=["step"])
    def kernel(x, out, step, WHERE: tl.constexpr):
        at, total = tl.multiple_of(x + step + tl.arange(0, 512), 16), tl.zeros([512], tl.int32)
        for _ in range(3):
            if WHERE != "last":
                tl.multiple_of(at, 16)
            total += tl.load(at)
            if WHERE == "before an inner loop":
                for _ in range(2):
                    at += step // 2
            else:
                at += step
            if WHERE == "last":
                tl.multiple_of(at, 16)
        tl.store(out + tl.arange(0, 512), total)

    x, out = aligned(whole(0, 100, 4, 512)), aligned(np.zeros(512, np.int32))
    run(kernel, (1,), x, out, 512, where)
    assert np.array_equal(out, x[1:].sum(0))
    assert set(re.findall(r"\.global(\S+) ", kernel.compile(x, out, 512, where).ptx)) == {".v4.b32"}


def test_a_tf32_sum_is_the_next_operand_as_it_is():
    @tl.jit
    def kernel(x):
        at = x + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        a = tl.load(at)
        tl.store(at, tl.dot(tl.dot(a, a), a))

    x = aligned(whole(-3, 4, 16, 16, dtype=np.float32))
    expected = x @ x @ x
    run(kernel, (1,), x, num_warps=1)
    assert np.array_equal(x, expected)
    assert "selp" not in "".join(kernel.compile(x, num_warps=1).ptx.split("mma.sync")[1:-1])
