"""The backward pass alone, from a float64 forward pass. On the simulator it runs under the checker."""

import contextlib
import dataclasses
import math
import os
import random

import pytest

import stile

torch = pytest.importorskip("torch")

from gradient_cases import Problem, Tensors  # noqa: E402

FULL = os.environ.get("STILE_TEST_FULL") == "1"
FEW_QUERIES = 256
CAUSAL = {"causal": True}
WAVY = stile.ScoreChange(
    """
__device__ float score(float x, stile::ScorePlace at, float height) {
  return at.distance() % 7 == 3 ? stile::hidden : x + height * __sinf(x);
}
__device__ float score_slope(float x, stile::ScorePlace at, float height) { return 1 + height * __cosf(x); }
""",
    0.5,
)


def wavy(scores, distance):
    return (scores + 0.5 * scores.sin()).masked_fill(distance.fmod(7) == 3, -torch.inf)


PROBLEMS = {
    "one-token": Problem(1, 1),
    "ragged": Problem(130, 260, batch=2),
    "causal-grouped": Problem(150, 200, 128, heads=3, options=CAUSAL),
    "blind-queries": Problem(70, 2, 128, heads=8, kv_heads=8, options=CAUSAL, through_lse=True),
    "window": Problem(300, 300, 96, options={"window": (20, 70)}),
    "unseen-keys": Problem(10, 300, 8, options={"window": (5, 0), "scale": 0.3}),
    "widest": Problem(200, 100, 256, heads=2, options=CAUSAL, through_lse=True),
    "wide": Problem(70, 70, 192),
    "large-scores": Problem(70, 140, magnitude=8),
    "one-hot-weights": Problem(70, 140, magnitude=30),
    "no-keys": Problem(5, 0),
    "packed-no-keys": Problem([5, 3], [0, 0]),
    "packed-s10": Problem([0, 1, 0, 1], [0, 3, 0, 5], heads=9, kv_heads=3, options=CAUSAL),
    "packed-margins": Problem([70, 0, 140, 9], [30, 5, 150, 0], 128, margin=3, through_lse=True),
    "ordered": Problem(200, 400, 128, heads=2, kv_heads=2, options={"window": (150, 0)}, deterministic=True),
    "ordered-packed": Problem([100, 70], [260, 129], 128, heads=2, options=CAUSAL, deterministic=True),
    "softcap-bool-mask": Problem(
        70, 90, 136, heads=2, dtype=torch.float16, options={"softcap": 2.0, **CAUSAL}, mask=torch.bool
    ),
    "bias-own-change": Problem(
        [70, 20], [140, 30], 40, heads=2, options={"score_change": WAVY, "scale": -0.2}, mask=torch.float32, change=wavy
    ),
}


@pytest.fixture
def place(device):
    return "cpu" if device.is_sim else "cuda"


@contextlib.contextmanager
def checked(place):
    if place == "cuda":
        yield
        return
    with stile.check() as report:
        yield
    report.require_clean()


@pytest.fixture(params=["hopper", "portable"])
def backend(request):
    with stile.Context(backends=[request.param]):
        yield request.param


def count_queries(problem):
    packed = isinstance(problem.queries, list)
    return problem.heads * (sum(problem.queries) if packed else problem.queries * problem.batch)


def enlarged(problem):
    """With heads enough for a backend's fast kernels."""
    times = math.ceil((FEW_QUERIES + 1) / count_queries(problem))
    return dataclasses.replace(problem, heads=times * problem.heads, kv_heads=times * problem.kv_heads)


def launches(problem):
    tensors = Tensors(problem, "cpu")
    with stile.dry_run() as plan:
        tensors.backward(tensors.q, tensors.q[..., 0])
    return plan.launches


def require_accurate(problem, place, seed=0):
    tensors = Tensors(problem, place, seed)
    results, exact = tensors.exact()
    with checked(place):
        gradients = tensors.backward(*results)
    tensors.require_accurate(gradients, exact)


