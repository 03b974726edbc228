import ml_dtypes
import numpy as np
import pytest
from products import (
    FULL,
    bf16,
    blank,
    exact,
    f16,
    f32,
    full_only,
    holding,
    normal,
    require_close,
    require_no_spills,
    run,
)

import stile

OPS = ["rms_norm", "layer_norm", "softmax"]
EPS = 1e-3  # large enough to show if it were dropped


def softmax(x, axis=-1):
    powers = np.exp(exact(x) - exact(x).max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def normalized(op, x, eps=EPS):
    """Also the factor that was applied."""
    x = exact(x) - (exact(x).mean(-1, keepdims=True) if op == "layer_norm" else 0)
    scale = 1 / np.sqrt(np.square(x).mean(-1, keepdims=True) + eps)
    return x * scale, scale


def uneven(shape, dtype=bf16, seed=0, **placement):
    """Rows differ in mean and in size, and drift along their length, so that a summary from the wrong part shows."""
    random = np.random.default_rng([seed, *shape])
    size, mean = random.uniform(0.2, 2, (2, *shape[:-1], 1))
    return holding(random.normal(size=shape) * size + mean + np.linspace(-1, 1, shape[-1]), dtype, **placement)


def require_softmax(got, want):
    info = ml_dtypes.finfo(got.dtype)
    np.testing.assert_allclose(exact(got), want, rtol=float(info.eps) / 2 + 3e-6, atol=float(info.smallest_subnormal))


def forward(device, op, x, out=None, weights=None, **options):
    out = blank(x.shape, x.dtype) if out is None else out
    if op == "softmax":
        want = softmax(x, **options)
        plan = run(device, stile.softmax, x, out=out, **options)
        require_softmax(out, want)
        return plan
    w, bias = (normal(x.shape[-1:], weights or x.dtype, seed=seed) for seed in (1, 2))
    want = normalized(op, x)[0] * exact(w) + (exact(bias) if op == "layer_norm" else 0)
    plan = run(device, getattr(stile, op), x, *([w, bias] if op == "layer_norm" else [w]), out=out, eps=EPS)
    require_close(out, want, slack=5e-6)
    return plan


def backward(device, op, x, grad=None, weights=None, **options):
    grad = uneven(x.shape, x.dtype, seed=3) if grad is None else grad
    grad_x = blank(x.shape, x.dtype)
    if op == "softmax":
        y = holding(softmax(x, **options), x.dtype)
        plan = run(device, stile.softmax_backward, y, grad, grad_x=grad_x, written=["grad_x"], **options)
        products = exact(y) * exact(grad)
        require_close(grad_x, products - exact(y) * products.sum(options.get("axis", -1), keepdims=True), slack=1e-6)
        return plan

    w = normal(x.shape[-1:], weights or x.dtype, seed=1)
    (unit, scale), weighted, rows = normalized(op, x), exact(grad) * exact(w), tuple(range(x.ndim - 1))
    wants = {
        "grad_x": scale * (weighted - unit * (weighted * unit).mean(-1, keepdims=True)),
        "grad_w": (exact(grad) * unit).sum(rows),
    }
    if op == "layer_norm":
        wants["grad_x"] -= scale * weighted.mean(-1, keepdims=True)
        wants["grad_bias"] = exact(grad).sum(rows)
    if "grad_sum" in options:
        wants["grad_x"] += exact(options["grad_sum"])
    outputs = {name: grad_x if name == "grad_x" else blank(w.shape, w.dtype) for name in wants}
    arrays = [x, w, w, grad] if op == "layer_norm" else [x, w, grad]
    plan = run(device, getattr(stile, f"{op}_backward"), *arrays, eps=EPS, written=outputs, **outputs, **options)
    for name, want in wants.items():
        require_close(outputs[name], want, slack=2e-5)
    return plan


def kernels(plan):
    return [launch.kernel.removeprefix("stile_") for launch in plan.launches]


@pytest.mark.parametrize("op", OPS)
@pytest.mark.parametrize("direction", [forward, backward])
def test_rows_that_several_warps_share(device, op, direction):
    plan = direction(device, op, uneven((5, 1992)))
    assert kernels(plan).count("rowwise") == 1


@pytest.mark.parametrize(
    "op, direction, shape, dtype",
    [
        ("layer_norm", forward, (3, 40_000), bf16),
        ("layer_norm", backward, (131, 4100), f32),  # each cluster takes several rows
        full_only("rms_norm", backward, (2, 65536), f16),
        full_only("softmax", backward, (2, 131072), bf16),
        full_only("softmax", forward, (2, 262144), bf16),
    ],
)
def test_a_cluster_reads_a_long_row_once(device, op, direction, shape, dtype):
    launch, *others = direction(device, op, uneven(shape, dtype)).launches
    assert launch.backend == "hopper" and launch.cluster[0] > 1
    assert all(other.kernel == "stile_column_sums" for other in others)


@pytest.mark.parametrize(
    "op, direction",
    [("layer_norm", backward), *(full_only(op, direction) for op in OPS for direction in (forward, backward))],
)
def test_a_row_of_many_pieces_takes_two_passes(device, op, direction, monkeypatch):
    monkeypatch.setenv("STILE_ROWWISE_TILE", "2x16x8")
    assert kernels(direction(device, op, uneven((27, 5000))))[:3] == ["rowwise", "pool_pieces", "rowwise"]


@pytest.mark.parametrize("backend, columns", [("portable", 128256), ("hopper", 128256), full_only("hopper", 3_000_000)])
def test_softmax_of_rows_that_are_mostly_masked(device, backend, columns):
    x, out = holding(np.full((4, columns), -np.inf), f32), blank((4, columns), f32)
    x[:, -50:] = normal((4, 50), f32)
    with stile.Context(backends=[backend]):
        forward(device, "softmax", x, out)
    assert not out[:, :-50].any()
    np.testing.assert_allclose(exact(out).sum(1), 1, rtol=1e-6)


def test_heads_of_a_fused_buffer_are_normed_where_they_lie(device):
    tokens = 1024 if FULL else 37
    q = uneven((tokens, 32, 128))[:, :16]
    for out in (blank(q.shape, bf16), q):
        plan = forward(device, "rms_norm", q, out)
        assert kernels(plan) == ["rowwise"] and plan.workspace_bytes == 0


@pytest.mark.parametrize(
    "op, direction, x, options",
    [
        ("layer_norm", forward, uneven((9, 1)), {}),
        ("layer_norm", forward, uneven((7, 333), f16, shift=1), {"weights": f32}),
        ("rms_norm", backward, uneven((3, 50, 24), pad=2), {"weights": f32, "grad_sum": normal((3, 50, 24), f32)}),
        ("softmax", forward, uneven((3, 70, 21)), {"axis": 1}),
        ("softmax", backward, uneven((600, 19), f32), {"axis": 0}),
        full_only("softmax", forward, uneven((3000, 9)), {"axis": -2}),
        full_only("softmax", forward, uneven((5, 100, 3)), {"axis": 1}),
        full_only("layer_norm", forward, uneven((40, 50), order="t"), {"out": blank((40, 50), f32, order="t")}),
        full_only("layer_norm", backward, uneven((20_000, 128)), {}),
        full_only("rms_norm", backward, uneven((9, 64)), {"grad": np.broadcast_to(normal((9, 1)), (9, 64))}),
        full_only("rms_norm", forward, uneven((3,) * 7 + (8,))[(np.s_[:2],) * 7], {}),
        full_only("rms_norm", forward, uneven((64,)), {}),
    ],
)
def test_any_strides_axes_and_types(device, op, direction, x, options):
    direction(device, op, x, **options)


def test_negative_strides():
    forward(stile.Device.sim(), "softmax", uneven((4, 6, 40))[::-1, ::2, ::-1])


@pytest.mark.parametrize("seed", [0, 1, *map(full_only, range(2, 120))])
def test_random_problems(device, seed):
    random = np.random.default_rng(seed)
    pick = lambda *choices: choices[random.integers(len(choices))]  # noqa: E731
    columns = int(2 ** random.uniform(0, 13)) * pick(1, 2, 8, 8)
    shape = (int(random.integers(1, 4)), int(random.integers(1, 2 + 20_000 // columns)), columns)
    x = uneven(shape, pick(bf16, f16, f32), shift=pick(0, 0, 1, 4), pad=pick(0, 0, 3, 8), order=pick(*"nnnt"))
    op = pick(*OPS)
    options = {"axis": pick(-1, -1, 1)} if op == "softmax" else {"weights": pick(None, f32, f16)}
    with stile.Context(backends=[pick("hopper", "portable")]):
        pick(forward, backward)(device, op, x, **options)


@pytest.mark.parametrize("dtype", [bf16, full_only(f32)])
def test_a_fused_residual_is_rounded_first_and_may_be_updated_in_place(device, dtype):
    x, residual, w = uneven((5, 1992)), uneven((5, 1992), dtype, seed=1), normal((1992,))
    total, fused = (x.astype(f32) + residual.astype(f32)).astype(dtype), blank(x.shape, bf16)
    run(device, stile.rms_norm, x, w, residual=residual, sum=residual, out=fused, written=["out", "sum"])
    np.testing.assert_array_equal(residual, total)
    require_close(fused, normalized("rms_norm", total, 1e-6)[0] * exact(w), slack=5e-6)


def test_layer_norm_is_accurate_when_the_mean_dwarfs_the_deviation(device):
    x, out = holding(exact(normal((4, 3000), f32)) + np.c_[[1e3, -1e5, 4e6, 1e12]], f32), blank((4, 3000), f32)
    run(device, stile.layer_norm, x, out=out)
    np.testing.assert_allclose(out, normalized("layer_norm", x, 1e-5)[0], atol=5e-6)


def test_softmax_of_extreme_values(device):
    x, out = holding(np.zeros((5, 1992)), bf16), blank((5, 1992), bf16)
    x[0], x[1, 7], x[1, 9] = ml_dtypes.finfo(bf16).min, ml_dtypes.finfo(bf16).max, ml_dtypes.finfo(bf16).min
    x[2], x[3, 1500], x[4, 3] = -np.inf, np.nan, np.inf
    run(device, stile.softmax, x, out=out)
    require_softmax(out[:2], softmax(x[:2]))
    assert np.isnan(out[2:]).all()


def test_results_are_made_in_the_types_of_their_tensors():
    x, w = uneven((3, 16)), normal((16,), f32)
    with stile.dry_run():
        assert stile.softmax(x, out_dtype=f32).dtype == f32
        assert [each.dtype for each in stile.rms_norm(x, w, residual=x.astype(f32))] == [bf16, f32]
        assert [each.dtype for each in stile.layer_norm_backward(x, w, w.astype(f16), x)] == [bf16, f32, f16]
        assert stile.rms_norm_backward(x, None, x)[1] is None
        assert stile.layer_norm_backward(x, w, None, x)[2] is None


def test_empty_tensors(device):
    for shape in ((0, 16), (3, 0), (0, 0)):
        for op in OPS:
            assert getattr(stile, op)(np.ones(shape, bf16)).shape == shape
    assert kernels(backward(device, "layer_norm", blank((0, 40), bf16))) == ["column_sums"]


def test_rows_past_2_to_the_31_elements_in():
    memory = np.zeros(2**31 + 2048, bf16)  # of which only a few pages are ever touched
    x = np.lib.stride_tricks.as_strided(memory.view(np.uint16), (3, 1992), (2**31, 2)).view(bf16)
    x[...] = uneven(x.shape)
    want = softmax(x)
    require_softmax(stile.softmax(x, out=x), want)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(2**19 + 3, 4096), (2**24 + 5, 128), (1, 2**31 + 8)])
def test_more_than_2_to_the_31_elements(shape):
    torch = pytest.importorskip("torch")
    x = torch.randn(shape, dtype=torch.bfloat16, device="cuda")
    got, last = stile.rms_norm(x)[-1, -4096:], x[-1].float()
    torch.testing.assert_close(got.float(), last[-4096:] * last.square().mean().rsqrt(), rtol=2**-7, atol=1e-6)


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(8192, 4096), (100_000, 128), (1000, 32768)])
def test_gradients_have_the_same_bits_on_every_run(shape):
    torch = pytest.importorskip("torch")
    x, grad = torch.randn(2, *shape, dtype=torch.bfloat16, device="cuda")
    w = torch.randn(shape[1], device="cuda")
    first = stile.layer_norm_backward(x, w, w, grad)
    for _ in range(20):
        assert all(map(torch.equal, first, stile.layer_norm_backward(x, w, w, grad)))


