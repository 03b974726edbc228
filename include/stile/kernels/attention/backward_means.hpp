// A kernel that goes before the backward pass when there are few queries in all.
//
// The pass takes grad_out . out for the mean of a query's grad_weights, but `out` has been rounded. Where one key
// dominates, that rounding can outweigh the gradient. This finds the difference from the weights themselves.
#pragma once

#include "stile/kernels/attention/backward_passes.hpp"
#include "stile/kernels/attention/backward_weights.hpp"

namespace stile {

// A block for each head of each slot of one query.
template <class T, int TileDim, class Change = scores::Chain<>>
STILE_DEVICE void correct_attention_means(const MeanCorrectionArguments& arguments) {
  using namespace attention_backward_parts;
  constexpr int quads = MeanCorrectionArguments::threads / 4;
  constexpr ThreadValueLayout lines = dot_lines(MeanCorrectionArguments::threads, quads, TileDim);
  __shared__ float quad_sums[quads];

  ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();
  const AttentionShape& shape = arguments.shape;
  const SlotPlace slot = tile_in_slot(shape, blockIdx.x / shape.heads, 1);
  const Sequence sequence = sequence_at(shape, slot.sequence);
  if (slot.tile >= sequence.queries) return;
  const QueryPlace place{static_cast<int>(blockIdx.x % shape.heads), slot.tile};
  const Span keys = Band(shape, sequence).keys_of(place.query);

  // Every quad holds the query, and one key at a time.
  const auto of_query = [&](const StridedMatrix& matrix) {
    RegisterTile<T, lines> tile;
    gather_rows([&](int) { return query_row<const T, 8>(matrix, sequence, place, shape.head_dim); }, tile);
    return tile;
  };
  const auto of_key = [&](const StridedMatrix& matrix, int key) {
    RegisterTile<T, lines> tile;
    const auto row = token_row<const T, 8>(matrix, sequence.index, place.head / shape.group(), sequence.k_first + key,
                                           shape.head_dim, key < keys.end);
    gather_rows([&](int) { return row; }, tile);
    return tile;
  };
  const auto number_in = [&](const StridedMatrix& matrix) -> float& {
    return query_row<float, 1>(matrix, sequence, place, 1)(0, 0);
  };

  const auto q = of_query(arguments.q), grad_out = of_query(arguments.grad_out);
  const float lse = number_in(arguments.lse), rough_mean = row_dots(of_query(arguments.out), grad_out)[0];
  const int quad = q.row(0);
  float sum = 0;
#pragma unroll 1
  for (int first = keys.begin; first < keys.end; first += quads) {
    const int key = first + quad;
    const auto k = of_key(arguments.k, key), v = of_key(arguments.v, key);
    const float score = Change::apply(__fmul_rn(row_dots(k, q)[0], arguments.scores.scale),
                                      score_place(sequence, place.head, place.query, key), arguments.scores);
    const float term = ptx::exp2(exponent_of(score, lse)) * (row_dots(v, grad_out)[0] - rough_mean);
    sum += ptx::select(key < keys.end, term, 0);
  }

  if (q.column(0) == 0) quad_sums[quad] = sum;
  __syncthreads();
  if (threadIdx.x != 0) return;
  for (int other = 1; other < quads; ++other) sum += quad_sums[other];
  number_in(arguments.corrected) = (arguments.grad_lse.data != nullptr ? number_in(arguments.grad_lse) : 0) - sum;
}

}  // namespace stile
