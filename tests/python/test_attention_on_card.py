"""What only a card can show of attention: accuracy and memory at real sizes, and CUDA graphs."""

import random

import pytest

import stile

torch = pytest.importorskip("torch")

from attention_reference import Cache, ints, normal, offsets_of, require_accurate, require_accurate_packed  # noqa: E402
from test_attention import check_fixed, check_packed, check_paged, qkv  # noqa: E402

pytestmark = pytest.mark.gpu


def random_problem(seed):
    torch.manual_seed(seed)
    pick = random.Random(seed)
    kv_heads = pick.choice([1, 2, 5])
    shape = {"heads": kv_heads * pick.choice([1, 3, 8]), "kv_heads": kv_heads}
    shape["dim"] = pick.choice([64, 128, 256, 8 * pick.randint(1, 32)])
    options = {"causal": pick.random() < 0.5}
    if pick.random() < 0.3:
        options["window"] = pick.randint(0, 600), pick.choice([None, pick.randint(0, 200)])
    if pick.random() < 0.2:
        options["softcap"] = pick.choice([3.0, 50.0])
    return pick, shape, options


def random_length(pick):
    return int(2 ** pick.uniform(3, 11.5)) - 7


@pytest.mark.parametrize("backend", ["hopper", "portable"])
@pytest.mark.parametrize("seed", range(24))
def test_random_fixed_batches(backend, seed):
    pick, shape, options = random_problem(seed)
    batch, queries, keys = pick.randint(1, 4), random_length(pick), random_length(pick)
    if pick.random() < 0.2:
        bias = normal(batch, 1, queries, keys, device="cuda")
        options["mask"] = pick.choice([bias, bias > 0])
    q, k, v = qkv("cuda", queries, keys, batch=batch, dtype=pick.choice([torch.bfloat16, torch.float16]), **shape)
    with stile.Context(backends=[backend]):
        check_fixed(q * pick.choice([1, 1, 16]), k, v, **options)


@pytest.mark.parametrize("seed", range(100, 112))
def test_random_packed_batches(seed):
    pick, shape, options = random_problem(seed)
    count = pick.randint(1, 12)
    check_packed("cuda", *([random_length(pick) - 1 for _ in range(count)] for _ in "qk"), **shape, **options)


@pytest.mark.parametrize("seed", range(200, 216))
def test_random_pages(seed):
    pick, shape, options = random_problem(seed)
    lengths = [random_length(pick) * pick.choice([1, 4]) for _ in range(pick.choice([1, 5, 80]))]
    most_queries = pick.choice([0, 0, 4, 300])
    q_lengths = [min(length, pick.randint(1, most_queries)) for length in lengths] if most_queries else None
    dtype = pick.choice([torch.bfloat16, torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2])
    cache = Cache(lengths, pick.choice([1, 16, 48, 256]), shape["kv_heads"], shape["dim"], dtype=dtype, device="cuda")
    with stile.Context(batch_invariant=pick.random() < 0.3):
        check_paged("cuda", cache, shape["heads"], q_lengths, **options)


def test_128k_tokens_take_little_more_memory_than_their_tensors():
    q, k, v = qkv("cuda", 1 << 17, 1 << 17, heads=4, dim=128)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    out = stile.attention(q, k, v, causal=True)
    assert torch.cuda.max_memory_allocated() - before - out.nbytes < 1 << 20
    require_accurate(out[:, :, -64:], q[:, :, -64:], k, v, causal=True)


def test_a_cache_past_2_to_the_32_elements():
    pages = torch.empty(2, 2**18 + 64, 16, 8, 128, dtype=torch.bfloat16, device="cuda")
    table, lengths = torch.arange(2**18 - 16, 2**18 + 64, device="cuda").int()[None], ints([1280], "cuda")
    k, v = normal(2, 1280, 8, 128, device="cuda")
    stile.append_to_pages(k, v, *pages, table, lengths, q_offsets=ints([0, 1280], "cuda"))
    assert torch.equal(pages[0, -80:].flatten(0, 1), k)
    q = normal(1, 32, 128, device="cuda")
    require_accurate_packed(stile.paged_attention(q, *pages, table, lengths), q, [(k, v)], offsets_of([1]))


def captured(call):
    """A graph of the call, its result, and the workspace that it uses."""
    workspace, graph = torch.empty(1 << 24, dtype=torch.uint8, device="cuda"), torch.cuda.CUDAGraph()
    call()
    with torch.cuda.graph(graph), stile.Context(workspace=workspace):
        return graph, call(), workspace


@pytest.mark.parametrize("longest", [100, 3000], ids=["whole", "split"])
def test_s15_a_graph_replays_with_new_lengths(longest):
    cache, q = Cache([longest] * 2, 16, 2, 128, device="cuda"), normal(2, 16, 128, device="cuda")
    graph, out, workspace = captured(lambda: stile.paged_attention(q, *cache.arguments()))
    for lengths in ([longest, 1], [0, longest - 17], [longest] * 2):
        cache.lengths.copy_(ints(lengths))
        workspace.random_()
        graph.replay()
        assert torch.equal(out, stile.paged_attention(q, *cache.arguments()))
        require_accurate_packed(out, q, cache.contents(), offsets_of([1, 1]))


def test_a_graph_replays_with_new_offsets():
    (q, k, v), offsets = normal(3, 4096, 8, 128, device="cuda"), ints([0, 100, 4096], "cuda")
    graph, out, workspace = captured(lambda: stile.varlen_attention(q, k, v, offsets, offsets, causal=True))
    for middle in (0, 3000, 129):
        offsets[1] = middle
        workspace.random_()
        graph.replay()
        pairs = zip(k.tensor_split([middle]), v.tensor_split([middle]), strict=True)
        require_accurate_packed(out, q, pairs, offsets, causal=True)


LATE_COPY = """
extern "C" __global__ void late_copy(int* to, const int* from, int count) {
  asm volatile("griddepcontrol.launch_dependents;");
  for (const long long start = clock64(); clock64() < start + 400000;) {}
  for (int i = threadIdx.x; i < count; i += blockDim.x) to[i] = from[i];
}"""


def test_decoding_keeps_nothing_that_it_read_before_the_previous_kernel_ended():
    cache, q = Cache([3000, 500], 16, 8, 128, device="cuda"), normal(2, 32, 128, device="cuda")
    late_copy = stile.Module.compile(stile.Device.cuda(), LATE_COPY).kernel("late_copy")
    versions = [torch.cat([cache.lengths[order], cache.table[order].flatten()]) for order in ([0, 1], [1, 0])]
    indices = versions[1].clone()

    def attend(indices):
        return stile.paged_attention(q, *cache.pages, indices[2:].view(2, -1), indices[:2])

    wanted = [attend(version) for version in versions]
    for version, want in zip(10 * versions, 10 * wanted, strict=True):
        late_copy.launch(indices, version, len(indices), block=256)
        assert torch.equal(attend(indices), want)


def test_a_graph_replays_with_chunks_in_other_requests():
    cache, q = Cache([2000, 900, 1500], 16, 2, 128, device="cuda"), normal(800, 16, 128, device="cuda")
    offsets = offsets_of([1, 1, 798], "cuda")
    graph, out, workspace = captured(
        lambda: stile.paged_attention(q, *cache.arguments(), q_offsets=offsets, causal=True)
    )
    for q_lengths in ([736, 1, 63], [1, 1, 1], [64, 400, 336]):
        offsets.copy_(offsets_of(q_lengths))
        workspace.random_()
        graph.replay()
        require_accurate_packed(out, q, cache.contents(), offsets, causal=True)