def test_the_kernel_does_not_depend_on_the_number_of_rows():
    with stile.dry_run() as plan:
        for rows in (1, 7, 3000):
            stile.rms_norm(np.empty((rows, 4096), bf16))
    assert len({launch.source for launch in plan.launches}) == 1


@pytest.mark.parametrize("columns", [full_only(columns) for columns in (128, 4096, 5120, 16384, 50257, 131072, 2**20)])
@pytest.mark.parametrize("dtype", [bf16, f32])
def test_no_usual_width_spills(columns, dtype):
    x, w = blank((2, columns), dtype), blank((columns,), dtype)
    with stile.dry_run() as plan:
        stile.rms_norm(x, w), stile.rms_norm(x, w, residual=x), stile.layer_norm(x, w, w), stile.softmax(x)
        (
            stile.rms_norm_backward(x, w, x, grad_sum=x),
            stile.layer_norm_backward(x, w, w, x),
            stile.softmax_backward(x, x),
        )
    require_no_spills(plan)


def test_the_portable_kernels_compile_for_sm_80():
    x, w = uneven((2, 16384)), normal((16384,))
    with stile.Context(backends=["portable"]), stile.dry_run() as plan:
        stile.layer_norm(x, w, w)
    assembly = stile.assemble(stile.compile_to_ptx(plan.launches[0].source, target="sm_80"), target="sm_80")
    assert assembly.kernels[0].spill_bytes == 0


