"""A mistake in a kernel gives its file, its line, the text of that line, and the cause."""

import importlib.util
import re
import textwrap

import numpy as np
import pytest

import stile
import stile.tile as tl

HEAD = """\
import stile.tile as tl

@tl.jit
def helper(x, n):
    for i in range(n):
        return x  # in the helper
    return x

@tl.jit
def endless(x):
    return endless(x)  # in the helper

@tl.jit
def kernel(p, n, nothing):
    i = tl.arange(0, 16)
    x = tl.load(p + i)
"""


def kernel_of(path, body, encoding="utf-8", newline=None):
    path.write_text(HEAD + textwrap.indent(body, "    "), encoding=encoding, newline=newline)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.kernel


def error_of(kernel):
    with pytest.raises(stile.CompileError) as caught:
        kernel.export(np.zeros(16, np.float32), 5, None)
    return str(caught.value)


# The fault is on the last line, or on the one marked.
MISTAKES = {
    "x + tl.arange(0, 8)": "the shapes [16] and [8] cannot be broadcast together",
    "x // 2": "// takes integers, not float32[16] and int32",
    "i.to(tl.uint8) + 300": "300 does not fit in uint8",
    "i.to(tl.uint32) % n": "only one is signed",
    "p + x": "moves by integers",
    "p * 2": "takes numbers, not *float32 and int32",
    "nothing + i": "cannot be computed from None and int32[16]",
    "x[3]": "indexed only by `:` and None",
    "x[3] = 1": "assigns only to names",
    "a, b = x": "cannot be unpacked",
    "a, b = 1, 2, 3": "3 values cannot be unpacked into 2",
    "tl.arange(0, n)": "known only at run time",
    "tl.arange(4, 4)": "must have between 1 and",
    "tl.zeros((2048, 1024), tl.float32)": "more than 1048576 elements",
    "tl.zeros((4, -1), tl.float32)": "must be positive",
    "tl.zeros((4,), 'float32')": "is not a type of the tile language",
    "x.to(tl.float8e4b15)": "'float8e4b15' is unknown",
    "x.to(tl.int16, bitcast=True)": "a bitcast keeps the size",
    "x.reshape(4, 5)": "another number of elements",
    "x.T": "needs two axes",
    "x[:, None].permute(0, 0)": "is not an order of the axes",
    "tl.sum(x, 1)": "there is no axis 1",
    "tl.reduce(x, 0, helper)": "a range takes integer scalars",
    "tl.map_elementwise(tl.load, p + i)": "it cannot use load",
    "tl.dot(x[:, None], x[:, None])": "dot takes [...,M,K] and [...,K,N]",
    "tl.dot(x[:, None], x[None, :].to(tl.float16))": "operands of one type",
    "tl.dot(x[:, None], x[None, :], x)": "adds to float32[16,16], not to float32[16]",
    "tl.load(i)": "load takes pointers",
    "tl.load(p + i, mask=i)": "a mask must be bool",
    "tl.load(p + i, other=1)": "only with a mask",
    "tl.load(p, cache_modifier='.xx')": "use one of .ca",
    "tl.store(p, x)": "but the pointers are *float32",
    "tl.store(p, 'one')": "tl.store cannot take the arguments (*float32, 'one')",
    "tl.store(p, 2**70)": "tl.store cannot take the arguments",
    "tl.atomic_xor(p, 1)": "no atomic xor of float32",
    "tl.program_id(3)": "no axis 3",
    "tl.make_block_ptr(p, (n, n), (1,), (0, 0), (4, 4), (1, 0))": "strides has 1",
    "b = tl.make_block_ptr(p, (n,), (1,), (0,), (4,), (0,))\ntl.advance(b, (4,))": "must be assigned",
    "tl.static_assert(x.shape[0] > 16, f'{x.shape[0]} is few')": "the static assertion fails: 16 is few",
    "tl.shuffle(x)": "has no attribute 'shuffle'",
    "tl.extra.libdevice.j9(x)": "no function 'j9'",
    "y": "y is not defined",
    "1 // 0": "ZeroDivisionError",
    "if x > 0:  # here\n    pass": "a condition must be a scalar, not bool[16]",
    "if n > 0:\n    y = 1\ny": "assigned in only one arm of the branch at line 17",
    "if n > 0:\n    x = i\nx": "x is int32[16] in one arm of the branch at line 17, and float32[16] in the other",
    "y = 0\nfor j in range(n):\n    y += x": "y is int32 before the loop at line 18, and float32[16] after its body",
    "for j in range(n):\n    y = j\ny": "assigned only inside the loop at line 17",
    "for j in range(n):\n    pass\nj": "no value after the loop",
    "for j in range(0, n, 0):  # here\n    pass": "must not be 0",
    "for j in tl.static_range(10**12):  # here\n    pass": "unrolled more than",
    "for j in range(n):\n    break": "cannot hold `break`",
    "try:  # here\n    pass\nfinally:\n    pass": "this kind of statement (Try)",
    "f = lambda: 1": "this kind of expression (Lambda)",
    "return x": "returns nothing",
    "helper(x)": "in the call of helper: missing a required argument: 'n'",
    "helper(x, n)": "cannot return from inside a loop",
    "endless(x)": "nested too deeply",
}


@pytest.mark.parametrize("body", MISTAKES)
def test_a_mistake_is_explained_at_its_line(tmp_path, body):
    path = tmp_path / "mistaken.py"
    message = error_of(kernel_of(path, body))
    assert MISTAKES[body] in message
    lines = path.read_text().splitlines()
    number = next((at for at, line in enumerate(lines, 1) if "# here" in line), len(lines))
    assert re.search(rf"{re.escape(str(path))}:{number}\b.*\n    {re.escape(lines[number - 1].strip())}", message)
    assert len(message.splitlines()) < 30


def test_an_error_in_a_called_function_names_both_lines(tmp_path):
    path = tmp_path / "mistaken.py"
    lines = error_of(kernel_of(path, "helper(x, n)")).splitlines()
    assert lines[0].startswith(f"{path}:6: ")
    assert lines[1:] == ["    return x  # in the helper", f"  called from {path}:17", "    helper(x, n)"]


def test_editing_the_file_later_does_not_change_the_kernel(tmp_path):
    path = tmp_path / "edited.py"
    kernel = kernel_of(path, "tl.store(p, 123)")
    kernel_of(path, "tl.store(p, 45678)")
    assert "123" in kernel.export(np.zeros(16, np.int32), 5, None)


def test_a_file_saved_on_windows_is_read(tmp_path):
    body = "größe = 7  # ∑\ntl.store(\n\tp,\n größe)\n\n\n"
    out = np.zeros(16, np.int32)
    kernel_of(tmp_path / "saved.py", body, "utf-8-sig", "\r\n")[(1,)](out, 5, None)
    assert out[0] == 7


def test_a_kernel_with_no_source_is_refused():
    space = {"tl": tl}
    exec("@tl.jit\ndef kernel(p, n, nothing):\n    pass", space)
    assert "define the kernel in a file" in error_of(space["kernel"])


def test_the_language_is_refused_outside_a_kernel():
    kept = []
    keep = kept.append

    @tl.jit
    def first(p, n, nothing):
        keep(n)

    @tl.jit
    def second(p, n, nothing):
        tl.store(p, kept[0])

    for call in (lambda: tl.arange(0, 4), lambda: first(1, 2, 3)):
        with pytest.raises(stile.CompileError, match="only inside a kernel"):
            call()
    first.export(np.zeros(16, np.float32), 5, None)
    assert "belongs to another kernel" in error_of(second)
