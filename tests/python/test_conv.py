import numpy as np
import pytest
from products import bf16, blank, exact, f16, f32, full_only, normal, require_close, require_no_spills, run

import stile

ACTIVATIONS = {None: lambda x: x, "relu": lambda x: np.maximum(x, 0), "silu": lambda x: x / (1 + np.exp(-x))}


def reference(x, w, stride=1, padding=0, dilation=1, groups=1):
    stride, padding, dilation = (np.broadcast_to(each, 2) for each in (stride, padding, dilation))
    padded = np.pad(exact(x), [(0, 0), (0, 0), *zip(padding, padding, strict=True)])
    windows = np.lib.stride_tricks.sliding_window_view(
        padded, tuple((np.array(w.shape[2:]) - 1) * dilation + 1), (2, 3)
    )
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    parts = zip(np.split(windows, groups, 1), np.split(exact(w), groups), strict=True)
    return np.concatenate([np.einsum("nchwrs,kcrs->nkhw", *part, optimize=True) for part in parts], 1)


def laid_out(make, shape, dtype, layout, **placement):
    """Layout "l" is channels-last, and "f" channels-first."""
    if layout == "f":
        return make(shape, dtype, **placement)
    return make((shape[0], *shape[2:], shape[1]), dtype, **placement).transpose(0, 3, 1, 2)


def convolve(device, x, w, *, dtype=bf16, layouts="lll", bias=False, residual=None, activation=None, **options):
    """x and w are shapes, and so is the residual unless it is True. Returns the plan."""
    placement = {name: options.pop(name) for name in ("shift", "pad") if name in options}
    out_dtype, first = options.pop("out_dtype", dtype), options.pop("residual_first", False)
    x, w = (laid_out(normal, *each, **placement) for each in ((x, dtype, layouts[0]), (w, dtype, layouts[1])))
    want = reference(x, w, **options)
    out = laid_out(blank, want.shape, out_dtype, layouts[2], **placement)
    bias = normal(w.shape[:1], dtype) if bias else None
    if residual:
        residual = laid_out(normal, want.shape if residual is True else residual, dtype, layouts[2], seed=1)
    added = 0 if residual is None else exact(residual)
    want += 0 if bias is None else exact(bias)[:, None, None]
    want = ACTIVATIONS[activation](want + added) if first else ACTIVATIONS[activation](want) + added
    fused = {"activation": activation, "residual": residual, "residual_first": first}
    plan = run(device, stile.conv2d, x, w, bias, out=out, **fused, **options)
    require_close(out, want, slack=3e-5 if dtype == f32 else 1e-4)
    return plan


def kernels(plan):
    return [launch.kernel.removeprefix("stile_") for launch in plan.launches]


RESNET = {"bias": True, "residual": True, "residual_first": True, "activation": "relu"}
FOLDED = ["pad_lines", "pad_lines", "conv"]


@pytest.mark.parametrize(
    "schedule, x, w, options",
    [
        ("tile_m=128 tile_n=128 cluster_m=2", (3, 72, 9, 11), (136, 72, 3, 3), {"padding": 1, **RESNET}),
        (
            "tile_m=64 tile_n=256 ping_pong=1 swap=1 cluster_n=2 blocks=2",
            (9, 64, 21, 20),
            (56, 64, 3, 2),
            {"stride": 2, "padding": (2, 1), "dilation": (2, 1), "bias": True},
        ),
        ("tile_m=256 tile_n=160", (2, 48, 7, 30), (80, 24, 1, 3), {"groups": 2, "stride": (1, 3), "padding": (1, 4)}),
        ("tile_m=128 tile_n=64 tile_k=32 cluster_m=2", (3, 88, 9, 11), (40, 88, 3, 3), {"padding": 1}),
        full_only("tile_m=64 tile_n=256 tile_k=32 ping_pong=1 swap=1", (9, 32, 21, 20), (32, 32, 3, 3), {"stride": 2}),
        full_only("tile_m=256 tile_n=64 ping_pong=1 blocks=1", (5, 64, 14, 14), (64, 64, 3, 3), RESNET),
        full_only("tile_m=128 tile_n=256", (70, 64, 3, 3), (256, 64, 2, 2), {"residual": (70, 256, 1, 1)}),
        full_only("tile_m=64 tile_n=96 consumers=1", (1, 32, 1, 600), (96, 32, 1, 5), {"stride": 8, "out_dtype": f32}),
        full_only("tile_m=128 tile_n=128 swap=1", (2, 64, 9, 9), (272, 32, 3, 3), {"groups": 2, "bias": True}),
    ],
)
def test_hopper_schedules(device, schedule, x, w, options):
    """On a card this also shows that TMA steps and fills a box that starts in the padding as the simulator does."""
    with stile.Context(gemm_schedule=schedule):
        plan = convolve(device, x, w, **options)
    assert kernels(plan) == ["conv"] and plan.workspace_bytes == 0


