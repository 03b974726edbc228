"""What the blocks refuse to compile, that nvcc takes them, and that they cost nothing."""

import os
import shutil
import string
import struct
import subprocess

import numpy as np
import pytest
from blocks import HERE, whole

import stile

ROOT = HERE.parents[2]
HEADERS = sorted(
    str(path.relative_to(ROOT / "include"))
    for folder in ("device", "kernels")
    for path in (ROOT / "include/stile" / folder).rglob("*.hpp")
)

MISTAKES = {
    "RegisterTile<bf16, coalesced(32, 8, 16, 64)> tile; copy(Tile{}, tile)": "the threads hold 16 x 64 elements",
    "copy_async<coalesced(32, 1, 64, 64)>(GlobalTensor<bf16>{}, Tile{})": "cp.async moves at least 4 contiguous",
    "local_tile<48, 64>(Tile{}, 0, 0)": "the tiles must divide the tensor",
    "gather<coalesced(128, 2, 64, 64)>(Sums{})": "the layouts give these elements to different threads",
    "local_tile<8, 8>(Sums{}, 0, 0)": "does not split into pieces of 8 x 8",
    "reduce_rows(fmaxf, RegisterTile<float, coalesced(128, 1, 1, 128)>{})": "spans more than one warp",
    "Sums sums; wgmma(sums, Tile{}, local_tile<32, 64>(Tile{}, 0, 0))": "b must be N x K",
    "GlobalTensor<float, 3>{}.slice<1>(0)": "the last two axes are cut with from() or local_tile()",
}


def test_each_mistake_is_refused_in_words(cli, tmp_path):
    source = tmp_path / "mistakes.cu"
    source.write_text(
        (HERE / "blocks.cuh").read_text().replace("#pragma once", "")
        + "using Tile = SharedTensor<bf16, swizzled_tile(64, 64, 2)>;\n"
        + "using Sums = RegisterTile<float, warpgroup_accumulator(64, 64)>;\n"
        + "".join(f"__global__ void mistake_{index}() {{ {code}; }}\n" for index, code in enumerate(MISTAKES))
    )
    result = cli("inspect", source)
    assert result.returncode == 2
    assert [words for words in MISTAKES.values() if words not in result.stderr] == []


def test_a_user_may_define_macros_of_one_letter():
    source = "".join(f'#include "{header}"\n' for header in HEADERS if header.startswith("stile/device/"))
    source += 'extern "C" __global__ void sizes(int* out) { *out = M * N * K; }'
    letters = string.ascii_uppercase.replace("T", "")  # NVRTC's own header uses it
    assert "125" in stile.compile_to_ptx(source, options=[f"-D{letter}=5" for letter in letters])


@pytest.fixture
def nvcc(tmp_path):
    if not shutil.which("nvcc"):
        pytest.skip("nvcc is not installed")

    def compile_with(*headers):
        source = tmp_path / "headers.cu"
        source.write_text("".join(f'#include "{header}"\n' for header in headers))
        flags = ["-std=c++20", "-gencode", "arch=compute_90a,code=sm_90a", "-Werror=all-warnings", f"-I{ROOT}/include"]
        result = subprocess.run(["nvcc", *flags, "-c", source], cwd=tmp_path, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr

    return compile_with


def test_nvcc_compiles_every_header_and_the_hopper_kernel(nvcc):
    nvcc(*HEADERS, ROOT / "examples/ladder/kernel_template.cu")


@pytest.mark.skipif(not os.environ.get("STILE_TEST_FULL"), reason="set STILE_TEST_FULL=1")
def test_nvcc_compiles_each_header_alone(nvcc):
    for header in HEADERS:
        nvcc(header)


def count_instructions(cubin):
    """Of the one kernel in an ELF file. Each takes 16 bytes, and no-ops pad the end."""
    (table,), (entry_bytes, sections) = struct.unpack_from("<Q", cubin, 0x28), struct.unpack_from("<HH", cubin, 0x3A)
    headers = [struct.unpack_from("<IIQQQQ", cubin, table + index * entry_bytes) for index in range(sections)]
    executable, no_op = 4, 0x918
    ((start, size),) = [(start, size) for _, _, flags, _, start, size in headers if flags & executable]
    opcodes = np.frombuffer(cubin, "<u2", size // 2, start)[::8] & 0xFFF
    return np.flatnonzero(opcodes != no_op)[-1] + 1


def test_layouts_cost_no_more_than_indices_written_by_hand():
    m, n, k = 130, 136, 200
    a, b = whole("bf16", m, k), whole("bf16", n, k)
    counts = []
    for path in (ROOT / "examples/ladder/atoms.cu", HERE / "gemm_by_hand.cu"):
        module, c = stile.Module.from_file(stile.Device.sim(), path), np.zeros((m, n), a.dtype)
        module.kernel("product").launch(a, b, c, m, n, k, grid=(2, 2), block=128, shared_bytes=96 * 1024)
        np.testing.assert_array_equal(c, (a.astype(np.float32) @ b.astype(np.float32).T).astype(c.dtype))
        assembly = stile.assemble(module.ptx)
        assert assembly.kernels[0].stack_bytes == 0
        counts.append(count_instructions(assembly.cubin))
    assert 128 < counts[0] <= 1.03 * counts[1]
