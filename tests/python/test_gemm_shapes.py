"""matmul over schedules, layouts, alignments and batches."""

import numpy as np
import pytest
from products import FULL, bf16, blank, exact, f16, f32, full_only, holding, normal, require_close, run

import stile

# With two stages and two blocks, the ring wraps and every block takes several tiles.
SMALL = "tile_n=64 stages=2 blocks=2"


def multiply(device, a, b, out=None, **options):
    want = exact(a) @ exact(b)
    out = blank(want.shape, a.dtype) if out is None else out
    plan = run(device, stile.matmul, a, b, out=out, **options)
    require_close(out, want)
    return [launch.kernel for launch in plan.launches]


@pytest.mark.parametrize(
    ("schedule", "orders", "dtype"),
    [
        ("tile_n=256 cluster_m=2 blocks=2", "ntn", bf16),
        ("tile_n=192 cluster_m=2 ping_pong=1 blocks=2", "nnn", f16),
        ("tile_m=256 tile_n=128 cluster_n=2 stages=2 band=1 blocks=2", "ttt", bf16),
        ("tile_m=64 tile_n=24 tile_k=128 consumers=1 swap=1 blocks=3", "tnn", f16),
        ("tile_n=80 splits=3 blocks=4", "ntt", bf16),
        ("tile_m=64 tile_n=16 consumers=1 cluster_m=2 band=8 placed=1", "ntn", bf16),  # a tile for each of 66 pairs
        ("tile_n=80 cluster_m=2 blocks=2", "tnn", bf16),
        full_only("tile_m=64 tile_n=16 consumers=1 cluster_n=2 band=8 placed=1 splits=2", "nnn", bf16),
        full_only("tile_n=48 band=4 placed=1 swap=1", "tnn", bf16),
        full_only("tile_n=64 cluster_m=2 cluster_n=2 blocks=8", "tnn", bf16),
        full_only("tile_n=208 ping_pong=1 blocks=1", "ntn", bf16),
        full_only("tile_m=64 tile_n=8 consumers=1 swap=1 splits=2", "nnt", bf16),
        *[full_only(f"tile_n={n} cluster_m=2", f"n{order}n", bf16) for n in range(16, 256, 16) for order in "nt"],
    ],
)
def test_each_kind_of_schedule_with_ragged_edges(device, schedule, orders, dtype):
    a, b = normal((392, 200), dtype, order=orders[0]), normal((200, 280), dtype, order=orders[1])
    with stile.Context(gemm_schedule=schedule):
        assert "stile_repack" not in multiply(device, a, b, blank((392, 280), dtype, order=orders[2]))


@pytest.mark.parametrize(
    "schedule",
    [
        "tile_n=64 stages=2 cluster_m=2 cluster_n=2 blocks=4",
        "tile_m=64 tile_n=48 tile_k=128 consumers=1 stages=2 swap=1 blocks=1",
        full_only("tile_n=80 stages=2 cluster_m=2 swap=1 blocks=2"),
        full_only("tile_n=128 stages=3 ping_pong=1 blocks=1"),
        full_only("tile_m=256 tile_n=64 stages=2 cluster_m=2 splits=2"),
        full_only("tile_m=512 tile_n=16 stages=2"),
    ],
)
@pytest.mark.parametrize(
    ("m", "n", "orders"),
    [(131, 72, "nt"), (136, 72, "tn"), *(full_only(m, n, "nt") for m, n in [(1, 200), (384, 96), (255, 1)])],
)
def test_edge_tiles_whose_zeros_are_loaded_only_in_the_rings_first_lap(device, schedule, m, n, orders):
    with stile.Context(gemm_schedule=schedule):
        multiply(device, normal((2, m, 584), order=orders[0]), normal((2, 584, n), order=orders[1]))


@pytest.mark.parametrize("k", [8, 130, 448])
def test_a_tile_is_stored_under_the_next_however_few_steps_that_has(device, k):
    # A tile of 80 columns has five pieces, and K makes one, three or seven steps.
    with stile.Context(gemm_schedule="tile_n=80 blocks=1"):
        multiply(device, normal((136, k), pad=-k % 8), normal((k, 168), order="t", pad=-k % 8))


