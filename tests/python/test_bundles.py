"""Making and verifying bundles of users' own modules, and what a production policy allows."""

import base64
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from trusted import make_key, mock_driver, needs_openssl, openssl, run_python, write_policy

import stile

pytestmark = needs_openssl

SIM = stile.Device("sim")
ADD = '#include "step.h"\nextern "C" __global__ void add(int* p) { p[1 + p[0]] += STEP * TIMES; }\n'
FILL = 'extern "C" __global__ void fill(int* p) { *p = 7; }\n'
LOAD_ADD = f"stile.Module.compile(stile.Device(DEVICE), {ADD!r}, name='/elsewhere/add.cu', options=['-DTIMES=2'])"


def record(path, source, **options):
    with stile.record(path):
        stile.Module.compile(SIM, source, **options)
    return path


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """A folder with a key, a workload of three modules, its bundle of version 5 and a policy."""
    folder = tmp_path_factory.mktemp("made")
    (folder / "step.h").write_text("#define STEP 3\n")
    (folder / "fill.cu").write_text(FILL)
    (folder / "fill.ptx").write_text(stile.compile_to_ptx(FILL.replace("7", "8")))
    earlier = stile.Module.compile(SIM, ADD, name=str(folder / "add.cu"), options=["-DTIMES=2"]).kernel("add")
    with stile.record(folder / "workload.json") as recording:
        earlier.launch(np.zeros(2, np.int32))
        for name in ["fill.cu", "fill.ptx", "fill.cu"]:
            stile.Module.from_file(SIM, folder / name)
    stile.Module.compile(SIM, FILL.replace("7", "9"))
    assert recording.modules == 3
    stile.make_bundle([folder / "workload.json"], folder / "kernels", key=make_key(folder, "release"), version=5)
    (folder / "step.h").unlink()
    write_policy(folder / "policy.json", bundles=["kernels"], lowest_bundle_version=5)
    return folder


@pytest.fixture
def site(made, tmp_path):
    """A copy to deploy, or to damage."""
    return Path(shutil.copytree(made, tmp_path / "site"))


def verify(site, name="kernels", **changes):
    return stile.verify_bundle(site / name, stile.Policy.load(write_policy(site / "checked.json", **changes)))


def test_the_manifest_is_an_in_toto_statement_that_openssl_verifies(site):
    envelope = json.loads((site / "kernels/manifest.dsse.json").read_text())
    payload, kind = base64.b64decode(envelope["payload"]), envelope["payloadType"].encode()
    assert kind == b"application/vnd.in-toto+json"
    (site / "signed").write_bytes(b"DSSEv1 %d %s %d %s" % (len(kind), kind, len(payload), payload))
    (site / "signature").write_bytes(base64.b64decode(envelope["signatures"][0]["sig"]))
    key = site / "release.pub.pem"
    openssl(
        "pkeyutl", "-verify", "-pubin", "-inkey", key, "-rawin", "-in", site / "signed", "-sigfile", site / "signature"
    )
    assert verify(site).signer == hashlib.sha256(openssl("pkey", "-pubin", "-in", key, "-outform", "DER")).hexdigest()

    statement = json.loads(payload)
    assert statement["_type"] == "https://in-toto.io/Statement/v1"
    assert {subject["name"]: subject["digest"]["sha256"] for subject in statement["subject"]} == {
        str(file.relative_to(site / "kernels")): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in site.glob("kernels/*/*")
    }
    assert all(statement["predicate"]["compilers"][name].startswith("13.") for name in ["nvrtc", "ptxas"])
    (add,) = [module for module in statement["predicate"]["modules"] if module["name"].endswith("add.cu")]
    assert add["options"] == ["-DTIMES=2"]
    assert list(add["includes"].values()) == [hashlib.sha256(b"#define STEP 3\n").hexdigest()]


