// Applies a call's score change and its band to a tile of the forward pass.
#pragma once

#include "stile/device/register_tile.hpp"
#include "stile/kernels/attention/scores.hpp"

namespace stile {

// Applies a change to a tile whose columns are the keys from `first_key` on. If it is `Dense`, they all exist, and lie
// below dense_keys. Telling the compiler so leaves a tensor's element one load, at a constant offset from its row.
template <class Change, bool Dense, ThreadValueLayout P, class PlaceOf>
STILE_DEVICE void change_scores(RegisterTile<float, P>& tile, ScoreArguments arguments, float scale,
                                const Sequence& sequence, PlaceOf place_of, int first_key) {
  if constexpr (Dense) {
#pragma unroll
    for (ScoreTensor& tensor : arguments.tensors) tensor.column_stride = 1, tensor.last_column = 0x7FFFFFFF;
  }
  const int own_key = first_key + tile.column(0);
#pragma unroll
  for (int value = 0; value < tile.values; ++value) {
    const auto [head, query] = place_of(tile.row(value));
    const int key = own_key + static_cast<int>(eval<columns_of(P).mode(1)>(value));
    ScorePlace at = score_place(sequence, head, query, key);
    if (Dense) at.key = key;
    tile.set(value, Change::apply(tile[value] * scale, at, arguments));
  }
}

// Turns a tile of products q . k, whose columns are the keys from `first_key` on, into what the softmax takes. Row r
// is place_of(r), and all rows lie within `queries`. Only blocks that cross an edge of the band pay for its mask.
template <class Change, ThreadValueLayout P, class PlaceOf>
STILE_DEVICE void prepare_scores(RegisterTile<float, P>& tile, const AttentionArguments& arguments, float scale,
                                 const Sequence& sequence, Span queries, PlaceOf place_of, int first_key) {
  if constexpr (!Change::empty) {
    if (first_key >= 0 && first_key + tile.columns <= min(sequence.keys, arguments.scores.dense_keys)) {
      change_scores<Change, true>(tile, arguments.scores, scale, sequence, place_of, first_key);
    } else {
      change_scores<Change, false>(tile, arguments.scores, scale, sequence, place_of, first_key);
    }
  }
  const Band band(arguments.shape, sequence);
  // Counted from this thread's first key, its others are constants.
  const auto hide_unless = [&](auto is_seen) {
    const int own_key = first_key + tile.column(0);
#pragma unroll
    for (int value = 0; value < tile.values; ++value) {
      const Span seen = band.keys_of(place_of(tile.row(value)).query);
      const int key = eval<columns_of(P).mode(1)>(value);
      if (!is_seen(key, Span{seen.begin - own_key, seen.end - own_key})) tile.set(value, hidden);
    }
  };
  const Span common = band.keys_of_all(queries);
  if (first_key < common.begin) hide_unless([](int key, Span seen) { return key >= seen.begin; });
  if (first_key + tile.columns > common.end) hide_unless([](int key, Span seen) { return key < seen.end; });
}

}  // namespace stile
