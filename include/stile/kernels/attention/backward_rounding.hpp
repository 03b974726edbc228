// Two steps of the backward pass that must round as another kernel did, so that what should cancel does so exactly.
#pragma once

#include "stile/device/ptx/mma.hpp"
#include "stile/device/register_tile.hpp"
#include "stile/device/threads.hpp"
#include "stile/kernels/attention/scores.hpp"

namespace stile::attention_backward_parts {

// log2 of a weight. The forward pass rounded the top score on its way into `lse`, so the two cancel only if this one is
// rounded too. Whatever remains, no weight exceeds 1. A NaN stays one.
STILE_DEVICE float exponent_of(float score, float lse) {
  const float difference = __fsub_rn(score, lse);
  return difference > 0 ? 0 : difference * scores::log2e;
}

// How row_dots() wants its rows: one to a quad.
STILE_HD constexpr ThreadValueLayout dot_lines(int threads, int rows, int columns) {
  return tiled_copy(row_major(threads / 4, 4), row_major(1, 4), rows, columns);
}

// Summed by the tensor cores, 16 columns at a time, as the main kernel sums grad_out . v. Where one key takes all of a
// query's weight the two then have the same bits, and the gradient of its scores is exactly 0.
template <class T, ThreadValueLayout P>
STILE_DEVICE auto row_dots(const RegisterTile<T, P>& a, const RegisterTile<T, P>& b) {
  RegisterTile<float, per_row(P)> dots;
  // A quad holds 16 columns of a row in two words, so a warp's eight dots lie on the diagonal of one product.
  const int quad = lane_index() / 4;
#pragma unroll
  for (int row = 0; row < dots.values; ++row) {
    u32 sums[4] = {};
#pragma unroll
    for (int word = 2 * row; word < a.word_count; word += 2 * dots.values) {
      const u32 upper_rows[] = {a.words[word], 0, a.words[word + 1], 0};
      ptx::mma_sync<T, T>(sums, upper_rows, b.words + word);
    }
    dots.words[row] = __shfl_sync(~0U, quad % 2 == 0 ? sums[0] : sums[1], 4 * quad + quad / 2);
  }
  return dots;
}

}  // namespace stile::attention_backward_parts
