"""The policy file, and what the doctor says of a machine."""

import json

import numpy as np
import pytest
from trusted import make_key, mock_nvml, needs_openssl, write_policy

import stile
import stile.tile as tl

pytestmark = needs_openssl

KINDS = ["secret-branch", "secret-printed", "race", "secret-address", "residue", "secret-in-workspace"]


@pytest.fixture
def folder(tmp_path):
    make_key(tmp_path, "release")
    return tmp_path


@pytest.mark.parametrize(
    ("model", "secret", "failing"),
    [
        ("dedicated card", "data", 3),
        ("shared host", "data", 4),
        ("shared card", "data", 6),
        ("dedicated card", "key", 6),
    ],
)
def test_the_threat_model_says_which_findings_fail(folder, model, secret, failing):
    policy = stile.Policy.load(write_policy(folder / "policy.json", threat_model=model, secret=secret))
    assert policy.threat == f"{model}, secret {secret}"
    assert [kind for kind in KINDS if policy.fails(kind)] == KINDS[:failing]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"prodution": True}, 'unknown key "prodution"'),
        ({"production": "true"}, 'production is "true"; it must be true or false'),
        ({"production": None}, '"production" is null'),
        ({"version": 2}, "version is 2; it must be 1"),
        ({"threat_model": "shared"}, 'threat_model is "shared"; it must be "dedicated card" or'),
        ({"secret": 1}, 'secret is 1; it must be "data" or "key"'),
        ({"lowest_bundle_version": "3"}, 'lowest_bundle_version is "3"'),
        ({"lowest_bundle_version": 2.5}, "lowest_bundle_version is 2.5"),
        ({"lowest_bundle_version": None}, "lowest_bundle_version is null"),
        ({"signers": "release.pub.pem"}, "signers is .*; it must be a list"),
        ({"signers": []}, 'no "signers"'),
        ({"signers": ["gone.pem"]}, r"signers\[0\]: .*gone.pem: cannot read: No such file"),
        ({"signers": ["release.pem"]}, "release.pem: it is not an Ed25519 public key"),
    ],
)
def test_a_wrong_policy_is_refused_by_its_key(folder, changes, message):
    with pytest.raises(stile.InvalidArgument, match="policy.json.*" + message):
        stile.Policy.load(write_policy(folder / "policy.json", **changes))


def test_a_repeated_key_and_an_endless_file_are_refused(folder):
    path = write_policy(folder / "policy.json")
    path.write_text(path.read_text()[:-1] + ', "production": false}')
    with pytest.raises(stile.InvalidArgument, match='"production" appears twice'):
        stile.Policy.load(path)
    with pytest.raises(stile.InvalidArgument, match="longer than"):
        stile.Policy.load("/dev/zero")


def test_files_as_windows_saves_them(folder):
    path = write_policy(folder / "policy.json", lowest_bundle_version=7)
    for file, text in [(path, json.dumps(json.loads(path.read_text()), indent=2)), (folder / "release.pub.pem", None)]:
        file.write_text((text or file.read_text()) + "\n\n", encoding="utf-8-sig", newline="\r\n")
    policy = stile.Policy.load(path)
    assert (policy.production, policy.lowest_bundle_version) == (True, 7)


@pytest.mark.parametrize(("copies", "encoding", "cause"), [(1, "utf-16", "UTF-16"), (2, "ascii", "several keys")])
def test_a_key_file_that_cannot_be_used_says_why(folder, copies, encoding, cause):
    (folder / "odd.pem").write_text((folder / "release.pub.pem").read_text() * copies, encoding=encoding)
    with pytest.raises(stile.InvalidArgument, match=cause):
        stile.Policy.load(write_policy(folder / "policy.json", signers=["odd.pem"]))


def test_messages_hold_no_tensor_data():
    secret = np.full((1, 1, 8, 64), 1234, np.float16)
    kernel = stile.Module.compile(stile.Device("sim"), 'extern "C" __global__ void k(int* p) {}').kernel("k")

    @tl.jit
    def captures(x):
        tl.store(x, secret)

    for misuse in [
        lambda: captures[(1,)](secret),
        lambda: stile.attention(secret, secret, secret, window=secret),
        lambda: stile.attention(secret, secret, secret, window=(secret, secret)),
        lambda: stile.matmul(secret, secret.swapaxes(2, 3), out_dtype=secret),
        lambda: stile.matmul(secret.tolist(), secret),
        lambda: stile.conv2d(secret, secret, stride=secret),
        lambda: stile.explain(secret),
        lambda: stile.Context(stream=secret),
        lambda: stile.ScoreChange(secret),
        lambda: kernel.launch([secret]),
        lambda: kernel.launch(secret.ravel().tolist()),
    ]:
        with pytest.raises((stile.Error, TypeError)) as error:
            misuse()
        assert "1234" not in str(error.value)


@pytest.fixture(scope="module")
def nvml(tmp_path_factory):
    return mock_nvml(tmp_path_factory.mktemp("nvml"))


@pytest.mark.parametrize(
    ("machine", "verdict", "words", "policy_verdict"),
    [
        ({}, "private", "no MIG, no MPS client and no other process", "ok"),
        ({"MOCK_MIG": "0"}, "private", "no MIG", "ok"),
        ({"MOCK_MIG": "1", "MOCK_COMPUTE": "-1"}, "OPEN", "MIG is on", "FAILS"),
        ({"MOCK_MPS": "2"}, "OPEN", "MPS has 2 clients", "FAILS"),
        ({"MOCK_COMPUTE": "2"}, "OPEN", "other processes use it (5000001, 5000002)", "FAILS"),
        ({"MOCK_COMPUTE": "-1"}, "unknown", "compute processes (Insufficient Permissions)", "unknown"),
    ],
)
def test_doctor_says_who_shares_the_card(cli, folder, nvml, machine, verdict, words, policy_verdict):
    policy = write_policy(folder / "policy.json", threat_model="dedicated card")
    doctor = cli("doctor", env=nvml | machine | {"STILE_POLICY": str(policy), "STILE_CACHE_DIR": str(folder / "cache")})
    rows = {line.split()[0]: line.split(maxsplit=2)[1:] for line in doctor.stdout.splitlines()}
    assert rows["sharing"][0] == verdict
    assert words in rows["sharing"][1]
    assert "performance counters" in rows["profiling"][1]
    assert rows["policy"][0] == policy_verdict
    assert doctor.returncode == (policy_verdict == "FAILS")
    assert not (folder / "cache").exists()
