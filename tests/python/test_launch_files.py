"""`stile run` and `stile check`, as a user meets them."""

import json
import signal
import subprocess
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import stile

SOURCE = """
extern "C" __global__ void scale(const float* in, float* out, float by, int n) {
  if (threadIdx.x < n) out[threadIdx.x] = in[threadIdx.x] * by;
}
struct Mixed { char small; double wide; const float* from; short last; };
extern "C" __global__ void unpack(Mixed mixed, float* out) {
  out[0] = mixed.small, out[1] = mixed.wide, out[2] = *mixed.from, out[3] = mixed.last;
}
extern "C" __global__ void racy(float* out) {
  printf("hello\\n");
  *out = threadIdx.x;
}
extern "C" __global__ void endless(volatile float* out) {
  for (;;) *out += 1;
}
"""
INPUT = np.arange(32, dtype=np.float32).reshape(4, 8)
SCALE = {
    "module": "kernel.cu",
    "kernel": "scale",
    "grid": [1, 1, 1],
    "block": [64, 1, 1],
    "buffers": {"in": {"file": "in.npy"}, "out": {"dtype": "float32", "shape": [4, 8]}},
    "args": [{"buffer": "in"}, {"buffer": "out"}, {"f32": 1.5}, {"i32": 32}],
}
MAP = {"buffer": "in", "dtype": "float32", "dims": [8, 4], "strides_bytes": [32], "box": [4, 4]}
ONLY_OUT = [{"buffer": "out"}]


class Case:
    def __init__(self, cli, folder):
        self.cli, self.folder = cli, folder
        self.path = folder / "launch.json"
        (folder / "kernel.cu").write_text(SOURCE)
        np.save(folder / "in.npy", INPUT)
        self.write()

    def write(self, **changes):
        self.path.write_text(json.dumps(SCALE | changes, indent=1))
        return self

    def command(self, *words):
        return self.cli(*words, self.path)

    def run(self, *words, device="sim", out="results"):
        return self.command("run", "--device", device, "--out", self.folder / out, *words)

    def output(self, name):
        return np.load(self.folder / "results" / f"{name}.npy")


@pytest.fixture
def case(cli, tmp_path):
    return Case(cli, tmp_path)


def test_a_later_format_is_refused_by_its_version(case):
    assert case.write(version=1).run().returncode == 0
    assert "version is 2; it must be 1" in case.write(version=2, new_key=0).run().stderr


def test_an_endless_file_is_refused(cli):
    assert "/dev/zero: it is longer than 4194304 bytes" in cli("check", "/dev/zero").stderr


def test_run_saves_every_buffer(case, device):
    assert case.run(device="sim" if device == stile.Device("sim") else "cuda").returncode == 0
    np.testing.assert_array_equal(case.output("out"), INPUT * 1.5, strict=True)
    np.testing.assert_array_equal(case.output("in"), INPUT, strict=True)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_order_byte_order_and_version_do_not_matter(case, version):
    with open(case.folder / "in.npy", "wb") as file:
        np.lib.format.write_array(file, np.asfortranarray(INPUT.astype(">f4")), version)
    assert case.run().returncode == 0
    np.testing.assert_array_equal(case.output("out"), INPUT * 1.5)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2, bool, complex])
def test_other_element_types_pass_through(case, dtype):
    np.save(case.folder / "extra.npy", INPUT.astype(dtype))
    extra = {"extra": {"file": "extra.npy", "secret": True, "workspace": True}}
    assert case.write(buffers=SCALE["buffers"] | extra).run().returncode == 0
    assert case.output("extra").tobytes() == INPUT.astype(dtype).tobytes()


def test_byte_order_marks_and_crlf(case):
    for path in (case.path, case.folder / "kernel.cu"):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    assert case.run().returncode == 0
    np.testing.assert_array_equal(case.output("out"), INPUT * 1.5)


