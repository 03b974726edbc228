"""In private mode each op audits clean with its tensors' values secret, and gives the same bits."""

import numpy as np
import pytest
from products import FULL, Card, bf16, blank, e4m3, f32, full_only, holding, normal, require_no_spills

import stile
import stile.tile as tl


def integers(*values):
    return holding(values, np.int32)


def qkv(queries=40, keys=150, width=64, heads=2):
    return [normal((1, h, n, width), seed=seed) for seed, (h, n) in enumerate([(heads, queries), (1, keys), (1, keys)])]


def packed():
    return [normal((tokens, 2, 64), seed=seed) for seed, tokens in enumerate([30, 50, 50])]


def pages(dtype=bf16):
    cache = [normal((40, 16, 1, 64), dtype, seed=seed) for seed in (1, 2)]
    return [*cache, holding(np.arange(40).reshape(2, 20), np.int32), integers(300, 17)]


def backward(forward, backward, arguments, **options):
    out, lse = forward(*arguments, return_lse=True, **options)
    return backward, [*arguments, out, lse, normal(out.shape, seed=9)], options


def gradients(heads, **options):
    return backward(stile.attention, stile.attention_backward, qkv(heads=heads), **options)


def product(m, n, k, dtype=bf16):
    return [normal((m, k), dtype), normal((k, n), dtype, order="t", seed=1)]


def layer(activation):
    return stile.linear, [normal((70, 64)), normal((128, 64)), normal((128,))], {"activation": activation}


def secret_ids(*shape, below):
    return holding(np.random.default_rng(0).integers(-1, below + 1, shape), np.int64)


def images():
    return normal((2, 6, 6, 64)).transpose(0, 3, 1, 2)


def channels():
    return [np.abs(normal((64,), f32, seed=seed)) for seed in range(4)]


def lookup(rows, **options):
    return stile.embedding, [normal((rows, 64)), secret_ids(2, 5, below=rows)], options


# Each gives (op, arguments, options). Every array is secret, except those of int32: lengths, offsets and tables.
CASES = {
    "matmul": lambda: (stile.matmul, product(200, 136, 128), {}),
    "matmul: split along k": lambda: (stile.matmul, product(8, 64, 4096), {}),
    "matmul: unaligned": lambda: (stile.matmul, product(33, 45, 67), {"c": normal((33, 45)), "beta": 2}),
    "matmul: float32": lambda: (stile.matmul, product(40, 24, 32, f32), {}),
    "matmul: tf32": lambda: (stile.matmul, product(40, 24, 32, f32), {"tf32": True}),
    "matmul: int8": lambda: (stile.matmul, product(64, 64, 128, np.int8), {}),
    **{f"linear: {name}": lambda name=name: layer(name) for name in ["gelu", "relu", "gelu_tanh", "silu", "swiglu"]},
    "scaled_matmul": lambda: (
        stile.scaled_matmul,
        [*product(70, 128, 256, e4m3), normal((70, 2), f32), normal((2, 1), f32)],
        {"out_dtype": bf16},
    ),
    "grouped_matmul": lambda: (stile.grouped_matmul, [normal((90, 64)), normal((3, 64, 64)), integers(20, 20, 90)], {}),
    "quantize": lambda: (stile.quantize, [normal((5, 256))], {}),
    "quantize: per tensor": lambda: (stile.quantize, [normal((70, 256)), np.int8], {"per": "tensor"}),
    "attention": lambda: (stile.attention, qkv(200, 200), {"causal": True, "return_lse": True}),
    "attention: softcap and bias": lambda: (stile.attention, qkv(), {"softcap": 20, "mask": normal((40, 150))}),
    "attention: mask": lambda: (stile.attention, qkv(), {"mask": normal((40, 150), f32) > 0}),
    "varlen_attention": lambda: (stile.varlen_attention, [*packed(), integers(0, 9, 30), integers(0, 20, 50)], {}),
    "paged_attention": lambda: (stile.paged_attention, [normal((2, 4, 64)), *pages()], {"return_lse": True}),
    "paged_attention: FP8": lambda: (stile.paged_attention, [normal((2, 4, 64)), *pages(e4m3)], {}),
    "paged_attention: a long chunk": lambda: (
        stile.paged_attention,
        [normal((70, 4, 64)), *pages()],
        {"q_offsets": integers(0, 1, 70)},
    ),
    "append_to_pages": lambda: (stile.append_to_pages, [normal((2, 1, 64)), normal((2, 1, 64)), *pages(e4m3)], {}),
    "attention_backward": lambda: gradients(7, causal=True),
    "attention_backward: softcap": lambda: gradients(7, softcap=20),
    "attention_backward: few queries": lambda: gradients(2, softcap=20),
    "varlen_attention_backward": lambda: backward(
        stile.varlen_attention, stile.varlen_attention_backward, [*packed(), integers(0, 9, 30), integers(0, 20, 50)]
    ),
    "rms_norm": lambda: (stile.rms_norm, [normal((3, 4096)), normal((4096,))], {"residual": normal((3, 4096))}),
    "layer_norm": lambda: (stile.layer_norm, [normal((3, 1000)), normal((1000,)), normal((1000,), seed=1)], {}),
    "softmax": lambda: (stile.softmax, [normal((1, 70000))], {}),
    "rms_norm_backward": lambda: (stile.rms_norm_backward, [normal((9, 512)), normal((512,)), normal((9, 512))], {}),
    "layer_norm_backward": lambda: (
        stile.layer_norm_backward,
        [normal((9, 512)), normal((512,)), None, normal((9, 512), seed=1)],
        {},
    ),
    "softmax_backward": lambda: (stile.softmax_backward, [normal((3, 700)), normal((3, 700), seed=1)], {}),
    "conv2d": lambda: (stile.conv2d, [images(), normal((16, 3, 3, 64)).transpose(0, 3, 1, 2)], {"activation": "relu"}),
    "conv2d: folded": lambda: (stile.conv2d, [normal((2, 3, 16, 16)), normal((16, 3, 7, 7))], {"padding": 3}),
    "max_pool2d": lambda: (stile.max_pool2d, [images(), 3], {"stride": 2, "padding": 1}),
    "avg_pool2d": lambda: (stile.avg_pool2d, [normal((1, 3, 9, 9)), 2], {}),
    "adaptive_avg_pool2d": lambda: (stile.adaptive_avg_pool2d, [images(), 1], {}),
    "batch_norm": lambda: (stile.batch_norm, [images(), *channels()], {"activation": "relu", "residual": images()}),
    "gated_activation": lambda: (stile.gated_activation, [normal((3, 80)), normal((3, 80))], {"activation": "gelu"}),
    "gated_activation_backward": lambda: (stile.gated_activation_backward, [normal((3, 80)) for _ in range(3)], {}),
    "rotary": lambda: (
        stile.rotary,
        [normal((2, 80)), normal((9, 32)), normal((9, 32))],
        {"positions": integers(7, 1)},
    ),
    "embedding": lambda: (stile.embedding, [normal((9, 64)), integers(3, 0, 8)], {}),
    "embedding: oblivious": lambda: lookup(9, oblivious=True),
    "embedding: oblivious, in parts": lambda: lookup(200, oblivious=True),
    "embedding_backward": lambda: (stile.embedding_backward, [integers(3, 0, 3), normal((3, 64))], {"rows": 9}),
    "route_to_experts": lambda: (
        stile.route_to_experts,
        [normal((20, 64)), secret_ids(20, 2, below=4)],
        {"experts": 4, "capacity": 6},
    ),
    "combine_from_experts": lambda: (
        stile.combine_from_experts,
        [normal((4, 6, 64)), secret_ids(20, 2, below=24), normal((20, 2), f32)],
        {},
    ),
    "scrub_pages": lambda: (stile.scrub_pages, [*pages()[:2], integers(3, 39)], {}),
}
PORTABLE = ["matmul", "attention", "attention_backward", "softmax"]


