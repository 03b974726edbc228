"""Attention as PyTorch custom ops: autograd, opcheck and torch.compile."""

import pytest

import stile

torch = pytest.importorskip("torch")
ops = pytest.importorskip("stile.torch")

from attention_reference import Cache, normal  # noqa: E402
from gradient_cases import Problem, Tensors  # noqa: E402

from stile.torch._attention import to_options  # noqa: E402

SCALED = """
__device__ float score(float x, stile::ScorePlace, float factor, float bias) { return factor * x + bias; }
__device__ float score_slope(float, stile::ScorePlace, float factor, float) { return factor; }
"""
CAUSAL = to_options(True, None, None, None, None, None)


def leaves(place, problem=None):
    tensors = Tensors(problem or Problem(20, 30, heads=2), place)
    return *(x.requires_grad_() for x in (tensors.q, tensors.k, tensors.v)), *tensors.offsets


@pytest.mark.parametrize(
    "problem",
    [
        Problem(70, 140, heads=2, batch=2, options={"causal": True}),
        Problem([40, 0, 90], [60, 3, 90], options={"window": (30, None)}, through_lse=True, margin=2),
    ],
    ids=["fixed", "packed"],
)
def test_gradients(place, problem):
    tensors = Tensors(problem, place)
    tensors.require_accurate(tensors.by_stile()[1], tensors.exact()[1])


def test_gradients_through_a_score_change_with_operands(place):
    bias = normal(20, 30, dtype=torch.float32, device=place)
    options = {"score_change": stile.ScoreChange(SCALED, 2.0, bias)}
    tensors = Tensors(Problem(20, 30, options=options, change=lambda scores, _: 2 * scores + bias), place)
    tensors.require_accurate(tensors.by_stile()[1], tensors.exact()[1])


def test_either_result_alone_has_gradients(place):
    inputs = leaves(place)
    out, lse = ops.attention(*inputs, return_lse=True)
    parts = [torch.autograd.grad(x.sum(), inputs, retain_graph=True) for x in (out, lse)]
    for both, of_out, of_lse in zip(torch.autograd.grad(out.sum() + lse.sum(), inputs), *parts, strict=True):
        torch.testing.assert_close(both, of_out + of_lse, atol=0.05, rtol=0.02)
    assert not parts[1][2].any()


def test_results_keep_their_inputs_strides(place):
    q, k, v = leaves(place)
    out = ops.attention(q, k, v)
    assert out.stride() == torch.autograd.grad(out.sum(), q)[0].stride() == q.stride()


def test_opcheck_fixed(place):
    torch.library.opcheck(torch.ops.stile.attention, (*leaves(place), *CAUSAL))


def test_opcheck_packed(place):
    torch.library.opcheck(torch.ops.stile.varlen_attention, (*leaves(place, Problem([5, 9], [7, 9])), *CAUSAL))


def test_opcheck_paged(place):
    arguments = normal(2, 2, 64, device=place), *Cache([5, 20], 16, 1, 64, device=place, unused=0.0).arguments()
    torch.library.opcheck(torch.ops.stile.paged_attention, (*arguments, None, None, None, None, None, *CAUSAL))
    scales = {"k_scale": 0.5, "v_scale": torch.tensor([2.0], device=place)}
    assert torch.equal(ops.paged_attention(*arguments, **scales), stile.paged_attention(*arguments, **scales))


def test_compiles_to_one_graph(place):
    def loss(q, k, v):
        return ops.attention(q, k, v, window=(8, None), causal=True).float().square().sum()

    inputs = leaves(place)
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager")
    assert all(map(torch.equal, *(torch.autograd.grad(function(*inputs), inputs) for function in (loss, compiled))))


def test_a_score_change_compiles_to_one_graph(place):
    bias = normal(20, 30, dtype=torch.float32, device=place)
    made_outside = stile.ScoreChange(SCALED, 2.0, bias)

    def loss(q, k, v):
        changes = made_outside, stile.ScoreChange(SCALED, 0.5, -bias)
        return sum(ops.attention(q, k, v, score_change=change).float().square().sum() for change in changes)

    inputs = leaves(place)
    compiled = torch.compile(loss, fullgraph=True, backend="aot_eager", dynamic=True)
    assert all(map(torch.equal, *(torch.autograd.grad(function(*inputs), inputs) for function in (loss, compiled))))


def test_a_decode_step_compiles_to_one_graph(place):
    def step(module, q, k, v, *cache):
        module.append_to_pages(k, v, *cache, k_scale=0.5)
        return module.paged_attention(q, *cache, k_scale=0.5)

    tokens = [normal(2, 1, 64, device=place) for _ in "qkv"]
    cache = Cache([5, 20], 16, 1, 64, device=place, unused=0.0).arguments()
    ours, theirs = ([x.clone() for x in cache] for _ in range(2))
    compiled = torch.compile(step, fullgraph=True, backend="aot_eager")
    assert torch.equal(compiled(ops, *tokens, *ours), step(stile, *tokens, *theirs))
    assert all(map(torch.equal, ours, theirs))
    assert not torch.equal(ours[0], cache[0])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"score_change": SCALED}, "score_change is a str"),
        ({"score_change": stile.ScoreChange(SCALED, 2.0, torch.ones(1).numpy())}, "score_change's operand 1"),
        ({"window": (1.5, 0)}, r"window is \(1.5, 0\)"),
        ({"window": 3}, "window is 3"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(stile.InvalidArgument, match=message):
        ops.attention(*leaves("cpu"), **options)


def test_either_switch_makes_the_backward_pass_deterministic():
    def is_ordered(out):
        with stile.dry_run() as plan:
            out.sum().backward()
        return any(".deterministic = true" in launch.source for launch in plan.launches)

    inputs = leaves("cpu", Problem(300, 30))  # the kernels for few queries have only one order
    assert not is_ordered(ops.attention(*inputs))
    with stile.Context(deterministic=True):
        out = ops.attention(*inputs)
    assert is_ordered(out)
    torch.use_deterministic_algorithms(True)
    try:
        assert is_ordered(ops.attention(*inputs))
    finally:
        torch.use_deterministic_algorithms(False)


def test_a_mask_that_wants_a_gradient_is_refused():
    with pytest.raises(stile.InvalidArgument, match="only q, k and v get gradients"):
        ops.attention(*leaves("cpu"), mask=torch.zeros(20, 30, requires_grad=True))