def test_any_changed_byte_is_refused_by_the_name_of_its_file(site):
    policy = stile.Policy.load(site / "policy.json")
    files = [file for file in (site / "kernels").rglob("*") if file.is_file()]
    assert len(files) == 10
    for file in files:
        good = file.read_bytes()
        # The envelope's own syntax, its key id and its signature are at its ends.
        ends = [*range(70), *range(len(good) - 220, len(good))] if file.suffix == ".json" else []
        places = [*ends, *range(0, len(good), len(good) // 7)]
        changed = [good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :] for at in places]
        for contents in [*changed, good + b"\n", good[:-1], good[:-1] + b" ", b""]:
            file.write_bytes(contents)
            with pytest.raises(stile.InvalidArgument, match=file.name):
                stile.verify_bundle(site / "kernels", policy)
        file.write_bytes(good)
    assert stile.verify_bundle(site / "kernels", policy).version == 5


def test_a_missing_kernel_and_a_stray_file_are_refused(site):
    (site / "kernels/extra.ptx").write_text("")
    with pytest.raises(stile.InvalidArgument, match=r"extra.ptx is not in the bundle's manifest"):
        verify(site)
    next(site.glob("kernels/sm_90a/add-*.cubin")).unlink()
    with pytest.raises(stile.InvalidArgument, match=r"cubin \(kernel add of .*add.cu\) is missing"):
        verify(site)


def test_the_command_refuses_unknown_signers_and_older_versions(cli, site):
    make_key(site, "other")
    fine = cli("verify", "kernels", "--policy", "policy.json", cwd=site)
    assert fine.returncode == 0
    assert "Version 5, 3 modules of which 0 audited" in fine.stdout
    assert (
        cli("verify", "kernels", "--signer", "other.pub.pem", "--signer", "release.pub.pem", cwd=site).returncode == 0
    )
    write_policy(site / "later.json", lowest_bundle_version=6)
    for words, message in [
        ("kernels --signer other.pub.pem", f"unknown signer {verify(site).signer}"),
        ("kernels --policy later.json", "version is 5, older than the lowest allowed, 6"),
        ("kernels", "pass --policy or --signer"),
        ("gone --policy policy.json", "gone: cannot read the bundle's folder"),
    ]:
        refused = cli("verify", *words.split(), cwd=site)
        assert (refused.returncode, refused.stdout) == (2, "")
        assert message in refused.stderr


def test_the_command_writes_a_whole_bundle_or_nothing(cli, site):
    record(site / "fill.json", FILL, name="../$(fill).cu")
    make_key(site, "curve", "ed448")
    (site / "future.json").write_text('{"version": 2}')
    before = sorted(site.rglob("*"))
    for words, message in [
        ("fill.json --key release.pem -o kernels", "'kernels' is in use"),
        ("fill.json --key release.pub.pem -o new", "not an Ed25519 private key"),
        ("fill.json --key curve.pem -o new", "not an Ed25519 private key"),
        ("fill.json --key release.pem -o new --target hopper", "target is 'hopper'"),
        ("fill.json --key release.pem -o new --bundle-version 0", "version is 0"),
        ("future.json --key release.pem -o new", "version is 2; it must be 1"),
        ("workload.json --key release.pem -o new", "step.h"),
    ]:
        refused = cli("bundle", *words.split(), cwd=site)
        assert refused.returncode == 2
        assert message in refused.stderr
    assert sorted(site.rglob("*")) == before

    for out in ["new", "again/"]:
        cli(
            "bundle",
            "fill.json",
            "--key",
            "release.pem",
            "-o",
            out,
            "--target",
            "sm_80",
            "--target",
            "sm_90a",
            cwd=site,
        )
    assert [(module.target, module.kernels) for module in verify(site, "new").modules] == [
        ("sm_80", ["fill"]),
        ("sm_90a", ["fill"]),
    ]
    assert (site / "new/manifest.dsse.json").read_bytes() == (site / "again/manifest.dsse.json").read_bytes()


def test_a_recording_that_cannot_be_written_leaves_the_earlier_one(site):
    before = {path: path.read_bytes() for path in site.iterdir() if path.is_file()}
    code = """
        import resource
        def record_again():
            with stile.record("workload.json"):
                stile.Module.from_file(stile.Device("sim"), "fill.ptx")
                resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
        assert "File too large" in refusal(record_again)
    """
    run_python(code, site)
    assert {path: path.read_bytes() for path in site.iterdir() if path.is_file()} == before


def test_a_recording_replaces_a_file_as_writing_to_it_would(tmp_path):
    def record(path):
        with stile.record(path):
            stile.Module.compile(stile.Device.sim(), "__global__ void k() {}")

    private, link = tmp_path / ("w" * 255), tmp_path / "link.json"
    private.touch(0o600)
    link.symlink_to(private.name)
    record(link)
    assert link.is_symlink() and "modules" in private.read_text() and private.stat().st_mode & 0o777 == 0o600
    with pytest.raises(stile.InvalidArgument, match=r"/absent/w\.json: cannot write: No such file"):
        record(tmp_path / "absent/w.json")


def test_an_empty_or_failed_recording_writes_nothing(tmp_path):
    with pytest.raises(stile.InvalidArgument, match="nothing was recorded"), stile.record(tmp_path / "workload.json"):
        pass
    with pytest.raises(stile.CompileError):
        record(tmp_path / "workload.json", "nonsense")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [(FILL, ["-G"], "is a debug build"), (FILL.replace("*p = 7", 'printf("%d", *p)'), [], "calls printf")],
)
def test_production_refuses_debug_and_printf_builds(site, source, options, message):
    workload = record(site / "noisy.json", source, name="noisy.cu", options=options)
    stile.make_bundle([workload], site / "noisy", key=site / "release.pem")
    assert verify(site, "noisy", production=False).version == 1
    with pytest.raises(stile.InvalidArgument, match=f"kernel fill of noisy.cu {message}"):
        verify(site, "noisy")


