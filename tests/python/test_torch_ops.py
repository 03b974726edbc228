"""Each op of stile.torch: its gradients and its fake, and what holds for all: compile, autocast, Context, graphs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import stile

torch = pytest.importorskip("torch")
ops = pytest.importorskip("stile.torch")

from torch.nn import functional  # noqa: E402
from torch_cases import leaves, recorded_ops, require_close, require_same_gradients, saved_bytes, slow  # noqa: E402

ACTIVATIONS = {
    None: lambda x: x,
    "relu": torch.relu,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "silu": functional.silu,
    "swiglu": lambda x: functional.silu(x[..., :16]) * x[..., 16:],
}
FUSED = [name if name in (None, "swiglu") else pytest.param(name, marks=slow) for name in ACTIVATIONS]


def linear_operands(place, activation):
    return leaves(place, (2, 8, 16), (32, 16), (32,), (2, 8, 16 if activation == "swiglu" else 32))


def linear_reference(activation):
    return lambda x, w, bias, residual: ACTIVATIONS[activation](functional.linear(x, w, bias)) + residual


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_linear(place, activation):
    def ours(x, w, bias, residual):
        return ops.linear(x, w, bias, activation=activation, residual=residual)

    require_same_gradients(ours, linear_reference(activation), linear_operands(place, activation))


@pytest.mark.parametrize("activation", FUSED)
def test_the_fused_linear_op_has_gradients_too(place, activation):
    ours = lambda *operands: torch.ops.stile.linear(*operands, activation)  # noqa: E731
    require_same_gradients(ours, linear_reference(activation), linear_operands(place, activation))


@pytest.mark.parametrize("shape", [(16,), (0, 16)])
def test_linear_of_a_vector_and_of_nothing(place, shape):
    x, w = leaves(place, shape, (32, 16))
    ours, theirs = (torch.autograd.grad(f(x, w).square().sum(), (x, w)) for f in (ops.linear, functional.linear))
    torch.testing.assert_close(ours, theirs, atol=0.1, rtol=0.01)


def test_a_gradient_is_laid_out_as_its_weight(place):
    x, stored = leaves(place, (16, 16), (16, 32))
    assert torch.autograd.grad(ops.linear(x, stored.T).sum(), stored)[0].is_contiguous()


def test_a_frozen_layer_does_not_keep_its_input():
    x, w = leaves("cpu", (16, 16), (32, 16))
    assert saved_bytes(lambda: ops.linear(x, w.detach())) == w.nbytes


def test_gradients_of_gradients(place):
    def penalty(linear):
        return lambda x, w: torch.autograd.grad(linear(x, w).tanh().sum(), x, create_graph=True)[0]

    require_same_gradients(penalty(ops.linear), penalty(functional.linear), leaves(place, (16, 16), (32, 16)), 0.02)


@pytest.mark.parametrize("over_rows", [True, pytest.param(False, marks=slow)])
def test_grouped_matmul(place, over_rows):
    stretches = [slice(0, 5), slice(5, 5), slice(5, 24)]
    ends = torch.tensor([5, 5, 24], dtype=torch.int32, device=place)

    def reference(a, b):
        if over_rows:
            return torch.cat([a[rows] @ b[group] for group, rows in enumerate(stretches)])
        return torch.stack([a[:, stretch] @ b[stretch] for stretch in stretches])

    inputs = leaves(place, (24, 16), (3, 16, 32)) if over_rows else leaves(place, (16, 24), (24, 32))
    require_same_gradients(lambda a, b: ops.grouped_matmul(a, b, ends), reference, inputs)
    torch.library.opcheck(torch.ops.stile.grouped_matmul, (*inputs, ends))


@pytest.mark.parametrize("per", ["tensor", "row", "1x128", "128x128"])
def test_quantizes_fake_has_the_real_shapes(per):
    with stile.dry_run():
        real = ops.quantize(torch.empty(2, 130, 257), per=per)
    fake = ops.quantize(torch.empty(2, 130, 257, device="meta"), per=per)
    assert [(x.shape, x.stride(), x.dtype) for x in fake] == [(x.shape, x.stride(), x.dtype) for x in real]


def test_a_quantised_product(place):
    x, w = (tensor.detach() for tensor in leaves(place, (16, 32), (16, 32)))
    (a, scale_a), (b, scale_b) = ops.quantize(x, torch.int8), ops.quantize(w, torch.int8)
    require_close(ops.scaled_matmul(a, b.T, scale_a, scale_b.T), x.double() @ w.double().T, 0.02)
    torch.library.opcheck(torch.ops.stile.quantize, (x, torch.int8))
    torch.library.opcheck(torch.ops.stile.scaled_matmul, (a, b.T, scale_a, scale_b.T))
    with pytest.raises(stile.InvalidArgument, match="quantize has no gradient"):
        ops.quantize(x.requires_grad_(), torch.int8)[1].sum().backward()


def added_rms_norm(x, w, residual):
    return functional.rms_norm(x + residual, [32], w, 1e-6), x + residual


@pytest.mark.parametrize(
    ("ours", "reference", "shapes"),
    [
        (ops.rms_norm, lambda x, w: functional.rms_norm(x, [32], w, 1e-6), [(2, 8, 32), (32,)]),
        (lambda x, w, r: ops.rms_norm(x, w, residual=r), added_rms_norm, [(16, 32), (32,), (16, 32)]),
        (lambda x, r: ops.rms_norm(x, residual=r)[1], torch.add, [(16, 32), (16, 32)]),
        (ops.layer_norm, lambda x, w, bias: functional.layer_norm(x, [32], w, bias), [(2, 8, 32), (32,), (32,)]),
        (lambda x: ops.softmax(x, axis=0), lambda x: x.softmax(0), [(16, 32)]),
    ],
    ids=["rms_norm", "residual", "only_the_sum", "layer_norm", "softmax"],
)
def test_rowwise(place, ours, reference, shapes):
    require_same_gradients(ours, reference, leaves(place, *shapes))


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("linear", [(2, 8, 16), (32, 16), (32,), (2, 8, 32)]),
        ("rms_norm", [(16, 32)]),
        ("add_rms_norm", [(16, 32), (32,), (16, 32)]),
        ("layer_norm", [(16, 32), (32,), (32,)]),
        ("softmax", [(16, 32)]),
    ],
)
def test_opcheck(place, name, shapes):
    torch.library.opcheck(getattr(torch.ops.stile, name), leaves(place, *shapes))


def block(x, w, bias, scale):
    return ops.softmax(ops.linear(ops.rms_norm(x, scale), w, bias, activation="gelu"))


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=slow)])
def test_one_graph_serves_every_size(place, backend):
    torch.compiler.reset()
    compiled = torch.compile(block, backend=backend, fullgraph=True, dynamic=True)
    for rows, stance in ((8, "default"), (12, "fail_on_recompile")):
        inputs = leaves(place, (rows, 32), (16, 32), (16,), (32,))
        with torch.compiler.set_stance(stance):
            ours, eager = (torch.autograd.grad(f(*inputs).square().sum(), inputs) for f in (compiled, block))
        for pair in zip(ours, eager, strict=True):
            require_close(*pair, 0.01)


@pytest.mark.parametrize("compiled", [False, True])
def test_autocast(place, compiled):
    x, w = leaves(place, (16, 16), (32, 16), dtype=torch.float32)
    linear = torch.compile(ops.linear, backend="aot_eager", fullgraph=True) if compiled else ops.linear
    with torch.autocast(place, torch.float16):
        ours, theirs = linear(x, w), functional.linear(x, w)
    assert ours.dtype == torch.float16
    require_close(ours, theirs)
    got, want = (torch.autograd.grad(out.square().sum(), w)[0] for out in (ours, theirs))
    assert got.dtype == torch.float32
    require_close(got, want)


@pytest.mark.parametrize("compiled", [False, True])
def test_the_forward_context_governs_the_backward_pass_on_another_thread(compiled):
    def kernels_of_backward(out):
        with stile.dry_run() as plan:
            out.sum().backward()
        return {"portable" in launch.kernel for launch in plan.launches if "gemm" in launch.kernel}

    torch.compiler.reset()
    linear = torch.compile(ops.linear, backend="aot_eager", fullgraph=True) if compiled else ops.linear
    for backend in ("hopper", "portable", "hopper"):
        with stile.Context(backends=[backend]):
            out = linear(*leaves("cpu", (16, 16), (32, 16)))
        with ThreadPoolExecutor(1) as pool:
            assert pool.submit(kernels_of_backward, out).result() == {backend == "portable"}


def test_explain_sees_both_passes_through_the_dispatcher():
    x, w = leaves("cpu", (16, 16), (32, 16))
    with recorded_ops():
        explained = str(stile.explain(lambda: ops.linear(x, w).sum().backward()))
    assert "linear" in explained
    assert "matmul" in explained


def test_modes_and_the_profiler_see_the_ops():
    x, w = leaves("cpu", (16, 16), (32, 16))
    with recorded_ops() as names:
        ops.linear(x, w)
    assert names == ["stile.linear"]
    with torch.autograd.profiler.profile() as profile:
        ops.linear(x, w)
    assert "stile::linear" in {event.name for event in profile.function_events}


@pytest.mark.parametrize("grad", [False, True])
@pytest.mark.parametrize(
    ("rows", "activation", "message"), [(32, "tanh", "tanh.*gelu_tanh"), (31, "swiglu", "swiglu.*31|31.*swiglu")]
)
def test_bad_activations_are_named(grad, rows, activation, message):
    with torch.set_grad_enabled(grad), stile.dry_run(), pytest.raises(stile.InvalidArgument, match=message):
        ops.linear(*leaves("cpu", (16, 16), (rows, 16)), activation=activation)


@pytest.mark.gpu
def test_a_training_step_replays_from_a_graph():
    inputs = leaves("cuda", (8, 32), (16, 32), (16,), (32,))
    step = lambda: torch.autograd.grad(block(*inputs).square().sum(), inputs)  # noqa: E731
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        step()
    with torch.cuda.graph(graph, stream=stream):
        captured = step()
    with torch.no_grad():
        inputs[0].neg_()
    graph.replay()
    assert all(map(torch.equal, captured, step()))


def test_tensors_that_pytorch_has_not_yet_computed_are_taken(place):
    (x,) = leaves(place, (8, 8))
    ops.softmax(ops.matmul(x, x)).sgn().sum().backward()  # the gradient of sgn has no memory
    assert not x.grad.any()
    negated = torch.complex(x.float(), x.float()).conj().imag
    assert negated.is_neg()
    require_close(ops.softmax(negated), (-x).float().softmax(-1))


@pytest.mark.parametrize("registered", [False, True])
def test_a_write_that_autograd_would_miss_is_refused(place, registered):
    scrub = torch.ops.stile.scrub_pages if registered else ops.scrub_pages
    k, v = (2 * pages for pages in leaves(place, *[(2, 16, 1, 8)] * 2))
    page = torch.tensor([1], device=place)
    with pytest.raises(stile.InvalidArgument, match="scrub_pages: v_pages requires a gradient"):
        scrub(k.detach(), v, page)
    assert v[1].all()
    with torch.no_grad():
        scrub(k, v, page)
    assert not v[1].any()


def test_a_compiler_may_not_change_the_strides_of_inputs():
    assert torch.Tag.needs_exact_strides in torch.ops.stile.rotary.default.tags
