"""Arguments, specialisation, autotuning and export of tile kernels."""

import collections
import mmap
import pickle
import threading
import weakref

import numpy as np
import pytest
from products import Card, f32, holding

import stile
import stile.tile as tl

OFFSET = tl.constexpr(1)


@tl.jit
def put(out, value, BLOCK: tl.constexpr = 1):
    tl.store(out + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK), value)


@tl.jit
def put_constant(out, VALUE: tl.constexpr):
    tl.store(out, tl.full([], VALUE, tl.float32) if isinstance(VALUE, float) else 100 + VALUE)


@tl.jit
def put_offset(out):
    tl.store(out, OFFSET)


@tl.jit
def total(x, out, n, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.atomic_add(out, tl.sum(tl.load(x + at, mask=at < n, other=0)))


def blocks(meta):
    return (tl.cdiv(meta["n"], meta["BLOCK"]),)


def test_a_cooperative_grid_must_fit_on_the_card():
    most = 2 * stile.Device.sim().sm_count
    out = np.zeros(most + 1, np.int32)
    put[(most,)](out, 1, num_warps=32, launch_cooperative_grid=True)
    with pytest.raises(stile.InvalidArgument, match=f"at most {most} of these blocks"):
        put[(most + 1,)](out, 2, num_warps=32, launch_cooperative_grid=True)
    assert out.tolist() == [1] * most + [0]
    put[(most + 1,)](out, 3, num_warps=32, launch_cooperative_grid=False)
    assert (out == 3).all()


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1, "int64"),
        (-16, "int64"),
        (2**31, "int64"),
        (2**63 + 1, "uint64"),
        (0.5, "f4"),
        (True, "?"),
        (np.int8(-3), "i4"),
    ],
)
def test_a_number_arrives_whole(value, dtype):
    out = np.zeros(1, dtype)
    put[(1,)](out, value)
    assert out[0] == value


def test_constexprs_that_python_calls_equal_are_told_apart():
    out = np.ones(1, f32)
    for value, want in [(0.0, 0.0), (-0.0, -0.0), (0, 100), (1.0, 1), (1, 101)]:
        for given in (value, tl.constexpr(value)):
            put_constant[(1,)](out, given)
            assert out.tobytes() == f32(want).tobytes()


def test_a_changed_global_is_seen(monkeypatch):
    out = np.zeros(1, np.int32)
    put_offset[(1,)](out)
    monkeypatch.setitem(globals(), "OFFSET", tl.constexpr(1234))
    put_offset[(1,)](out)
    assert out[0] == 1234


def test_tuples_are_passed_item_by_item():
    @tl.jit
    def kernel(pair, scales):
        tl.store(pair.out, tl.load(pair.x) * scales[0] + scales[1])

    pair = collections.namedtuple("pair", "x out")(np.array([3], f32), np.zeros(1, f32))
    kernel[(1,)](pair, (2, 0.5))
    assert pair.out[0] == 6.5


def test_alignment_picks_the_variant():
    memory = holding(np.zeros(1025), f32)
    assert "v4" in put.compile(memory, 2.0, BLOCK=1024).ptx
    assert "v4" not in put.compile(memory[1:], 2.0, BLOCK=1024).ptx
    put[(1,)](memory, 2.0, BLOCK=1024)
    put[(1,)](memory[1:], 3.0, BLOCK=1024)
    assert memory.tolist() == [2] + [3] * 1024


def test_an_unspecialized_argument_makes_no_variant():
    out = np.zeros(1, np.int32)
    general = tl.jit(do_not_specialize=["value"])(put.fn)
    assert general.compile(out, 1).ptx == general.compile(out, 7).ptx
    assert put.compile(out, 1).ptx != put.compile(out, 7).ptx


def test_an_empty_grid_launches_nothing():
    out = np.zeros(1, f32)
    put[(0,)](out, 1.0)
    assert out[0] == 0


