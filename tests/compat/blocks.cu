// A kernel on the layout algebra and the building blocks: out = a @ b.T, less each row's maximum.
#include <stile/device/copy_global.hpp>
#include <stile/device/copy_shared.hpp>
#include <stile/device/mma.hpp>
#include <stile/layout/algebra.hpp>

using namespace stile;

constexpr int side = 16;
constexpr MmaLayouts mma = warp_mma<f16>(column_major(1, 1), side, side, side);
constexpr ThreadValueLayout loaders = coalesced(32, 8, side, side);
constexpr SwizzledLayout stored = swizzled_tile(side, side, sizeof(f16));
static_assert(zipped_divide("(8,8):(8,1)"_layout, by_mode(4, 2)) == "((4,2),(2,4)):((8,1),(32,2))"_layout);

template <class T, int Vector>
using Rows = GlobalTensor<T, 2, contiguous(Major::row, Vector)>;

extern "C" __global__ void below_maximum(const f16* a, const f16* b, float* out, int rows) {
  SharedArena arena;
  const auto tiles = arena.take<SharedTensor<f16, stored>>(2);
  copy_async<loaders>(Rows<const f16, 8>{a, {rows, side}, {side, 1}}, tiles[0]);
  copy_async<loaders>(Rows<const f16, 8>{b, {side, side}, {side, 1}}, tiles[1]);
  ptx::cp_async_commit();
  ptx::cp_async_wait<0>();
  __syncthreads();

  RegisterTile<f16, mma.a> left;
  RegisterTile<f16, mma.b> right;
  RegisterTile<float, mma.c> sums{};
  copy(tiles[0], left);
  copy(tiles[1], right);
  gemm(sums, left, right);
  const auto most = reduce_rows([](float x, float y) { return fmaxf(x, y); }, sums);
  copy(map([](float x, float y) { return x - y; }, sums, most), Rows<float, 2>{out, {rows, side}, {side, 1}});
}