def test_audits_are_bound_and_held_against_the_policy(cli, site):
    lookup = 'extern "C" __global__ void lookup(int* p) { p[1] = p[p[0]]; }'
    secret = np.zeros(2, np.int32)
    with stile.record(site / "lookup.json"):
        stile.Module.compile(SIM, FILL, name="fill.cu")
        with stile.audit(secret=[secret]) as report:
            stile.Module.compile(SIM, lookup, name="lookup.cu").kernel("lookup").launch(secret)
    (site / "audit.json").write_text(report.json())
    (site / "none.json").write_text(json.dumps(json.loads(report.json()) | {"verdict": "none"}))
    record(site / "fill.json", FILL)

    def bundle(workload, audit):
        return cli("bundle", workload, "--key", "release.pem", "-o", "audited", "--audit", audit, cwd=site)

    assert "ran none of the bundle's PTX" in bundle("fill.json", "audit.json").stderr
    (site / "wide.json").write_text(report.json(), encoding="utf-16")
    assert "UTF-16" in bundle("lookup.json", "wide.json").stderr
    (site / "later.json").write_text(json.dumps(json.loads(report.json()) | {"version": 2}))
    assert "later.json: version is 2; it must be 1" in bundle("lookup.json", "later.json").stderr
    assert "gave no verdict" in bundle("lookup.json", "none.json").stderr
    assert "Its audits found secret-address" in bundle("lookup.json", "audit.json").stdout
    summary = verify(site, "audited", threat_model="dedicated card")
    assert [(module.name, module.audited) for module in summary.modules] == [("fill.cu", False), ("lookup.cu", True)]
    with pytest.raises(stile.InvalidArgument, match='found secret-address, which fails under "shared host'):
        verify(site, "audited", threat_model="shared host")
    (site / "audited/audits/1.json").write_text(report.json().replace("secret-address", "residue"))
    with pytest.raises(stile.InvalidArgument, match=r"1\.json has changed"):
        verify(site, "audited", threat_model="shared host")


def test_production_serves_every_route_from_the_bundle_and_no_other_code(site):
    (site / "other.cu").write_text(FILL.replace("7", "9"))
    (site / "other.ptx").write_text(stile.compile_to_ptx(FILL.replace("7", "9")))
    (site / "fill.cu").write_text(FILL, newline="\r\n")
    code = f"""
        import pathlib, shutil
        DEVICE, sim = "sim", stile.Device("sim")
        stile.use_policy("policy.json")
        shutil.rmtree("kernels")
        def result(module, name):
            values = np.zeros(2, np.int32)
            module.kernel(name).launch(values)
            return values.tolist()
        add = {LOAD_ADD}
        assert result(add, "add") == [0, 6]
        assert result(stile.Module.from_ptx(sim, add.ptx), "add") == [0, 6]
        assert result(stile.Module.from_file(sim, "fill.cu"), "fill") == [7, 0]
        assert result(stile.Module.from_file(sim, "fill.ptx"), "fill") == [8, 0]

        for name in ["other.cu", "other.ptx"]:
            assert name + " is in no verified bundle for sm_90a" in refusal(stile.Module.from_file, sim, name)
        assert "no verified bundle" in refusal(stile.Module.compile, sim, {FILL!r}, options=["-G"])
        assert "no verified bundle" in refusal(stile.Module.from_ptx, sim, add.ptx.replace("add", "sub"))
        assert "forbids compiling" in refusal(stile.compile_to_ptx, {FILL!r})
        assert "forbids assembling" in refusal(stile.assemble, add.ptx)
        assert "forbids recording" in refusal(stile.Recording)
        checked = stile.CheckReport().stream
        assert "forbids tracing" in refusal(add.kernel("add").launch, np.zeros(2, np.int32), stream=checked)
        fault = refusal(add.kernel("add").launch, np.full(2, 54321, np.int32))
        assert fault.startswith("add faulted") and not any(map(str.isdigit, fault))

        x = np.ones((8, 8), np.float16)
        assert "hopper: no verified bundle has stile_gemm" in refusal(stile.matmul, x, x)
        with stile.Context(backends=["vendor"], tune=True):
            assert "vendor: is forbidden" in refusal(stile.matmul, x, x)
        assert stile.compile_counts().to_ptx == stile.compile_counts().to_cubin == 0
        assert not pathlib.Path("cache").exists()
    """
    run_python(code, site, STILE_CUDA_HOME=os.environ.get("STILE_CUDA_HOME", ""), STILE_BACKENDS="vendor")