def test_structs_are_laid_out_as_in_cpp(case):
    members = [{"i8": 7}, {"f64": "-inf"}, {"buffer": "in", "offset_bytes": 20}, {"i16": -3}]
    assert case.write(kernel="unpack", block=1, args=[{"struct": members}, *ONLY_OUT]).run().returncode == 0
    np.testing.assert_array_equal(case.output("out")[0, :4], [7, -np.inf, 5, -3])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"sharedbytes": 0}, 'unknown key "sharedbytes"'),
        ({"grid": None}, '"grid" is null'),
        ({"grid": [1, 1, 1, 1]}, "grid is [1,1,1,1]"),
        ({"grid": [1.5]}, "grid[0] is 1.5"),
        ({"block": [2048]}, "block is (2048, 1, 1)"),
        ({"shared_bytes": 300000}, "shared_bytes is 300000"),
        ({"kernel": "scael"}, "'scael' is not in the module"),
        ({"module": "absent.ptx"}, "absent.ptx: cannot read"),
        ({"args": SCALE["args"][:3]}, "args has 3 entries, but scale takes 4"),
        ({"args": [*SCALE["args"][:3], {"u64": 32}]}, "args[3] is 8 bytes"),
        ({"args": [{"i32": 2**32}]}, "args[0].i32 is 4294967296"),
        ({"args": [{"u64": -1}]}, "args[0].u64 is -1"),
        ({"args": [{"f32": 1e39}]}, "range of float32"),
        ({"args": [{"i32": 1, "f32": 1}]}, "exactly one of"),
        ({"args": [{"buffer": "inn"}]}, 'args[0].buffer is "inn"'),
        ({"args": [{"buffer": "in", "offset_bytes": 129}]}, "offset_bytes is 129"),
        ({"args": [{"tensor_map": MAP | {"strides_bytes": [24]}}]}, "args[0]: tensor map: strides_bytes[0] is 24"),
        ({"args": [{"tensor_map": MAP | {"box": [4]}}]}, "args[0].tensor_map.box is [4]"),
        ({"buffers": {"in": {"file": "in.npy", "secrte": True}}}, 'buffers.in: unknown key "secrte"'),
        ({"buffers": {"in": {"file": "in.npy", "shape": [1]}}}, "give either"),
        ({"buffers": {"in": {"file": "kernel.cu"}}, "args": []}, "kernel.cu: it is not a .npy file"),
        ({"buffers": {"in": {"dtype": "float", "shape": [1]}}}, "buffers.in.dtype: dtype 'float' is unknown"),
        ({"buffers": {"in": {"dtype": "int8", "shape": [2**40, 2**40]}}}, "buffers.in.shape is"),
        ({"buffers": {"../in": {"file": "in.npy"}}}, '"../in" cannot name a buffer'),
    ],
)
def test_bad_input_is_named(case, changes, message):
    for result in (case.write(**changes).run(), case.command("check", "--json")):
        assert (result.returncode, result.stdout) == (2, "")
        assert "launch.json" in result.stderr
        assert message in result.stderr
    assert not (case.folder / "results").exists()


@pytest.mark.parametrize(
    ("contents", "message"),
    [('{\n"grid": [1,]}', "line 2"), ('{"grid": 1, "grid": 2}', "appears twice"), ("[" * 100000, "nests")],
    ids=["comma", "twice", "deep"],
)
def test_bad_json_is_named(case, contents, message):
    case.path.write_text(contents)
    result = case.run()
    assert result.returncode == 2
    assert message in result.stderr


def test_a_failed_run_leaves_earlier_outputs_alone(case):
    case.run()
    before = {path: path.read_bytes() for path in (case.folder / "results").iterdir()}
    result = case.write(args=[*SCALE["args"][:2], {"f32": 2}, {"i32": 33}]).run()
    assert result.returncode == 1
    assert "kernel.cu:3" in result.stderr
    assert {path: path.read_bytes() for path in (case.folder / "results").iterdir()} == before


def test_an_input_is_never_overwritten(case):
    assert case.run(out=".").returncode == 0
    result = case.write(args=[{"buffer": "in"}, {"buffer": "in"}, *SCALE["args"][2:]]).run(out=".")
    assert result.returncode == 2
    np.testing.assert_array_equal(np.load(case.folder / "in.npy"), INPUT)
    np.testing.assert_array_equal(np.load(case.folder / "out.npy"), INPUT * 1.5)


def test_check_passes_a_correct_kernel(case):
    result = case.command("check")
    assert (result.returncode, result.stdout[:5]) == (0, "Clean")


def test_check_prints_only_json(case):
    result = case.write(kernel="racy", block=2, args=ONLY_OUT).command("check", "--json")
    (finding,) = json.loads(result.stdout)["findings"]
    assert (result.returncode, finding["kind"]) == (1, "race")
    assert [(Path(at["file"]).name, at["line"]) for at in finding["where"]] == [("kernel.cu", 11)] * 2
    assert "hello" in result.stderr


def test_an_endless_loop_has_no_verdict(case):
    case.write(kernel="endless", block=1, args=ONLY_OUT)
    assert case.run("--step-limit", "1000").returncode == 3
    result = case.command("check", "--json", "--step-limit", "1000")
    assert (result.returncode, json.loads(result.stdout)["verdict"]) == (3, "none")


def test_a_missing_instruction_has_no_verdict(case):
    (case.folder / "kernel.ptx").write_text(
        ".version 8.0\n.target sm_90a\n.address_size 64\n.visible .entry sample(.param .u64 p) {\n"
        ".reg .b32 %r<5>;\n.reg .b64 %rd;\ntex.1d.v4.s32.s32 {%r0, %r1, %r2, %r3}, [%rd, {%r4}];\nret;\n}\n"
    )
    result = case.write(module="kernel.ptx", kernel="sample", args=ONLY_OUT).command("check")
    assert result.returncode == 3
    assert "tex.1d" in result.stdout


def test_a_long_check_shows_progress_and_stops_on_ctrl_c(case, program):
    case.write(kernel="endless", block=1, args=ONLY_OUT)
    with subprocess.Popen([program, "check", case.path], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as check:
        progress = check.stderr.readline()
        check.send_signal(signal.SIGINT)
        assert check.wait(60) == 3
        assert b"0 of 1 blocks" in progress
        assert b"No verdict" in check.stdout.read()
