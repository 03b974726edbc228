"""The order of backends, users' own, explain and warmup."""

import contextlib
import json
import re
import threading

import numpy as np
import pytest
from products import f32, normal, require_close
from trusted import make_key, needs_openssl, run_python, write_policy

import stile

BUILT_IN = ["hopper", "portable", "tile", "vendor"]


@contextlib.contextmanager
def registered(name, run, **options):
    stile.register_backend(name, run, **options)
    try:
        yield
    finally:
        stile.unregister_backend(name)


def multiply(call):
    call.tensors["out"][...] = call.options["alpha"] * (call.tensors["a"] @ call.tensors["b"])


def test_a_users_backend_serves_what_no_kernel_does():
    a, b = normal((3, 1, 2, 4, 5), np.float64), normal((2, 1, 5, 6), np.float64)
    seen = []
    with registered("numpy", lambda call: (seen.append(call), multiply(call))[1], ops=["matmul"]):
        assert stile.backend_names() == ["numpy", *BUILT_IN]
        with stile.Context(deterministic=True, tenant="acme"):
            out = stile.matmul(a, b, alpha=0.1)
    np.testing.assert_array_equal(out, 0.1 * (a @ b))
    (call,) = seen  # though kernels would need a launch for each of the outer batches
    assert (call.op, call.written, call.compute_capability) == ("matmul", ("out",), 90)
    assert (call.batch_invariant, call.deterministic, call.tenant, call.private_mode) == (False, True, "acme", False)
    assert call.tensors["a"] is a
    assert call.options == {"alpha": 0.1, "beta": 0, "tf32": False}
    assert stile.backend_names() == BUILT_IN


def test_a_users_backend_serves_norms_of_float64():
    x = normal((3, 5), np.float64)
    with pytest.raises(stile.InvalidArgument, match=r"portable: x is float64; it must be bfloat16"):
        stile.rms_norm(x)

    def norm(call):
        call.tensors["out"][...] = call.tensors["x"] / np.sqrt((call.tensors["x"] ** 2).mean(-1, keepdims=True))

    with registered("numpy", norm, ops=["rms_norm"]):
        np.testing.assert_allclose((stile.rms_norm(x) ** 2).mean(-1), 1, rtol=1e-14)


def test_a_users_backend_gets_each_ops_names_and_options():
    q, x = normal((1, 2, 3, 12), f32), normal((4, 8))
    seen = []
    with registered("spy", seen.append, ops=["attention", "quantize", "rms_norm", "linear"]):
        stile.attention(q, q, q, causal=True, scale=0.5, window=(2, 0))
        _, scales = stile.quantize(x, "int8", per="tensor")
        stile.rms_norm(x, x[0], eps=0.25)
        stile.linear(x, x, x[0, :4], activation="relu")
    assert [(sorted(call.tensors), call.options) for call in seen] == [
        (["k", "out", "q", "v"], {"causal": True, "scale": 0.5, "window": (2, 0)}),
        (["out", "scales", "x"], {"per": "tensor"}),
        (["out", "w", "x"], {"eps": 0.25}),
        (["bias", "out", "w", "x"], {"activation": "relu", "tf32": False}),
    ]
    assert seen[1].tensors["scales"] is scales


def test_a_refusal_passes_the_call_on_and_the_order_can_be_pinned():
    def chosen(rows):
        with stile.dry_run() as plan:
            stile.matmul(normal((rows, 8)), normal((8, 8)))
        return plan.choices[0].backend, plan.choices[0].refusals

    def only_one_row(call):
        return None if len(call.tensors["a"]) == 1 else "takes one row"

    with registered("gemv", pytest.fail, ops=["matmul"], refusal=only_one_row):
        assert chosen(1) == ("gemv", {})
        assert chosen(2) == ("hopper", {"gemv": "takes one row"})
        with stile.Context(backends=["portable", "gemv"]):
            assert chosen(1) == ("portable", {})
        reasons = "serves this call.*\n  tile: has no kernel for this op\n  gemv: takes one row$"
        with stile.Context(backends=["tile", "gemv"]), pytest.raises(stile.InvalidArgument, match=reasons):
            chosen(2)
        names = "'gem'; the backends are gemv, hopper, portable, tile and vendor"
        with stile.Context(backends=["gem"]), pytest.raises(stile.InvalidArgument, match=names):
            chosen(1)


def test_a_backend_can_call_the_op_that_it_serves():
    def narrowed(call):
        call.tensors["out"][...] = stile.matmul(call.tensors["a"].astype(f32), call.tensors["b"].astype(f32))

    a = normal((8, 8), np.float64)
    with registered("narrow", narrowed, ops=["matmul"]):
        require_close(stile.matmul(a, a).astype(f32), a @ a)