@pytest.mark.parametrize(
    ("grid", "arguments", "options", "error", "words"),
    [
        ((1,), (), {}, TypeError, "lacks the argument 'value'"),
        ((1,), (1, 1, 1), {}, TypeError, "takes 3 arguments, but got 4"),
        ((1,), (1,), {"value": 2}, TypeError, "two values for 'value'"),
        ((1,), (1,), {"num_wraps": 2}, TypeError, "no parameter or option 'num_wraps'"),
        ((1,), (1,), {"num_warps": 0}, stile.InvalidArgument, "num_warps is 0; it must be from 1 to 32"),
        ((1,), ({},), {}, stile.InvalidArgument, "value is of type dict"),
        ((1,), (2**64,), {}, stile.InvalidArgument, "more than 64 bits"),
        ((1,), (1,), {"BLOCK": {}}, stile.InvalidArgument, "must be hashable"),
        (4, (1,), {}, stile.InvalidArgument, "the grid is 4; give a tuple"),
        ((-1,), (1,), {}, stile.InvalidArgument, r"the grid is \(-1,\)"),
        ((2.5,), (1,), {}, stile.InvalidArgument, r"the grid is \(2.5,\)"),
        ((1, 70000), (1,), {}, stile.InvalidArgument, "grid is .*65535"),
    ],
)
def test_a_bad_launch_is_named(grid, arguments, options, error, words):
    with pytest.raises(error, match=words):
        put[grid](np.zeros(1, f32), *arguments, **options)


def test_a_read_only_array_is_read_but_not_written():
    x, out = np.ones(8, f32), np.zeros(1, f32)
    x.flags.writeable = False
    total[(1,)](x, out, 8, BLOCK=8)
    assert out[0] == 8
    with pytest.raises(stile.InvalidArgument, match="out is read-only"):
        total[(1,)](out, x, 1, BLOCK=8)


def test_a_slice_reaches_all_of_its_tensors_storage():
    torch = pytest.importorskip("torch")
    x, out = torch.ones(10), torch.zeros(1)
    total[(1,)](x[2:4], out, 8, BLOCK=16)
    assert out[0] == 8
    with pytest.raises(stile.DeviceError, match="outside the 40 bytes of x"):
        total[(1,)](x[2:4], out, 9, BLOCK=16)

    @tl.jit
    def step_back(at):
        tl.store(at - 2, 7)

    step_back[(1,)](x[2:4])
    assert x[0] == 7


def test_a_negated_view_is_refused():
    torch = pytest.importorskip("torch")
    negated = torch.ones(4, dtype=torch.complex64).conj().imag
    with pytest.raises(stile.InvalidArgument, match="x is a lazily negated view"):
        total[(1,)](negated, torch.zeros(1), 4, BLOCK=4)


def test_a_table_of_pointers_holds_borrowed_addresses():
    @tl.jit
    def kernel(table):
        row = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
        tl.store(row + tl.arange(0, 3), tl.program_id(0) + 1)

    rows = [np.zeros(3, f32), np.zeros(3, f32)]
    buffers = [stile.Buffer.borrow(row) for row in rows]
    kernel[(2,)](np.array([buffer.address for buffer in buffers]))
    np.testing.assert_array_equal(rows, [[1] * 3, [2] * 3])
    with pytest.raises(stile.InvalidArgument, match="must start at its lowest address"):
        stile.Buffer.borrow(rows[0][::-1])


def test_bad_assembly_is_reported_at_its_python_line(device):
    @tl.jit
    def kernel(out):
        one = tl.inline_asm_elementwise("move.b32 $0, 1;", "=r", (), tl.int32, True, 1)
        tl.store(out, one)

    place = Card() if device != stile.Device("sim") else lambda array: array
    with pytest.raises(stile.CompileError, match=r"^\S*test_launch.py:\d+: .*move.*\n +one = tl.inline_asm"):
        kernel[(1,)](place(holding([0], np.int32)))


def test_s21_offsets_past_2_to_the_31_do_not_wrap():
    @tl.jit
    def copy(x, out, stride):
        at = tl.arange(0, 3)[:, None] * stride + tl.arange(0, 64)[None, :]
        tl.store(out + at, tl.load(x + at))

    x, out = (np.ndarray((3, 64), np.uint8, mmap.mmap(-1, 2**31 + 64), strides=(2**30, 1)) for _ in range(2))
    x[:] = np.arange(192).reshape(3, 64)
    copy[(1,)](x, out, 2**30)
    np.testing.assert_array_equal(out, x)


