"""A pack of inline assembly or of map_elementwise holds neighbours, whichever threads held them before."""

import numpy as np
import pytest
from checked import run, whole

import stile
import stile.tile as tl


@tl.jit
def rotated_by_assembly(x):
    return tl.inline_asm_elementwise("prmt.b32 $0, $1, 0, 0x0321;", "=r,r", [x], tl.uint8, is_pure=True, pack=4)


@tl.jit
def rotated_in_words(x):
    code = "mov.b32 $0, $5; mov.b32 $1, $6; mov.b32 $2, $7; mov.b32 $3, $4;"
    return tl.inline_asm_elementwise(code, "=r,=r,=r,=r,r,r,r,r", [x.to(tl.int32)], tl.int32, is_pure=False, pack=4)


@tl.jit
def rotated_by_map(x):
    return tl.map_elementwise(rotate, x, pack=4)[0]


@tl.jit
def rotate(a, b, c, d):
    return b, c, d, a


@tl.jit
def apply(x, out, row_stride, column_stride, ROWS: tl.constexpr, COLUMNS: tl.constexpr, FUNCTION: tl.constexpr):
    i, j = tl.arange(0, ROWS)[:, None], tl.arange(0, COLUMNS)[None, :]
    tl.store(out + i * COLUMNS + j, FUNCTION(tl.load(x + i * row_stride + j * column_stride)))


@pytest.mark.parametrize("function", [rotated_by_assembly, rotated_in_words, rotated_by_map])
@pytest.mark.parametrize(("shape", "order"), [((1, 4), "C"), ((2, 64), "C"), ((64, 64), "F"), ((5, 12), "C")])
def test_a_pack_holds_neighbours_in_order(function, shape, order):
    x, out = np.asarray(whole(0, 256, *shape, dtype=np.uint8), order=order), np.zeros(shape, np.uint8)
    run(apply, (1,), x, out, *tl.strides(x), *shape, function)
    np.testing.assert_array_equal(out.reshape(-1, 4), np.roll(x.reshape(-1, 4), -1, axis=1))


def test_neighbours_that_a_thread_has_loaded_stay_with_it():
    x = stile.Buffer(stile.Device("sim"), 4096).view("uint8", (64, 64))
    ptx = apply.compile(x, x, 64, 1, 64, 64, rotated_by_assembly).ptx
    assert "shfl" not in ptx and ".shared" not in ptx
    assert ptx.count("prmt") == 4096 // 128 // 4


def test_text_must_give_whole_packs():
    x = np.zeros((2, 64), np.uint8)
    text = apply.export(x, x, 64, 1, 2, 64, rotated_by_assembly)
    with pytest.raises(stile.CompileError, match="in whole packs"):
        tl.Kernel.parse(text.replace("pack = 4", "pack = 3"))
