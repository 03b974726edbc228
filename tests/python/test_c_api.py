"""The C API, from programs in C99."""

import re
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "tests/c_api/c_api_test.c"


@pytest.fixture(scope="module")
def c_program(build_program):
    return build_program(SOURCE)


@pytest.mark.parametrize("case", re.findall(r"^  CASE\((\w+)\);", SOURCE.read_text(), re.MULTILINE))
def test_from_c(c_program, case):
    result = subprocess.run([c_program, case], capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stdout + result.stderr
