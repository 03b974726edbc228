"""`make demo` runs."""

import os
from pathlib import Path

import stile

ROOT = Path(__file__).parents[2]


def test_the_demo_says_where_it_ran_and_finds_the_race(start_python):
    build = Path(stile.__file__).parents[2]
    demo = start_python((ROOT / "examples/demo.py").read_text(), PATH=f"{build}:{os.environ['PATH']}")
    output = demo.communicate()[0]
    assert demo.returncode == 0
    assert ("runs on the simulator" in output) == (stile.Device.cuda_count() == 0)
    assert "race in reverse" in output
    assert "reverse.cu:4" in output