def test_s22_trials_leave_no_mark(device):
    tuned = tl.autotune([tl.Config({"BLOCK": block}) for block in (32, 64, 128, 256)], key=["n"])(total)
    place = Card() if device != stile.Device("sim") else lambda array: array
    x, out = place(holding(np.arange(120), f32)), place(holding([0], f32))
    with stile.Context(tune=True):
        for calls in (1, 2):
            tuned[blocks](x, out, 120)
            assert out[0] == calls * 7140
    assert len(tuned.configs_timings) == 4
    assert tuned.best_config is min(tuned.configs, key=tuned.configs_timings.get)


def test_autotune_passes_over_what_does_not_compile():
    configs = [tl.Config({"BLOCK": 2**24}), tl.Config({"BLOCK": 64})]
    x, out = np.ones(100, f32), np.zeros(1, f32)
    tuned = tl.autotune(configs, key=["n"])(total)
    tuned[blocks](x, out, 100)
    assert (out[0], tuned.best_config) == (100, configs[1])
    with pytest.raises(stile.CompileError, match=r"test_launch.py:\d+"):
        tl.autotune([configs[0]] * 2, key=["n"])(total)[blocks](x, out, 100)


def test_a_dry_run_plans_every_config_and_chooses_none():
    tuned = tl.autotune([tl.Config({"BLOCK": 32}), tl.Config({"BLOCK": 64})], key=["n"])(total)
    with stile.dry_run() as plan:
        tuned[blocks](np.ones(100, f32), np.zeros(1, f32), 100)
    assert {launch.grid[0] for launch in plan.launches} == {4, 2}
    assert not tuned.cache


def test_heuristics_hooks_and_pruning():
    seen = []
    configs = [
        tl.Config({}, num_warps=warps, pre_hook=lambda named: seen.append(named["num_warps"])) for warps in (1, 2)
    ]
    ruled = tl.heuristics({"BLOCK": lambda named: tl.next_power_of_2(named["n"])})(total)
    tuned = tl.autotune(configs, ["n"], {"early_config_prune": lambda configs, named, **_: configs[1:]})(ruled)
    out = np.zeros(1, f32)
    tuned[blocks](np.ones(100, f32), out, n=100)
    assert (out[0], seen) == (100, [2])


def test_the_autotuners_own_hooks_surround_each_trial():
    calls = []
    tuned = tl.autotune(
        [tl.Config({"BLOCK": 32}), tl.Config({"BLOCK": 128})],
        ["n"],
        pre_hook=lambda named, reset_only=False: calls.append("reset" if reset_only else named["BLOCK"]),
        post_hook=lambda named, exception: calls.append(exception),
    )(total)
    with stile.Context(tune=True):
        tuned[blocks](np.ones(100, f32), np.zeros(1, f32), 100)
    assert calls == [32, None, 128, None, "reset"]


def test_a_warmed_kernel_tells_its_resources_and_launches():
    x, out = np.ones(900, f32), np.zeros(1, f32)
    warmed = total.warmup(x, out, 900, BLOCK=512, num_warps=8, grid=(1,), extern_libs={"libdevice": "unused"})
    assert (out[0], warmed.metadata.num_warps, warmed.n_spills) == (0, 8, 0)
    assert warmed.n_regs > 0 and warmed.metadata.shared > 0
    warmed[(2, 1, 1)](x, out, 900)
    warmed[(2, 1, 1)](x, out, 800, 512)
    assert out[0] == 1700
    launched = total[(2,)](x, out, 900, BLOCK=512, num_warps=8)
    assert launched.asm == warmed.asm and launched is total[(1,)](x, out, 901, BLOCK=512, num_warps=8)
    assert total[(2,)](x, out, 896, BLOCK=512, num_warps=8).asm != warmed.asm


def test_a_launch_keeps_no_array_that_is_annotated_as_constexpr():
    @tl.jit
    def fill(out: tl.constexpr, others: tl.constexpr, value):
        tl.store(out, value)
        tl.store(others[0], value)

    first, second = np.zeros(1, f32), np.zeros(1, f32)
    launched, first = fill[(1,)](first, (first,), 1.0), weakref.ref(first)
    assert first() is None
    launched[(1,)](second, (second,), 2.0)
    assert second[0] == 2