@pytest.mark.parametrize(
    "x, w, options, wanted",
    [
        ((2, 3, 23, 21), (64, 3, 7, 7), {"stride": 2, "padding": 3, "bias": True}, FOLDED),
        ((2, 3, 32, 32), (40, 3, 16, 16), {"stride": 16, "layouts": "fff"}, FOLDED),
        ((2, 3, 23, 21), (64, 3, 3, 3), {"dilation": 2}, ["portable_conv"]),
        ((2, 36, 6, 7), (21, 36, 3, 3), {"layouts": "fff", "padding": 1, **RESNET}, ["repack", "repack", "conv"]),
        ((2, 12, 9, 7), (10, 12, 3, 3), {"dtype": f32, "dilation": 2, "activation": "silu"}, ["portable_conv"]),
        (
            (2, 12, 9, 7),
            (24, 4, 3, 3),
            {"dtype": f16, "groups": 3, "residual": True},
            ["repack", "repack", "portable_conv"],
        ),
        ((2, 72, 9, 7), (72, 1, 3, 3), {"groups": 72, "stride": 2, "padding": 1, **RESNET}, ["depthwise_conv"]),
        ((2, 11, 9, 17), (11, 1, 5, 3), {"groups": 11, "layouts": "fff", "bias": True}, ["depthwise_conv"]),
        ((3, 40, 5, 7), (24, 40, 1, 1), RESNET, ["gemm"]),
        full_only((3, 40, 4, 6), (24, 40, 1, 1), {"layouts": "fff", "bias": True}, ["gemm"]),
        full_only((3, 40, 4, 6), (24, 40, 1, 1), {"dtype": f32}, ["portable_gemm"]),
        full_only((3, 40, 5, 7), (24, 40, 1, 1), {"stride": 2}, ["conv"]),
        full_only((2, 16, 9, 7), (8, 16, 2, 5), {"padding": (0, 6), "dilation": (2, 1), **RESNET}, FOLDED),
        full_only((2, 1, 1, 600), (8, 1, 1, 9), {"stride": 3, "shift": 1}, FOLDED),
        full_only((2, 24, 32, 32), (40, 24, 3, 3), {"stride": (12, 2)}, ["conv"]),
        full_only((2, 24, 32, 32), (40, 24, 3, 3), {"stride": (2, 12)}, ["portable_conv"]),
        full_only((2, 6, 8, 8), (12, 1, 3, 3), {"groups": 6}, ["portable_conv"]),
        full_only((1, 64, 5, 5), (64, 64, 3, 3), {"shift": 1}, ["repack", "repack", "conv"]),
    ],
)
def test_each_kind_of_problem_has_its_kernel(device, x, w, options, wanted):
    assert kernels(convolve(device, x, w, **options)) == wanted


@pytest.mark.parametrize("batch", [2, full_only(140)])
def test_the_portable_backend_serves_what_hopper_would(device, batch):
    with stile.Context(backends=["portable"]):
        plan = convolve(device, (batch, 40, 11, 11), (120, 40, 3, 3), padding=1, **RESNET)
    (launch,) = plan.launches
    assembly = stile.assemble(stile.compile_to_ptx(launch.source, target="sm_80"), target="sm_80")
    assert assembly.kernels[0].spill_bytes == 0


@pytest.mark.parametrize("seed", [0, *map(full_only, range(1, 150))])
def test_random_problems(device, seed):
    random = np.random.default_rng(seed)
    pick = lambda *choices: choices[random.integers(len(choices))]  # noqa: E731
    pair = lambda *choices: (pick(*choices), pick(*choices))  # noqa: E731
    groups, taps, dilation = pick(1, 1, 1, 2, 8), pair(1, 1, 2, 3, 3, 5), pair(1, 1, 1, 2)
    channels, filters = pick(1, 3, 6, 8, 20, 24, 64, 72), pick(1, 5, 8, 24, 64, 100, 136)
    size = [(count - 1) * step + int(random.integers(1, 12)) for count, step in zip(taps, dilation, strict=True)]
    with stile.Context(backends=pick(["hopper", "portable"], ["hopper", "portable"], ["portable"])):
        convolve(
            device,
            (pick(1, 2, 5), groups * channels, *size),
            (groups * filters, channels, *taps),
            dtype=pick(bf16, bf16, f16, f32),
            layouts=pick("lll", "lll", "lfl", "fff", "llf", "fll"),
            shift=pick(0, 0, 0, 1),
            pad=pick(0, 0, 0, 3, 8),
            groups=groups,
            stride=pair(1, 1, 2, 3),
            padding=pair(0, 1, 3),
            dilation=dilation,
            **pick({}, {"bias": True}, RESNET, {"residual": True, "activation": "silu"}),
        )


