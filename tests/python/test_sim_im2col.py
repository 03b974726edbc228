"""TMA's im2col mode, through launch files, against the windows of a padded array."""

import dataclasses
import json

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

CHANNELS, PIXELS = 8, 40

# Copies the pixels that start at `at` to `column`. The last offset is a parameter, so that it can be a secret.
KERNEL = """.version 8.7
.target sm_90a
.address_size 64
.entry copy(.param .align 64 .b8 map[128], .param .u64 column, .param .u16 last) {{
  .shared .align 1024 .b8 tile[{bytes}];
  .shared .align 8 .b64 full;
  .reg .b64 tensor, out;
  .reg .b16 offset;
  .reg .pred done;
  mov.b64 tensor, map;
  cvta.param.u64 tensor, tensor;
  ld.param.u64 out, [column];
  ld.param.u16 offset, [last];
  mbarrier.init.shared.b64 [full], 1;
  mbarrier.arrive.expect_tx.shared.b64 _, [full], {bytes};
  {load};
WAIT:
  mbarrier.try_wait.parity.shared.b64 done, [full], 0;
  @!done bra WAIT;
  {store};
  cp.async.bulk.commit_group;
  cp.async.bulk.wait_group 0;
}}"""
TO_SHARED = "shared::cluster.global.mbarrier::complete_tx::bytes"


@dataclasses.dataclass
class Convolution:
    """In the array's order of axes, so W is last."""

    image: tuple
    filter: tuple
    padding: tuple  # before and after, for each axis
    stride: tuple
    tap: tuple
    first_output: tuple  # the image's number, and then a position

    def tensor(self):
        shape = (3, *self.image, 12)
        return np.arange(1, np.prod(shape) + 1, dtype=np.int32).reshape(shape)

    def column(self):
        """The last four channels under the filter's tap, for outputs in order. Zeros follow both."""
        axes = range(1, len(self.image) + 1)
        padded = np.pad(self.tensor()[..., 8:], [(0, PIXELS), *self.padding, (0, CHANNELS - 4)])
        windows = sliding_window_view(padded, self.filter, axes)
        outputs = windows[(slice(None), *(slice(None, None, step) for step in self.stride), slice(None), *self.tap)]
        return outputs.reshape(-1, CHANNELS)[np.ravel_multi_index(self.first_output, outputs.shape[:-1]) :][:PIXELS]

    def write(self, folder, stores=False, secret=False, **changes):
        lower = [-before for before, _ in self.padding]
        upper = [after - size + 1 for (_, after), size in zip(self.padding, self.filter, strict=True)]
        base = np.array(self.first_output[1:]) * self.stride + lower
        at = "[tensor, {{{}}}]".format(", ".join(map(str, [8, *base[::-1], self.first_output[0]])))
        offsets = "{{{}}}".format(", ".join([*map(str, self.tap[:0:-1]), "offset"]))
        tensor, size = self.tensor(), 4 * CHANNELS * PIXELS
        tma = f"cp.async.bulk.tensor.{tensor.ndim}d"
        if stores:
            load = f"cp.async.bulk.{TO_SHARED} [tile], [out], {size}, [full]"
            store = f"{tma}.global.shared::cta.im2col_no_offs.bulk_group {at}, [tile]"
        else:
            load = f"cp.async.bulk.prefetch.tensor.{tensor.ndim}d.L2.global.im2col {at}, {offsets};"
            load += f"{tma}.{TO_SHARED}.im2col.multicast::cluster [tile], {at}, [full], {offsets}, 1"
            store = f"cp.async.bulk.global.shared::cta.bulk_group [out], [tile], {size}"
        (folder / "kernel.ptx").write_text(KERNEL.format(bytes=size, load=load, store=store))
        np.save(folder / "tensor.npy", tensor)
        np.save(folder / "column.npy", np.full((PIXELS, CHANNELS), -1, np.int32))
        tensor_map = {
            "buffer": "tensor",
            "dtype": "int32",
            "dims": tensor.shape[::-1],
            "strides_bytes": tensor.strides[-2::-1],
            "box": [CHANNELS, PIXELS],
            "element_strides": [1, *self.stride[::-1], 1],
            "im2col": {"lower": lower[::-1], "upper": upper[::-1]},
        }
        tensor_map = {key: value for key, value in (tensor_map | changes).items() if value is not None}
        launch = {
            "module": "kernel.ptx",
            "kernel": "copy",
            "grid": 1,
            "block": 1,
            "buffers": {name: {"file": f"{name}.npy"} for name in ("tensor", "column")},
            "args": [{"tensor_map": tensor_map}, {"buffer": "column"}, {"u16": self.tap[0], "secret": secret}],
        }
        (folder / "launch.json").write_text(json.dumps(launch))
        return folder / "launch.json"


SAME = Convolution((5, 4), (3, 3), ((1, 1), (1, 1)), (1, 1), (0, 2), (0, 3, 1))


@pytest.mark.parametrize(
    "convolution",
    [
        SAME,
        Convolution((17,), (4,), ((2, 0),), (3,), (1,), (1, 2)),
        Convolution((9, 11), (2, 5), ((0, 1), (3, 2)), (2, 3), (1, 4), (1, 4, 3)),
        Convolution((3, 4, 5), (2, 3, 1), ((1, 0), (1, 2), (0, 0)), (1, 2, 2), (0, 2, 0), (0, 1, 2, 1)),
    ],
)
def test_a_load_gives_a_column_of_the_unfolded_image(cli, tmp_path, convolution):
    result = cli("run", convolution.write(tmp_path), "--device", "sim", "--out", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    assert np.load(tmp_path / "out/column.npy").tolist() == convolution.column().tolist()


def test_a_store_is_clipped_to_the_tensor(cli, tmp_path):
    pointwise = Convolution((5, 4), (1, 1), ((0, 0), (0, 0)), (1, 1), (0, 0), (1, 2, 3))
    result = cli("run", pointwise.write(tmp_path, stores=True), "--device", "sim", "--out", tmp_path / "out")
    assert result.returncode == 0, result.stderr
    expected = pointwise.tensor()
    expected[np.isin(expected, pointwise.column())] = -1
    assert np.load(tmp_path / "out/tensor.npy").tolist() == expected.tolist()


def test_the_audit_takes_an_offset_for_part_of_an_address(cli, tmp_path):
    result = cli("audit", SAME.write(tmp_path, secret=True), "--json")
    assert {finding["kind"] for finding in json.loads(result.stdout)["findings"]} == {"secret-address", "residue"}


@pytest.mark.parametrize(
    ("changes", "status", "words"),
    [
        ({"im2col": {"lower": [-129, 0], "upper": [0, 0]}}, 2, "must be from -128 to 127"),
        ({"im2col": {"lower": [0, 2], "upper": [0, -3]}}, 2, "leave a pixel of the 5"),
        ({"im2col": {"lower": [0], "upper": [0]}}, 2, "a list of length 2"),
        ({"box": [8, 1025]}, 2, "it must be 1 to 1024"),
        ({"box": [256, 1024]}, 2, "exceeds shared memory"),
        ({"im2col": {"lower": [1, 0], "upper": [0, 0]}}, 1, "coordinate 1 is 0, outside the map's corners at 1 and 3"),
        ({"im2col": None, "box": [8, 4, 5, 2]}, 1, "it is tiled"),
    ],
)
def test_a_map_that_does_not_fit_is_refused(cli, tmp_path, changes, status, words):
    result = cli("check", SAME.write(tmp_path, **changes))
    assert (result.returncode, words in result.stdout + result.stderr) == (status, True), result
