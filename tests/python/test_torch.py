"""PyTorch tensors through stile.matmul, and the custom op. Whole-number inputs make every result exact."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import stile

torch = pytest.importorskip("torch")
ops = pytest.importorskip("stile.torch")


@pytest.fixture
def whole(device):
    generator = torch.Generator().manual_seed(0)

    def make(*shape, dtype=torch.float16, grad=False):
        values = torch.randint(-2, 3, shape, generator=generator)
        return values.to("cpu" if device.is_sim else "cuda", dtype).requires_grad_(grad)

    return make


def assert_product(result, a, b):
    assert torch.equal(result.double(), a.double() @ b.double())


def cuda_pair(k=64):
    return (torch.randint(-2, 3, shape, device="cuda").half() for shape in [(40, k), (k, 72)])


def stall():
    torch.cuda._sleep(200_000_000)


def test_tensors_in_give_an_ordinary_tensor_out(whole):
    a, b = whole(24, 32, dtype=torch.bfloat16), whole(16, 32, dtype=torch.bfloat16).T
    result = stile.matmul(a, b, out_dtype=torch.float32)
    assert (result.dtype, result.device) == (torch.float32, a.device)
    assert_product(result, a, b)
    assert result.untyped_storage().resizable()


def test_gradients_are_never_lost_silently(whole):
    a, weight = whole(8, 8), torch.nn.Parameter(whole(8, 8))
    with pytest.raises(stile.InvalidArgument, match="b requires a gradient"):
        stile.matmul(a, weight)
    with torch.inference_mode():
        assert_product(stile.matmul(a, weight, out=torch.empty_like(a)), a, weight)
    loss = (a * weight).sum()
    stile.matmul(whole(8, 8), whole(8, 8), out=a)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: x.to_sparse(), "a cannot be read through DLPack"),
        (lambda x: x.to("meta"), "matmul: a "),
        (lambda x: x.to(torch.complex64), "a has 64-bit elements"),
        (lambda x: x._neg_view(), "a is a lazily negated view"),
    ],
)
def test_unusual_tensors_are_refused(whole, change, words):
    with pytest.raises(stile.InvalidArgument, match=words):
        stile.matmul(change(whole(8, 8)), whole(8, 8))


def test_opcheck(whole):
    a, b, c = whole(8, 16, grad=True), whole(16, 8, grad=True), whole(8, grad=True)
    torch.library.opcheck(torch.ops.stile.matmul, (a, b, c, 2.0, 0.5, None))
    torch.library.opcheck(torch.ops.stile.matmul, (a, b, None, 1.0, 0.0, torch.float32))


@pytest.mark.parametrize(
    ("a_shape", "b_shape"),
    [
        ((8, 16), (16, 8)),
        ((16,), (16, 8)),
        ((2, 8, 16), (16,)),
        ((16,), (16,)),
        ((2, 8, 16), (16, 8)),
        ((8, 16), (2, 16, 8)),
        ((2, 1, 8, 16), (3, 16, 8)),
        ((0, 16), (16, 8)),
    ],
)
def test_gradients_equal_pytorchs(whole, a_shape, b_shape):
    ours = [whole(*shape, grad=True) for shape in (a_shape, b_shape, ())]
    theirs = [tensor.detach().double().requires_grad_() for tensor in ours]
    result = ops.matmul(ours[0], ours[1], c=ours[2], alpha=2, beta=0.5)
    expected = 2 * (theirs[0] @ theirs[1]) + 0.5 * theirs[2]
    grad = whole(*result.shape)
    result.backward(grad)
    expected.backward(grad.double())
    for got, want in zip([result, *(x.grad for x in ours)], [expected, *(x.grad for x in theirs)], strict=True):
        assert torch.equal(got.double(), want)


def test_the_op_compiles_with_dynamic_shapes(whole):
    compiled = torch.compile(lambda a, b: ops.matmul(a, b).sum(), backend="aot_eager", fullgraph=True, dynamic=True)
    for rows in (8, 24):
        a, b = whole(rows, 16, grad=True), whole(16, 8)
        compiled(a, b).backward()
        assert_product(a.grad, torch.ones_like(a[:, :8]), b.T)


@pytest.mark.gpu
def test_work_follows_the_current_stream_and_does_not_wait():
    source, b = cuda_pair()
    a = torch.zeros_like(source)
    stream = torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        stile.matmul(a, b)
        stall()
        a.copy_(source)
        result = stile.matmul(a, b)
    assert not stream.query()
    stream.synchronize()
    assert_product(result, source, b)


@pytest.mark.gpu
def test_a_contexts_stream_waits_for_the_producer():
    source, b = cuda_pair(k=63)
    a, stream = torch.zeros_like(source), torch.cuda.Stream()
    with stile.Context(stream=stream):
        stile.matmul(a, b)
        stall()
        a.copy_(source)
        result = stile.matmul(a, b)
    stream.synchronize()
    assert_product(result, source, b)


@pytest.mark.gpu
@pytest.mark.parametrize("k", [64, 63])
def test_a_first_call_is_captured_in_a_graph(start_python, k):
    code = f"""
import torch, stile
a, b = (torch.ones(shape, device="cuda").half() for shape in [(40, {k}), ({k}, 72)])
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    result = stile.matmul(a, b)
a *= 2
graph.replay()
print(*result.int().unique().tolist())
"""
    assert start_python(code).communicate(timeout=120)[0].split() == [str(2 * k)]


@pytest.mark.gpu
def test_threads_call_at_once():
    def work(k):
        with torch.cuda.stream(torch.cuda.Stream()):
            a, b = cuda_pair(k)
            for _ in range(20):
                assert_product(stile.matmul(a, b), a, b)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, [64, 63, 256, 8]))


@pytest.mark.gpu
def test_a_refusal_leaves_the_card_usable():
    a, b = cuda_pair()
    with pytest.raises(stile.InvalidArgument, match="a is on cuda:0 but b is in host memory"):
        stile.matmul(a, b.cpu())
    assert_product(stile.matmul(a, b), a, b)


@pytest.mark.gpu
def test_a_workspace_that_pytorch_cannot_give_is_its_own_exception(start_python):
    code = """
import torch, stile
a, out = torch.ones(2047, 8191, device="cuda").half(), torch.empty(2047, 2047, device="cuda")
torch.cuda.empty_cache()
torch.cuda.set_per_process_memory_fraction(0.0)
try:
    stile.matmul(a, a.T, out=out)  # its rows are not aligned, so they are copied
except torch.OutOfMemoryError:
    torch.cuda.set_per_process_memory_fraction(1.0)
    print(stile.matmul(a, a.T, out=out).unique().item())
"""
    assert start_python(code).communicate(timeout=120)[0].split() == ["8191.0"]
