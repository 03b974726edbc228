"""What libraries that were written for Triton do around a launch."""

import dataclasses
import types

import numpy as np
import pytest
from checked import normal, run

import stile
import stile.tile as tl
from stile.tile.tools import ragged_tma


@tl.jit
def add_to(out, value, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK <= 4)
    tl.atomic_add(out + tl.arange(0, BLOCK), value)


def blocks(*sizes):
    return [tl.Config({"BLOCK": size}) for size in sizes]


def test_a_pointers_annotation_overrules_its_argument():
    @tl.jit
    def second_byte(x: tl.pointer_type(tl.uint8), out: "*i32"):  # noqa: F722
        tl.store(out, tl.load(x + 1))

    x, out = np.array([0x0201, 0x0403], np.int16), np.zeros(2, np.int16)
    run(second_byte, (1,), x, out)
    assert out.tolist() == [2, 0]
    lent = stile.Buffer.borrow(x)
    second_byte[(1,)](lent.address + 2, out)
    assert out.tolist() == [4, 0]


def test_a_numbers_annotation_sets_its_type():
    @tl.jit
    def kernel(out, real: float, wide: "i64", double: "fp64"):  # noqa: F821
        tl.store(out, real * 2**30)
        tl.store(out + 1, wide << 40)
        tl.store(out + 2, double)

    out = np.zeros(3)
    run(kernel, (1,), out, 8, 3, 0.1)
    assert out.tolist() == [2**33, 3 << 40, 0.1]


def test_anything_with_an_address_and_a_type_is_a_pointer():
    @dataclasses.dataclass
    class Wrapped:
        buffer: stile.Buffer
        dtype: object

        def data_ptr(self):
            return self.buffer.address

    out = np.zeros(2, np.float32)
    add_to[(1,)](Wrapped(stile.Buffer.borrow(out), tl.float32), 1.5, 2)
    assert out.tolist() == [1.5, 1.5]


@pytest.mark.parametrize("member", ["untyped_storage", "base"])
def test_a_wrapper_of_a_tensor_on_the_cpu_reaches_its_storage(member):
    torch = pytest.importorskip("torch")

    @tl.jit
    def reverse(last, BLOCK: tl.constexpr):
        at = tl.arange(0, BLOCK)
        tl.store(last - at, tl.load(last - (BLOCK - 1) + at))

    data = torch.arange(4.0)
    held = {member: getattr(data, member) if member == "untyped_storage" else data}
    last = types.SimpleNamespace(dtype=torch.int32, data_ptr=data[3:].data_ptr, **held)
    run(reverse, (1,), last, 4)
    assert data.tolist() == [3, 2, 1, 0]
    with pytest.raises(stile.DeviceError, match="outside the 16 bytes"):
        reverse[(1,)](last, 5)


def test_an_argument_of_one_is_a_constexpr_if_the_kernel_needs_that():
    def fill(out, strides, count):
        tl.static_assert(strides[1] == 1)
        tl.store(out + tl.arange(0, 2) * strides[0], count)

    kernel, out = tl.jit(fill), np.zeros(4, np.int32)
    for rows, count in ((1, 7), (2, 1), (3, 9)):
        run(kernel, (1,), out, (rows, 1), count)
    assert out.tolist() == [9, 7, 1, 9]
    for refused, stride in ((kernel, 2), (tl.jit(fill, do_not_specialize=["strides"]), 1)):
        with pytest.raises(stile.CompileError, match="known only at run time"):
            refused[(1,)](out, (1, stride), 1)


def test_only_a_librarys_own_builtin_sees_the_wrapper_of_a_constexpr():
    def doubled(n, _semantic):
        return tl.constexpr(2 * n.value)

    doubled.__triton_builtin__ = True

    @tl.jit
    def kernel(out, N: tl.constexpr):
        tl.store(out + tl.arange(0, doubled(N)), 1 + isinstance(N, tl.constexpr))

    out = np.zeros(5, np.int32)
    run(kernel, (1,), out, 2)
    assert out.tolist() == [1, 1, 1, 1, 0]


def test_a_type_tells_its_kind_and_size():
    assert (tl.uint8.int_signedness, tl.int8.int_signedness) == tuple(tl.dtype.SIGNEDNESS)[::-1]
    assert [each.kind() for each in (tl.int1, tl.int64, tl.bfloat16)] == list(tl.dtype.KIND)
    assert tl.block_type(tl.int8, (4, 3)).with_element_ty(tl.float16).nbytes == 24


def test_a_kernel_is_warmed_with_types_for_arrays():
    torch = pytest.importorskip("torch")
    real = add_to.warmup(torch.zeros(4), 2.0, BLOCK=4, grid=(1,))
    for mock in (torch.float32, tl.MockTensor(tl.float32)):
        assert add_to.warmup(mock, 2.0, BLOCK=4, grid=(1,)).asm == real.asm
    assert tl.autotune(blocks(2, 4), [])(add_to).warmup(torch.float32, 2.0, grid=(1,))[1].asm == real.asm


