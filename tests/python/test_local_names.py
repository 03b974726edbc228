"""A folder is compiled as one file (cmake/unity.cmake). There, one file's function could take another's calls."""

import re
from collections import defaultdict
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
APART = re.search(r"folders_compiled_apart (.*)\)", (ROOT / "cmake/unity.cmake").read_text())[1].split()
SOURCES = [path for top in ("src", "python/src", "tests") for path in (ROOT / top).rglob("*.cpp")]
FOLDERS = sorted({str(path.parent.relative_to(ROOT)) for path in SOURCES} - set(APART))


def local_names(code):
    """What the unnamed namespaces define, but for aliases, which clash loudly. Each starts in the first column."""
    code = re.sub(r'R"(\w*)\(.*?\)\1"', '""', code, flags=re.DOTALL)
    for body in re.findall(r"^namespace \{$(.*?)^\}  // namespace$", code, re.DOTALL | re.MULTILINE):
        for line in re.findall(r"^(?!template|static_assert|using|namespace|[A-Z_]+\()[\w\[].*", body, re.MULTILINE):
            line = re.sub(r"<.*>(?=[&* ]+\w+[ (;{\[])|//.*", "", line)
            if declared := re.search(r" [*&]?(\w+)(?:\(| =| ?\{| :|;|\[| final)", line):
                yield declared[1]


def test_each_kind_of_declaration_is_seen():
    declarations = [
        "struct a {",
        "enum class b : char { x };",
        "constexpr int c = 1;",
        "std::map<int, int> d(int x) {",
        "int e;",
    ]
    assert list(local_names("\n".join(["namespace {", *declarations, "}  // namespace"]))) == list("abcde")


@pytest.mark.parametrize("folder", FOLDERS)
def test_no_two_files_share_a_local_name(folder):
    files = defaultdict(set)
    for path in (ROOT / folder).glob("*.cpp"):
        for name in local_names(path.read_text()):
            files[name].add(path.name)
    files.pop("PrintTo", None)  # GoogleTest finds it by this name
    shared = {name: sorted(paths) for name, paths in files.items() if len(paths) > 1}
    assert not shared, "rename one of each, or share it through a header"
