"""`stile audit` and `stile.audit`, as a user meets them. test_audit_routes.py has the tracking itself."""

import html.parser
import json
import re
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import stile
import stile.tile as tl

LEAKS = Path(__file__).parents[3] / "shared/ptx/leaks"
SOURCE = """#include <stile/device/declassify.hpp>
extern "C" __global__ void copy(const int* from, int* to) { to[threadIdx.x] = from[threadIdx.x]; }
extern "C" __global__ void embed(const int* tokens, const int* table, int* out) {
  __shared__ int staged[64];
  staged[threadIdx.x] = tokens[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = table[staged[31 - threadIdx.x]];  // </pre><script>alert(1)</script>
}
struct Pair { char pad; int first, second; };
extern "C" __global__ void pick(Pair pair, int shift, const int* table, int* out) {
  out[0] = table[pair.first];
  out[1] = table[pair.second];
  out[2] = table[shift];
}
extern "C" __global__ void reveal(const int* tokens, const int* table, int* out) {
  if (stile::declassify(tokens[threadIdx.x] > 3)) out[threadIdx.x] = table[threadIdx.x];
}
__noinline__ __device__ void keep(int* to, int at, int value) { to[at] = value; }
extern "C" __global__ void helped(const int* tokens, const int* table, int* out) {
  __shared__ int staged[64];
  keep(staged, threadIdx.x, table[0]);
  keep(staged + 32, threadIdx.x, tokens[0]);
  keep(out, tokens[1] & 7, 0);
  if (tokens[2] == 50257) keep(out, 0, staged[threadIdx.x]);
}
extern "C" __global__ void shout(const int* tokens, const int*, int*) { printf("%d\\n", tokens[0]); }
"""
SIM = stile.Device("sim")
TABLE = np.arange(64, dtype=np.int32)
BUFFERS = {
    "tokens": {"file": "tokens.npy", "secret": True},
    "table": {"dtype": "int32", "shape": [64]},
    "out": {"dtype": "int32", "shape": [40]},
}
POINTERS = [{"buffer": name} for name in BUFFERS]
PUBLIC = BUFFERS | {"tokens": {"file": "tokens.npy"}}


@pytest.fixture(scope="module")
def module():
    return stile.Module.compile(SIM, SOURCE)


@pytest.fixture
def audit_file(cli, module, tmp_path):
    (tmp_path / "kernel.cu").write_text(SOURCE)

    def audit(*options, tokens=TABLE, ptx=module.ptx, **changes):
        (tmp_path / "kernel.ptx").write_text(ptx)
        np.save(tmp_path / "tokens.npy", np.asarray(tokens, np.int32))
        launch = {
            "module": "kernel.ptx",
            "kernel": "embed",
            "grid": 1,
            "block": 32,
            "buffers": BUFFERS,
            "args": POINTERS,
        }
        (tmp_path / "launch.json").write_text(json.dumps(launch | changes))
        return cli("audit", tmp_path / "launch.json", *options)

    return audit


def found_in(result):
    return [(finding["kind"], finding["where"][-1]["line"]) for finding in json.loads(result.stdout)["findings"]]


def kinds(report):
    return sorted({finding.kind for finding in report.findings})


def indexes_by_a_secret(module, report, array):
    module.kernel("embed").launch(array, TABLE, np.zeros(32, np.int32), block=32)
    return "secret-address" in kinds(report)


@pytest.mark.parametrize("case", sorted(LEAKS.glob("*")) or [None], ids=lambda case: case and case.name)
def test_the_corpus_gives_exactly_its_findings(cli, case):
    if case is None:
        pytest.skip("../shared/ptx/leaks is not there")
    expected = sorted(json.loads((case / "expect.json").read_text())["findings"], key=lambda each: each["kind"])
    result = cli("audit", case / "launch.json", "--json")
    findings = sorted(json.loads(result.stdout)["findings"], key=lambda each: each["kind"])
    assert result.returncode == (1 if expected else 0)
    for finding, wanted in zip(findings, expected, strict=True):
        assert finding["kind"] == wanted["kind"]
        assert wanted["line"] in [at["line"] for at in finding["where"]]
        assert (finding["witness"] is None) == (finding["kind"] == "residue")


