"""The explicit level."""

import importlib
from pathlib import Path

import numpy as np
import pytest
from products import bf16, blank, exact, f16, f32
from tensor_cases import launch, main_loop, require_full_speed, whole

import stile
import stile.tile as tl
import stile.tile.explicit as tx

ROOT = Path(__file__).parents[3]
SIM = stile.Device("sim")


@pytest.mark.parametrize(("programs", "options"), [(2, {}), (3, {"COLUMNS": 128, "STAGES": 2, "BLOCKS": 1})])
def test_the_example_gemm(device, monkeypatch, programs, options):
    monkeypatch.syspath_prepend(ROOT / "examples/tile")
    a, b, out = whole((300, 200), bf16), whole((136, 200), bf16), blank((300, 136), bf16)
    ptx = launch(device, importlib.import_module("explicit_gemm").gemm_kernel, (programs,), a, b, out, **options)
    np.testing.assert_array_equal(exact(out), exact(a) @ exact(b).T)
    assert ("multicast" in ptx) == (programs == 2)
    assert "bar.sync" not in main_loop(ptx)
    require_full_speed(ptx)


@tl.jit
def mixed_kernel(a, b, out, PRODUCT: tl.constexpr, LAYOUT: tl.constexpr, WAIT: tl.constexpr = True):
    rows, columns = tl.arange(0, 64)[:, None], tl.arange(0, 32)[None, :]
    right = tx.shared((64, 32), tl.float16, layout=LAYOUT)
    tx.copy_async(right, b + rows * 32 + columns, rows < 60)
    tx.commit_copies()
    left = tl.load(a + rows * 32 + columns) * 2
    if WAIT:
        tx.wait_for_copies()
    tl.debug_barrier()
    sums = PRODUCT(left, right[16:].T, tl.zeros((64, 48), tl.float32))
    if PRODUCT is tx.wgmma:
        sums = tx.wait_for_products(sums)
    tl.store(out + rows * 48 + tl.arange(0, 48)[None, :], sums - tl.max(sums, axis=1, keep_dims=True))


def mixed(device, *choices, **options):
    a, b, out = whole((64, 32), f16), whole((64, 32), f16, seed=1), blank((64, 48), f32)
    launch(device, mixed_kernel, (1,), a, b, out, *choices, **options)
    b[60:] = 0
    sums = 2 * exact(a) @ exact(b[16:]).T
    np.testing.assert_array_equal(out, sums - sums.max(axis=1, keepdims=True))


@pytest.mark.parametrize(
    ("product", "layout", "capability"),
    [(tx.wgmma, None, 90), (tx.wgmma, "(64,(8,4)):(8,(1,512))", 90), (tx.mma_sync, "(64,32):(40,1)", 80)],
)
def test_levels_mix_in_one_kernel(device, product, layout, capability):
    mixed(device, product, layout and stile.Layout(layout), capability=capability)


def test_a_missing_wait_is_found_at_its_line():
    a, b, out = whole((64, 32), f16), whole((64, 32), f16), blank((64, 48), f32)
    with stile.check() as report:
        mixed_kernel[(1,)](a, b, out, tx.wgmma, None, False)
    assert [finding.kind for finding in report.findings] == ["async-hazard"]
    assert "test_explicit.py" in str(report)


@tl.jit
def hasty_kernel(out: tl.array):
    tile = tx.shared((64, 16), tl.float16)
    tile.store(1)
    tx.fence()
    tl.debug_barrier()
    out.store((0, 0), tx.wgmma(tile, tile.T, tl.zeros((64, 64), tl.float32)) + 1)
    tx.wait_for_products()


def test_a_sum_that_is_read_in_flight_is_found():
    with stile.check() as report:
        hasty_kernel[(1,)](blank((64, 64), f32))
    assert {finding.kind for finding in report.findings} == {"async-hazard"}


