"""An op that was recorded at one shape runs others from its bundle, with no compiler."""

import os

import bundled_ops
import numpy as np
import pytest
from trusted import make_key, needs_openssl, run_python, write_policy

import stile

pytestmark = needs_openssl

QUICK = [
    ("linear", {}),
    ("exact_matmul", {}),
    ("attention", {}),
    ("pointwise", {}),
    ("tile_kernel", {"private_mode": True}),
]
EVERY = [(name, {}) for name in bundled_ops.CASES]
EVERY += [(name, {"backends": ["portable"]}) for name in ["linear", "swiglu", "grouped_matmul", "attention", "conv2d"]]
EVERY += [(name, {"batch_invariant": True}) for name in ["matmul", "attention", "paged_attention"]]
EVERY += [(name, {"private_mode": True}) for name in ["matmul", "attention", "quantize"]]


def deploy(folder):
    stile.make_bundle([folder / "workload.json"], folder / "kernels", key=make_key(folder, "release"))
    return {"STILE_POLICY": write_policy(folder / "policy.json", bundles=["kernels"])}


@pytest.mark.parametrize(("name", "settings"), EVERY if os.environ.get("STILE_TEST_FULL") else QUICK, ids=str)
def test_new_shapes_run(tmp_path, name, settings):
    with stile.record(tmp_path / "workload.json"), stile.Context(**settings):
        bundled_ops.plan(name)
    code = f"""
        import bundled_ops
        with stile.Context(**{settings}):
            bundled_ops.run({name!r})
    """
    run_python(code, tmp_path, **deploy(tmp_path))


def test_a_private_call_never_gets_a_kernel_that_does_not_scrub(tmp_path):
    with stile.record(tmp_path / "workload.json"):
        bundled_ops.plan("rms_norm")
    code = """
        import bundled_ops
        bundled_ops.run("rms_norm")
        with stile.Context(private_mode=True):
            assert "no verified bundle has" in refusal(bundled_ops.run, "rms_norm")
    """
    run_python(code, tmp_path, **deploy(tmp_path))


def test_autotune_tries_only_what_is_bundled(tmp_path):
    x = np.zeros(256, np.float16)
    with stile.record(tmp_path / "workload.json"):
        bundled_ops.double.fn[(2,)](x, x.copy(), 256, block=128, num_warps=4, num_stages=3)
    code = """
        import bundled_ops
        bundled_ops.run("tile_kernel")
        assert bundled_ops.double.best_config.kwargs == {"block": 128}
        x = np.zeros(256, np.float32)
        assert "no verified bundle has double" in refusal(bundled_ops.double[(2,)], x, x.copy(), 256)
    """
    run_python(code, tmp_path, **deploy(tmp_path))


def test_a_tile_kernel_that_was_recorded_on_two_arrays_runs_in_place(tmp_path):
    x = np.zeros(1024, np.float32)
    with stile.record(tmp_path / "workload.json"):
        bundled_ops.reverse[(1,)](x, x.copy())
    code = """
        import bundled_ops
        x = np.arange(1024, dtype=np.float32)
        assert "bar.sync" in bundled_ops.reverse[(1,)](x, x).asm["ptx"]
        assert (x == np.arange(1024)[::-1]).all()
    """
    run_python(code, tmp_path, **deploy(tmp_path))


def test_a_dry_run_records_for_a_card_that_is_not_here(tmp_path):
    x = np.ones((8, 64), np.float16)
    with stile.record(tmp_path / "workload.json"), stile.dry_run(card="a100"):
        stile.softmax(x)
    summary = stile.make_bundle([tmp_path / "workload.json"], tmp_path / "kernels", key=make_key(tmp_path, "release"))
    assert {module.target for module in summary.modules} == {"sm_80"}


def test_dispatch_takes_the_best_that_is_bundled(tmp_path):
    def source_for(m, n, k):
        with stile.dry_run() as plan:
            stile.linear(np.empty((m, k), np.float16), np.empty((n, k), np.float16))
        return plan.launches[0].source

    with stile.record(tmp_path / "workload.json"):
        recorded = source_for(4096, 4096, 4096)
    assert source_for(2048, 1536, 4096) != recorded
    code = f"""
        def source_for(m, n, k):
            with stile.dry_run() as plan:
                stile.linear(np.empty((m, k), np.float16), np.empty((n, k), np.float16))
            return plan.launches[0].source
        assert source_for(4096, 4096, 4096) == {recorded!r}
        assert ".tile_m = 128, .tile_n = 128," in source_for(8, 4096, 4096)
        assert source_for(2048, 1536, 4096) == {recorded!r}

        x, out = np.ones((8, 8), np.float16), np.full((8, 8), 5, np.float16)
        assert "stile_gemm for these types and options" in refusal(stile.linear, x, x, activation="gelu", out=out)
        assert (out == 5).all()
    """
    run_python(code, tmp_path, **deploy(tmp_path))


@pytest.mark.gpu
def test_new_shapes_run_on_a_card(tmp_path):
    torch = pytest.importorskip("torch")
    x = torch.zeros(1, 2, 256, 64, dtype=torch.bfloat16, device="cuda")
    with stile.record(tmp_path / "workload.json"):
        stile.linear(x, x[0, 0])
        stile.attention(x, x, x, causal=True)
    code = """
        from torch.nn.functional import linear, scaled_dot_product_attention
        for tokens, width in [(256, 256), (4000, 1024), (77, 45)]:
            x, w = (torch.randn(*shape, device="cuda").bfloat16() for shape in [(1, 8, tokens, 64), (width, 64)])
            for got, want in [
                (stile.linear(x, w), linear(x, w)),
                (stile.attention(x, x, x, causal=True), scaled_dot_product_attention(x, x, x, is_causal=True)),
            ]:
                torch.testing.assert_close(got, want, rtol=0.02, atol=0.05)
    """
    run_python(code, tmp_path, first="import torch", **deploy(tmp_path))
