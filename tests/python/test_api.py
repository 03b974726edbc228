"""The public names are exactly those of docs/api.md."""

import ctypes
import inspect
import re
import subprocess
from pathlib import Path

import pytest
from signatures import declarations_in, parameters_of

import stile

ROOT = Path(__file__).parents[2]
HEADERS = ROOT / "include/stile"
PAGE = (ROOT / "docs/api.md").read_text()
quoted = re.compile(r"`([^`]+)`").findall


def rows(section):
    """Each row of that section's table, as the quoted names under each heading."""
    lines = re.findall(r"^\|(.*)\|$", PAGE.split(f"\n## {section}\n")[1].split("\n## ")[0], re.MULTILINE)
    headings = [heading.strip() for heading in lines[0].split("|")]
    return [dict(zip(headings, map(quoted, line.split("|")), strict=True)) for line in lines[2:]]


def column(section, heading):
    return {name for row in rows(section) for name in row[heading]}


OPS = column("Ops", "Ops")


@pytest.fixture(scope="module")
def library():
    return re.search(r"/.*/libstile\.so.*", Path("/proc/self/maps").read_text())[0]


def test_python():
    assert set(stile.op_names()) == OPS - {"validate_pages"}
    assert set(stile.__all__) == OPS | column("Around the ops", "Python")
    assert {name for name in dir(stile) if name[0] != "_"} - {"tile", "torch"} == set(stile.__all__) - {"__version__"}


def test_pytorch():
    pytest.importorskip("torch")
    forward = {op for op in OPS if not op.endswith("_backward")} - {"validate_pages"}
    added = set(quoted(re.search(r"\(pytorch.md\) adds (.*)", PAGE)[1]))
    assert {name for name in dir(stile.torch) if name[0] != "_"} == set(stile.torch.__all__) == forward | added


def test_cpp():
    present = {path.relative_to(HEADERS).as_posix() for glob in ("*.*", "tile/*") for path in HEADERS.glob(glob)}
    assert present == {name for name in quoted(PAGE) if name.endswith((".hpp", ".h"))}
    for row in rows("Ops") + rows("Around the ops"):
        declared = "".join((HEADERS / header).read_text() for header in row["Headers"])
        for name in row.get("Ops", []) + row.get("C++", []):
            assert re.search(rf"\b{name}\b", declared), name


def test_c(library):
    header = (HEADERS / "stile.h").read_text()
    types = set(re.findall(r"^} (stile_\w+);", header, re.MULTILINE))
    listed = {f"stile_{op}" for op in OPS} | column("Around the ops", "C") - types
    assert set(re.findall(r"\b(stile_\w+)\(", header)) == listed

    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", library], text=True).split()
    others = {symbol for symbol in symbols if not re.match(r"_Z[A-Z]+5stile.*@@STILE_CXX_|STILE_", symbol)}
    assert others == {f"{name}@@STILE_1" for name in listed}


# Python allocates results, so it may be told their type and sizes, and whether to make them.
FOR_NEW_RESULTS = {"out_dtype", "dtype", "return_lse", "output_size", "rows", "experts", "capacity"}


@pytest.mark.parametrize("op", sorted(OPS))
def test_arguments_have_one_name_in_every_language(op):
    structs, others = declarations_in(HEADERS / "stile.h")
    (in_c,) = [declaration for declaration in others if f" stile_{op}(" in declaration]
    names = set(re.findall(r"stile_tensor\* (\w+)", in_c))
    for struct in re.findall(r"(stile_\w+_(?:options|gradients|cache))\*", in_c):
        fields = set(re.findall(r"(\w+)(?:\[2\])?[,;]", structs[struct])) - {"size"}
        names |= {f"grad_{field}" if struct.endswith("_gradients") else field for field in fields}
    assert set(parameters_of(getattr(stile, op))) - FOR_NEW_RESULTS <= names

    (row,) = [row for row in rows("Ops") if op in row["Ops"]]
    headers = [*row["Headers"], "attention.hpp"] if "attention" in op else row["Headers"]
    in_cpp = re.sub(r"//.*", "", "".join((HEADERS / header).read_text() for header in headers))
    assert {name.removeprefix("grad_") for name in names} <= set(re.findall(r"\b(?:grad_)?(\w+)", in_cpp))


def test_pytorch_takes_the_same_arguments():
    pytest.importorskip("torch")
    for op in OPS & set(stile.torch.__all__):
        own = parameters_of(getattr(stile, op))
        for name, each in inspect.signature(getattr(stile.torch, op)).parameters.items():
            # The gradient's option has no other way in.
            like = parameters_of(stile.embedding_backward) if name == "padding_id" else own
            assert (each.kind, each.default) == (like[name].kind, like[name].default), (op, name)


def test_every_language_has_one_version(cli, library):
    major, minor, patch = map(int, re.findall(r"\d+", stile.__version__))
    assert ctypes.CDLL(library).stile_version() == 10000 * major + 100 * minor + patch
    assert cli("--version").stdout == f"stile {stile.__version__}\n"


def test_the_command(cli):
    listed = {row["Command"][0]: set(row["Flags"]) for row in rows("The command")}
    commands = re.split("(?i)subcommands:", cli("--help").stdout)[1]
    assert set(re.findall(r"^  (\w+)  ", commands, re.MULTILINE)) == set(listed)
    for command, flags in listed.items():
        declared = re.findall(r"^ {2,12}(-[\w-]+)(?:, *(--[\w-]+))?", cli(command, "--help").stdout, re.MULTILINE)
        assert {flag for both in declared for flag in both} - {"", "-h", "--help"} == flags, command


def test_the_environment():
    sources = [path for glob in ("src/**/*.?pp", "python/**/*.py", "python/src/*") for path in ROOT.glob(glob)]
    read = {name for path in sources for name in re.findall(r'[(\[]"(STILE_\w+)"', path.read_text())}
    assert read == {name for name in quoted(PAGE) if re.fullmatch(r"STILE_\w+[A-Z]", name)} - {"STILE_OBLIVIOUS"}
