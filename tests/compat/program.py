"""A program written against version 0.1. It passes `mypy --strict` too."""

import json
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import stile
import stile.tile as tl
from stile import layout

HERE = Path(__file__).parent
SIM = stile.Device.sim()


def whole(*shape: int, dtype: Any = np.float16) -> Any:
    """Small whole numbers, whose sums are exact."""
    return np.random.default_rng(shape).integers(-2, 3, shape).astype(dtype)


def ints(*values: Any) -> Any:
    return np.array(values, np.int32)


def ops_give_their_results() -> None:
    x, w, bias, residual = whole(8, 32), whole(16, 32), whole(16), whole(8, 16)
    out = np.empty((8, 16), np.float16)
    with stile.check() as report, stile.Context(backends=["hopper", "portable"], deterministic=True):
        assert stile.linear(x, w, bias, activation="relu", residual=residual, out=out) is out
    assert report.verdict == "clean" and report.findings == [] and report.launches >= 1
    assert (out == np.maximum(x @ w.T + bias, 0) + residual).all()

    shift = stile.Epilogue("__device__ float epilogue(float x, float by) { return x + by; }", 0.5)
    product = stile.matmul(x, w.T, c=residual, alpha=2, beta=-1, epilogue=shift, out_dtype=np.float32)
    assert product.dtype == np.float32 and (product == 2 * (x @ w.T) - residual + 0.5).all()

    v = whole(1, 1, 2, 8)
    attended, lse = stile.attention(0 * v, v, v, causal=True, return_lse=True)
    assert (attended[0, 0] == [v[0, 0, 0], v[0, 0].mean(0)]).all() and np.allclose(lse, [0, np.log(2)])

    with stile.audit(secret={"x": x}) as audited, stile.Context(private_mode=True, tenant="acme"):
        normed = stile.rms_norm(x, w[0], eps=1)
    audited.require_clean()
    assert json.loads(audited.json())["verdict"] == "clean" and json.loads(audited.sarif())["version"] == "2.1.0"
    assert np.allclose(normed, x / np.sqrt((x * x).mean(1, keepdims=True) + 1) * w[0], atol=1e-2)

    try:
        stile.matmul(x, w)
    except stile.InvalidArgument as error:
        assert isinstance(error, ValueError) and isinstance(error, stile.Error)
    else:
        raise AssertionError("shapes that do not match were accepted")


def plan_products() -> None:
    x, w = whole(32, 32), whole(32)
    a, scales = stile.quantize(x, "float8_e4m3fn", per="row", out=None, scales=None)
    assert scales.shape == (32, 1)
    stile.scaled_matmul(a, a.T, scales, scales.T, bias=w, fast_accumulation=True, out_dtype="float16")
    assert stile.grouped_matmul(x, whole(2, 32, 8), ints(5, 32), scale_a=None, scale_b=None).shape == (32, 8)
    stile.matmul(a=x, b=x, tf32=False)
    assert stile.linear(x=x, w=x, bias=None, activation="swiglu").shape == (32, 16)


def plan_attention() -> None:
    q, tokens, offsets = whole(1, 2, 5, 64), whole(5, 2, 64), ints(0, 2, 5)
    options: dict[str, Any] = {"mask": whole(5, 5), "scale": 0.1, "window": (2, None), "softcap": 30.0}
    out, lse = stile.attention(q=q, k=q, v=q, return_lse=True, **options)
    grad_q, _, _ = stile.attention_backward(q, q, q, out, lse, grad_out=out, grad_lse=lse, grad_q=None, **options)
    assert grad_q.shape == q.shape
    change = stile.ScoreChange("__device__ float score(float x, stile::ScorePlace at, float y) { return x + y; }", 1.0)
    out, lse = stile.varlen_attention(tokens, tokens, tokens, q_offsets=offsets, k_offsets=offsets, return_lse=True)
    stile.varlen_attention_backward(tokens, tokens, tokens, offsets, offsets, out, lse, out, causal=True)
    k_pages, v_pages, table, lengths = whole(4, 16, 2, 64), whole(4, 16, 2, 64), ints([0, 1], [2, 3]), ints(9, 20)
    stile.append_to_pages(tokens, tokens, k_pages, v_pages, table, lengths, q_offsets=offsets, k_scale=2, v_scale=2)
    stile.validate_pages(tokens, k_pages, v_pages, page_table=table, lengths=lengths, q_offsets=offsets)
    stile.paged_attention(tokens, k_pages, v_pages, table, lengths, q_offsets=offsets, score_change=change)
    stile.scrub_pages(k_pages=k_pages, v_pages=v_pages, page_ids=ints(1))


def plan_rows_and_images() -> None:
    x, w, ids, image = whole(8, 8), whole(8), ints(*range(8)), whole(1, 8, 4, 4)
    out, total = stile.rms_norm(x, w, eps=1e-3, residual=x, out_dtype="float32", sum=None)
    stile.rms_norm_backward(total, w, grad_out=out, eps=1e-3, grad_sum=x, grad_x=None, grad_w=None)
    stile.layer_norm_backward(x, w, w, stile.layer_norm(x, w, bias=w, eps=1e-3), eps=1e-3, grad_bias=None)
    stile.softmax_backward(stile.softmax(x, axis=0), grad_out=x, axis=0)
    stile.gated_activation_backward(x, x, stile.gated_activation(gate=x, up=x, activation="gelu"), activation="gelu")
    stile.rotary(x, cos=x[:, :4], sin=x[:, :4], positions=ids, interleaved=True, inverse=True)
    stile.embedding_backward(ids, stile.embedding(table=x, ids=ids, oblivious=True), rows=8, padding_id=0)
    batch, slots = stile.route_to_experts(x, choices=ids.reshape(8, 1), experts=8, capacity=2)
    assert stile.combine_from_experts(batch, slots, weights=whole(8, 1, dtype=np.float32)).shape == x.shape

    half = stile.max_pool2d(image, kernel_size=2, stride=2, padding=0, dilation=1, ceil_mode=True)
    fused: dict[str, Any] = {"activation": "relu", "residual": half, "residual_first": True}
    convolved = stile.conv2d(image, whole(8, 4, 3, 3), bias=w, stride=2, padding=(1, 1), dilation=1, groups=2, **fused)
    stile.batch_norm(convolved, mean=w, var=w, w=w, bias=w, eps=1e-3, **fused)
    assert stile.avg_pool2d(image, 3, stride=2, padding=1, count_include_pad=False).shape == half.shape
    assert stile.adaptive_avg_pool2d(image, output_size=1).shape == (1, 8, 1, 1)