def test_a_nan_stays_in_its_group_and_its_window(device):
    x, w = laid_out(normal, (2, 48, 7, 30), bf16, "l"), laid_out(normal, (80, 24, 1, 3), bf16, "l")
    x[0, 24, 3, 5] = np.nan
    out = laid_out(blank, (2, 80, 7, 28), bf16, "l")
    with stile.Context(gemm_schedule="tile_m=256 tile_n=160"):
        run(device, stile.conv2d, x, w, out=out, groups=2)
    assert np.isnan(out[0, 40:, 3, 3:6]).all() and np.isnan(out).sum() == 40 * 3


def test_a_nan_stays_in_its_window_when_a_few_channels_are_folded(device):
    x, w = laid_out(normal, (2, 3, 23, 21), bf16, "l"), laid_out(normal, (64, 3, 7, 7), bf16, "l")
    x[1, 0, 9, 10] = np.nan
    out = laid_out(blank, (2, 64, 12, 11), bf16, "l")
    run(device, stile.conv2d, x, w, out=out, stride=2, padding=3)
    np.testing.assert_array_equal(np.isnan(out), np.isnan(reference(x, w, stride=2, padding=3)))


def test_the_residual_may_be_the_result(device):
    x, w = laid_out(normal, (3, 72, 9, 11), bf16, "l"), laid_out(normal, (136, 72, 3, 3), bf16, "l")
    out = laid_out(normal, (3, 136, 9, 11), bf16, "l")
    want = reference(x, w, padding=1) + exact(out)
    run(device, stile.conv2d, x, w, padding=1, residual=out, out=out)
    require_close(out, want)


@pytest.mark.parametrize("channels, groups", [(24, 1), (5, 1), full_only(24, 6), full_only(24, 24)])
def test_negative_and_zero_strides(channels, groups):
    x = np.broadcast_to(laid_out(normal, (1, channels, 5, 6), bf16, "l")[:, :, ::-1], (3, channels, 5, 6))
    w, out = normal((24, channels // groups, 3, 2))[::-1, :, :, ::-1], blank((3, 24, 3, 5), bf16)[::-1, ::-1]
    run(stile.Device.sim(), stile.conv2d, x, w, groups=groups, out=out)
    require_close(out, reference(x, w, groups=groups))


def test_a_new_result_is_laid_out_as_x_is():
    x, w = laid_out(normal, (2, 3, 23, 21), bf16, "l"), laid_out(normal, (64, 3, 7, 7), bf16, "l")
    out = stile.conv2d(x, w, np.zeros(64, bf16), stride=2, padding=3)
    require_close(out, reference(x, w, stride=2, padding=3))
    assert out.transpose(0, 2, 3, 1).flags.c_contiguous
    with stile.dry_run():
        assert stile.conv2d(x.copy("C"), w).flags.c_contiguous


def test_the_reference_agrees_with_pytorch():
    torch = pytest.importorskip("torch")
    x, w = exact(normal((2, 6, 9, 8))), exact(normal((4, 3, 3, 2)))
    options = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 3), "groups": 2}
    want = torch.nn.functional.conv2d(torch.from_numpy(x), torch.from_numpy(w), **options)
    np.testing.assert_allclose(reference(x, w, **options), want, atol=1e-12)