def test_an_exported_kernel_keeps_its_explicit_ops(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "examples/tile")
    a, out = whole((16, 64), f16), blank((16, 16), f16)
    kernel = tl.Kernel.parse(importlib.import_module("explicit_gemm").gemm_kernel.export(a, a, out))
    kernel.launch((2,), *(part for x in (a, a, out) for part in (x, *x.shape, *tl.strides(x))))
    np.testing.assert_array_equal(out, exact(a) @ exact(a).T)


@tl.jit
def pinned_kernel(out, LAYOUT: tl.constexpr):
    at = tl.arange(0, 256)
    pinned = tx.pin(at, LAYOUT)
    thread = tl.inline_asm_elementwise("mov.u32 $0, %tid.x;", "=r,r", [pinned], tl.int32, is_pure=False, pack=1)
    tl.store(out + at, thread)


@pytest.mark.parametrize(
    ("layout", "holder"), [("(128,2):(2,1)", lambda i: i // 2), ("(128,2):(1,128)", lambda i: i % 128)]
)
def test_pin_says_which_thread_holds_what(device, layout, holder):
    out = blank((256,), np.int32)
    launch(device, pinned_kernel, (1,), out, stile.Layout(layout))
    np.testing.assert_array_equal(out, holder(np.arange(256)))


@tl.jit
def fill(x, values):
    tl.store(x.base + tl.arange(0, 32), values)


def square(layout=None):
    return tx.shared((64, 64), tl.float16, layout=layout)


def zeros():
    return tl.zeros((64, 64), tl.float32)


def busy(x):
    fill(x, 0)


MISUSES = {
    "wgmma cannot use the tile": lambda x: tx.wgmma(square(), square("(64,64):(72,1)"), zeros()),
    "an m that is a multiple of 64": lambda x: tx.wgmma(square()[:32], square(), tl.zeros((32, 64), tl.float32)),
    "a tile of numbers in shared memory": lambda x: tx.wgmma(square(), zeros().to(tl.float16), zeros()),
    "needs a mode as long as each axis": lambda x: square("(64,32):(32,1)"),
    "index is outside": lambda x: tx.barriers(2, arrivals=1)[2],
    "one barrier": lambda x: tx.barriers(2, arrivals=1).wait(0),
    "cannot be indexed": lambda x: square()[1],
    "TMA cannot use the tile": lambda x: tx.tma_store(x, (0, 0), square("(64,64):(72,1)")),
    "TMA cannot address": lambda x: tx.tma_store(x, (0, 0), square().T),
    "runs of only 1": lambda x: tx.copy_async(square(), x.base + tl.arange(0, 64)[None, :] * 2),
    "made before it": lambda x: tx.role(fill, x, tl.arange(0, 32), warps=4),
    "lower some role's registers": lambda x: [tx.role(busy, x, warps=4, registers=232) for _ in range(3)],
    "needs 64 registers": lambda x: tx.role(lambda: tx.wgmma(square(), square(), zeros()), warps=4, registers=40),
    "nothing may follow the roles": lambda x: (tx.role(busy, x, warps=4), busy(x)),
    "before the roles start": lambda x: tx.role(lambda: tx.barriers(1, arrivals=1), warps=4),
    "has 64 threads": lambda x: fill(x, tx.pin(tl.arange(0, 32), stile.Layout("((32,2),1):((1,0),0)"))),
}


@tl.jit
def misuse_kernel(x: tl.array, MISUSE: tl.constexpr):
    MISUSE(x)


@pytest.mark.parametrize("cause", MISUSES)
def test_misuse_is_refused_with_its_line(cause):
    with pytest.raises(stile.CompileError, match=rf"test_explicit.py:\d+: .*{cause}"):
        misuse_kernel[(1,)](blank((64, 64), f16), MISUSES[cause])


def test_an_older_card_is_told_what_it_lacks():
    with pytest.raises(stile.CompileError, match=r"needs compute capability 9\.0"):
        mixed(SIM, tx.wgmma, None, capability=80)
