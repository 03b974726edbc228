"""A matrix product on whatever this machine has, and then a race found on the CPU. Run it with `make demo`."""

import subprocess
import time

import ml_dtypes
import numpy as np

import stile

RACY_KERNEL = """\
extern "C" __global__ void reverse(float* data) {
  __shared__ float tile[64];
  tile[threadIdx.x] = data[threadIdx.x];
  data[threadIdx.x] = tile[63 - threadIdx.x];  // needs __syncthreads() first
}
"""


def on_device(device: stile.Device, array: np.ndarray) -> stile.TensorView:
    buffer = stile.Buffer(device, array.nbytes)
    buffer.upload(array)
    return buffer.view(array.dtype, array.shape)


def main() -> None:
    random = np.random.default_rng(0)
    a, b = (random.standard_normal((512, 512)).astype(ml_dtypes.bfloat16) for _ in range(2))
    has_card = stile.Device.cuda_count() > 0

    started = time.perf_counter()
    if has_card:
        card = stile.Device("cuda")
        print("Multiplying two 512 x 512 bfloat16 matrices on the first CUDA card.")
        product = stile.matmul(on_device(card, a), on_device(card, b)).numpy()
    else:
        print("There is no GPU here, so the Hopper kernel (TMA, wgmma, mbarriers) runs on the simulator.")
        print("Multiplying two 512 x 512 bfloat16 matrices.")
        product = stile.matmul(a, b)
    seconds = time.perf_counter() - started
    want = a.astype(np.float64) @ b.astype(np.float64)
    np.testing.assert_allclose(product.astype(np.float64), want, rtol=2**-8, atol=1e-3)
    print(f"It took {seconds:.2f} s with any compilation, and every element agrees with float64.\n")

    print("The same kernel on the simulator, checked for races and async hazards:")
    with stile.check() as report:
        stile.matmul(a, b)
    report.require_clean()
    print("no findings.\n")

    print(f"And a kernel with a bug:\n\n{RACY_KERNEL}")
    kernel = stile.Module.compile(stile.Device("sim"), RACY_KERNEL, name="reverse.cu").kernel("reverse")
    with stile.check() as report:
        kernel.launch(np.arange(64, dtype=np.float32), grid=1, block=64)
    print(report, flush=True)

    if has_card:
        subprocess.run(["stile", "bench", "matmul", "4096", "4096", "4096"], check=True)


if __name__ == "__main__":
    main()