@pytest.mark.parametrize(
    "filters, options, words",
    [
        (4, {}, "8 filters or more"),
        (8, {"dilation": 2}, "no dilation along W"),
        (9, {"groups": 3}, "one group"),
        (8, {"padding": (0, 65536), "stride": (1, 65536)}, "a padded copy of x that is no larger"),
    ],
)
def test_hopper_says_why_it_cannot_fold_a_few_channels(filters, options, words):
    x, w = np.ones((8, 3, 32, 32), bf16), np.ones((filters, 3 // options.get("groups", 1), 3, 3), bf16)
    with stile.Context(backends=["hopper"]), pytest.raises(stile.InvalidArgument, match=words):
        stile.conv2d(x, w, **options)


def test_empty_tensors():
    w, bias = np.ones((64, 3, 7, 7), bf16), normal((64,))
    assert stile.conv2d(np.ones((0, 3, 9, 9), bf16), w).shape == (0, 64, 3, 3)
    assert stile.conv2d(np.ones((2, 3, 9, 9), bf16), w[:0]).shape == (2, 0, 3, 3)
    for x in (np.ones((2, 0, 9, 9), bf16), np.ones((2, 3, 0, 9), bf16)):
        out = stile.conv2d(x, w[:, : x.shape[1]], bias, padding=4)
        assert out.size and (out == bias[:, None, None]).all()


@pytest.mark.parametrize(
    "sizes",
    [
        full_only(sizes)
        for sizes in [(128, 64, 56, 1), (128, 256, 14, 1), (8, 320, 64, 1), (128, 128, 56, 2), (1, 512, 7, 1)]
    ],
)
def test_no_usual_layer_spills(sizes):
    batch, channels, size, stride = sizes
    x = np.empty((batch, size, size, channels), bf16).transpose(0, 3, 1, 2)
    w, bias = laid_out(blank, (channels, channels, 3, 3), bf16, "l"), blank((channels,), bf16)
    with stile.dry_run() as plan:
        out = stile.conv2d(x, w, stride=stride, padding=1)
        stile.conv2d(x, w, bias, stride=stride, padding=1, activation="relu", residual=out, residual_first=True)
    require_no_spills(plan)


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["hopper", "portable"])
@pytest.mark.parametrize(
    "batch, channels, size, stride", [(64, 64, 56, 1), (33, 256, 14, 1), (8, 320, 33, 2), (700, 64, 224, 2)]
)
def test_large_layers_agree_with_pytorch(backend, batch, channels, size, stride):
    """The last input has more than 2^31 elements."""
    torch = pytest.importorskip("torch")
    x, w = (
        torch.randn(count, side, side, channels, dtype=torch.bfloat16, device="cuda").permute(0, 3, 1, 2)
        for count, side in ((batch, size), (channels, 3))
    )
    with stile.Context(backends=[backend]):
        got = stile.conv2d(x, w, stride=stride, padding=1)[-32:]
    want = torch.nn.functional.conv2d(x[-32:].double(), w.double(), stride=stride, padding=1)
    torch.testing.assert_close(got.double(), want, rtol=2**-8, atol=1e-2)


X, W = np.ones((1, 32, 5, 5), bf16), np.ones((6, 32, 3, 3), bf16)


@pytest.mark.parametrize(
    "arrays, options, words",
    [
        ((X[0], W), {}, r"x has shape \(32, 5, 5\).*must be \(N, C, H, W\)"),
        ((X, W[:, :3]), {}, "with groups = 1, w must have 32 channels"),
        ((X, W), {"groups": 4}, "groups is 4; it must divide x's 32 channels and w's 6 filters"),
        ((X, W), {"groups": 0}, "groups is 0"),
        ((X, W), {"stride": 0}, r"stride is \(0, 0\); each must be from 1"),
        ((X, W), {"padding": (1, -1)}, r"padding is \(1, -1\); each must be from 0"),
        ((X, W), {"padding": "same"}, "padding is 'same'; pass an integer"),
        ((X, W), {"stride": (1, 1, 1)}, r"stride is \(1, 1, 1\); pass an integer"),
        ((X, W), {"dilation": (1, 3)}, "along W the filter has 3 taps, which span 7, and the padded image has 5"),
        ((X, W[:, :, :0]), {}, "along H the filter has 0 taps"),
        ((X, W.astype(f16)), {}, "x is bfloat16 but w is float16"),
        ((X.astype(np.int8), W), {}, "x is int8; convert it"),
        ((X.astype(float), W.astype(float)), {}, "portable: has no kernel for float64"),
        ((X, W, np.ones(5, bf16)), {}, r"bias has shape \(5,\); it must have shape \(6,\)"),
        ((X, W), {"residual": X}, "residual has shape .* does not broadcast"),
        ((X, W), {"activation": "swiglu"}, "activation is 'swiglu'"),
        ((X, W), {"padding": 1, "out": X[:, :6]}, "out .* overlaps x"),
        ((X, W), {"out": X}, r"it must have shape \(1, 6, 3, 3\)"),
    ],
)
def test_bad_arguments_are_named(arrays, options, words):
    with pytest.raises(stile.InvalidArgument, match=words):
        stile.conv2d(*arrays, **options)


@pytest.mark.parametrize("schedule", ["tile_m=192", "tile_k=128", "splits=2", "cluster_n=2", "swap=1"])
def test_a_schedule_that_only_a_product_can_use_is_refused(schedule):
    with stile.Context(gemm_schedule=schedule), pytest.raises(stile.InvalidArgument, match="cannot use the schedule"):
        stile.conv2d(X, W)


@pytest.mark.parametrize("channels, groups", [(64, 1), (3, 1), (8, 8)])
@pytest.mark.parametrize("activation", ["relu", full_only("gelu")])
def test_private_mode_leaks_nothing(channels, groups, activation):
    x, w = laid_out(normal, (2, channels, 6, 7), bf16, "l"), laid_out(normal, (8, channels // groups, 3, 3), bf16, "l")
    bias, residual = normal((8,)), laid_out(normal, (2, 8, 6, 7), bf16, "l")
    with stile.Context(private_mode=True), stile.audit(secret=[x, w, bias, residual]) as report:
        stile.conv2d(x, w, bias, padding=1, groups=groups, activation=activation, residual=residual)
    report.require_clean()
