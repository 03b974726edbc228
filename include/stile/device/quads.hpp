// An accumulator gives each thread pairs of columns, and a quad of threads 8 columns in all. Trading pairs within the
// quad gives each thread 8 neighbouring columns, so a 16-bit result can be stored in whole sectors with no staging.
#pragma once

#include "stile/device/register_tile.hpp"

namespace stile {

STILE_HD constexpr ThreadValueLayout widened(const ThreadValueLayout& tile) {
  const Layout threads = coalesce(tile.layout.mode(0));
  if (threads.leaf(0).extent != 4 || threads.leaf(0).stride != 2 * tile.rows || tile.columns % 32 != 0) {
    refuse("widen_runs: ", tile.layout, " must be an accumulator whose columns are a multiple of 32");
  }
  const Layout quads = composition(threads, Layout(tile.threads() / 4, 4));
  const Layout values =
      make_layout(Layout(8, tile.rows), Layout(tile.columns / 32, 32 * tile.rows), per_row(tile).layout.mode(1));
  return {make_layout(make_layout(Layout(4, 8 * tile.rows), quads), values), tile.rows, tile.columns};
}

namespace detail {

// Word j of lane i becomes word i of lane j.
STILE_DEVICE void transpose_in_quad(u32* words) {
#pragma unroll
  for (int bit = 1; bit <= 2; ++bit) {
    const bool is_upper = (threadIdx.x & bit) != 0;
#pragma unroll
    for (int low = 0; low < 4; ++low) {
      if ((low & bit) != 0) continue;
      const u32 first = words[low], second = words[low + bit];
      const u32 received = __shfl_xor_sync(~0U, is_upper ? first : second, bit);
      words[low] = is_upper ? received : first;
      words[low + bit] = is_upper ? second : received;
    }
  }
}

}  // namespace detail

// By whole warps.
template <class Scalar, ThreadValueLayout Holders>
STILE_DEVICE RegisterTile<Scalar, widened(Holders)> widen_runs(const RegisterTile<Scalar, Holders>& tile) {
  static_assert(sizeof(Scalar) == 2, "a pair must fill a word");
  RegisterTile<Scalar, widened(Holders)> wide;
#pragma unroll
  for (int value = 0; value < wide.values; value += 8) {
    const u32 place = eval<widened(Holders).layout.mode(1)>(value);
#pragma unroll
    for (int pair = 0; pair < 4; ++pair) {
      wide.words[value / 2 + pair] =
          tile.words[eval<left_inverse(Holders.layout.mode(1))>(place + 8 * pair * tile.rows) / 2];
    }
    detail::transpose_in_quad(wide.words + value / 2);
  }
  return wide;
}

}  // namespace stile
