"""Arrays from a producer that uses each freedom that DLPack gives it."""

import ctypes
from ctypes import c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p

import numpy as np
import pytest

import stile
import stile.tile as tl

READ_ONLY, COPIED = 1, 2

new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class VersionedTensor(ctypes.Structure):
    _fields_ = (
        *[("major", c_uint32), ("minor", c_uint32), ("manager", c_void_p), ("deleter", c_void_p), ("flags", c_uint64)],
        *[("data", c_void_p), ("device_type", c_int32), ("device_id", c_int32), ("rank", c_int32)],
        *[("code", c_uint8), ("bits", c_uint8), ("lanes", c_uint16)],
        *[("shape", ctypes.POINTER(c_int64)), ("strides", ctypes.POINTER(c_int64)), ("byte_offset", c_uint64)],
    )


class Exported:
    """A float32 array, with these changes to the fields that describe it."""

    def __init__(self, array, **changes):
        shape, strides = ((c_int64 * array.ndim)(*dims) for dims in (array.shape, [s // 4 for s in array.strides]))
        usual = {"major": 1, "data": array.ctypes.data, "device_type": 1, "rank": array.ndim, "code": 2, "bits": 32}
        self.array = array
        self.tensor = VersionedTensor(**usual | {"lanes": 1, "shape": shape, "strides": strides} | changes)

    def __dlpack_device__(self):
        return self.tensor.device_type, 0

    def __dlpack__(self, *, stream, max_version):
        assert (stream, max_version[0]) == (None, 1)
        return new_capsule(ctypes.addressof(self.tensor), b"dltensor_versioned", None)


X = np.arange(32, dtype=np.float32).reshape(4, 8)
ONES = np.ones_like(X)


def copy_of(array, shape=X.shape):
    return stile.gated_activation(np.ones(shape, np.float32), array, activation="relu")


@pytest.mark.parametrize(
    "changes",
    [
        {"data": X.ctypes.data - 40, "byte_offset": 40},
        {"strides": None},
        {"minor": 99},
        {"flags": READ_ONLY},
        {"flags": COPIED},
        {"device_type": 3},
    ],
    ids=["byte offset", "null strides", "later minor version", "read-only", "copied", "pinned"],
)
def test_every_form_of_an_array_is_read_alike(changes):
    np.testing.assert_array_equal(copy_of(Exported(X, **changes)), X)


def test_strides_may_be_negative_or_zero():
    for array in (X[::-1, ::-1], np.broadcast_to(X[:1], X.shape)):
        np.testing.assert_array_equal(copy_of(Exported(array)), array)


def test_a_negative_stride_that_was_divided_as_unsigned_is_read_as_meant():
    """CuPy exports them so."""
    array = X[::-1, ::-1]
    strides = (c_int64 * 2)(*(stride % 2**64 // 4 for stride in array.strides))
    np.testing.assert_array_equal(copy_of(Exported(array, strides=strides)), array)


def test_an_empty_array_has_no_data_and_a_scalar_no_shape():
    assert copy_of(Exported(X[:0], data=None), (0, 8)).shape == (0, 8)
    assert copy_of(Exported(X[1, 2, ...], shape=None, strides=None), ()) == 10


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"major": 2}, "up uses DLPack 2"),
        ({"lanes": 4}, "up has 128-bit elements"),
        ({"code": 5, "bits": 64}, "DLPack's type 5"),
        ({"code": 17, "bits": 4}, "up has 4-bit elements"),
        ({"device_type": 10}, "up is on a device of DLPack's type 10"),
        ({"data": None}, "null pointer"),
    ],
)
def test_what_cannot_be_read_is_refused(changes, words):
    with pytest.raises(stile.InvalidArgument, match=words):
        copy_of(Exported(X, **changes))


@tl.jit
def add_one(source, target):
    tl.store(target, tl.load(source) + 1)


@pytest.mark.parametrize(("flags", "words"), [(READ_ONLY, "is read-only"), (COPIED, "exports only a copy")])
def test_a_write_that_is_forbidden_or_would_be_lost_is_refused(flags, words):
    memory = np.zeros_like(X)
    with pytest.raises(stile.InvalidArgument, match=words):
        stile.gated_activation(ONES, X, out=Exported(memory, flags=flags))
    with pytest.raises(stile.InvalidArgument, match=words):
        add_one[(1,)](X, Exported(memory, flags=flags))
    assert not memory.any()
    add_one[(1,)](Exported(ONES, flags=READ_ONLY), Exported(memory))
    assert memory.sum() == 2


def test_a_kernel_is_not_given_a_copy():
    kernel = stile.Module.compile(stile.Device.sim(), "__global__ void k(float* x) { *x = 1; }").kernel("k")
    with pytest.raises(stile.InvalidArgument, match="exports only a copy"):
        kernel.launch(Exported(np.zeros_like(X), flags=COPIED))
