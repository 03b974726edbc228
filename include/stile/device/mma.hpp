// Products of register tiles: on tensor cores by mma.sync, for sm_80 and later, or by plain multiply-adds.
#pragma once

#include "stile/device/ptx/mma.hpp"
#include "stile/device/register_tile.hpp"
#include "stile/layout/atoms.hpp"

namespace stile {

// The layouts of an m x n x k product by warps. `warps` maps (position along m, position along n) to a warp.
template <class Scalar>
STILE_HD constexpr MmaLayouts warp_mma(const Layout& warps, int m, int n, int k) {
  return tiled_mma(mma_sync_layouts(32 / sizeof(Scalar), 8 * sizeof(Scalar)), warps, m, n, k);
}

// The same for plain multiply-adds, where each thread takes `patch` x `patch` neighbouring sums at a time.
STILE_HD constexpr MmaLayouts thread_mma(const Layout& threads, int patch, int m, int n, int k) {
  const ThreadValueLayout line = {make_layout(Layout(1, 0), Layout(patch, 1)), patch, 1};
  return tiled_mma({line, line, {make_layout(Layout(1, 0), row_major(patch, patch)), patch, patch}}, threads, m, n, k);
}

// sum += a * transposed(b), for a of M x K and b of N x K in the layouts of one warp_mma() or thread_mma().
template <class Sum, ThreadValueLayout Holders, class ScalarA, ThreadValueLayout HoldersA, class ScalarB,
          ThreadValueLayout HoldersB>
STILE_DEVICE void gemm(RegisterTile<Sum, Holders>& sum, const RegisterTile<ScalarA, HoldersA>& a,
                       const RegisterTile<ScalarB, HoldersB>& b) {
  constexpr Layout sums = Holders.layout.mode(1), of_a = HoldersA.layout.mode(1), of_b = HoldersB.layout.mode(1);
  constexpr int down = sums.mode(1).size(), across = sums.mode(2).size(), steps = of_a.mode(2).size();
  static_assert(HoldersA.rows == Holders.rows && HoldersB.rows == Holders.columns &&
                    HoldersA.columns == HoldersB.columns && of_a.mode(1).size() == down &&
                    of_b.mode(1).size() == across && of_b.mode(2).size() == steps,
                "the three tiles must take their layouts from one warp_mma() or thread_mma()");
  constexpr bool on_tensor_cores = HoldersA.columns / steps > 1;
  constexpr int patch = of_a.mode(0).size();
#pragma unroll
  for (int step = 0; step < steps; ++step) {
#pragma unroll
    for (int atom = 0; atom < down * across; ++atom) {
      const int in_a = atom % down + down * step, in_b = atom / down + across * step;
      if constexpr (on_tensor_cores) {
        ptx::mma_sync<ScalarA, ScalarB>(sum.words + 4 * atom, a.words + 4 * in_a, b.words + 2 * in_b);
      } else {
#pragma unroll
        for (int i = 0; i < patch * patch; ++i) {
          const int value = atom * patch * patch + i;
          sum.set(value,
                  fmaf(to_float(a[in_a * patch + i / patch]), to_float(b[in_b * patch + i % patch]), sum[value]));
        }
      }
    }
  }
}

}  // namespace stile
