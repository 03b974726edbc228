"""Runs a matrix product as strictly as each device allows, for the tests of the GEMM family."""

import contextlib
import math
import os

import ml_dtypes
import numpy as np
import pytest

import stile

bf16, f16, f32 = ml_dtypes.bfloat16, np.float16, np.float32
e4m3, e5m2 = ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2
FULL = os.environ.get("STILE_TEST_FULL") == "1"
GUARD_BYTES, POISON = 256, 0xFF


def full_only(*values):
    """A case that only `make test-full` runs, since each costs a compilation."""
    return pytest.param(*values, marks=pytest.mark.skipif(not FULL, reason="runs in make test-full"))


def blank(shape, dtype, *, order="n", shift=0, pad=0):
    """Poison between guard bytes: row-major ("n") or with its last two axes swapped ("t"), `shift` elements past
    a 256-byte boundary, and with `pad` unused elements after each line."""
    stored = list(shape) if order == "n" else [*shape[:-2], shape[-1], shape[-2]]
    padded, item = [*stored[:-1], stored[-1] + pad], np.dtype(dtype).itemsize
    memory = np.full(math.prod(padded) * item + 4 * GUARD_BYTES, POISON, np.uint8)
    start = GUARD_BYTES + -memory.ctypes.data % 256 + shift * item
    array = np.ndarray(padded, dtype, memory, start)[..., : stored[-1]]
    return array if order == "n" else array.swapaxes(-1, -2)


def holding(values, dtype, **placement):
    array = blank(np.shape(values), dtype, **placement)
    array[...] = values
    return array


def normal(shape, dtype=bf16, *, seed=0, **placement):
    values = np.random.default_rng([seed, *shape]).standard_normal(shape)
    return holding((values * 40).clip(-127, 127) if dtype == np.int8 else values, dtype, **placement)


def exact(array):
    return array.astype(np.float64)


def memory_of(array):
    return array.reshape(-1).view(np.uint8) if array.base is None else memory_of(array.base)


class Card:
    """Copies arrays to the card with their surroundings, alignment and strides."""

    def __init__(self):
        self.torch = pytest.importorskip("torch")
        self.copies = {}

    def __call__(self, array):
        if not isinstance(array, np.ndarray):
            return array
        host = memory_of(array)
        lead = host.ctypes.data % 256
        if host.ctypes.data not in self.copies:
            memory = self.torch.empty((lead + host.size + 7) // 8 * 8, dtype=self.torch.uint8, device="cuda")
            memory[lead : lead + host.size] = self.torch.from_numpy(host)
            self.copies[host.ctypes.data] = memory
        elements = self.copies[host.ctypes.data].view(getattr(self.torch, array.dtype.name))
        offset = (lead + array.ctypes.data - host.ctypes.data) // array.itemsize if array.size else 0
        strides = [stride // array.itemsize for stride in array.strides]
        if min(strides, default=0) >= 0:
            return elements.as_strided(array.shape, strides, offset)
        # PyTorch has no negative strides.
        cupy = pytest.importorskip("cupy")
        first = cupy.from_dlpack(elements)[offset:]
        return cupy.ndarray(array.shape, array.dtype, first.data, array.strides)

    def fetch(self, array):
        host = memory_of(array)
        lead = host.ctypes.data % 256
        host[:] = self.copies[host.ctypes.data][lead : lead + host.size].cpu().numpy()


def require_no_spills(plan):
    for launch in plan.launches:
        assembly = stile.assemble(
            stile.compile_to_ptx(launch.source, name=launch.source_name, options=launch.options, scrub=launch.scrub)
        )
        assert not assembly.warnings
        assert [(kernel.stack_bytes, kernel.spill_bytes) for kernel in assembly.kernels] == [(0, 0)]


def run(device, op, *arrays, epilogue=None, written=("out",), **options):
    """Fills the options that `written` names. Nothing around them may change, no kernel may spill, and the simulator
    must have no finding."""
    outputs = [(options[name], memory_of(options[name]).copy()) for name in written]
    place = Card() if device != stile.Device("sim") else lambda array: array
    arrays, options = [place(array) for array in arrays], {name: place(value) for name, value in options.items()}
    if epilogue:
        options["epilogue"] = stile.Epilogue(*map(place, epilogue))
    with stile.dry_run() as plan:
        op(*arrays, **options)
    require_no_spills(plan)

    on_card = isinstance(place, Card)
    with contextlib.nullcontext() if on_card or not plan.launches else stile.check() as report:
        op(*arrays, **options)
    if report is not None:
        report.require_clean()
    for out, before in outputs:
        if on_card:
            place.fetch(out)
        start = out.ctypes.data - memory_of(out).ctypes.data if out.size else 0
        np.ndarray(out.shape, out.dtype, before, start, out.strides)[...] = out
        assert np.array_equal(memory_of(out), before), "bytes around the output changed"
    return plan


def require_close(got, want, slack=1e-4):
    """Within one rounding of the output's type, plus `slack` of the typical size for the sum's own error."""
    if got.dtype == np.int32:
        return np.testing.assert_array_equal(got, want)
    typical = max(1, math.sqrt(np.square(want).mean())) if want.size else 0
    rounding = float(ml_dtypes.finfo(got.dtype).eps) / 2
    return np.testing.assert_allclose(exact(got), want, rtol=rounding, atol=slack * typical, equal_nan=False)
