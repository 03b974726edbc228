"""Each page's Python runs, from top to bottom. A page that leaves its arrays to the reader gets them from here."""

import contextlib
import os
import runpy

import numpy as np
import pytest
from pages import pages_with, snippets

import stile

FULL = os.environ.get("STILE_TEST_FULL") == "1"
# These only call ops, so a dry run checks them without the time that their kernels take to compile.
ONLY_CALLS = {"conv.md", "quantize.md", "rowwise.md"}


def ones(*shape, dtype="float16"):
    return np.ones(shape, dtype)


def products():
    square, small, scale = ones(64, 64), ones(64, 64, dtype="float8_e4m3fn"), ones(1, 1, dtype="float32")
    return {
        **dict.fromkeys(["a", "b", "c", "x", "w", "gate", "tokens"], square),
        **{"a8": small, "b8": small.T, "scale_a": scale, "scale_b": scale},
        **{"bias": ones(64), "experts": ones(2, 64, 64), "ends": np.array([24, 64], np.int32)},
    }


def heads():
    return dict.fromkeys(["q", "k", "v", "grad_out"], ones(1, 2, 8, 64))


def requests():
    return {
        **{"k_pages": ones(2, 16, 2, 64), "v_pages": ones(2, 16, 2, 64), "slopes": ones(2, dtype="float32")},
        **{"page_table": np.array([[1], [0]], np.int32), "lengths": np.array([5, 9], np.int32)},
        **dict.fromkeys(["packed_q", "packed_k", "packed_v", "new_q", "new_k", "new_v"], ones(2, 2, 64)),
        **dict.fromkeys(["q_offsets", "k_offsets"], np.array([0, 1, 2], np.int32)),
    }


def run(code, folder, names):
    script = folder / "page.py"  # the tile language reads a kernel's source from its file
    script.write_text(code)
    runpy.run_path(script, names)


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [page for page in pages_with("python") if page not in ("ladder.md", "pytorch.md")])
def test_the_page_runs(page, tmp_path):
    code = "\n".join(snippet for snippet in snippets(page, "python") if "stile.torch" not in snippet)
    given = (
        {}
        if code.startswith(("import ", "from "))
        else {"stile": stile, "device": stile.Device("sim"), **products(), **heads(), **requests()}
    )
    with stile.dry_run() if page in ONLY_CALLS and not FULL else contextlib.nullcontext():
        run(code, tmp_path, given)


def test_attention_with_autograd(tmp_path):
    torch = pytest.importorskip("torch")
    (code,) = [snippet for snippet in snippets("attention-backward.md", "python") if "stile.torch" in snippet]
    tensors = {name: torch.tensor(array, requires_grad=name != "grad_out") for name, array in heads().items()}
    run(code, tmp_path, tensors)
    assert tensors["v"].grad.sum().item() == pytest.approx(tensors["v"].numel(), rel=1e-2)


@pytest.mark.skipif(not FULL, reason="needs STILE_TEST_FULL=1")
def test_the_page_on_pytorch(tmp_path):
    pytest.importorskip("transformers")
    run("\n".join(snippets("pytorch.md", "python")), tmp_path, {})
