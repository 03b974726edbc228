"""What the language composes from the IR's operations, against NumPy."""

import ml_dtypes
import numpy as np
import pytest
from checked import normal, run, whole
from numpy.testing import assert_allclose, assert_array_equal

import stile
import stile.tile as tl


def offsets(shape):
    return tl.arange(0, int(np.prod(shape))).reshape(shape)


@tl.jit
def transform(inputs, outputs, function: tl.constexpr, shapes: tl.constexpr):
    results = function(*[tl.load(pointer + offsets(shape)) for pointer, shape in zip(inputs, shapes, strict=True)])
    for pointer, result in zip(outputs, results, strict=True):
        tl.store(pointer + offsets(result.shape), result)


def check(function, inputs, *expected, tolerance=0):
    """`function` takes a tile for each input, and gives one for each expected array."""
    outputs = tuple(np.zeros(np.shape(each), np.asarray(each).dtype) for each in expected)
    run(transform, (1,), tuple(inputs), outputs, function, tuple(each.shape for each in inputs))
    for index, (got, wanted) in enumerate(zip(outputs, expected, strict=True)):
        assert_allclose(
            got.astype(np.float64), np.asarray(wanted, np.float64), tolerance, tolerance, err_msg=str(index)
        )


def test_division_rounds_toward_zero():
    a, b = whole(-50, 50, 40), whole(1, 9, 40) * np.int32([1, -1] * 20)
    x = normal(40) * 9
    expected = np.trunc(a / b).astype(np.int32), np.fmod(a, b), np.fmod(x, 2), (abs(a) + 6) // 7, a >> 2
    check(lambda a, b, x: (a // b, a % b, x % 2, tl.cdiv(abs(a), 7), a >> 2), (a, b, x), *expected)


def test_a_real_saturates_at_16_bits_on_its_way_to_a_narrow_integer():
    x = np.float32([-1.5, 200.9, 4e4, -4e4])
    expected = np.uint8([0, 200, 64, 0]), np.int8([-1, -56, -1, 0]), np.int16([-1, 200, 32767, -32768])
    check(lambda x: (x.to(tl.uint8), x.to(tl.int8), x.to(tl.int16)), (x,), *expected)


def test_a_block_pointer_to_bools_holds_bytes():
    @tl.jit
    def twice(flags, out):
        block = tl.make_block_ptr(flags, (4,), (1,), (0,), (4,), (0,))
        tl.store(out + tl.arange(0, 4), tl.load(block) + tl.load(block))

    out = np.zeros(4, np.int32)
    run(twice, (1,), np.array([True, False, False, True]), out)
    assert out.tolist() == [2, 0, 0, 2]


def test_topk_widens_as_max_does():
    x = np.int8([100, 3, 90, -5])
    check(lambda x: (tl.topk(x, 2) * 2, tl.topk(x, 4) * 2), (x,), np.int32([200, 180]), np.int32([-56, -76, 6, -10]))


def test_python_numbers_are_weak_until_assigned():
    @tl.jit
    def function(half, byte):
        scale = 0.1
        return half * 0.1, half * scale, byte + 200, tl.maximum(byte, 0) + 200

    half, byte = normal(8, dtype=np.float16), whole(100, 256, 8, dtype=np.uint8)
    expected = (half * np.float16(0.1)).astype(np.float32), half.astype(np.float32) * np.float32(0.1)
    check(function, (half, byte), *expected, (byte + np.uint8(200)).astype(np.int32), byte.astype(np.int32) + 200)


def test_bool_and_float8():
    a, b = whole(0, 2, 24, dtype=bool), whole(0, 2, 24, dtype=bool, seed=1)
    small = whole(-4, 5, 24).astype(ml_dtypes.float8_e4m3fn)
    wide = small.astype(np.float32)
    check(
        lambda a, b, f: (a + b, a * b, a < b, ~a, tl.sum(a), f * 2, f.to(tl.int32), f.to(tl.float8e5), f > 1.0),
        (a, b, small),
        *(a ^ b, a & b, a < b, ~a, a.sum(), wide * 2, wide, wide, wide > 1),
    )


def test_shapes():
    a, b = whole(0, 99, 3, 6), whole(0, 99, 3, 6, seed=1)
    picks = whole(0, 6, 3, 5)
    check(
        lambda a, b, picks: (
            tl.interleave(a, b),
            *a.reshape(3, 3, 2).split(),
            tl.cat(a.ravel(), b.ravel()),
            tl.cat(a, picks, dim=1),
            a.flip(0),
            tl.gather(a, picks, 1),
            tl.expand_dims(a, (0, -1)).permute(2, 0, 1, 3),
            tl.join(tl.sum(a), 7),
        ),
        (a, b, picks),
        *(np.stack([a, b], -1).reshape(3, 12), a[:, ::2], a[:, 1::2], np.append(a, b), np.hstack([a, picks])),
        *(a[::-1], np.take_along_axis(a, picks, 1), a.T[:, None, :, None].reshape(6, 1, 3, 1), [a.sum(), 7]),
    )


def test_reductions():
    x = whole(-3, 4, 5, 12, dtype=np.int8) * np.int8(40)
    wide = x.astype(np.int32)
    check(
        lambda x: (x.sum(), x.max(0), x.argmax(1), tl.argmin(x, 0, keep_dims=True), x.argmax(None), x.xor_sum(1)),
        (x,),
        *(wide.sum(), x.max(0), x.argmax(1), x.argmin(0)[None], x.argmax(), np.bitwise_xor.reduce(x, 1)),
    )
    y = normal(5, 12)
    weights = np.exp(y - y.max(1, keepdims=True))
    check(
        lambda y: (y.cumsum(1), y.cumsum(0, reverse=True), y.cumprod(0), y.softmax(1), y.sigmoid()),
        (y,),
        *(y.cumsum(1), y[::-1].cumsum(0)[::-1], y.cumprod(0), weights / weights.sum(1)[:, None], 1 / (1 + np.exp(-y))),
        tolerance=1e-5,
    )


def test_a_combiner_keeps_the_order_of_its_operands():
    @tl.jit
    def compose(scale, shift, next_scale, next_shift):
        return scale * next_scale, shift * next_scale + next_shift

    scale, shift = whole(0, 2, 200) * 2 - 1, whole(-9, 9, 200, seed=1)
    states = [0]
    for a, b in zip(scale, shift, strict=True):
        states.append(states[-1] * a + b)
    function = lambda *pair: (tl.associative_scan(pair, 0, compose)[1], tl.reduce(pair, 0, compose)[1])  # noqa: E731
    check(function, (scale, shift), states[1:], states[-1])


def test_a_function_of_scalars_is_mapped():
    @tl.jit
    def sign(x, y):
        if x < y:
            return -1
        return 0 if x == y else tl.program_id(0) + 1

    @tl.jit
    def twice(a, b, c, d):
        return a * 2, b * 2, c * 2, d * 2

    x, y = whole(0, 3, 3, 8), whole(0, 3, 8)
    check(
        lambda x, y: (tl.map_elementwise(sign, x, y), *tl.map_elementwise(twice, x, pack=4)),
        (x, y),
        *(np.sign(x - y), x * 2),
    )


@pytest.mark.parametrize(("dtype", "shape"), [(np.float32, (2, 64)), (np.uint32, (3, 11)), (np.float16, (1, 20))])
def test_sorting(dtype, shape):
    x = whole(0, 2**32, *shape, dtype=dtype) if dtype is np.uint32 else normal(*shape, dtype=dtype)
    falling = np.sort(x)[:, ::-1]
    check(lambda x: (x.sort(), tl.topk(x, 3), x.sort(0, True)), (x,), np.sort(x), falling[:, :3], np.sort(x, 0)[::-1])


@pytest.mark.parametrize(("count", "bins"), [(1, 1), (50, 7), (512, 48), (300, 1000)])
@pytest.mark.parametrize(("dtype", "far"), [(np.int16, -1), (np.int32, -(2**31)), (np.int64, 2**32)])
def test_histogram(count, bins, dtype, far):
    x = whole(0, bins + 2, count, dtype=dtype)
    x[1::9] = far
    counted = x[(x != 3) & (x != far)]
    check(lambda x: (tl.histogram(x, bins, x != 3),), (x,), np.bincount(counted, minlength=bins)[:bins])


def test_dot_scaled():
    values = np.float32([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])
    packed, scales = whole(0, 256, 16, 32, dtype=np.uint8), whole(125, 130, 16, 2, dtype=np.uint8)
    b = whole(-3, 4, 64, 16).astype(ml_dtypes.float8_e4m3fn)
    a = values[np.stack([packed & 15, packed >> 4], -1).reshape(16, 64)]
    factors = np.repeat(np.float32(2) ** (scales.astype(np.float32) - 127), 32, 1)
    expected = (a * factors) @ (b.astype(np.float32) * factors.T)
    check(lambda a, s, b: (tl.dot_scaled(a, s, "e2m1", b, s, "e4m3"),), (packed, scales, b), expected)


def test_atomic_extremes_of_reals():
    @tl.jit
    def kernel(x, low, high):
        i = tl.arange(0, 12)
        row = tl.load(x + tl.program_id(0) * 12 + i)
        tl.atomic_min(low + i, row, i > 0, sem="relaxed")
        (high + i).atomic_max(row)

    x = normal(3, 12)
    low, high = np.full(12, np.inf, np.float32), np.full(12, -np.inf, np.float32)
    run(kernel, (3,), x, low, high)
    assert_array_equal(low, [np.inf, *x.min(0)[1:]])
    assert_array_equal(high, x.max(0))


def test_philox_gives_its_published_answers():
    def function(x):
        x = x.to(tl.int64)
        return (*tl.randint4x(0, x), *tl.philox(2**64 - 1, *[x.to(tl.int32) - 1] * 4))

    words = [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8, 0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]
    check(function, (np.int32([0]),), *[[word] for word in words])


def test_random_numbers_are_tritons():
    triton = pytest.importorskip("triton")
    from test_sim_triton import run as run_triton

    def draw(language):
        def kernel(uniform, gaussian, seed):
            i = language.arange(0, 128)
            language.store(uniform + i, language.rand(seed, (i.to(language.int64) << 28) + 5))
            language.store(gaussian + i, language.randn(seed, i))

        return kernel

    ours, theirs = np.zeros((2, 128), np.float32), np.zeros((2, 128), np.float32)
    run(tl.jit(draw(tl)), (1,), *ours, -12345)
    run_triton(stile.Device("sim"), triton.jit(draw(triton.language)), *theirs, -12345)
    assert_array_equal(ours[0], theirs[0])
    assert_allclose(ours[1], theirs[1], atol=2e-6)


def test_block_pointers_and_descriptors_stop_at_the_edges():
    @tl.jit
    def kernel(x, given, out, padded, rows, columns):
        source = tl.make_block_ptr(x, (columns, rows), (1, columns), (0, 0), (8, 4), (0, 1))
        target = tl.make_tensor_descriptor(out, [rows, columns], [columns, 1], [4, 8])
        for row in range(0, rows, 4):
            tile = tl.load(source, boundary_check=(0, 1)).T + given.load([row, 0])
            target.store([row, 0], tile.to(source.dtype.element_ty))
            source = tl.advance(source, (0, 4))
        tl.store(
            padded + offsets((8, 4)), tl.load(source.advance((0, -4)), boundary_check=(0, 1), padding_option="nan")
        )
        tl.store(
            padded + 32 + offsets((2, 8)),
            tl.make_tensor_descriptor(x, given.shape, given.strides, [1, 8]).gather(tl.arange(0, 2) * 9, 1),
        )

    x, out, padded = normal(10, 4), np.zeros((10, 4), np.float32), np.zeros(48, np.float32)
    run(kernel, (1,), x, tl.TensorDescriptor.from_tensor(x * 2, [4, 8]), out, padded, 10, 4)
    assert_array_equal(out, x + x * 2)
    assert_array_equal(padded[:32].reshape(8, 4), np.pad(x[8:].T, ((0, 4), (0, 2)), constant_values=np.nan))
    assert_array_equal(padded[32:].reshape(2, 8), np.pad(x[[0, 9], 1:], ((0, 0), (0, 5))))


def test_arrays_are_cut_into_tiles():
    @tl.jit
    def kernel(x: tl.array, doubled: tl.array, peaks: tl.array, totals: tl.array):
        i = tl.program_id(0)
        peak = tl.full((3,), -float("inf"), x.dtype)
        for j in range(tl.cdiv(x.shape[1], 10)):
            peak = tl.maximum(peak, x.load((i, j), (3, 10), other=-float("inf")).max(1))
            tile = x.load((i, j), (3, 10))
            doubled.store((i, j), tile * 2)
            totals.atomic_add(j, tile.sum(0))
        peaks.store(i, peak)

    x = -whole(1, 99, 23, 14).astype(np.float32).T[::2]
    doubled, peaks, totals = np.zeros_like(x), np.zeros(7, np.float32), np.zeros(23, np.float32)
    run(kernel, (3,), x, doubled, peaks, totals)
    for got, expected in ((doubled, x * 2), (peaks, x.max(1)), (totals, x.sum(0))):
        assert_array_equal(got, expected)


def test_inline_assembly_and_declassify():
    def function(x, half):
        code = "{ .reg .b32 t; shl.b32 t, $2, 1; mov.b32 $0, t; add.s32 $1, t, $2; }"
        tripled = tl.inline_asm_elementwise(code, "=r,=r,r", [x], (tl.int32, tl.int32), is_pure=True, pack=1)
        return (*tripled, tl.declassify(half), tl.declassify(x > 0), tl.declassify(x.to(tl.float64)))

    x, half = whole(-9, 9, 16), normal(16, dtype=np.float16)
    check(function, (x, half), x * 2, x * 3, half, x > 0, x)


@pytest.mark.parametrize("released", [False, True])
def test_the_audit_trusts_what_is_declassified(released):
    @tl.jit
    def kernel(secret, table, out, RELEASED: tl.constexpr):
        index = tl.load(secret)
        tl.store(out, tl.load(table + (tl.declassify(index) if RELEASED else index)))

    secret = np.int32([3])
    with stile.audit(secret=[secret]) as report:
        kernel[(1,)](secret, normal(4096), normal(1), released)
    assert [finding.kind for finding in report.findings] == ([] if released else ["secret-address"])
