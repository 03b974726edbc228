// How finished rows reach out and lse.
#pragma once

#include "stile/device/copy_rows.hpp"
#include "stile/device/quads.hpp"
#include "stile/kernels/attention/scores.hpp"

namespace stile {

// Rows that can be moved `vector` elements at a time. With 1, they may have any stride.
STILE_HD constexpr Promise row_promise(int vector) { return vector == 1 ? Promise{} : contiguous(Major::row, vector); }

// A token's row, or no row unless `exists`.
template <class T, int Vector>
STILE_DEVICE GlobalTensor<T, 2, row_promise(Vector)> token_row(const StridedMatrix& matrix, int sequence, int head,
                                                               int token, int columns, bool exists) {
  return {row_of<T>(matrix, sequence, head, token), {exists ? 1 : 0, columns}, {0, matrix.column_stride}};
}

// A query's row of q, out or lse, or no row if the sequence has no such query.
template <class T, int Vector>
STILE_DEVICE auto query_row(const StridedMatrix& matrix, const Sequence& sequence, QueryPlace place, int columns) {
  return token_row<T, Vector>(matrix, sequence.index, place.head, sequence.q_first + place.query, columns,
                              place.query >= 0 && place.query < sequence.queries);
}

// What divides a row's weighted values by its total weight. A row that saw nothing gives zeros.
STILE_DEVICE float normalizer(float total) { return ptx::select(total == 0, 0, ptx::reciprocal(total)); }

// By one thread for each row.
STILE_DEVICE void store_lse(const AttentionArguments& arguments, const Sequence& sequence, QueryPlace place,
                            float scaled_reference, float total) {
  const auto row = query_row<float, 1>(arguments.lse, sequence, place, 1);
  if (arguments.lse.data != nullptr && row.contains(0, 0)) row(0, 0) = scaled_reference + __logf(total);
}

// Normalises and stores a tile of weighted values, by whole warps. Row r is place_of(r).
template <class T, int Vector, class Sums, class Softmax, class PlaceOf>
STILE_DEVICE void store_output(const Sums& sums, const Softmax& softmax, float scale, float value_scale,
                               const AttentionArguments& arguments, const Sequence& sequence, PlaceOf place_of) {
  const auto [references, totals, units] = softmax.template summary<T>();
  const auto factors =
      map([=](float total, float unit) { return value_scale * unit * normalizer(total); }, totals, units);
  const auto result = convert<T>(map([](float sum, float factor) { return sum * factor; }, sums, factors));
  scatter_rows(widen_runs(result), [&](int row) {
    return query_row<T, Vector>(arguments.out, sequence, place_of(row), arguments.shape.head_dim);
  });
  if (arguments.lse.data != nullptr && sums.column(0) == 0) {
#pragma unroll
    for (int row = 0; row < totals.values; ++row) {
      store_lse(arguments, sequence, place_of(totals.row(row)), references[row] * scale, totals[row]);
    }
  }
  __syncwarp();
}

}  // namespace stile
