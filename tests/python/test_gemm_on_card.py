"""What only a card can show of the matrix products."""

import pytest

import stile

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.gpu


def normal(*shape):
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def require_product(got, a, b):
    for rows in torch.arange(len(a), device="cuda").split(max(1, 2**27 // max(b.shape))):
        want = a[rows].double() @ b.double()
        torch.testing.assert_close(got[rows].double(), want, rtol=2**-8, atol=1e-4 * len(b) ** 0.5)


@pytest.mark.parametrize(
    ("m", "n", "k"), [(50000, 48000, 64), (300000, 64, 8192), (50001, 48001, 64), (300000, 64, 8191)]
)
def test_matrices_of_more_than_2_to_the_31_elements(m, n, k):
    a, b = normal(m, k), normal(n, k).T
    out = torch.full((m, n), torch.nan, device="cuda", dtype=torch.bfloat16)
    require_product(stile.matmul(a, b, out=out), a, b)


def test_a_large_aligned_product_takes_no_memory_but_its_output():
    a, b = normal(4096, 4096), normal(4096, 4096).T
    with stile.dry_run() as plan:
        out = stile.matmul(a, b)
    assert plan.workspace_bytes == 0
    torch.cuda.reset_peak_memory_stats()
    stile.matmul(a, b, out=out)
    assert torch.cuda.max_memory_allocated() == torch.cuda.memory_allocated()


@pytest.mark.parametrize(("m", "n", "k"), [(256, 256, 32768), (1001, 1003, 1005), (2048, 2048, 2048)])
def test_graphs_on_several_streams_give_the_same_bits_every_time(m, n, k):
    problems = [(normal(m, k), normal(n, k).T, torch.cuda.Stream(), torch.cuda.CUDAGraph()) for _ in range(3)]
    wanted, results = [stile.matmul(a, b) for a, b, _, _ in problems], []
    for a, b, stream, graph in problems:
        with torch.cuda.graph(graph, stream=stream):
            results.append([stile.matmul(a, b) for _ in range(4)])
    for _ in range(20):
        for _, _, stream, graph in problems:
            with torch.cuda.stream(stream):
                graph.replay()
    torch.cuda.synchronize()
    for (a, b, _, _), want, outs in zip(problems, wanted, results, strict=True):
        require_product(want, a, b)
        assert all(torch.equal(out, want) for out in outs)


def test_each_product_of_a_chain_sees_the_one_before():
    # Kernels start early and prefetch their weights, which here are the previous kernel's output.
    size = 4096
    shift = torch.eye(size, device="cuda", dtype=torch.bfloat16).roll(1, 0)
    first = normal(size, size)
    weights, spare, picks = first.clone(), torch.empty_like(first), []
    for _ in range(30):
        weights, spare = stile.matmul(shift, weights, out=spare), weights
        picks.append(stile.matmul(shift[1:9], weights))
    for step, pick in enumerate(picks, 1):
        assert torch.equal(pick, first.roll(step, 0)[:8])


TUNE = """
import sys, torch, stile
torch.manual_seed(0)
a, b, c = (torch.randint(-2, 3, shape, device="cuda").bfloat16() for shape in [(96, 2048), (2048, 1024), (96, 1024)])
want = (a.float() @ b.float() + c.float()).bfloat16()
with stile.Context(tune=True):
    stile.matmul(a, b, c=c, beta=1, out=c)
assert torch.equal(c, want), "a trial left its mark on c"
print(stile.compile_counts().to_ptx)
"""


def test_tuning_leaves_buffers_alone_and_is_remembered(start_python, tmp_path):
    assert int(start_python(TUNE, STILE_CACHE_DIR=tmp_path).communicate()[0]) > 2
    # With the kernels gone and only the winner's name left, a second tuning would compile them all again.
    assert "m=96 n=1024 k=2048" in (tmp_path / "tuning.json").read_text()
    for entry in tmp_path.rglob("*.stile"):
        entry.unlink()
    assert 1 <= int(start_python(TUNE, STILE_CACHE_DIR=tmp_path).communicate()[0]) <= 2


def test_private_mode_times_nothing(start_python, tmp_path):
    private = TUNE.replace("tune=True", "tune=True, private_mode=True")
    assert 1 <= int(start_python(private, STILE_CACHE_DIR=tmp_path).communicate()[0]) <= 2


def test_bench_prints_stile_beside_cublas(cli):
    result = cli("bench", "gemm", 300, 200, 100, "--layout", "tn", "--dtype", "float16")
    assert result.returncode == 0, result.stderr
    assert [line.split()[0] for line in result.stdout.splitlines()[1:4]] == ["Stile", "cuBLAS", "ratio"]
