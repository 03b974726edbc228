// A kernel on Hopper's building blocks: out = x @ x.T, for x of [64, 32].
#include <stile/device/copy_global.hpp>
#include <stile/device/ring.hpp>
#include <stile/device/tma.hpp>
#include <stile/device/wgmma.hpp>

using namespace stile;

constexpr SwizzledLayout stored = swizzled_tile(64, 32, sizeof(f16));
constexpr ThreadValueLayout accumulator = warpgroup_accumulator(64, 64);
using Stage = SharedTensor<f16, stored>;

extern "C" __global__ void gram(const __grid_constant__ TensorMap x, float* out) {
  SharedArena arena;
  const auto stages = arena.take<Stage>(2);
  Ring<2> ring(arena);
  if (threadIdx.x == 0) ring.init(4);
  publish_barriers<1>();
  if (threadIdx.x == 0) copy(TmaTensor{&x, 0, 0}, stages[ring.stage()], ring.acquire(Stage::bytes));

  RegisterTile<float, accumulator> sums{};
  ring.wait();
  wgmma_fence(sums);
  wgmma(sums, stages[ring.stage()], stages[ring.stage()]);
  wgmma_commit();
  wgmma_wait<0>(sums);
  ring.release(ring.stage());
  ring.advance();
  copy(sums, GlobalTensor<float, 2, contiguous(Major::row, 2)>{out, {64, 64}, {64, 1}});
}