def calls_are_planned_and_dispatched() -> None:
    with stile.dry_run() as plan:
        plan_products()
        plan_attention()
        plan_rows_and_images()
    assert {"quantize", "conv2d", "rotary"} <= {choice.op for choice in plan.choices} <= set(stile.op_names())
    assert isinstance(plan.workspace_bytes, int) and all(launch.kernel in launch.source for launch in plan.launches)

    explanation = stile.explain("matmul", 512, 512, 512, card="a100", dtype="float16", layout="nn")
    assert explanation.served and "hopper" in explanation.plan.choices[0].refusals
    assert json.loads(explanation.json())["calls"][0]["backend"] == "portable"

    x = whole(4, 8)
    assert stile.warmup(lambda: stile.softmax(x), threads=1, progress=False) >= 1
    assert np.allclose(stile.softmax(x).sum(1), 1, atol=1e-2)

    def fill(call: stile.OpCall) -> None:
        call.tensors[call.written[0]][...] = call.options["axis"] + call.private_mode

    stile.register_backend("mine", fill, ops=["softmax"], refusal=lambda call: None)
    assert stile.backend_names()[0] == "mine" and (stile.softmax(x, axis=1) == 1).all()
    stile.unregister_backend("mine")


def run_blocks() -> None:
    a, out = np.load(HERE / "a.npy"), stile.Buffer(SIM, 16 * 16 * 4)
    kernel: stile.Kernel = stile.Module.from_file(SIM, HERE / "blocks.cu").kernel("below_maximum")
    stream = stile.Stream.create(SIM)
    kernel.launch(a, a, out, 16, grid=1, block=(32, 1, 1), shared_bytes=1024, stream=stream)
    stream.synchronize()
    assert (out.view("float32", (16, 16)).numpy() == a @ a.T - (a @ a.T).max(1, keepdims=True)).all()


def kernels_are_compiled_checked_and_recorded() -> None:
    with tempfile.TemporaryDirectory() as folder, stile.record(Path(folder) / "workload.json") as recording:
        run_blocks()
    assert recording.modules == 1

    source = 'extern "C" __global__ void race(int* x) {\n  *x = threadIdx.x + BIAS;\n}'
    ptx = stile.compile_to_ptx(source, "sm_90a", name="race.cu", options=["-DBIAS=1"])
    assert stile.assemble(ptx).kernels[0].spill_bytes == 0
    with stile.check() as report:
        stile.Module.from_ptx(SIM, ptx).kernel("race").launch(ints(0), block=64)
    finding: stile.Finding = report.findings[0]
    assert (finding.kind, finding.kernel, finding.where[0][0].line) == ("race", "race", 2)


@tl.jit
def double(x: Any, n: Any, block: tl.constexpr) -> None:
    at = tl.program_id(0) * block + tl.arange(0, block)
    tl.store(x + at, 2 * tl.load(x + at, mask=at < n), mask=at < n)


def tile_kernels_run() -> None:
    x = np.ones(100, np.float32)
    double[(tl.cdiv(100, 64),)](x, 100, block=64, num_warps=1)
    tl.Kernel.parse(double.export(x, 100, block=128)).launch((1,), x, 99)
    assert (x[:99] == 4).all() and x[99] == 2


def layouts_are_worked_out() -> None:
    tiles = layout.zipped_divide(stile.Layout((8, 8), (8, 1)), (4, 2))
    assert str(tiles) == "((4,2),(2,4)):((8,1),(32,2))" and tiles(0, 3) == 34 and tiles.shape[1] == (2, 4)
    assert layout.evaluate("mma.m16n8k16.c") == layout.mma_sync_layouts(16, 16).c
    assert layout.analyze_access("(32,1):(1,0)", "(32,32):(32,1)", "float32").worst_conflict == 32


def the_bundle_serves_production() -> None:
    summary = stile.verify_bundle(HERE / "bundle", stile.Policy.load(HERE / "policy.json"))
    assert summary.version == 3 and any(
        module.kernels == ["transpose"] and not module.stale for module in summary.modules
    )
    stile.use_policy(HERE / "policy.json")
    policy = stile.active_policy()
    assert policy and policy.production and policy.fails("secret-address") and not policy.fails("residue")
    x, out = np.arange(32, dtype=np.int32).reshape(4, 8), np.empty((8, 4), np.int32)
    stile.Module.from_file(SIM, HERE / "transpose.cu").kernel("transpose").launch(x, out, block=32)
    assert (out == x.T).all() and stile.compile_counts().to_ptx == 0


if sys.argv[1:] == ["production"]:
    the_bundle_serves_production()
else:
    ops_give_their_results()
    calls_are_planned_and_dispatched()
    kernels_are_compiled_checked_and_recorded()
    tile_kernels_run()
    layouts_are_worked_out()