X, W = np.ones((2, 8), bf16), np.ones(8, bf16)


@pytest.mark.parametrize(
    "call, words",
    [
        (lambda: stile.rms_norm(X.astype(np.int32)), "hopper: x is int32; it must be bfloat16"),
        (lambda: stile.rms_norm(X, W[:7]), r"rms_norm: w has shape \(7,\); it must have shape \(8,\)"),
        (lambda: stile.rms_norm(X, eps=-1), "eps is -1; it must be finite and at least 0"),
        (lambda: stile.rms_norm(X, residual=X[:1]), r"residual has shape \(1, 8\); it must have shape \(2, 8\)"),
        (lambda: stile.rms_norm(X, sum=X.copy()), "a sum but no residual"),
        (lambda: stile.layer_norm(X, W, X), r"bias has shape \(2, 8\)"),
        (lambda: stile.layer_norm(X, eps=np.nan), "eps is nan"),
        (lambda: stile.layer_norm(X, out=X[::-1]), "out .* overlaps x"),
        (lambda: stile.softmax(np.ones((), f32)), "x has no axes"),
        (lambda: stile.softmax(X, axis=2), r"axis is 2 but x has shape \(2, 8\); it must be from -2 to 1"),
        (lambda: stile.softmax_backward(X, X.T), r"softmax_backward: grad_out has shape \(8, 2\)"),
        (lambda: stile.layer_norm_backward(X, W, W, X, grad_w=W), "grad_w .* overlaps w"),
    ],
)
def test_bad_arguments_are_named(call, words):
    with pytest.raises(stile.InvalidArgument, match=words):
        call()


@pytest.mark.parametrize("tile", ["big", "1x128", "3x64x8", "1x1024x8", "1x128x0", "1x128x8x2"])
def test_a_bad_tile_is_named(tile, monkeypatch):
    monkeypatch.setenv("STILE_ROWWISE_TILE", tile)
    with pytest.raises(stile.InvalidArgument, match=f"STILE_ROWWISE_TILE is '{tile}'"):
        stile.softmax(X)


@pytest.mark.parametrize(
    "columns, dtype", [(1992, bf16), full_only(40_000, bf16), full_only(333, f32), full_only(70_001, f16)]
)
def test_private_mode_leaks_nothing(columns, dtype):
    x, grad, w = uneven((5, columns), dtype), uneven((5, columns), dtype, seed=1), normal((columns,), dtype)
    with stile.Context(private_mode=True), stile.audit(secret=[x, grad, w]) as report:
        stile.rms_norm(x, w, residual=grad), stile.layer_norm(x, w, w)
        stile.rms_norm_backward(x, w, grad), stile.layer_norm_backward(x, w, w, grad)
        stile.softmax_backward(stile.softmax(x), grad)
    report.require_clean()
