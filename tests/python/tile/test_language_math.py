"""The math library, within the bounds that docs/tile.md gives."""

import ctypes
import math
import os

import numpy as np
import pytest
from checked import whole

import stile.tile as tl
from stile.tile.extra import libdevice

COUNT = 1 << 15 if os.environ.get("STILE_TEST_FULL") else 512
SPECIAL = [0.0, -0.0, 1.0, -1.0, 0.5, -2.5, 2.0, 3.0, math.inf, -math.inf, math.nan, 1e-30, -1e30, 1e-40]


@tl.jit
def each(x, y, out, function: tl.constexpr, arity: tl.constexpr):
    i = tl.program_id(0) * 128 + tl.arange(0, 128)
    tl.store(out + i, function(*(tl.load(x + i), tl.load(y + i))[:arity]))


def computed(function, *operands, dtype=None):
    out = np.zeros(len(operands[0]), dtype or operands[0].dtype)
    each[(len(out) // 128,)](operands[0], operands[-1], out, function, len(operands))
    return out


def samples(dtype, low, high, seed):
    """Evenly over an interval, then ever closer to its low end or to 0, and the special values."""
    rng = np.random.default_rng(seed)
    values = rng.uniform(low, high, COUNT)
    anchor = max(low, 0)
    values[::2] = anchor + (values[::2] - anchor) * 2 ** rng.uniform(-24, 0, COUNT // 2)
    values[: len(SPECIAL) ** 2] = np.repeat(SPECIAL, len(SPECIAL)) if seed else np.tile(SPECIAL, len(SPECIAL))
    return values.astype(dtype)


def of_floats(function):
    def patient(x):
        try:
            return function(x)
        except (ValueError, OverflowError):
            return math.nan

    return lambda x: np.array([patient(float(each)) for each in x])


def far_is_nan(function):
    return lambda x: np.where(abs(x) < 2**48, function(x), np.nan)


# The reference, the interval, and the bound in units of the last place.
FUNCTIONS = {
    "exp": (np.exp, -104, 89, 2),
    "exp10": (lambda x: 10**x, -37, 39, 2),
    "expm1": (np.expm1, -20, 89, 3),
    "log": (np.log, 0, 100, 3),
    "log2": (np.log2, 0, 100, 3),
    "log10": (np.log10, 0, 100, 4),
    "log1p": (np.log1p, -1, 9, 3),
    "sin": (far_is_nan(np.sin), -1e6, 1e6, 3),
    "cos": (far_is_nan(np.cos), -1e6, 1e6, 3),
    "tan": (far_is_nan(np.tan), -100, 100, 5),
    "asin": (np.arcsin, -1, 1, 4),
    "acos": (np.arccos, -1, 1, 4),
    "atan": (np.arctan, -9, 9, 4),
    "sinh": (np.sinh, -89, 89, 5),
    "cosh": (np.cosh, -89, 89, 5),
    "tanh": (np.tanh, -12, 12, 4),
    "asinh": (np.arcsinh, -1e3, 1e3, 4),
    "acosh": (np.arccosh, 1, 1e3, 4),
    "atanh": (np.arctanh, -1, 1, 4),
    "cbrt": (np.cbrt, -1e9, 1e9, 2),
    "erf": (of_floats(math.erf), -5, 5, 3),
    "erfc": (of_floats(math.erfc), -3, 9, 8),
    "round": (lambda x: np.copysign(np.floor(abs(x) + 0.5), x), -9, 9, 0),
    "logb": (lambda x: np.floor(np.log2(abs(x))), -9, 9, 0),
    "atan2": (np.arctan2, -9, 9, 4),
    "hypot": (np.hypot, -9, 9, 3),
    "fdim": (lambda x, y: np.where(x <= y, 0, x - y), -9, 9, 1),
    "pow": (np.power, 0, 12, 1),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_error_in_units_of_the_last_place(name, dtype):
    reference, low, high, bound = FUNCTIONS[name]
    operands = [samples(dtype, low, high, seed) for seed in range(1 + (name in ("atan2", "hypot", "fdim", "pow")))]
    exact = reference(*(x.astype(np.longdouble) for x in operands))
    got, rounded = computed(getattr(libdevice, name), *operands), exact.astype(dtype)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    error = abs(got - exact) / np.spacing(abs(rounded))
    if name == "pow" and dtype is np.float64:
        error /= 1 + 4 * abs(np.log2(np.maximum(abs(exact), 1e-320)))
    error = np.where(finite, np.nan_to_num(error, nan=np.inf), 0)
    assert error.max() <= bound, [x[error.argmax()] for x in operands]


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-13)])
def test_special_functions(dtype, tolerance):
    x, unit = np.linspace(-5.9, 20, 128).astype(dtype), np.linspace(-0.9999, 0.9999, 128).astype(dtype)
    erfc, tails = of_floats(math.erfc), np.geomspace(1e-30, 1.9, 128).astype(dtype)
    close = np.testing.assert_allclose
    close(computed(libdevice.lgamma, x), of_floats(math.lgamma)(x), tolerance, tolerance)
    close(computed(libdevice.tgamma, x), of_floats(math.gamma)(x), tolerance)
    close(computed(libdevice.erfcx, x), erfc(x) * np.exp(x.astype(np.longdouble) ** 2), tolerance)
    close(computed(libdevice.normcdf, unit), erfc(-unit / math.sqrt(2)) / 2, tolerance)
    close(of_floats(math.erf)(computed(libdevice.erfinv, unit)), unit, tolerance)
    close(erfc(computed(libdevice.erfcinv, tails)), tails, 30 * tolerance)
    close(computed(libdevice.sinpi, x), np.sin(np.pi * x.astype(np.float64)), atol=tolerance)
    close(computed(libdevice.nextafter, x, unit), np.nextafter(x, unit), 0)
    powers = np.arange(-140, 116, 2)
    close(computed(libdevice.ldexp, x, powers.astype(np.int32)), np.ldexp(x, powers), tolerance, 2e-45)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1.2e-7), (np.float64, 1e-14)])
