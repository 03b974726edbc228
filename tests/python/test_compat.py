"""The programs and files of tests/compat, which every version must pass and open. ctest runs the C++ program."""

import ast
import importlib.util
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from signatures import declarations_in, parameters_in, parameters_of
from trusted import make_key, needs_openssl

import stile

ROOT = Path(__file__).parents[2]
COMPAT = ROOT / "tests/compat"


def run(*command, folder=COMPAT, **variables):
    environment = os.environ | {"PYTHONPATH": str(Path(stile.__file__).parents[1])} | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_c_program(build_program, tmp_path):
    program = build_program(COMPAT / "program.c")
    run(program, "ops", tmp_path / "workload.json")
    assert json.loads((tmp_path / "workload.json").read_text())["modules"]
    run(program, "production", "bundle")


def test_c_declarations_only_grow():
    old_structs, old_others = declarations_in(COMPAT / "declarations.h")
    structs, others = declarations_in(ROOT / "include/stile/stile.h")
    assert (len(old_structs), len(old_others)) == (25, 77)
    assert old_others - others == set()
    assert [name for name, fields in old_structs.items() if not structs[name].startswith(fields)] == []


def test_python_parameters_only_grow():
    for function in ast.parse((COMPAT / "signatures.pyi").read_text()).body[1:]:
        old, now = parameters_in(function), parameters_of(getattr(stile, function.name))
        by_place = [name for name, each in old.items() if each.kind != each.KEYWORD_ONLY]
        assert list(now)[: len(by_place)] == by_place, function.name
        assert {name: now.get(name) for name in old} == old, function.name
        assert all(now[name].default is not now[name].empty for name in now.keys() - old.keys()), function.name


@pytest.mark.parametrize("part", ["ops", "production"])
def test_the_python_program(part):
    run(sys.executable, "program.py", part)


@pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="there is no PyTorch")
def test_the_pytorch_program():
    run(sys.executable, "torch_program.py")


@pytest.mark.skipif(not importlib.util.find_spec("mypy"), reason="there is no mypy")
def test_the_python_program_has_the_right_types(tmp_path):
    run(sys.executable, "-m", "mypy", "--strict", COMPAT / "program.py", folder=tmp_path)


def test_the_launch_file(cli, tmp_path):
    assert cli("run", COMPAT / "launch.json", "--device", "sim", "--out", tmp_path).returncode == 0
    a = np.load(COMPAT / "a.npy")
    sums = a[1:12] @ a.T
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), sums - sums.max(1, keepdims=True))

    checked = cli("check", COMPAT / "launch.json", "--json")
    assert checked.returncode == 0 and json.loads(checked.stdout)["findings"] == []
    audited = cli("audit", COMPAT / "launch.json", "--json")
    finding = json.loads(audited.stdout)["findings"][0]
    assert (audited.returncode, finding["kind"], finding["secret"]) == (1, "residue", "a")
    assert finding["message"] and finding["where"][-1]["file"].endswith("blocks.cu") and finding["where"][-1]["line"]


def test_the_tuning_file(monkeypatch):
    monkeypatch.setenv("STILE_TUNING_FILE", str(COMPAT / "tuning.json"))
    x, w = (np.random.default_rng(rows).integers(-2, 3, (rows, 256)).astype(np.float16) for rows in (40, 48))
    with stile.Context(tune=True):
        np.testing.assert_array_equal(stile.linear(x, w), x @ w.T)
        with stile.dry_run() as small:
            stile.linear(x, w)
        gated = stile.explain("linear", 4096, 4096, 4096, activation="swiglu", card="h100").plan
    assert "stages=3 splits=2" in small.choices[0].config
    assert "band=5 blocks=120" in gated.choices[0].config


def test_the_bundle_and_the_policy(cli):
    result = cli("verify", COMPAT / "bundle", "--policy", COMPAT / "policy.json")
    assert result.returncode == (1 if "stale" in result.stdout else 0) and "transpose" in result.stdout, result.stderr


@needs_openssl
def test_the_workload(cli, tmp_path):
    key = make_key(tmp_path, "key")
    result = cli("bundle", COMPAT / "workload.json", "--key", key, "--out", tmp_path / "bundle")
    assert result.returncode == 0 and "transpose" in result.stdout, result.stderr


@needs_openssl
@pytest.mark.parametrize("name", ["launch.json", "policy.json", "workload.json"])
def test_a_newer_file_is_refused_for_its_version(cli, tmp_path, name):
    path = tmp_path / name
    path.write_text(json.dumps({"new_key": 1} | json.loads((COMPAT / name).read_text()) | {"version": 1000}))
    command = {
        "launch.json": ["run", path],
        "policy.json": ["verify", COMPAT / "bundle", "--policy", path],
        "workload.json": ["bundle", path, "--key", make_key(tmp_path, "key"), "--out", tmp_path / "bundle"],
    }
    result = cli(*command[name])
    assert result.returncode == 2 and f"{name}: version is 1000" in result.stderr, result.stderr


def test_newer_tile_ir_is_refused_for_its_version():
    with pytest.raises(stile.Error, match="version is 1000"):
        stile.tile.Kernel.parse((COMPAT / "squares.tile").read_text().replace("stile.tile 1", "stile.tile 1000"))


def test_reports_say_their_version(cli):
    launch = COMPAT / "launch.json"
    for command in ["check", launch], ["audit", launch], ["explain", "matmul", 8, 8, 8]:
        assert json.loads(cli(*command, "--json").stdout)["version"] == 1, command
