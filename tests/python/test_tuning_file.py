"""What a product makes of a stored schedule. A thread remembers its choices, so each case has its own M."""

import json

import pytest

import stile


@pytest.fixture
def chosen(tmp_path, monkeypatch):
    def choose(m, schedule, *, version=1, words="", **context):
        problem = f"m={m} n=256 k=4096 batches=1 a=bfloat16 b=bfloat16 out=bfloat16 layout=ntn{words}"
        product = {"card": "NVIDIA H100 80GB HBM3", "problem": problem, "schedule": schedule}
        path = tmp_path / f"tuning{m}.json"
        path.write_text("\ufeff" + json.dumps({"version": version, "products": [product]}, indent=1), newline="\r\n")
        monkeypatch.setenv("STILE_TUNING_FILE", str(path))
        with stile.Context(**{"tune": True} | context):
            return stile.explain("matmul", m, 256, 4096, card="h100").plan.choices[0].config

    return choose


SPLIT = "tile_m=128 tile_n=64 splits=7"


def test_only_a_tuning_call_takes_it(chosen):
    assert chosen(301, SPLIT) == SPLIT
    assert chosen(302, SPLIT, tune=False) != SPLIT


def test_stray_spaces_do_not_hide_a_problem(chosen):
    assert chosen(308, SPLIT, words="\u00a0 ") == SPLIT


def test_one_that_cannot_serve_is_passed_over(chosen):
    assert "stages=99" not in chosen(303, "stages=99")
    invariant = {"words": " batch_invariant", "batch_invariant": True}
    assert "tile_n=96" in chosen(307, "tile_m=128 tile_n=96 band=16", **invariant)
    assert "splits" not in chosen(304, SPLIT, **invariant)


def test_a_bad_file_is_refused_by_name(chosen):
    with pytest.raises(stile.InvalidArgument, match=r"tuning305.json: version is 2"):
        chosen(305, SPLIT, version=2)
    with pytest.raises(stile.InvalidArgument, match=r"products\[0\].schedule.*'tile=1' names no field"):
        chosen(306, "tile=1")
