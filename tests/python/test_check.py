import json

import ml_dtypes
import numpy as np
import pytest

import stile
import stile.tile as tl

SOURCE = """
extern "C" __global__ void reverse(int* data, int synchronize) {
  __shared__ int slots[64];
  slots[threadIdx.x] = data[threadIdx.x];
  if (synchronize) __syncthreads();
  data[threadIdx.x] = slots[63 - threadIdx.x];
}
"""


@pytest.fixture(scope="module")
def reverse():
    kernel = stile.Module.compile(stile.Device("sim"), SOURCE).kernel("reverse")
    return lambda synchronize, size=64: kernel.launch(np.arange(size, dtype=np.int32), synchronize, block=64)


def test_an_op_is_checked_and_still_gives_its_result():
    ones = np.ones((64, 64), ml_dtypes.bfloat16)
    with stile.check() as report:
        product = stile.matmul(ones, ones)
    assert (report.verdict, report.findings) == ("clean", [])
    assert (product == 64).all()


def test_a_race_is_reported_by_line(reverse):
    with stile.check() as report:
        reverse(0)
    reverse(0)
    (finding,) = report.findings
    assert (report.verdict, report.launches, finding.kind, finding.kernel) == ("findings", 1, "race", "reverse")
    assert sorted(chain[0].line for chain in finding.where) == [4, 6]
    assert finding.message in str(report)
    assert json.loads(report.json())["findings"][0]["message"] == finding.message
    with pytest.raises(stile.DeviceError, match="race in reverse"):
        report.require_clean()


def test_a_fault_raises_and_is_reported(reverse):
    with pytest.raises(stile.DeviceError), stile.check() as report:
        reverse(1, size=63)
    assert [finding.kind for finding in report.findings] == ["out-of-bounds"]


def test_nothing_run_is_not_clean():
    with pytest.raises(stile.NoVerdict, match="nothing was checked"), stile.check():
        pass


def test_no_verdict_cannot_be_read_as_no_findings(reverse):
    with stile.check(step_limit=2) as report, pytest.raises(stile.NoVerdict):
        reverse(1)
    assert report.verdict == "none"
    with pytest.raises(stile.NoVerdict, match="step limit"):
        assert not report.findings
    with pytest.raises(TypeError):
        bool(report)


@tl.jit
def move(source, target):
    tl.store(target + tl.program_id(0), tl.load(source + 3 - tl.program_id(0)))


@pytest.mark.parametrize("language", ["cuda", "tile"])
@pytest.mark.parametrize(("start", "verdict"), [(4, "findings"), (5, "findings"), (3, "findings"), (8, "clean")])
def test_accesses_through_overlapping_arrays_meet(language, start, verdict):
    code = "__global__ void move(int* source, int* target) { target[blockIdx.x] = source[3 - blockIdx.x]; }"
    memory = np.arange(12, dtype=np.int32)
    source, target = memory[4:8], memory[start : start + 4]
    with stile.check() as report:
        if language == "tile":
            move[(4,)](source, target)
        else:
            stile.Module.compile(stile.Device("sim"), code).kernel("move").launch(source, target, grid=4)
    assert report.verdict == verdict