def audited(case, **settings):
    op, arguments, options = CASES[case]()
    arrays = [value for value in [*arguments, *options.values()] if isinstance(value, np.ndarray)]
    with (
        stile.audit(secret=[array for array in arrays if array.dtype != np.int32]) as report,
        stile.Context(**settings),
    ):
        results = op(*arguments, **options)
    results = results if isinstance(results, tuple) else (results,)
    return report, [array.tobytes() for array in (*arrays, *results) if array is not None]


@pytest.mark.parametrize(
    ("case", "backends"),
    [(case, None) for case in CASES] + [(case, ["portable"]) for case in PORTABLE],
)
def test_an_op_audits_clean(case, backends):
    report, results = audited(case, private_mode=True, backends=backends)
    report.require_clean()
    assert not report.declassified
    if FULL or case in PORTABLE:
        op, arguments, options = CASES[case]()
        with stile.check() as checked, stile.Context(private_mode=True, backends=backends):
            op(*arguments, **options)
        checked.require_clean()
        assert results == audited(case, backends=backends)[1]


def kinds(report):
    return {finding.kind for finding in report.findings}


def test_every_op_has_a_case():
    assert {case.partition(":")[0] for case in CASES} == set(stile.op_names())


def test_a_plain_lookup_leaks_its_ids():
    op, arguments, _ = lookup(9)
    with stile.audit(secret=arguments) as report, stile.Context(private_mode=True):
        op(*arguments)
    assert "secret-address" in kinds(report)


def test_choices_stay_secret_from_routing_to_combination():
    x, w, weights = normal((20, 64)), normal((4, 64, 64)), normal((20, 2), f32)
    choices = secret_ids(20, 2, below=4)
    with stile.audit(secret=[x, w, weights, choices]) as report, stile.Context(private_mode=True):
        batch, slots = stile.route_to_experts(x, choices, experts=4, capacity=6)
        stile.combine_from_experts(stile.matmul(batch, w), slots, weights)
    report.require_clean()


def test_without_the_scrub_or_the_zeroing_the_audit_fails():
    assert kinds(audited("matmul: split along k")[0]) == {"residue", "secret-in-workspace"}
    assert kinds(audited("matmul: split along k", tenant="ada")[0]) == {"residue"}


