"""The manual's C and C++ compile and run. Fragments go into host.cpp.in and device.cu.in, at `@page.md N@`."""

import re
import runpy
import subprocess
from pathlib import Path

import pytest
from pages import ROOT, pages_with, snippets

import stile

HERE = Path(__file__).parent
PLACE = re.compile(r"@([\w.-]+) (\d+)@")
TEMPLATES = {name: (HERE / f"{name}.in").read_text() for name in ("host.cpp", "device.cu")}


def filled(template):
    return PLACE.sub(lambda place: snippets(place[1], "cpp")[int(place[2])], TEMPLATES[template])


def is_quoted_from_an_example(code):
    def bare(text):
        return re.sub(r"//.*|stile::|\s", "", text)

    examples = bare("".join(path.read_text() for path in (ROOT / "examples/ladder").glob("*.*")))
    return all(bare(line) in examples for line in code.splitlines())


@pytest.mark.parametrize("page", pages_with("cpp"))
def test_each_fragment_is_compiled_somewhere(page):
    for index, code in enumerate(snippets(page, "cpp")):
        assert f"@{page} {index}@" in "".join(TEMPLATES.values()) or is_quoted_from_an_example(code), code


def test_the_ladders_tile_kernel_is_the_examples():
    assert is_quoted_from_an_example(*snippets("ladder.md", "python"))


def test_the_host_code_runs(tmp_path, build_program):
    source = tmp_path / "host.cpp"
    source.write_text(filled("host.cpp"))
    page = tmp_path / "page.py"
    page.write_text(snippets("tile-ir.md", "python")[0])
    (tmp_path / "double.tile").write_text(runpy.run_path(page)["text"])
    subprocess.run([build_program(source)], cwd=tmp_path, check=True, timeout=300)


def test_the_device_code_compiles():
    assert stile.Module.compile(stile.Device("sim"), filled("device.cu")).kernel_names


def test_the_c_program_prints_what_it_says(tmp_path, build_program):
    source = tmp_path / "example.c"
    source.write_text(snippets("c-api.md", "c")[0])
    assert subprocess.check_output([build_program(source)], text=True, timeout=120) == "14 4 20 4\n"
