// The two light kernels on either side of the backward pass's main one. Each has a block for each entry of QuerySums.
#pragma once

#include "stile/device/copy_shared.hpp"
#include "stile/kernels/attention/backward_rounding.hpp"
#include "stile/kernels/attention/backward_tokens.hpp"
#include "stile/kernels/attention/backward_work.hpp"

namespace stile {
namespace attention_backward_parts {

// This block's tile of queries. In an empty slot, all of it lies before the sequence.
template <QueryTiling tiling>
STILE_DEVICE Tokens query_tile(const AttentionShape& shape) {
  const SlotPlace place = tile_in_slot(shape, blockIdx.x / shape.heads, tiling.tile_q);
  const Sequence sequence = sequence_at(shape, place.sequence);
  return {sequence.index, static_cast<int>(blockIdx.x % shape.heads), sequence.q_first,
          first_query<tiling>(sequence, place.tile), sequence.queries};
}

}  // namespace attention_backward_parts

// Clears the sums and counters, and works out each query's statistics. The first is its log-sum-exp. The second is the
// mean of its grad_weights under its weights, which is grad_out . out, less any gradient of its log-sum-exp.
template <QueryTiling tiling>
STILE_DEVICE void prepare_attention_backward(const BackwardPassArguments& arguments) {
  using namespace attention_backward_parts;
  using T = Element<tiling.dtype>;
  constexpr int threads = BackwardPassArguments::prepare_threads, tile_q = tiling.tile_q;
  constexpr ThreadValueLayout lines = dot_lines(threads, tile_q, tiling.dim);
  const QuerySums& sums = arguments.sums;
  const int head_dim = arguments.shape.head_dim;

  ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();
  for (u64 i = u64{blockIdx.x} * threads + threadIdx.x; i < arguments.counter_count; i += u64{gridDim.x} * threads) {
    arguments.counters[i] = 0;
  }
  if (sums.statistics == nullptr) return;  // there are no queries
  const Tokens tile = query_tile<tiling>(arguments.shape);
  if (tile.first <= -tiling.tile_q) return;

  RegisterTile<T, lines> out, grad_out;
  RegisterTile<float, per_row(lines)> lse, grad_lse{};
  gather_rows(tile.rows_in<const T, 8>(arguments.out, head_dim), out);
  gather_rows(tile.rows_in<const T, 8>(arguments.grad_out, head_dim), grad_out);
  gather_rows(tile.rows_in<const float, 1>(arguments.lse, 1), lse);
  if (arguments.grad_lse.data != nullptr) {
    gather_rows(tile.rows_in<const float, 1>(arguments.grad_lse, 1), grad_lse);
  }
  constexpr Promise whole{Promise::any, Promise::one, 4, true};
  fill<coalesced(threads, 4, tile_q, tiling.dim)>(
      GlobalTensor<float, 2, whole>{grad_q_sums<tiling>(sums, blockIdx.x).data, {}, {tiling.dim}}, 0);

  const auto dots = row_dots(out, grad_out);
  if (out.column(0) != 0) return;
  float* statistics = statistics_of<tiling>(sums, blockIdx.x);
#pragma unroll
  for (int value = 0; value < lse.values; ++value) {
    // A query that sees no key, or does not exist, gets weights of 0.
    const int row = lse.row(value);
    const bool sees = tile.first + row >= 0 && lse[value] != hidden;
    const float stored = arguments.plain_scores ? PlainLse::from(lse[value]) : lse[value];
    statistics[row] = sees ? stored : -hidden;
    statistics[tile_q + row] = sees ? dots[value] - grad_lse[value] : 0;
  }
}

// Scales the finished sums and rounds them to grad_q. It needs a tile of queries' worth of dynamic shared memory.
template <QueryTiling tiling>
STILE_DEVICE void finish_attention_backward(const BackwardPassArguments& arguments) {
  using namespace attention_backward_parts;
  using T = Element<tiling.dtype>;
  const auto staged = SharedArena().take<SharedTensor<T, tiling.q_tile()>>();

  ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();
  const Tokens tile = query_tile<tiling>(arguments.shape);
  if (tile.first <= -tiling.tile_q) return;

  GradQPiece<tiling> pieces[tiling.pieces()];
#pragma unroll
  for (int i = 0; i < tiling.pieces(); ++i) pieces[i] = grad_q_sums<tiling>(arguments.sums, blockIdx.x)[i].get();
#pragma unroll
  for (int i = 0; i < tiling.pieces(); ++i) {
    copy(convert<T>(map([&](float sum) { return sum * arguments.scale; }, pieces[i])),
         local_tile<tiling.piece_dim, tiling.tile_q>(transposed(staged), i, 0));
  }
  __syncthreads();
  RegisterTile<T, coalesced(BackwardPassArguments::finish_threads, 8, tiling.tile_q, tiling.dim)> lines;
  copy(staged, lines);
  scatter_rows(lines, tile.rows_in<T, tiling.out_vector>(arguments.grad_q, arguments.shape.head_dim));
}

}  // namespace stile