@pytest.mark.parametrize("seed", range(12))
def test_random_shapes_layouts_and_alignments(device, seed):
    on_card = device != stile.Device("sim")
    if not on_card and not FULL and seed > 0:
        pytest.skip("runs in make test-full")
    random = np.random.default_rng(seed)
    for _ in range(20 if on_card else 4):
        step, longest = random.choice([1, 8]), 11 if on_card else 8
        m, n, k = (int(step * np.ceil(2 ** random.uniform(0, longest) / step)) for _ in range(3))
        dtype = [bf16, f16][random.integers(2)]
        a, b, out = (
            {"order": random.choice(["n", "t"]), "pad": step * random.integers(3), "shift": step * random.integers(2)}
            for _ in range(3)
        )
        multiply(device, normal((m, k), dtype, **a), normal((k, n), dtype, **b), blank((m, n), dtype, **out))


def test_strides_that_tma_cannot_follow(device):
    a, b = normal((140, 210))[::2, ::3], normal((70, 53), order="t", shift=1)
    with stile.Context(gemm_schedule=SMALL):
        kernels = multiply(device, a, b, blank((70, 106), bf16)[:, ::2])
    assert kernels == ["stile_repack", "stile_repack", "stile_gemm"]


@pytest.mark.parametrize(("m", "n"), [(9, 150), (150, 9)])
def test_two_like_copies_share_a_launch(device, m, n):
    with stile.Context(gemm_schedule=SMALL):
        assert multiply(device, normal((m, 301)), normal((301, n), order="t")) == ["stile_repack", "stile_gemm"]


@pytest.mark.parametrize(
    ("a_shape", "b_shape", "launches"),
    [
        ((3, 40, 32), (3, 32, 24), 1),
        ((2, 3, 40, 32), (32, 24), 1),
        ((5, 1, 32), (32, 24), 1),
        ((2, 1, 40, 32), (3, 32, 24), 1),
        ((2, 1, 2, 40, 32), (3, 2, 32, 24), 2),
        ((32,), (3, 32, 24), 1),
    ],
)
def test_batches_broadcast(device, a_shape, b_shape, launches):
    with stile.Context(gemm_schedule=SMALL):
        assert multiply(device, normal(a_shape), normal(b_shape, order="t")) == ["stile_gemm"] * launches


def test_vectors_lose_their_axis(device):
    with stile.Context(gemm_schedule=SMALL):
        multiply(device, normal((3, 40, 32)), normal((32,)))
        multiply(device, normal((32,)), normal((32,), seed=1), blank((1,), bf16).reshape(()))


def test_a_ragged_row_does_not_spill_into_its_padding(device):
    with stile.Context(gemm_schedule=SMALL):
        multiply(device, normal((70, 64)), normal((64, 53), order="t"), blank((70, 53), bf16, pad=3))


def test_an_empty_sum_is_zero(device):
    with stile.Context(gemm_schedule=SMALL):
        multiply(device, normal((24, 0)), normal((0, 16)))


def test_s2_c_is_not_read_when_beta_is_zero(device):
    a, b = normal((128, 128)), normal((128, 128), order="t", seed=1)
    with stile.Context(gemm_schedule=SMALL):
        multiply(device, a, b, c=holding(np.full((128, 128), np.nan), bf16))
        multiply(device, a, b)
    with pytest.raises(stile.InvalidArgument, match=r"beta is 0\.5 but there is no c"):
        stile.matmul(a, b, beta=0.5)


def test_s3_no_rows_launch_nothing(device):
    assert multiply(device, normal((0, 256)), normal((256, 256))) == []
    ends = holding([0, 0], np.int32)
    assert not run(
        device, stile.grouped_matmul, normal((0, 8)), normal((2, 8, 8)), ends, out=blank((0, 8), bf16)
    ).launches