def test_a_lent_workspace_is_left_zeroed(device):
    place = Card() if device != stile.Device("sim") else lambda array: array
    a, b = map(place, product(8, 64, 4096))
    with stile.dry_run() as plan:
        stile.matmul(a, b)
    assert plan.workspace_bytes > 0
    workspace = place(blank((plan.workspace_bytes,), np.uint8))
    with stile.Context(workspace=workspace, tenant="ada"):
        stile.matmul(a, b)
    assert not workspace.any()


def test_a_private_kernel_assembles_with_no_spill():
    for case in PORTABLE:
        op, arguments, options = CASES[case]()
        with stile.dry_run() as plan, stile.Context(private_mode=True):
            op(*arguments, **options)
        assert all(launch.scrub for launch in plan.launches)
        require_no_spills(plan)


@pytest.mark.parametrize("schedule", ["tile_n=256 cluster_n=2", full_only("tile_n=192 cluster_m=2 ping_pong=1")])
def test_the_widest_private_tiles_do_not_spill(schedule):
    with stile.dry_run() as plan, stile.Context(private_mode=True, gemm_schedule=schedule):
        stile.matmul(normal((256, 256), order="t"), normal((256, 512)))
    require_no_spills(plan)


def test_nothing_is_tuned_on_secrets():
    @tl.autotune([tl.Config({"size": 64}), tl.Config({"size": 32})], key=[])
    @tl.jit
    def double(x, size: tl.constexpr):
        at = x + tl.arange(0, size)
        tl.store(at, 2 * tl.load(at))

    x = np.ones(64, np.float32)
    with stile.Context(tune=True, private_mode=True):
        double[(1,)](x)
    assert not double.configs_timings
    with stile.audit(secret=[x]) as report, stile.Context(tune=True, tenant="ada"):
        double[(1,)](x)
    assert len(double.configs_timings) == 2
    report.require_clean()


ODD_SHAPES = """
__shared__ char name[13];
__device__ __noinline__ void stash(char x) {
  __shared__ volatile char own[13];
  own[threadIdx.x % 13] = x;
  name[threadIdx.x % 13] = x;
}

extern "C" __global__ void stage(const char* secret, char* out) {
  extern __shared__ __align__(16) char dynamic[];
  __shared__ short pairs[7];
  const int thread = threadIdx.x + blockDim.x * threadIdx.y;
  if (thread < 13 && threadIdx.y == 0) stash(secret[thread]);
  if (thread < 7) pairs[thread] = secret[thread];
  if (thread == 0) asm volatile("{ .shared .b32 inner; st.shared.b32 [inner], %0; }" ::"r"(int{secret[0]}));
  if (thread < 37) dynamic[thread] = secret[thread];
  __syncthreads();
  if (thread >= 7) return;
  out[thread] = name[12 - thread] + pairs[6 - thread] + dynamic[36 - thread];
}
"""


@pytest.mark.parametrize("scrub", [False, True])
def test_a_users_kernel_can_be_scrubbed(scrub):
    secret, out = np.arange(37, dtype=np.int8), np.zeros(7, np.int8)
    module = stile.Module.compile(stile.Device("sim"), ODD_SHAPES, scrub=scrub)
    with stile.audit(secret=[secret]) as report:
        module.kernel("stage").launch(secret, out, block=(20, 3), shared_bytes=37)
    assert [finding.kind for finding in report.findings] == ([] if scrub else ["residue"] * 5)
    assert out.tolist() == [54 - 3 * i for i in range(7)]
    assert not stile.assemble(module.ptx).warnings


def test_a_kernel_that_cannot_be_scrubbed_is_refused():
    source = ODD_SHAPES.replace("= x;\n}", '= x; if (x == 5) asm("exit;"); }')
    with pytest.raises(stile.InvalidArgument, match=r"stage cannot be given a scrub, because a function .* `exit`"):
        stile.compile_to_ptx(source, scrub=True)


PEEK = """
extern "C" __global__ void peek(unsigned canary, int words, int* found) {
  extern __shared__ unsigned left[];
  for (int i = threadIdx.x; i < words; i += blockDim.x) {
    if (static_cast<volatile unsigned*>(left)[i] == canary) atomicAdd(found, 1);
  }
}
"""


@pytest.mark.gpu
def test_the_next_kernel_finds_a_canary_only_without_private_mode():
    torch = pytest.importorskip("torch")
    device = stile.Device("cuda")
    peek = stile.Module.compile(device, PEEK).kernel("peek")
    shared_bytes = 227 * 1024

    def found(canary, private_mode):
        a = torch.full((4096, 4096), canary, dtype=torch.int16, device="cuda").view(torch.bfloat16)
        out, count = torch.empty_like(a), torch.zeros(1, dtype=torch.int32, device="cuda")
        with stile.Context(private_mode=private_mode):
            stile.matmul(a, a.T, out=out)
        peek.launch(canary * 0x10001, shared_bytes // 4, count, grid=132, block=256, shared_bytes=shared_bytes)
        return int(count)

    assert found(0x3C5A, private_mode=False) > 0
    assert found(0x3CA7, private_mode=True) == 0