def test_few_queries_in_all_take_the_precise_kernels(backend):
    few = Problem(FEW_QUERIES // 8, 1000, heads=4, batch=2)
    assert all(".precise = true" in launch.source for launch in launches(few))
    sources = "".join(launch.source for launch in launches(enlarged(few)))
    assert ".precise = true" not in sources and ("hopper_attention_backward" in sources) == (backend == "hopper")


@pytest.mark.parametrize("name", PROBLEMS)
def test_error_is_at_most_twice_pytorchs(place, backend, name):
    require_accurate(enlarged(PROBLEMS[name]), place)


@pytest.mark.parametrize("name", [name for name in PROBLEMS if count_queries(PROBLEMS[name]) <= FEW_QUERIES])
def test_with_few_queries_too(place, name):
    if place == "cpu" and not FULL and (PROBLEMS[name].dim > 64 or PROBLEMS[name].mask):
        pytest.skip("STILE_TEST_FULL=1 compiles these too")
    require_accurate(PROBLEMS[name], place)


@pytest.mark.parametrize("problem", [Problem(0, 5), Problem(5, 5, heads=0), Problem([0, 0], [5, 3])])
def test_keys_with_no_queries_get_zeros(place, backend, problem):
    require_accurate(problem, place)


@pytest.mark.parametrize(
    ("magnitude", "dim", "options"),
    [(1e4, 64, {}), (1e5, 128, CAUSAL), (1e15, 128, CAUSAL), (1e5, 64, {"scale": -0.3})],
)
@pytest.mark.parametrize("heads", [1, 7])
def test_huge_scores(place, magnitude, dim, options, heads):
    tensors = Tensors(Problem(40, 70, dim, heads, options=options, magnitude=magnitude), place)
    tensors.q[:, :, ::3] /= magnitude**2  # ordinary queries share the tile
    results = stile.attention(tensors.q, tensors.k, tensors.v, return_lse=True, **options)
    with checked(place):
        gradients = tensors.backward(*results)
    tensors.require_accurate(gradients, tensors.exact()[1])


@pytest.mark.parametrize("heads", [1, 7])
def test_a_huge_score_and_its_bias_round_as_in_the_forward_pass(place, heads):
    """If not, a key that wins outright loses some of its weight. The scale must not be a power of two."""
    tensors = Tensors(Problem(40, 70, 56, heads, magnitude=1e3, mask=torch.float32), place)
    tensors.options["mask"] *= 1e3
    results = stile.attention(tensors.q, tensors.k, tensors.v, return_lse=True, **tensors.options)
    *_, grad_v = tensors.backward(*results)
    torch.testing.assert_close(grad_v, tensors.exact()[1][2].to(grad_v))


@pytest.mark.parametrize("magnitude", [1, 3])
@pytest.mark.parametrize("queries", [1, 2, [1, 0, 1]])
def test_few_queries_have_little_more_error_than_the_last_rounding(place, queries, magnitude):
    """The rounding of `out`, or of the weights, would put most of these past that."""
    problem = Problem(queries, [2, 5, 3] if isinstance(queries, list) else 4, magnitude=magnitude)
    for seed in range(8):
        tensors = Tensors(problem, place, seed)
        results, exact = tensors.exact()
        for ours, right in zip(tensors.backward(*results), exact, strict=True):
            assert (ours - right).abs().max() <= 1.05 * (right.to(ours.dtype) - right).abs().max() + 1e-5


@pytest.mark.parametrize("queries", [3, FEW_QUERIES + 1])
def test_calls_on_parts_of_the_keys_add_up(place, backend, queries):
    """As in ring attention, where `out` and `lse` are those of all the keys."""
    tensors = Tensors(Problem(queries, 12), place)
    (out, lse), exact = tensors.exact()
    parts = [
        stile.attention_backward(tensors.q, k, v, out.to(k.dtype), lse.float(), tensors.grad_out)
        for k, v in zip(tensors.k.chunk(2, 2), tensors.v.chunk(2, 2), strict=True)
    ]
    grad_q, grad_k, grad_v = zip(*parts, strict=True)
    tensors.require_accurate(
        (grad_q[0].float().add(grad_q[1]).to(grad_q[0]), torch.cat(grad_k, 2), torch.cat(grad_v, 2)), exact
    )


def random_problem(seed, longest):
    choose = random.Random(seed)

    def length():
        return choose.choice([choose.randint(1, 70), choose.randint(1, longest), 64 * choose.randint(1, longest // 64)])

    sequences, kv_heads = choose.randint(1, 3), choose.randint(1, 3)
    packed = choose.random() < 0.4
    queries, keys = ([length() for _ in range(sequences)] if packed else length() for _ in "qk")
    options = choose.choice([{}, CAUSAL, {"window": (choose.randint(0, 300), choose.choice([None, 0, 5, 100]))}])
    change = choose.choice([None, None, None, "softcap", torch.bool, torch.float32])
    return Problem(
        queries,
        keys,
        dim=choose.choice([64, 128, 256, 8 * choose.randint(1, 32)]),
        heads=kv_heads * choose.choice([1, 1, 2, 5]),
        kv_heads=kv_heads,
        batch=sequences,
        dtype=choose.choice([torch.bfloat16, torch.bfloat16, torch.float16]),
        options=options | ({"softcap": 5.0} if change == "softcap" else {}),
        mask=None if change == "softcap" else change,
        through_lse=choose.random() < 0.3,
        magnitude=choose.choice([1, 1, 3]),
        deterministic=choose.random() < 0.3,
    )


@pytest.mark.parametrize("seed", range(32))
def test_random_problems(place, backend, seed):
    if place == "cpu" and not (FULL and seed < 20):
        pytest.skip("STILE_TEST_FULL=1 runs the first 20 on the simulator")
    require_accurate(random_problem(seed, 200 if place == "cpu" else 2000), place, seed)


def test_any_strides_and_alignment(place, backend):
    tensors = Tensors(Problem(40, 70, 24, heads=7), place)
    (out, lse), _ = tensors.exact()
    wanted = tensors.backward(out, lse)

    def odd(x):
        """Transposed, and one element past an aligned address."""
        storage = x.new_full((x.numel() + 2,), 7)
        return storage, storage[1:-1].view(x.mT.shape).mT.copy_(x)

    tensors.k, tensors.grad_out = odd(tensors.k)[1], odd(tensors.grad_out)[1]
    storages, views = zip(*(odd(torch.full_like(x, torch.nan)) for x in wanted), strict=True)
    with checked(place):
        tensors.backward(out, lse, **dict(zip(("grad_q", "grad_k", "grad_v"), views, strict=True)))
    assert all(torch.equal(got, want) for got, want in zip(views, wanted, strict=True))
    assert all(storage[0] == storage[-1] == 7 for storage in storages)


def test_a_sequence_never_sees_its_neighbours_nans(place, backend):
    tensors = Tensors(enlarged(Problem([20, 30, 10], [20, 30, 10])), place)
    (out, lse), _ = tensors.exact()
    wanted = tensors.backward(out, lse)
    for x in (tensors.q, tensors.k, tensors.v, tensors.grad_out, out, lse):
        x[:20] = x[50:] = torch.nan
    for got, want in zip(tensors.backward(out, lse), wanted, strict=True):
        assert torch.equal(got[20:50], want[20:50])


@pytest.mark.parametrize("offsets", [[-5, 10**9, 3, 200], [300, 0, 300, 0], [140, 270, 130, 300]])
@pytest.mark.parametrize("side", range(2), ids=["q", "k"])
def test_bad_offsets_stay_inside_the_tensors_and_end(backend, offsets, side):
    lengths = [20, 20, 30], [100, 100, 100]
    tensors = Tensors(Problem(lengths[1 - side], lengths[side], 128, heads=4, deterministic=True), "cpu")
    (out, lse), _ = tensors.exact()
    tensors.offsets[side] = torch.tensor(offsets, dtype=torch.int32)
    with stile.check() as report:
        tensors.backward(out, lse)
    assert {finding.kind for finding in report.findings} <= {"race"}  # sequences overlap


@pytest.mark.gpu
@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("dim", [64, 128, 256])
def test_s12_deterministic_mode_repeats_its_bits(backend, dim, causal):
    tensors = Tensors(Problem(2048, 2048, dim, 16, 2, options={"causal": causal}, deterministic=True), "cuda")
    results, exact = tensors.exact()
    first = tensors.backward(*results)
    tensors.require_accurate(first, exact)
    for _ in range(99):
        assert all(map(torch.equal, tensors.backward(*results), first))


@pytest.mark.gpu
@pytest.mark.parametrize(("batch", "heads"), [(65536, 1), (1, 65536)])
def test_s11_no_grid_limit(backend, batch, heads):
    require_accurate(Problem(10, 10, heads=heads, kv_heads=heads, batch=batch), "cuda")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"lse": torch.zeros(1, 1, 4, dtype=torch.bfloat16)}, "lse is bfloat16; it must be float32"),
        ({"lse": torch.zeros(1, 4)}, r"lse has shape \(1, 4\)"),
        ({"grad_out": torch.zeros(1, 1, 4, 8)}, "grad_out is float32; it must be bfloat16"),
        ({"grad_k": torch.zeros(1, 1, 5, 8, dtype=torch.bfloat16)}, r"grad_k has shape \(1, 1, 5, 8\)"),
        ({"grad_q": "grad_out"}, "grad_q .* overlaps grad_out"),
        ({"score_change": stile.ScoreChange("__device__ float score(float x, auto) { return x; }")}, "score_slope"),
    ],
)
def test_refusals(changes, message):
    arguments = {name: torch.zeros(1, 1, 4, 8, dtype=torch.bfloat16) for name in ("q", "k", "v", "out", "grad_out")}
    arguments["lse"] = torch.zeros(1, 1, 4)
    arguments |= {name: arguments[value] if isinstance(value, str) else value for name, value in changes.items()}
    with pytest.raises(stile.InvalidArgument, match=message):
        stile.attention_backward(**arguments)


def require_no_spills(problem, target):
    for launch in launches(problem):
        assembly = stile.assemble(stile.compile_to_ptx(launch.source, target), target)
        assert (assembly.warnings, assembly.kernels[0].spill_bytes) == ([], 0)


@pytest.mark.parametrize("name", PROBLEMS if FULL else ["ragged", "ordered", "wide", "widest", "softcap-bool-mask"])
def test_no_spills_and_no_serialised_wgmma(backend, name):
    require_no_spills(enlarged(PROBLEMS[name]), "sm_90a")


@pytest.mark.parametrize(
    "problem", [Problem(5, 5, 256), Problem(5, 5, 128, options={"softcap": 2}, mask=torch.float32)]
)
def test_the_portable_kernels_fit_the_smallest_cards(problem):
    with stile.Context(backends=["portable"]):
        assert max(launch.shared_bytes for launch in launches(problem)) <= 99 * 1024
        require_no_spills(problem, "sm_80")