def test_the_picture_shows_what_depends_on_the_secret(audit_file, tmp_path):
    def shades(**changes):
        audit_file("--html", tmp_path / "page", **changes)
        return set(re.findall(r'<path class="(\w+)"', (tmp_path / "page").read_text()))

    assert shades() == {"first", "second", "same", "secret", "border"}
    assert shades(kernel="copy", args=[POINTERS[0], POINTERS[2]]) == {"read", "write"}


def test_no_line_passes_beside_a_secret_branch(audit_file, module):
    result = audit_file("--json", kernel="reveal", ptx=module.ptx.replace("stile_declassified", "still_secret"))
    statuses = [line["status"] for line in json.loads(result.stdout)["checklist"]]
    assert statuses == ["not checked", "not checked", "fail", *["not checked"] * 6]


def test_a_finding_has_its_path_and_a_witness(audit_file):
    report = json.loads(audit_file("--json").stdout)
    address, residue = report["findings"]
    assert [step["where"][0]["line"] for step in address["path"]] == [5, 5, 7]
    assert (address["secret"], residue["kind"], residue["where"][0]["line"]) == ("tokens", "residue", 5)
    assert (address["witness"]["first"], address["witness"]["second"]) == ("00", "01000000")
    assert "table+0 with the first, and table+4 with the second" in address["witness"]["difference"]
    assert report["extents"][0]["block"] == [32, 1, 1]
    assert {"name": "out", "bytes": 160} in report["extents"][0]["buffers"]
    statuses = [line["status"] for line in report["checklist"]]
    assert statuses == ["not checked", "fail", "pass", "fail", "pass", "pass", *["not checked"] * 3]