@pytest.mark.parametrize("name", ["j0", "j1", "y0", "y1"])
def test_bessel_functions_agree_with_the_c_library(name, dtype, tolerance):
    reference = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)((name, ctypes.CDLL("libm.so.6")))
    for high in (12, 1e6):
        x = samples(dtype, -high / 4, high, 0)
        expected = np.where(np.isfinite(x) & (abs(x) >= 2**48), np.nan, of_floats(reference)(x))
        with np.errstate(over="ignore"):
            expected = expected.astype(dtype)
        np.testing.assert_allclose(computed(getattr(libdevice, name), x), expected, tolerance, tolerance)


@pytest.mark.parametrize(("dtype", "high", "tolerance"), [(np.float32, 91, 1.2e-7), (np.float64, 713, 1e-14)])
@pytest.mark.parametrize("order", [0, 1])
def test_modified_bessel_functions_agree_with_their_series(order, dtype, high, tolerance):
    x = np.concatenate([np.linspace(-30, 30, 128), np.geomspace(1e-30, high, 128)]).astype(dtype)
    half, k = x.astype(np.longdouble)[:, None] / 2, np.arange(1, 1000)
    expected = half[:, 0] ** order * (1 + np.cumprod(half**2 / (k * (k + order)), 1).sum(1))
    function = getattr(libdevice, f"cyl_bessel_i{order}")
    np.testing.assert_allclose(computed(function, x), expected, tolerance)
    ends = computed(function, np.resize(np.array([0, np.inf, -np.inf, np.nan], dtype), 128))
    np.testing.assert_array_equal(ends[:4], [1 - order, np.inf, (-1) ** order * np.inf, np.nan])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", ["fmod", "remainder"])
def test_remainders_are_exact_over_the_whole_range(name, dtype):
    bits = np.random.default_rng(0).integers(0, 256, (2, 256 * np.dtype(dtype).itemsize), np.uint8).view(dtype)
    limits = np.finfo(dtype)
    edges = np.array([*SPECIAL, 1.5, 5, -7, limits.max, -limits.max / 1.5, limits.smallest_subnormal], dtype)
    x, y = np.hstack([[np.repeat(edges, len(edges)), np.tile(edges, len(edges))], bits])[:, :640]
    expected = np.array(
        [of_floats(lambda a, b=b: getattr(math, name)(a, b))([a])[0] for a, b in zip(x, y, strict=True)], dtype
    )
    got = computed(getattr(libdevice, name), x, y)
    np.testing.assert_array_equal(got, expected)
    assert (np.signbit(got) == np.signbit(expected))[~np.isnan(got)].all()