@pytest.mark.parametrize("variable", ["", "open.json", "policy.json"])
def test_nothing_loosens_a_production_policy(site, variable):
    write_policy(site / "open.json", production=False)
    write_policy(site / "older.json", bundles=["kernels"])
    code = """
        import os
        stile.use_policy("policy.json")
        os.environ["STILE_POLICY"] = "open.json"
        for looser in ["open.json", "older.json"]:
            assert "holds until the process ends" in refusal(stile.use_policy, looser)
        assert stile.active_policy().lowest_bundle_version == 5
        assert "no verified bundle" in refusal(stile.Module.compile, stile.Device("sim"), "")
    """
    run_python(code, site, STILE_POLICY=variable)


def test_a_bundle_that_a_looser_policy_trusted_is_forgotten(site):
    make_key(site, "other")
    write_policy(site / "open.json", production=False, bundles=["kernels"])
    write_policy(site / "strict.json", signers=["other.pub.pem"])
    code = """
        stile.use_policy("strict.json")
        assert "unknown signer" in refusal(stile.load_bundle, "kernels")
        assert "no verified bundle" in refusal(stile.Module.from_file, stile.Device("sim"), "fill.ptx")
    """
    run_python(code, site, STILE_POLICY="open.json")


def test_production_cannot_begin_after_a_kernel_has_loaded(site):
    code = """
        stile.Module.from_file(stile.Device("sim"), "fill.ptx")
        assert "'fill.ptx' was loaded before it" in refusal(stile.use_policy, "policy.json")
        assert "call use_policy first" in refusal(stile.load_bundle, "kernels")
    """
    run_python(code, site)


def test_nothing_loads_after_a_refusal(site):
    load = "print(refusal(stile.Module.from_file, stile.Device('sim'), 'fill.ptx'))"
    dump = "CUDA_ENABLE_COREDUMP_ON_EXCEPTION"
    assert f"{dump} turns on" in run_python(load, site, STILE_POLICY="policy.json", **{dump: "1"})
    assert "gone.json: cannot read" in run_python(load, site, STILE_POLICY="gone.json")
    next(site.glob("kernels/sm_90a/add-*.ptx")).write_text("")
    assert "add.cu) has changed" in run_python(load, site, STILE_POLICY="policy.json")
    assert "no verified bundle" in run_python("refusal(stile.use_policy, 'policy.json')\n" + load, site)


def sign_again(site, name, edit):
    path = site / name / "manifest.dsse.json"
    envelope = json.loads(path.read_text())
    statement = json.loads(base64.b64decode(envelope["payload"]))
    edit(statement["predicate"])
    payload, kind = json.dumps(statement).encode(), envelope["payloadType"].encode()
    (site / "signed").write_bytes(b"DSSEv1 %d %s %d %s" % (len(kind), kind, len(payload), payload))
    signature = openssl("pkeyutl", "-sign", "-inkey", site / "release.pem", "-rawin", "-in", site / "signed")
    envelope["payload"], envelope["signatures"][0]["sig"] = (base64.b64encode(x).decode() for x in (payload, signature))
    path.write_text(json.dumps(envelope, separators=(",", ":")) + "\n")