def test_each_thread_gets_its_own_arrays():
    both, results = threading.Barrier(2, timeout=20), {}

    def work(value):
        results[value] = stile.matmul(np.full((1, 1), value), np.full((1, 1), 2.0)).item()

    with registered("numpy", multiply, ops=["matmul"], refusal=lambda call: (both.wait(), None)[1]):
        threads = [threading.Thread(target=work, args=(value,)) for value in (3.0, 5.0)]
        [thread.start() for thread in threads]
        [thread.join() for thread in threads]
    assert results == {3: 6, 5: 10}


@pytest.mark.parametrize(
    ("run", "refusal", "error", "message"),
    [
        (lambda call: 1 / 0, None, ZeroDivisionError, "division"),
        (lambda call: call.tensors["a"] @ call.tensors["b"], None, stile.InvalidArgument, r"fill \('out',\) in place"),
        (multiply, lambda call: True, stile.InvalidArgument, "returned True; return a reason or None"),
    ],
)
def test_a_backends_mistakes_reach_the_caller(run, refusal, error, message):
    with registered("mine", run, ops=["matmul"], refusal=refusal), pytest.raises(error, match=message):
        stile.matmul(np.eye(2), np.eye(2))


@pytest.mark.parametrize(
    ("name", "ops", "message"),
    [
        ("hopper", ["matmul"], "there is a backend 'hopper' already"),
        ("a,b", ["matmul"], "name is 'a,b'"),
        ("mine", ["matmull"], "the op 'matmull'; the ops are matmul, linear"),
        ("mine", [], "has no ops"),
        ("mine", "matmul", "pass a list of names"),
    ],
)
def test_a_bad_registration_changes_nothing(name, ops, message):
    with pytest.raises(stile.InvalidArgument, match=message):
        stile.register_backend(name, multiply, ops=ops)
    with pytest.raises(stile.InvalidArgument, match="not among the registered"):
        stile.unregister_backend(name)
    assert stile.backend_names() == BUILT_IN


def test_the_environment_sets_the_order(cli):
    assert "portable  chosen" in cli("explain", "matmul", 8, 8, 8, env={"STILE_BACKENDS": " portable, hopper"}).stdout
    result = cli("explain", "matmul", 8, 8, 8, env={"STILE_BACKENDS": "portible"})
    assert result.returncode == 2
    assert "STILE_BACKENDS names the backend 'portible'; the backends are hopper, portable" in result.stderr


@pytest.fixture
def own_backends():
    """So that no test here loads a vendor's library."""
    with stile.Context(backends=BUILT_IN[:3]):
        yield


@pytest.mark.parametrize("card", ["h100", "h200", "a100", "l40s", "b200", "RTX 4090", "rtx5090"])
def test_explain_plans_for_the_named_card(card, own_backends):
    before = stile.compile_counts().to_ptx
    explanation = stile.explain("matmul", 65536, 65536, 4096, card=card)
    (choice,), (launch,) = explanation.plan.choices, explanation.plan.launches
    if card in ("h100", "h200"):
        assert (choice.backend, launch.grid) == ("hopper", (132, 1, 1))
        assert 1 < choice.microseconds / explanation.roofline_microseconds(choice) < 2
    else:
        assert choice.backend == "portable"
        assert "needs compute capability 9.0" in choice.refusals["hopper"]
        assert launch.shared_bytes <= (227 if card == "b200" else 163 if card == "a100" else 99) * 1024
    assert (choice.flops, choice.bytes) == (2 * 65536**2 * 4096, 2 * (65536**2 + 2 * 65536 * 4096))
    assert "tile_m=" in choice.config
    assert stile.compile_counts().to_ptx == before


def test_explain_follows_a_function_to_the_first_call_that_none_serves(own_backends):
    x = normal((4, 64))
    explanation = stile.explain(lambda: stile.quantize(stile.matmul(x, x.T)), card="a100")
    assert [(choice.op, choice.backend) for choice in explanation.plan.choices] == [
        ("matmul", "portable"),
        ("quantize", ""),
    ]
    assert not explanation.served
    assert "portable  refused: needs compute capability 8.9 for FP8" in str(explanation)
    with pytest.raises(stile.InvalidArgument, match="columns must match"):
        stile.explain(lambda: stile.matmul(x, x))


@pytest.mark.parametrize(
    ("queries", "keys", "window"), [(7, 7, (-1, 0)), (3, 9, (2, 1)), (9, 3, (1, 0)), (5, 6, (-1, -1))]
)
def test_attentions_work_counts_the_keys_that_are_seen(queries, keys, window):
    q, k = normal((1, 1, queries, 8)), normal((1, 1, keys, 8))
    ahead = np.arange(keys) - np.arange(keys - queries, keys)[:, None]
    left, right = (side if side >= 0 else 99 for side in window)
    with stile.dry_run() as plan:
        stile.attention(q, k, k, window=window)
    assert plan.choices[0].flops == 4 * 8 * np.count_nonzero((-left <= ahead) & (ahead <= right))


