"""The commands in the manual run. Those that need a card or a build are held to the files and options that exist."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
from pages import PAGES, ROOT, pages_with, snippets

SCALE = """__global__ void scale(const float* in, float* out, float factor, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = factor * in[i];
}
"""


def commands(page):
    """Those in blocks, and those in the text that give sizes."""
    lines = [line for snippet in snippets(page, "sh") for line in snippet.splitlines()]
    lines += re.findall(r"`(stile \w+ \w+(?: \d+)+[^`]*)`", PAGES[page].read_text())
    return [line for line in lines if re.match(r"stile (?!bench|timing)|openssl |STILE_POLICY=", line)]


@pytest.fixture
def shell(program, tmp_path):
    """Runs a script in a folder that has the files which the manual names."""
    launch = json.loads(snippets("launch-files.md", "json")[0])
    launch["buffers"]["in"]["secret"] = True
    (tmp_path / "launch.json").write_text(json.dumps(launch))
    (tmp_path / "policy.json").write_text(snippets("policy.md", "json")[0])
    for name in ("scale.cu", "kernel.cu"):
        (tmp_path / name).write_text(SCALE)
    np.save(tmp_path / "in.npy", np.arange(1000, dtype=np.float32))
    shutil.copy(ROOT / "examples/bundle/layer.py", tmp_path)
    (tmp_path / "docs").mkdir()

    def run(*lines):
        script = "\n".join([f'python() {{ {shlex.quote(sys.executable)} "$@"; }}', *lines])
        environment = os.environ | {"PATH": f"{program.parent}:{os.environ['PATH']}"}
        subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=environment, check=True, timeout=300)

    return run


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)])
def test_the_commands_succeed(page, shell):
    if page == "bundles.md":
        shell("python layer.py record")
    shell(*commands(page))


def test_the_launch_file_scales_its_input(shell, tmp_path):
    shell(*commands("launch-files.md"))
    np.testing.assert_array_equal(np.load(tmp_path / "results/out.npy"), 1.5 * np.arange(1000))


def test_the_picture_is_current(shell, tmp_path):
    shell(*commands("layouts.md"))
    assert (tmp_path / "docs/tiled-mma.svg").read_text() == (ROOT / "docs/tiled-mma.svg").read_text()


@pytest.mark.parametrize("page", pages_with("console"))
def test_the_output_is_as_shown(page, cli):
    for snippet in snippets(page, "console"):
        for example in snippet.split("$ stile ")[1:]:
            command, shown = example.split("\n", 1)
            result = cli(*shlex.split(command))
            # A line may be cut short, the vendor's verdict depends on what is installed, and estimates get tuned.
            free = r", \.\.\.|(?<=vendor) +able|(?<=cost: )[\d.]+"
            pattern = ".*".join(map(re.escape, re.split(free, shown)))
            assert re.fullmatch(pattern, result.stdout + result.stderr), result.stdout + result.stderr


@pytest.mark.parametrize("page", PAGES)
def test_the_scripts_exist_with_their_options(page):
    for script, arguments in re.findall(r"python (\w+/[\w/]+\.py)([^`#\n]*)", PAGES[page].read_text()):
        source = (ROOT / script).read_text()
        for option in re.findall(r"--[\w-]+", arguments):
            assert f'"{option}"' in source, f"{script} has no {option}"