def test_lengths_do_not_overflow():
    x = np.geomspace(1e-30, 1e30, 128).astype(np.float32)
    close = np.testing.assert_allclose
    close(computed(lambda a: libdevice.norm3d(a, 2 * a, -2 * a), x), 3 * x, 1e-6)
    close(computed(lambda a: libdevice.rnorm3d(a, 2 * a, -2 * a), x), 1 / (3 * x), 1e-6)
    close(computed(lambda a: libdevice.norm4d(a, 2 * a, 4 * a, -2 * a), x), 5 * x, 1e-6)
    close(computed(lambda a: libdevice.rnorm4d(a, 2 * a, 4 * a, -2 * a), x), 1 / (5 * x), 1e-6)


def test_functions_of_words():
    x, y = whole(-(2**23), 2**23, 128), whole(-(2**23), 2**23, 128, seed=1)
    np.testing.assert_array_equal(computed(libdevice.mul24, x ^ 0x55000000, y), x * y)
    np.testing.assert_array_equal(computed(lambda a, b: libdevice.sad(a, b, 3), x, y), abs(x - y) + 3)
    u, v = x.view(np.uint32), y.view(np.uint32)
    np.testing.assert_array_equal(computed(libdevice.mul24, u, v), (u & 0xFFFFFF) * (v & 0xFFFFFF))
    distances = np.maximum(u, v) - np.minimum(u, v)
    np.testing.assert_array_equal(computed(lambda a, b: libdevice.sad(a, b, 0), u, v), distances)
    reals = np.random.default_rng(0).standard_normal(128)
    low, high = reals.view(np.int32).reshape(128, 2).T.copy()
    np.testing.assert_array_equal(computed(libdevice.double2loint, reals, dtype=np.int32), low)
    np.testing.assert_array_equal(computed(libdevice.double2hiint, reals, dtype=np.int32), high)
    np.testing.assert_array_equal(computed(libdevice.hiloint2double, high, low, dtype=np.float64), reals)
    np.testing.assert_allclose(computed(libdevice.rcp64h, reals), 1 / reals, 2**-18)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_zeros_of_circular_functions_have_their_signs(dtype):
    zeros, integers = np.tile(dtype([0.0, -0.0]), 64), np.arange(-64, 64).astype(dtype)
    for function, x in ((libdevice.sin, zeros), (libdevice.tan, zeros), (libdevice.sinpi, integers)):
        assert (np.signbit(computed(function, x)) == np.signbit(x)).all()
    assert not np.signbit(computed(libdevice.cospi, integers + 0.5)).any()


def test_functions_of_bits_and_of_rounding():
    x = whole(0, 2**31, 128) >> whole(0, 32, 128, seed=1)
    numbers = x.tolist()
    assert computed(libdevice.popc, x).tolist() == [n.bit_count() for n in numbers]
    assert computed(libdevice.clz, x).tolist() == [32 - n.bit_length() for n in numbers]
    assert computed(libdevice.ffs, x).tolist() == [(n & -n).bit_length() for n in numbers]
    assert computed(tl.umulhi, -x, x).tolist() == [(-n % 2**32) * n >> 32 for n in numbers]
    thirds = (np.arange(128) / 3 - 20).astype(np.float32)
    np.testing.assert_array_equal(computed(libdevice.float2int_ru, thirds, dtype=np.int32), np.ceil(thirds))
    nudge = np.full(128, 1e-30, np.float32)
    np.testing.assert_array_equal(computed(libdevice.add_ru, nudge + 3, nudge), np.nextafter(nudge + 3, 4))


def test_every_name_of_the_library_compiles():
    def call_all(x):
        for name in libdevice.__all__:
            errors = []
            for operands in (
                (x,),
                (x, x),
                (x, x, x),
                (x, x, x, x),
                (x.to(tl.int64),) * 1,
                (x.to(tl.int32),) * 2,
                (x.to(tl.int32),) * 3,
                (x.to(tl.float64),),
            ):
                try:
                    yield getattr(libdevice, name)(*operands).to(tl.float32)
                    break
                except (tl.CompilationError, TypeError) as error:
                    errors.append(error)
            else:
                raise AssertionError(errors)

    @tl.jit
    def kernel(p):
        for index, result in enumerate(call_all(tl.load(p))):
            tl.store(p + index + 1, result)

    out = np.full(len(libdevice.__all__) + 1, 0.75, np.float32)
    kernel[(1,)](out, num_warps=1)
    results = dict(zip(libdevice.__all__, out[1:], strict=True))
    assert results["fast_exp10f"] == pytest.approx(10**0.75, rel=1e-5)
    assert results["normcdfinv"] == pytest.approx(0.67448975, rel=1e-5)