def test_an_upgrade_leaves_stale_only_the_modules_whose_kernel_headers_changed(cli, site):
    (site / "own.h").write_text("#include <stile/kernels/gemm/config.hpp>\n")
    sources = {
        "blocks.cu": "<stile/layout/layout.hpp>",
        "gemm.cu": '"own.h"',
        "rows.cu": "<stile/kernels/rowwise/config.hpp>",
    }
    with stile.record(site / "mixed.json"):
        for name, header in sources.items():
            (site / name).write_text(f"#include {header}\n{FILL}")
            stile.Module.from_file(SIM, site / name)
    fresh = stile.make_bundle([site / "mixed.json"], site / "mixed", key=site / "release.pem")
    assert [module.stale for module in fresh.modules] == [False] * 3

    def as_if_older(predicate):
        blocks, gemm, _ = (module["library_headers"] for module in predicate["modules"])
        assert not blocks and "stile/layout/layout.hpp" in gemm
        gemm["stile/kernels/gemm/config.hpp"] = "0" * 64

    sign_again(site, "mixed", as_if_older)
    assert [module.stale for module in verify(site, "mixed").modules] == [False, True, False]
    listed = cli("verify", "mixed", "--policy", "checked.json", cwd=site)
    assert listed.returncode == 1 and re.search(r"stale +\S+gemm.cu", listed.stdout)
    code = """
        stile.load_bundle("mixed")
        for name in ["blocks.cu", "rows.cu"]:
            stile.Module.from_file(stile.Device("sim"), name)
        assert "this version of Stile" in refusal(stile.Module.from_file, stile.Device("sim"), "gemm.cu")
    """
    run_python(code, site, STILE_POLICY="checked.json")


def test_ops_and_tile_kernels_of_another_version_fail_the_command(cli, site):
    x = np.ones((2, 8), np.float32)
    with stile.record(site / "ops.json"):
        stile.Module.compile(SIM, FILL, name="fill.cu")
        stile.embedding(x, np.zeros(1, np.int32))

    def statuses(out):
        made = cli("bundle", "ops.json", "--key", "release.pem", "-o", out, cwd=site)
        return made.returncode, cli("verify", out, "--signer", "release.pub.pem", cwd=site).returncode

    assert statuses("current") == (0, 0) and not verify(site, "current").stale
    workload = json.loads((site / "ops.json").read_text())
    for module in workload["modules"]:
        module["written_by"] *= 2
    (site / "ops.json").write_text(json.dumps(workload))
    assert statuses("other") == (1, 1)
    summary = verify(site, "other")
    assert summary.stale and [module.name for module in summary.modules if not module.stale] == ["fill.cu"]


def test_outside_production_a_bundle_only_saves_compiling(site):
    write_policy(site / "open.json", production=False)
    code = """
        stile.load_bundle("kernels")
        stile.Module.from_file(stile.Device("sim"), "fill.cu")
        assert "install" in refusal(stile.Module.compile, stile.Device("sim"), "")
    """
    run_python(code, site, STILE_POLICY="open.json")


def test_the_driver_gets_the_verified_cubin(site):
    cubin = next(site.glob("kernels/sm_90a/add-*.cubin")).read_bytes()
    code = f"""
        import shutil
        DEVICE = "cuda"
        stile.use_policy("policy.json")
        shutil.rmtree("kernels")
        assert {LOAD_ADD}.kernel_names == ["add"]
    """
    run_python(code, site, MOCK_CUBIN_BYTES=len(cubin), **mock_driver(site))
    assert (site / "loaded.cubin").read_bytes() == cubin


@pytest.mark.gpu
def test_a_card_runs_the_bundle_with_no_compiler(site):
    (site / "step.h").write_text("#define STEP 3\n")
    workload = site / "card.json"
    with stile.record(workload):
        stile.Module.compile(stile.Device("cuda"), ADD, name=str(site / "add.cu"), options=["-DTIMES=2"])
    stile.make_bundle([workload], site / "card", key=site / "release.pem")
    code = f"""
        DEVICE = "cuda"
        buffer = stile.Buffer(stile.Device(DEVICE), 8)
        buffer.fill(0)
        {LOAD_ADD}.kernel("add").launch(buffer)
        assert buffer.view("int32", [2]).numpy().tolist() == [0, 6]
    """
    run_python(code, site, STILE_POLICY=write_policy(site / "policy.json", bundles=["card"]))


def test_the_example(program):
    search = os.pathsep.join(map(os.path.abspath, os.environ.get("PYTHONPATH", "").split(os.pathsep)))
    variables = {"PATH": f"{program.parent}:{os.environ['PATH']}", "PYTHON": sys.executable, "PYTHONPATH": search}
    script = Path(__file__).parents[2] / "examples/bundle/run.sh"
    output = subprocess.run([script], env=os.environ | variables, check=True, capture_output=True, text=True).stdout
    assert "Version 3" in output
    assert "3 x 45: the largest error is 0.0" in output
    assert output.endswith("kernels compiled: 0\n")