def test_options_for_tritons_own_compiler_are_passed_over():
    out = np.zeros(1, np.int32)
    launched = add_to[(1,)](out, 3, 1, arch=None, launch_cooperative_grid=True, num_ctas=1, num_stages=2)
    assert (out[0], launched.metadata.num_stages) == (3, 2)
    with pytest.raises(tl.compiler.errors.CompileTimeAssertionFailure):
        add_to[(1,)](out, 3, 8)


def test_a_librarys_decorator_may_wrap_the_others():
    class Doubling(tl.KernelInterface):
        def __init__(self, fn):
            self.fn = fn

        def run(self, out, **kwargs):
            return self.fn.run(out, 2, **kwargs)

    kernel = Doubling(tl.autotune(blocks(8, 2), ["value"])(tl.heuristics({})(add_to)))
    out = np.zeros(4, np.int32)
    kernel.warmup(out, grid=(1,))
    kernel[(1,)](out)
    assert out.tolist() == [2, 2, 0, 0]


def test_a_librarys_tuner_may_choose_for_itself():
    class Largest(tl.runtime.Autotuner):
        def run(self, *args, **kwargs):
            self.nargs = dict(zip(self.arg_names, args, strict=False))
            costs = {config: self._bench(*args, config=config, **kwargs) for config in self.prune_configs(kwargs)}
            last = [config for config, cost in costs.items() if cost[0] < np.inf][-1]
            return self.fn.run(*args, **kwargs, **last.all_kwargs())

    pruning = {"early_config_prune": lambda configs, named, **_: [c for c in configs if c != blocks(named["value"])[0]]}
    kernel = Largest(add_to, add_to.arg_names, blocks(1, 2, 4, 8), [], None, None, prune_configs_by=pruning)
    out = np.zeros(4, np.int32)
    kernel[(1,)](out, 4)
    assert (out.tolist(), kernel.base_fn) == ([4, 4, 0, 0], add_to.fn)


@pytest.mark.parametrize("tune", [False, True])
def test_an_array_is_reset_only_when_a_key_is_new(tune):
    out, hooked = np.full(1, 99, np.int32), []
    configs = [tl.Config({"BLOCK": 1}, num_warps=warps) for warps in (1, 2)]
    kernel = tl.autotune(configs, [], reset_to_zero=["out"], post_hook=lambda *_, **__: hooked.append(1))(add_to)
    with stile.Context(tune=tune):
        for _ in range(3):
            kernel[(1,)](out, 5)
    assert (out[0], len(hooked)) == (15, 2 if tune else 1)


def test_a_lone_config_is_neither_pruned_nor_tried():
    out = np.zeros(1, np.int32)
    config = tl.Config({"BLOCK": 1}, num_stages=None)
    tl.autotune([config], [], {"early_config_prune": lambda *_, **__: []})(add_to)[(1,)](out, 5)
    assert (out[0], str(config)) == (5, "BLOCK: 1, num_warps: 4, num_ctas: 1")


def test_a_kernel_may_be_made_from_the_text_of_another():
    twin, out = tl.JITFunction(add_to.fn, do_not_specialize=[1]), np.zeros(1, np.int32)
    twin[(1,)](out, 3, 1)
    assert twin.cache_key == add_to.cache_key
    twin._unsafe_update_src(twin.src.replace("BLOCK), value", "BLOCK), value * 10"))
    twin[(1,)](out, 3, 1)
    assert out[0] == 33 and twin.cache_key != add_to.cache_key
    assert [(p.name, p.is_constexpr, p.do_not_specialize) for p in twin.params[1:]] == [
        ("value", False, True),
        ("BLOCK", True, False),
    ]
    with pytest.raises(stile.CompileError, match=r"<text \w+>:2: .*\n +tl.static_assert"):
        twin[(1,)](out, 3, 8)


def test_the_environment_may_ask_for_exact_products(monkeypatch):
    @tl.jit
    def square(x):
        at = x + tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
        tl.store(at, tl.dot(tl.load(at), tl.load(at)))

    monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")
    x = np.eye(16, dtype=np.float32) * (1 + 2**-20)
    run(square, (1,), x)
    assert x[0, 0] == 1 + 2**-19


def test_a_ragged_descriptor_sees_only_its_rows():
    @tl.jit
    def kernel(x, out, sums, first, count):
        rows = ragged_tma.load_ragged(x, first, count, [0, 0])
        ragged_tma.store_ragged(out, first, count, [1, 0], rows)
        ragged_tma.atomic_add_ragged(sums, 0, 8, [0, 0], rows)

    arrays = x, out, sums = normal(12, 16), np.zeros((12, 16), np.float32), np.ones((8, 16), np.float32)
    run(kernel, (1,), *(ragged_tma.create_ragged_descriptor(array, [8, 16]) for array in arrays), 2, 3)
    np.testing.assert_array_equal(out, np.pad(x[2:4], [(3, 7), (0, 0)]))
    np.testing.assert_array_equal(sums, 1 + np.pad(x[2:5], [(0, 5), (0, 0)]))
