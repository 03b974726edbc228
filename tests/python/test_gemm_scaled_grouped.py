"""scaled_matmul and grouped_matmul."""

import itertools

import numpy as np
import pytest
from products import (
    FULL,
    bf16,
    blank,
    e4m3,
    e5m2,
    exact,
    f32,
    full_only,
    holding,
    normal,
    require_close,
    require_no_spills,
    run,
)

import stile

# The tensor cores keep 14 bits of each 128 terms.
FP8_SLACK = 2e-3


def scales(*shape, **placement):
    return holding(np.random.default_rng(shape).uniform(0.5, 2, shape), f32, **placement)


def blocks(extent):
    return -(-extent // 128)


def dequantised(a, b, scale_a, scale_b):
    """For block scales."""
    (m, k), n = a.shape, b.shape[-1]
    return exact(a) * scale_a.repeat(128, 1)[:m, :k], exact(b) * scale_b.repeat(128, -2).repeat(128, -1)[..., :k, :n]


@pytest.fixture(params=["hopper", "portable"])
def backend(request):
    with stile.Context(backends=[request.param]):
        yield request.param


@pytest.mark.parametrize(
    ("a_dtype", "b_dtype", "per_row", "options", "schedule"),
    [
        (e4m3, e5m2, True, {}, "tile_m=256 tile_n=128 cluster_m=2 stages=2 blocks=2"),
        (e4m3, e4m3, False, {"fast_accumulation": True}, "tile_m=64 tile_n=32 consumers=1 swap=1"),
        full_only(np.int8, np.int8, True, {}, "tile_n=256"),
        full_only(e5m2, e4m3, True, {}, "tile_m=64 tile_n=32 consumers=1 swap=1 splits=2"),
    ],
)
def test_scales_per_row_or_per_tensor(device, a_dtype, b_dtype, per_row, options, schedule):
    a, b, bias = normal((300, 400), a_dtype), normal((400, 200), b_dtype, order="t"), normal((200,))
    scale_a, scale_b = (scales(300, 1), scales(1, 200)) if per_row else (scales(1).reshape(()), scales(1, 1))
    out = blank((300, 200), bf16)
    with stile.Context(gemm_schedule=schedule):
        run(device, stile.scaled_matmul, a, b, scale_a, scale_b, bias=bias, out=out, **options)
    require_close(out, (exact(a) * scale_a) @ (exact(b) * scale_b) + exact(bias), 2 * FP8_SLACK)


@pytest.mark.parametrize(("m", "n"), [(1, 576), (83, 2112), full_only(1, 2112), full_only(83, 576)])
def test_s5_the_last_partial_block_has_its_own_scale(device, m, n):
    operands = normal((m, 1024), e4m3), normal((1024, n), e4m3, order="t"), scales(m, 8), scales(8, blocks(n))
    out = blank((m, n), f32)
    run(device, stile.scaled_matmul, *operands, out=out)
    require_close(out, np.matmul(*dequantised(*operands)), FP8_SLACK)


def test_block_scales_with_a_ragged_k_and_a_row_major_b(device, backend):
    operands = normal((300, 400), e4m3), normal((400, 200), e4m3), scales(300, 4, order="t"), scales(4, 2, order="t")
    out = blank((300, 200), bf16)
    with stile.Context(gemm_schedule="tile_m=256 tile_n=128 cluster_n=2 blocks=2"):
        run(device, stile.scaled_matmul, *operands, out=out)
    require_close(out, np.matmul(*dequantised(*operands)), FP8_SLACK)


def test_s6_long_sums_are_promoted_by_default(device):
    size = 512 if FULL or device != stile.Device("sim") else 64
    a, b = holding(np.full((size, 8192), 1 / 32), e5m2), holding(np.full((8192, size), 3), e5m2, order="t")
    one, out = holding([1], f32), blank((size, size), f32)
    with stile.Context(batch_invariant=True):
        run(device, stile.scaled_matmul, a, b, one, one, out=out)
    assert (out == 768).all()


def by_rows(a, b, ends):
    want = np.zeros((len(a), b.shape[-1]))
    for group, (begin, end) in enumerate(itertools.pairwise([0, *ends])):
        want[begin:end] = a[begin:end] @ b[group]
    return want


def by_depth(a, b, ends):
    return np.stack([a[:, begin:end] @ b[begin:end] for begin, end in itertools.pairwise([0, *ends])])


def test_s7_groups_forward_and_weight_gradient(device, backend):
    k, n = (2048, 768) if device != stile.Device("sim") else (72, 40)
    ends = holding(np.cumsum([162, 0, 2577, 446, 0, 83]), np.int32)
    x, w, grad = normal((ends[-1], k)), normal((6, k, n), order="t"), normal((ends[-1], n))
    out, w_grad = blank(grad.shape, bf16), blank((6, k, n), bf16)
    run(device, stile.grouped_matmul, x, w, ends, out=out)
    require_close(out, by_rows(exact(x), exact(w), ends))
    run(device, stile.grouped_matmul, x.T, grad, ends, out=w_grad)
    require_close(w_grad, by_depth(exact(x).T, exact(grad), ends))
    assert not w_grad[[1, 4]].view(np.uint16).any()


def test_a_nan_stays_in_its_own_stretch_of_k(device, backend):
    x, grad, out = normal((100, 72)), normal((100, 40)), blank((3, 72, 40), bf16)
    x[30:70], grad[30:70] = np.nan, np.inf
    run(device, stile.grouped_matmul, x.T, grad, holding([30, 70, 100], np.int32), out=out)
    require_close(out[::2], by_depth(exact(x).T, exact(grad), [30, 70, 100])[::2])


@pytest.mark.parametrize(
    ("ends", "clamped"),
    [([50, 20, 90], [50, 50, 90]), ([-7, 2**31 - 1, 60], [0, 150, 150]), ([0, 0, 0], [0, 0, 0])],
)
def test_wild_ends_are_clamped(device, backend, ends, clamped):
    x, w, grad, ends = normal((150, 72)), normal((3, 72, 40), order="t"), normal((150, 40)), holding(ends, np.int32)
    out, w_grad = blank((150, 40), bf16), blank((3, 72, 40), bf16)
    run(device, stile.grouped_matmul, x, w, ends, out=out)
    require_close(out, by_rows(exact(x), exact(w), clamped))
    run(device, stile.grouped_matmul, x.T, grad, ends, out=w_grad)
    require_close(w_grad, by_depth(exact(x).T, exact(grad), clamped))


def test_groups_in_ping_pong_with_a_column_major_a_and_an_odd_width(device):
    x, w, ends = normal((400, 72), order="t"), normal((4, 72, 139)), holding([3, 3, 290, 391], np.int32)
    out = blank((400, 139), bf16)
    with stile.Context(gemm_schedule="tile_n=64 cluster_n=2 ping_pong=1 stages=2 blocks=2"):
        run(device, stile.grouped_matmul, x, w, ends, out=out)
    require_close(out, by_rows(exact(x), exact(w), ends))


def test_an_empty_group_does_not_repeat_the_tile_that_its_block_had_before(device):
    x, w, ends = normal((200, 72)), normal((2, 72, 128), order="t"), holding([70, 150], np.int32)
    out, w_grad = blank((200, 128), bf16), blank((3, 72, 128), bf16)
    with stile.Context(gemm_schedule="tile_n=128 blocks=1"):
        run(device, stile.grouped_matmul, x, w, ends, out=out)
        run(device, stile.grouped_matmul, x.T, out, holding([70, 70, 150], np.int32), out=w_grad)
    require_close(out, by_rows(exact(x), exact(w), ends))
    require_close(w_grad, by_depth(exact(x).T, exact(out), [70, 70, 150]))


def test_int8_groups_along_k_are_exact(device):
    a, b, out = (
        holding(np.full((8, 4097), 127), np.int8),
        holding(np.full((4097, 8), 127), np.int8),
        blank((1, 8, 8), np.int32),
    )
    run(device, stile.grouped_matmul, a, b, holding([4097], np.int32), out=out)
    assert (out == 127 * 127 * 4097).all()


def test_a_group_may_end_in_a_piece_of_one_vector_per_row(device):
    x, w, ends, out = (
        normal((100, 64)),
        normal((2, 64, 32), order="t"),
        holding([33, 100], np.int32),
        blank((100, 32), e4m3),
    )
    with stile.Context(gemm_schedule="tile_n=16"):
        run(device, stile.grouped_matmul, x, w, ends, out=out)
    require_close(out, by_rows(exact(x), exact(w), ends), 1e-3)


def test_widening_stays_within_the_workspace_limit():
    a, b = np.broadcast_to(np.zeros(1, e4m3), (4096, 65536)), np.broadcast_to(np.zeros(1, e4m3), (65536, 4096))
    with stile.dry_run() as plan:
        stile.grouped_matmul(a, b, holding([65536], np.int32))
    assert plan.workspace_bytes <= a.size + b.size + 64_000_000


@pytest.mark.parametrize("form", ["rows", "blocks", "depth"])
def test_groups_in_fp8(device, form):
    a, b, ends = normal((200, 144), e4m3), normal((3, 144, 136), e4m3, order="t"), holding([70, 70, 139], np.int32)
    if form == "rows":
        scale_a, scale_b = scales(200), scales(3, 136)
        want = by_rows(exact(a) * scale_a[:, None], exact(b) * scale_b[:, None], ends)
    elif form == "blocks":
        scale_a, scale_b = scales(200, 2), scales(3, 2, 2)
        want = by_rows(*dequantised(a, b, scale_a, scale_b), ends)
    else:
        b, scale_a, scale_b = b[0], scales(3, 200), scales(3, 136)
        want = by_depth(exact(a), exact(b), ends) * scale_a[:, :, None] * scale_b[:, None]
    out = blank(want.shape, bf16)
    with stile.Context(gemm_schedule="tile_m=256 tile_n=128 stages=3 cluster_n=2 blocks=4"):
        run(device, stile.grouped_matmul, a, b, ends, scale_a=scale_a, scale_b=scale_b, out=out)
    require_close(out, want, 2 * FP8_SLACK)


def test_wrong_scales_and_ends_say_what_would_fit():
    a, b, ends = normal((4, 256), e4m3), normal((2, 256, 8), e4m3), holding([2, 4], np.int32)
    with pytest.raises(stile.InvalidArgument, match=r"\(4, 1\) and \(1, 8\), or for FP8 blocks \(4, 2\) and \(2, 1\)"):
        stile.scaled_matmul(a, b[0], scales(4), scales(8))
    with pytest.raises(stile.InvalidArgument, match=r"scale_a is bfloat16.*convert them to float32"):
        stile.scaled_matmul(a, b[0], normal((1,)), scales(1))
    with pytest.raises(
        stile.InvalidArgument, match=r"must be \(4,\) and \(2, 8\), or in blocks \(4, 2\) and \(2, 2, 1\)"
    ):
        stile.grouped_matmul(a, b, ends, scale_a=scales(1), scale_b=scales(1))
    with pytest.raises(stile.InvalidArgument, match="only scale_a is given"):
        stile.grouped_matmul(a, b, ends, scale_a=scales(4))
    with pytest.raises(stile.InvalidArgument, match=r"ends is int64.*contiguous int32"):
        stile.grouped_matmul(a, b, ends.astype(np.int64))


def plan_with_row_scales(a, b):
    m, n = a.shape[0], b.shape[1]
    with stile.dry_run() as plan:
        stile.scaled_matmul(a, b, np.empty((m, 1), f32), np.empty((1, n), f32), out=np.empty((m, n), bf16))
    return plan


@pytest.mark.parametrize("dtype", [e4m3, np.int8])
def test_every_m_up_to_8192_compiles_at_most_24_kernels_wherever_a_starts(dtype):
    memory, b = np.empty(8193 * 4096, dtype), np.empty((4096, 4096), dtype).T
    sources = set()
    for m in [*range(1, 140), *range(140, 8193, 37)]:
        a = memory[m % 8 * 16 :][: m * 4096].reshape(m, 4096)
        sources |= {launch.source for launch in plan_with_row_scales(a, b).launches}
    assert len(sources) <= 24


@pytest.mark.parametrize("width", [256, *map(full_only, (240, 224, 208))])
def test_wide_tiles_of_int8_have_room_for_their_scales(width):
    a = np.empty((512, 512), np.int8)
    with stile.Context(gemm_schedule=f"tile_n={width} cluster_m=2"):
        require_no_spills(plan_with_row_scales(a, a.T))