def test_a_kernel_sees_the_capability_that_it_is_compiled_for():
    @tl.jit
    def kernel(out):
        tl.store(out, tl.target_info.cuda_capability_geq(8, 9))

    out = np.zeros(1, bool)
    for capability in (90, 80):
        kernel[(1,)](out, capability=capability)
        assert out[0] == (capability == 90)


def test_fusion_can_be_turned_off():
    @tl.jit
    def kernel(x):
        a = tl.load(x)
        tl.store(x, a * a - 1)

    for fused, want in [(True, 2**-12 + 2**-26), (False, 2**-12)]:
        x = np.array([1 + 2**-13], f32)
        kernel[(1,)](x, enable_fp_fusion=fused)
        assert x[0] == want


def test_a_report_prints_its_table(capsys):
    table = tl.testing.Benchmark(["m", "n"], [2, (3, 4)], "scale", [1, 10], ["one", "ten"], "areas", {"extra": 0.5})
    tl.testing.perf_report(table)(lambda m, n, scale, extra: (m * n * scale + extra, 0, 0)).run(print_data=True)
    assert capsys.readouterr().out == "areas:\nm\tn\tone\tten\n2\t2\t4.5\t40.5\n3\t4\t12.5\t120.5\n"


@pytest.mark.gpu
def test_do_bench_times_a_launch():
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("PyTorch was built without CUDA")
    out = torch.zeros(1024, device="cuda")
    low, high = tl.testing.do_bench(lambda: put[(1,)](out, 2.0, BLOCK=1024), 1, 5, quantiles=[0.2, 0.8])
    assert 0 < low <= high < 1


def test_an_export_runs_alone():
    x, out = np.arange(50, dtype=f32), np.zeros(1, f32)
    text = total.export(x, out, 50, BLOCK=24, num_warps=2)
    kernel = tl.Kernel.parse(text)
    kernel.launch((3,), x, out, 50)
    assert (out[0], str(kernel)) == (1225, text)
    with pytest.raises(stile.InvalidArgument, match=r"x is a tensor of float64, but the kernel takes \*float32"):
        kernel.launch((3,), x.astype(float), out, 50)
    with pytest.raises(stile.InvalidArgument, match=r"got 2 arguments; the kernel takes \(x, out, n\)"):
        kernel.launch((3,), x, out)
    with pytest.raises(stile.InvalidArgument, match="n is 2147483648, but the kernel takes int32"):
        kernel.launch((3,), x, out, 2**31)


def test_threads_share_a_kernel():
    kernel, outs = tl.jit(put.fn), np.zeros((6, 48), np.int32)
    threads = [threading.Thread(target=kernel[(1,)], args=(out, i), kwargs={"BLOCK": 48}) for i, out in enumerate(outs)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (outs == np.arange(6)[:, None]).all()


def test_a_kernel_pickles_by_name():
    assert pickle.loads(pickle.dumps(put)) is put


def test_a_parameter_may_be_called_self():
    @tl.heuristics({"value": lambda named: 3})
    @tl.jit
    def kernel(self, value):
        tl.store(self, value)

    out = np.zeros(1, f32)
    kernel[(1,)](self=out)
    assert out[0] == 3


@tl.jit
def reverse(x, out):
    tl.store(out + tl.program_id(0), tl.load(x + 1 - tl.program_id(0)))


REVERSE = 'extern "C" __global__ void reverse(const float* x, float* out) { out[blockIdx.x] = x[1 - blockIdx.x]; }'


@pytest.mark.parametrize("in_place", [False, True])
def test_a_race_through_two_parameters_is_found(in_place):
    x = np.zeros(2, f32)
    out = x if in_place else x.copy()
    in_cuda = stile.Module.compile(stile.Device("sim"), REVERSE).kernel("reverse")
    for launch in (reverse[(2,)], lambda *arrays: in_cuda.launch(*arrays, grid=2)):
        with stile.check() as report:
            launch(x, out)
        assert {finding.kind for finding in report.findings} == ({"race"} if in_place else set())
