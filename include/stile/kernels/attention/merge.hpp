// The parts that the pieces of a split tile leave in the workspace, and the kernel that merges them in order.
#pragma once

#include "stile/kernels/attention/output.hpp"
#include "stile/kernels/attention/pieces.hpp"

namespace stile {

// By whole warps. The sums are not normalised.
template <class T, class Sums, class Softmax>
STILE_DEVICE void store_part(const Sums& sums, const Softmax& softmax, float scale, const KeySplit& split,
                             i64 first_row, int rows) {
  constexpr int columns = Sums::columns;
  const auto [references, totals, units] = softmax.template summary<T>();
  copy(map([](float sum, float unit) { return sum * unit; }, sums, units),
       GlobalTensor<float, 2, contiguous(Major::row, 2)>{
           split.sums + first_row * columns, {rows, columns}, {columns, 1}});
#pragma unroll
  for (int slot = 0; slot < totals.values; ++slot) {
    const int row = totals.row(slot);
    if (sums.column(0) == 0 && row < rows) {
      split.weights[first_row + row] = {references[slot], totals[slot], scale};
    }
  }
}

// One row of a tile, with a warp for every few columns. Its lanes spread over the parts too, with four vectors each, so
// that the loads of `AtOnce` parts are in flight together.
template <class T, int TileDim, int AtOnce>
STILE_DEVICE void merge_row(const PortableAttentionArguments& arguments, const Sequence& sequence, QueryPlace place,
                            int kv_head, i64 first_row, int count) {
  constexpr int warp_columns = 16 * warp_threads / AtOnce;
  constexpr ThreadValueLayout holders = coalesced(warp_threads, 4, warp_columns, AtOnce, Major::column);
  using PerPart = RegisterTile<float, per_column(holders)>;
  const auto add = [](float x, float y) { return x + y; };
  const auto multiply = [](float x, float y) { return x * y; };

  const KeySplit& split = arguments.split;
  const int first_column = threadIdx.x / warp_threads * warp_columns;
  const int step = arguments.shape.kv_heads * split.part_rows;
  const GlobalTensor<const float, 2, contiguous(Major::column, 4)> parts{
      split.sums + first_row * TileDim, {TileDim, count}, {1, i64{step} * TileDim}};

  const float scale = split.weights[first_row].scale;
  float reference = hidden, total = 0;
  RegisterTile<float, per_row(holders)> sums{};
#pragma unroll 1
  for (int first = 0; first < count; first += AtOnce) {
    RegisterTile<float, holders> values;
    copy(parts.from(first_column, first), values);
    PerPart references, totals;
#pragma unroll
    for (int value = 0; value < PerPart::values; ++value) {
      const int part = first + PerPart::column(value);
      const KeySplit::Weights weights = split.weights[first_row + i64{min(part, count - 1)} * step];
      references.set(value, part < count ? weights.reference : hidden);
      totals.set(value, weights.total);
    }
    const float old = reference;
    reference = fmaxf(old, reduce_rows([](float x, float y) { return fmaxf(x, y); }, references)[0]);
    const auto factor = [=](float of) {
      return ptx::select(of == hidden, 0, ptx::exp2((of - reference) * scale * scores::log2e));
    };
    const PerPart factors = map(factor, references);
    total = total * factor(old) + reduce_rows(add, map(multiply, totals, factors))[0];
    sums = map([=](float sum, float more) { return sum * factor(old) + more; }, sums,
               reduce_rows(add, map(multiply, values, factors)));
  }

  const float factor = arguments.paging.v_scale.of(kv_head) * normalizer(total);
  const auto line = query_row<T, 1>(arguments.out, sequence, place, arguments.shape.head_dim);
#pragma unroll
  for (int value = 0; value < sums.values; ++value) {
    const int column = first_column + sums.row(value);
    if (PerPart::column(0) == 0 && line.contains(0, column)) line(0, column) = from_float<T>(sums[value] * factor);
  }
  if (threadIdx.x == 0) store_lse(arguments, sequence, place, reference * scale, total);
}

// Blocks of TileDim * AtOnce / 16 threads: one along x for each KV head of each slot, and any number along y to share
// its rows.
template <class T, int TileRows, int TileDim, int AtOnce>
STILE_DEVICE void merge_parts(const PortableAttentionArguments& arguments) {
  const AttentionShape& shape = arguments.shape;
  const int kv_head = blockIdx.x % shape.kv_heads, slot = blockIdx.x / shape.kv_heads;
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  if (slot >= own_slots(shape, arguments.split.slots)) return;
  const auto [first_part, count] = arguments.split.parts[slot];
  const GroupedTile<TileRows> tile(shape, slot);
  if (count == 1) return;
#pragma unroll 1
  for (int row = blockIdx.y; row < tile.rows(); row += gridDim.y) {
    merge_row<T, TileDim, AtOnce>(arguments, tile.sequence, tile.place_of(kv_head, row), kv_head,
                                  part_row(shape, arguments.split, first_part, kv_head, row), count);
  }
}

}  // namespace stile