@pytest.mark.parametrize("kernel", ["embed", "shout"])
def test_reports_are_the_same_for_any_secret_and_any_number_of_threads(audit_file, tmp_path, kernel):
    def everything(tokens, threads):
        files = ["--html", tmp_path / "page", "--sarif", tmp_path / "sarif", "--threads", threads]
        results = [audit_file(*options, kernel=kernel, tokens=tokens) for options in (files, ["--json"])]
        assert [result.returncode for result in results] == [1, 1]
        written = [(tmp_path / name).read_text() for name in ("page", "sarif")]
        return [*written, *(result.stdout + result.stderr for result in results)]

    assert everything(TABLE, 1) == everything(63 - TABLE // 5, 2)


def test_a_finding_in_a_function_names_its_call(audit_file):
    findings = json.loads(audit_file("--json", kernel="helped").stdout)["findings"]
    lines = [(finding["kind"], [at["line"] for at in finding["where"]]) for finding in findings]
    assert lines == [("secret-address", [18, 23]), ("secret-branch", [24]), ("residue", [18, 22])]
    assert findings[1]["witness"]["second"] == (50257).to_bytes(4, "little").hex()


def test_a_fault_at_a_secret_address_does_not_give_it_away(audit_file, module):
    result = audit_file("--json", tokens=np.full(32, 1234))
    assert (result.returncode, found_in(result)) == (1, [("secret-address", 7), ("out-of-bounds", 7)])
    assert str(4 * 1234) not in result.stdout + result.stderr
    assert "pass" not in [line["status"] for line in json.loads(result.stdout)["checklist"]]
    tokens = np.full(32, 1234, np.int32)
    with pytest.raises(stile.DeviceError, match="out-of-bounds") as error, stile.audit(secret=[tokens]) as report:
        indexes_by_a_secret(module, report, tokens)
    assert str(4 * 1234) not in str(error.value)


class Tags(html.parser.HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.names, self.attributes, self.text = set(), set(), ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.names.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_names_and_source_stay_text(audit_file, module, tmp_path):
    name = '"><img src=x onerror=f()>[a](b){0}'
    buffers = {name: BUFFERS["tokens"], "table": BUFFERS["table"], "out": BUFFERS["out"]}
    (tmp_path / "<img> é.cu").write_text(SOURCE)
    ptx = module.ptx.replace('"kernel.cu"', '"<img> é.cu"')
    files = ["--html", tmp_path / "page", "--sarif", tmp_path / "sarif"]
    audit_file(*files, ptx=ptx, buffers=buffers, args=[{"buffer": each} for each in buffers])

    page = Tags((tmp_path / "page").read_text())
    assert "svg" in page.names
    assert not page.names & {"script", "img", "link"}
    assert not page.attributes & {"src", "href", "onerror"}
    assert all(words in page.text for words in (name, "</pre><script>alert(1)</script>", "<img> é.cu:7"))

    (run,) = json.loads((tmp_path / "sarif").read_text())["runs"]
    result = run["results"][0]
    assert (result["ruleId"], result["level"]) == ("secret-address", "error")
    place = {"artifactLocation": {"uri": "%3Cimg%3E%20%C3%A9.cu"}, "region": {"startLine": 7}}
    assert result["locations"] == [{"physicalLocation": place}]
    assert r"\[a\](b){{0}}" in result["message"]["text"]
    assert len(result["codeFlows"][0]["threadFlows"][0]["locations"]) == 3


def test_the_page_quotes_only_source_files(audit_file, module, tmp_path):
    (tmp_path / "notes.txt").write_text("private words\n" * 20)
    audit_file("--html", tmp_path / "page", ptx=module.ptx.replace('"kernel.cu"', '"notes.txt"'))
    assert "private words" not in (tmp_path / "page").read_text()


def test_arguments_may_be_secret(audit_file):
    def lines(first=False, whole=False, shift=False):
        members = [{"i8": 0}, {"i32": 1, "secret": first}, {"i32": 2}]
        args = [{"struct": members, "secret": whole}, {"i32": 3, "secret": shift}, *POINTERS[1:]]
        return [line for _, line in found_in(audit_file("--json", kernel="pick", buffers=PUBLIC, args=args))]

    assert (lines(first=True), lines(whole=True), lines(shift=True)) == ([11], [11, 12], [13])
    result = audit_file("--json", buffers=PUBLIC, args=[{"buffer": "tokens", "secret": True}, *POINTERS[1:]])
    assert found_in(result) == [("secret-address", 7), ("residue", 5)]


def test_workspaces_and_unwritten_outputs(audit_file):
    copy = {"kernel": "copy", "args": [POINTERS[0], POINTERS[2]]}
    result = audit_file(**copy)
    assert result.returncode == 0
    assert "32 of the 160 bytes of 'out' were never written" in result.stdout
    result = audit_file("--json", buffers=BUFFERS | {"out": BUFFERS["out"] | {"workspace": True}}, **copy)
    assert (result.returncode, found_in(result)) == (1, [("secret-in-workspace", 2)])


def test_declassifying_is_listed(audit_file):
    result = audit_file("--json", kernel="reveal")
    (line,) = json.loads(result.stdout)["declassified"]
    assert (result.returncode, line["secret"], line["where"][-1]["line"]) == (0, "tokens", 16)


def test_declassifying_costs_no_instruction():
    def machine_code(value):
        source = (
            f'#include <stile/device/declassify.hpp>\nextern "C" __global__ void f(float* x) {{ x[1] = 2 * {value}; }}'
        )
        sass = stile.assemble(stile.compile_to_ptx(source, "sm_90a"), "sm_90a").sass()
        return [line.partition(";")[0].split() for line in sass.splitlines() if ";" in line]

    try:
        assert machine_code("stile::declassify(x[0])") == machine_code("x[0]") != []
    except stile.Unavailable:
        pytest.skip("nvdisasm is not installed")


@pytest.mark.parametrize(("model", "failing"), [("dedicated card", 0), ("shared host", 1), ("shared card", 2)])
def test_the_policy_says_which_findings_fail(audit_file, tmp_path, model, failing):
    policy = {"version": 1, "threat_model": model, "secret": "data", "production": False}
    (tmp_path / "policy.json").write_text(json.dumps(policy))
    result = audit_file("--json", "--policy", tmp_path / "policy.json")
    assert result.returncode == min(failing, 1)
    assert [finding["fails"] for finding in json.loads(result.stdout)["findings"]] == [failing > 0, failing > 1]


def test_bad_input_is_never_a_pass(audit_file, module, tmp_path):
    result = audit_file(buffers=PUBLIC)
    assert (result.returncode, "nothing is marked secret" in result.stderr) == (2, True)
    assert audit_file(tokens=[]).returncode == 2
    result = audit_file(kernel="copy", args=POINTERS[1:])
    assert (result.returncode, "no kernel was given 'tokens'" in result.stdout) == (3, True)
    assert audit_file(buffers=BUFFERS | {"tokens": {"file": "tokens.npy", "secrte": True}}).returncode == 2
    (tmp_path / "policy.json").write_text('{"version": 1, "threat_modle": "dedicated card"}')
    assert audit_file("--policy", tmp_path / "policy.json").returncode == 2

    unsupported = module.ptx.replace("ld.global.u32", "multimem.ld_reduce.add.u32")
    for result in audit_file("--json", ptx=unsupported), audit_file("--json", "--step-limit", 2):
        report = json.loads(result.stdout)
        assert (result.returncode, report["verdict"]) == (3, "none")
        assert "pass" not in [line["status"] for line in report["checklist"]]


def test_python_refuses_an_audit_that_could_find_nothing(module):
    tokens = TABLE.copy()
    refusals = [([], "nothing is marked"), ([tokens[:0]], "nothing is marked"), (tokens, "pass a list")]
    for secret, message in [*refusals, ([[1]], "type list"), ([tokens.astype(">i4")], "byte-swapped")]:
        with pytest.raises(stile.InvalidArgument, match=message), stile.audit(secret=secret):
            pass
    with pytest.raises(stile.NoVerdict, match="nothing was audited"), stile.audit(secret=[tokens]):
        pass
    for marks in {"secret": {"ids": tokens}}, {"secret_arguments": {"copy": [2]}}:
        with stile.audit(**marks) as report:
            module.kernel("copy").launch(tokens.copy(), tokens.copy(), block=32)
        with pytest.raises(stile.NoVerdict, match="no kernel was given"):
            assert not report.findings


def test_a_secret_passes_through_launches_and_transfers(module):
    tokens, between = TABLE.copy(), np.zeros(32, np.int32)
    tokens.flags.writeable = False
    with stile.audit(secret={"tokens": tokens}) as report:
        module.kernel("copy").launch(tokens, between, block=32)
        buffer = stile.Buffer(SIM, 128)
        buffer.upload(between)
        downloaded = buffer.view("int32", [32]).numpy()
        buffer.fill(0)
        module.kernel("copy").launch(buffer, between, block=32)
        assert not indexes_by_a_secret(module, report, between)
        assert indexes_by_a_secret(module, report, downloaded)
    leak = report.findings[0]
    assert (leak.secret, [step[0].line for step in leak.path]) == ("tokens", [2, 2, 5, 5, 7])
    assert "fail" in str(report)


def test_a_launch_that_the_audit_does_not_see_spoils_the_verdict(module):
    tokens, between = TABLE.copy(), np.zeros(32, np.int32)
    with stile.audit(secret=[tokens]) as report:
        module.kernel("copy").launch(TABLE, between, block=32, stream=stile.Stream(SIM))
        module.kernel("copy").launch(tokens, np.zeros(32, np.int32), block=32)
        module.kernel("copy").launch(tokens, between, block=32, stream=stile.Stream(SIM))
        assert report.verdict == "clean"
        with pytest.raises(stile.NoVerdict, match=r"copy was given 'secret.0.' on another stream"):
            indexes_by_a_secret(module, report, between)


def test_what_is_uploaded_to_a_secret_buffer_is_secret(module):
    buffer = stile.Buffer(SIM, 256)
    with stile.audit(secret=[buffer]) as report:
        buffer.upload(TABLE)
        assert indexes_by_a_secret(module, report, buffer)


def test_only_a_views_own_elements_are_secret(module):
    matrix = np.zeros((3, 2, 32), np.int32)
    with stile.audit(secret=[matrix[::-1, 1].T]) as report:
        module.kernel("copy").launch(matrix[0, 1], np.zeros(32, np.int32), block=32)
        assert not any(indexes_by_a_secret(module, report, row[0]) for row in matrix)
        assert indexes_by_a_secret(module, report, matrix[2, 1])


@pytest.mark.parametrize("make", [lambda: np.zeros(32, np.int32), lambda: stile.Buffer(SIM, 128)])
def test_memory_that_is_freed_and_reused_is_public(module, make):
    tokens = TABLE.copy()
    with stile.audit(secret=[tokens]) as report:
        for _ in range(8):
            module.kernel("copy").launch(tokens, make(), block=32)
            assert not indexes_by_a_secret(module, report, make())


def test_secret_arguments_in_python(module):
    with stile.audit(secret_arguments={"pick": [1]}) as report:
        module.kernel("pick").launch(bytes(12), 5, TABLE, np.zeros(3, np.int32))
    (leak,) = report.findings
    assert (leak.where[0][0].line, leak.witness.second) == (13, "01000000")


@tl.jit
def gather(ids, table, out, shift, REVEALS: tl.constexpr):
    at = tl.arange(0, 32)
    index = tl.load(ids + at) + shift
    if REVEALS:
        index = tl.declassify(index)
    tl.store(out + at, tl.load(table + index))


def python_at(chain):
    assert chain[-1].file == __file__
    return Path(__file__).read_text().splitlines()[chain[-1].line - 1].strip()


@pytest.mark.parametrize("marks", [{"secret": [TABLE[32:]]}, {"secret_arguments": {"gather": ["shift"]}}])
def test_findings_in_a_tile_kernel_point_into_the_python(marks):
    def audited(reveals):
        with stile.audit(**marks) as report:
            gather[(1,)](TABLE[32:], np.zeros(128, np.int32), np.zeros(32, np.int32), 3, REVEALS=reveals)
        return report

    report = audited(reveals=False)
    (leak,) = report.findings
    assert (leak.kind, python_at(leak.where[0])) == ("secret-address", "tl.store(out + at, tl.load(table + index))")
    assert "index = tl.load(ids + at) + shift" in Tags(report.html()).text
    report = audited(reveals=True)
    assert report.findings == []
    assert [python_at(line.where) for line in report.declassified] == ["index = tl.declassify(index)"]


@pytest.mark.parametrize("lends", [False, True])
def test_an_op_leaves_secrets_in_its_workspace(lends):
    a, b = np.ones((16, 4096), ml_dtypes.bfloat16), np.ones((4096, 64), ml_dtypes.bfloat16)
    workspace = stile.Buffer(SIM, 1 << 20) if lends else None
    with stile.audit(secret=[a]) as report, stile.Context(workspace=workspace):
        assert (stile.matmul(a, b) == 4096).all()
        assert kinds(report) == ["residue", "secret-in-workspace"]
        if lends:
            workspace.fill(0)
    assert ("secret-in-workspace" in kinds(report)) != lends