@pytest.mark.parametrize("schedule", [SMALL, SMALL + " splits=2"])
def test_alpha_and_beta_update_c_in_place(device, schedule):
    a, b, c = normal((136, 136)), normal((136, 72), order="t"), normal((136, 72), f32)
    want = 0.5 * exact(a) @ exact(b) - 3 * exact(c)
    with stile.Context(gemm_schedule=schedule):
        run(device, stile.matmul, a, b, c=c, alpha=0.5, beta=-3, out=c)
    require_close(c, want)


def test_int8_is_exact(device):
    a, b = normal((70, 400), np.int8), normal((400, 40), np.int8)
    multiply(device, a, b, blank((70, 40), np.int32))
    assert stile.matmul(a[:0], b).dtype == np.int32


def test_float32_is_exact_unless_tf32_is_asked_for(device):
    a, b = holding(np.full((16, 8), 1 + 2**-20), f32), holding(np.eye(8), f32)
    for tf32, want in [(False, 1 + 2**-20), (True, 1)]:
        out = blank((16, 8), f32)
        run(device, stile.matmul, a, b, tf32=tf32, out=out)
        assert (out == want).all()


def test_batch_invariant_rows_do_not_depend_on_their_neighbours(device):
    x, w = normal((72, 4096)), normal((4096, 16), order="t")
    alone, together = blank((1, 16), f32), blank((72, 16), f32)
    with stile.dry_run() as usual:
        stile.matmul(x[:1], w)
    assert usual.launches[-1].kernel == "stile_reduce_splits"
    with stile.Context(batch_invariant=True):
        run(device, stile.matmul, x[5:6], w, out=alone)
        run(device, stile.matmul, x, w, out=together)
    assert alone.tobytes() == together[5].tobytes()


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        ("stages=5", "278608 bytes of shared memory, 46160 over the budget of 232448"),
        ("tile_m=256 stages=2", "256 registers a thread, 48 over the budget of 208"),
        ("tile_n=12", "tile_n is 12; it must be a multiple of 8"),
        ("tile_n=0", "tile_n is 0"),
        ("consumers=0", "consumers is 0"),
        ("stages=50000", "the stages 256"),
        ("tile_n=128 tile_k=65536", "side can be at most 1024"),
        ("cluster_m=65536 cluster_n=65536", "a cluster's side 8"),
        ("splits=0", "splits and band must be at least 1"),
        ("tile=128", "'tile=128' names no field; the fields are tile_m tile_n"),
        ("stages=many", "'stages=many' must be stages=N"),
    ],
)
def test_a_schedule_that_cannot_run_says_why(schedule, words):
    with pytest.raises(stile.InvalidArgument, match=words), stile.Context(gemm_schedule=schedule):
        stile.matmul(normal((8, 8)), normal((8, 8)))


def test_a_workspace_may_not_overlap_an_operand():
    memory = stile.Buffer(stile.Device("sim"), 1 << 16)
    a = memory.view("float16", (67, 67))
    with pytest.raises(stile.InvalidArgument, match=r"workspace .* overlaps a"), stile.Context(workspace=memory):
        stile.matmul(a, a)


def test_a_workspace_too_small_for_a_later_launch_leaves_out_alone():
    # Only the second of the two launches has an unaligned a.
    a = np.lib.stride_tricks.as_strided(normal((4096,), f16), (2, 2, 2, 8, 16), (4098, 1024, 256, 32, 2))
    out = blank((2, 2, 2, 8, 8), f16)
    with (
        pytest.raises(stile.InvalidArgument, match="this call needs"),
        stile.Context(workspace=blank((256,), np.uint8)),
    ):
        stile.matmul(a, normal((2, 1, 2, 16, 8), f16), out=out)
    assert np.isnan(out).all()


def test_dispatch_gives_each_backends_reason():
    a = normal((8, 8), f32)
    reasons = "hopper: multiplies float32 only as tf32.*\n  vendor: runs only on a card"
    with pytest.raises(stile.InvalidArgument, match=reasons), stile.Context(backends=["hopper", "vendor"]):
        stile.matmul(a, a)
    with pytest.raises(stile.InvalidArgument, match=r"'hoper'.*hopper, portable"), stile.Context(backends=["hoper"]):
        stile.matmul(a, a)