def test_every_op_is_dispatched_and_explained(cli):
    usage = cli("explain", "nothing").stderr.partition("give one of ")[2]
    samples = [sample.split() for sample in usage.split(",")]
    assert len(samples) >= 17
    for op, *sizes in samples:
        small = {"STRIDE": 1, "PADDING": 1, "GROUPS": 1, "KERNEL": 3, "R": 3}
        result = cli(
            "explain", op, *(small.get(size, 32) for size in sizes), "--json", "--backends", "hopper,portable,tile"
        )
        (call,) = json.loads(result.stdout)["calls"]
        assert (result.returncode, call["op"]) == (0, op)
        assert [verdict["backend"] for verdict in call["verdicts"] if verdict["outcome"] == "chosen"] == [
            call["backend"]
        ]
        assert call["launches"]


def test_the_command_shows_the_kernels_config_and_fails_when_none_serves(cli):
    shown = cli("explain", "attention", 1, 8, 1024, 128, "--causal", "--card", "h100").stdout
    assert re.search(r"hopper +chosen\n  portable +able\n.*tile_dim = 128", shown, re.DOTALL)
    result = cli("explain", "attention", 1, 8, 1024, 128, "--dtype", "float32", "--json")
    (call,) = json.loads(result.stdout)["calls"]
    assert (result.returncode, call["backend"]) == (2, None)
    assert [verdict["outcome"] for verdict in call["verdicts"]] == ["refused"] * 4


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("matmul", 1, 2, 3), {"card": "h1000"}, "card is 'h1000'; the cards are .*a100"),
        (("matmul", 1, 2), {}, "give M N K"),
        (("matmul", 1, 2, 3), {"activation": "gelu"}, "matmul has no option activation"),
        (("matmul", 1, -2, 3), {}, "negative"),
        (("matmul", (1, 2, 3)), {}, "one by one"),
        (("matmul", 2**62, 2**62, 3), {}, "shape"),
        (("matmull", 1, 2, 3), {}, "op is 'matmull'; give one of matmul M N K"),
        ((np.eye(2),), {}, "a function such as"),
    ],
)
def test_explain_refuses_bad_input(arguments, options, message):
    with pytest.raises(stile.InvalidArgument, match=message):
        stile.explain(*arguments, **options)


@pytest.mark.parametrize("names", ["portable", iter(["portable"]), {"portable", "hopper"}, 3])
def test_an_order_of_backends_is_a_list(names):
    with pytest.raises(stile.InvalidArgument, match="pass a list of names"):
        stile.Context(backends=names)


@needs_openssl
def test_production_asks_no_registered_backend(tmp_path):
    make_key(tmp_path, "release")
    code = """
        stile.register_backend("mine", print, ops=["matmul"])
        print(refusal(stile.matmul, np.eye(2), np.eye(2)))
    """
    output = run_python(code, tmp_path, STILE_POLICY=write_policy(tmp_path / "policy.json"))
    assert re.findall(r"(\w+): is forbidden by the production policy", output) == ["mine", "vendor"]


WARMED = """
import numpy as np, stile
x = np.ones((8, 8), np.float32)
def work():
    return stile.quantize(stile.matmul(stile.matmul(x, x), x), "int8")
seen = []
print(stile.warmup(work, threads=2, progress=lambda done, total, kernel: seen.append((done, total))), seen)
before = stile.compile_counts().to_ptx
print(work()[0][0, 0], stile.compile_counts().to_ptx == before, before)
"""


def test_after_warmup_calls_compile_nothing_even_with_no_disk_cache(start_python):
    output = start_python(WARMED, STILE_CACHE_DIR="/dev/null/none").communicate(timeout=120)[0]
    assert output == "2 [(1, 2), (2, 2)]\n127 True 2\n"


def test_warmup_for_a_named_card_fills_the_disk_cache(capsys):
    x = normal((8, 8), f32)
    with stile.dry_run(card="a100") as plan:
        stile.matmul(x, x)
    assert stile.warmup(plan) == 1
    assert capsys.readouterr().err == "stile.warmup: 1/1 stile_portable_gemm\n"
    before, (launch,) = stile.compile_counts(), plan.launches
    stile.assemble(stile.compile_to_ptx(launch.source, name=launch.source_name, target="sm_80"), target="sm_80")
    assert (stile.compile_counts().to_ptx, stile.compile_counts().to_cubin) == (before.to_ptx, before.to_cubin)


def test_warmup_passes_errors_on():
    x = normal((8, 8), f32)
    with pytest.raises(stile.CompileError, match="epilogue"):
        stile.warmup(lambda: stile.matmul(x, x, epilogue=stile.Epilogue("nonsense")))
    with pytest.raises(ZeroDivisionError):
        stile.warmup(lambda: stile.matmul(x, x), progress=lambda *_: 1 / 0)
    with pytest.raises(stile.InvalidArgument, match="work is of type ndarray"):
        stile.warmup(x)
    assert stile.warmup(lambda: None) == 0
