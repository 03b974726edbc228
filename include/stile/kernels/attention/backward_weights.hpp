// Works out the softmax's weights again, from the products k . q and each query's log-sum-exp, and then the
// gradient of its scores. Keys run down the rows.
#pragma once

#include "stile/device/copy_shared.hpp"
#include "stile/device/oblivious.hpp"
#include "stile/device/ptx/pairs.hpp"
#include "stile/kernels/attention/backward_rounding.hpp"
#include "stile/kernels/attention/backward_work.hpp"

namespace stile::attention_backward_parts {

// Where a consumer's tile of scores lies.
struct ScoreCorner {
  const Work& work;
  int head, key, query;
  bool masked;
};

// Hides the scores outside the band, and those of keys before the sequence.
template <ThreadValueLayout P>
STILE_DEVICE void apply_band(RegisterTile<float, P>& scores, const Band& band, int first_key, int first_query) {
  // Counted from this thread's first query, its others are constants.
  const int own_query = first_query + scores.column(0);
#pragma unroll
  for (int value = 0; value < scores.values; ++value) {
    const int key = first_key + scores.row(value), query = eval<columns_of(P).mode(1)>(value);
    const Span seen = key < 0 ? Span{0, 0} : band.queries_of(key);
    if (query < seen.begin - own_query || query >= seen.end - own_query) scores.set(value, hidden);
  }
}

// Whether any of a tile's queries has a huge log-sum-exp, by whole warps.
template <class SharedRow>
STILE_DEVICE bool any_huge(const SharedRow& lse) {
  bool huge = false;
#pragma unroll
  for (int first = 0; first < SharedRow::columns; first += 32) {
    huge |= PlainLse::is_huge(lse.get(0, (first + threadIdx.x % 32) % SharedRow::columns));
  }
  return any_lane_needs(huge);
}

// With no change to the scores, a weight takes one FMA and one exp2, unless some `lse`, a PlainLse, is `huge`.
template <class Tile, class Row>
STILE_DEVICE Tile plain_weights(Tile products, Row lse, bool huge, const ScoreCorner& at,
                                const AttentionBackwardArguments& arguments) {
  if (at.masked) apply_band(products, Band(arguments.shape, at.work.sequence), at.key, at.query);
  const float scale = arguments.scores.scale, factor = scale * scores::log2e;
  if (huge) {
    // A huge one is taken from the products themselves, in place, which needs no more registers.
    const float inverse = ptx::reciprocal(factor);
    const auto lowered = [=](float product, float of_query) {
      return ptx::select(PlainLse::is_huge(of_query),
                         exponent_of(product * scale, PlainLse::of_huge(of_query)) * inverse, product);
    };
    products = map(lowered, products, lse);
    lse = map([](float of_query) { return PlainLse::is_huge(of_query) ? 0 : of_query; }, lse);
  }
  return map([=](float product, float of_query) { return ptx::exp2(fmaf(product, factor, -of_query)); }, products, lse);
}

// Also stores each weight times the change's slope in `factors`. It goes strip by strip, to need few registers.
template <class Change, ThreadValueLayout P, class SharedRow, class T, SwizzledLayout L>
STILE_DEVICE auto changed_weights(RegisterTile<float, P> tile, const SharedRow& all_lse,
                                  const SharedTensor<T, L>& factors, const ScoreCorner& at,
                                  const AttentionBackwardArguments& arguments) {
  constexpr int strip = 16;
  const Sequence& sequence = at.work.sequence;
#pragma unroll
  for (int j = 0; j < P.columns / strip; ++j) {
    const int query = at.query + j * strip;
    auto scores = local_tile<P.rows, strip>(tile, 0, j), slopes = scores;
#pragma unroll
    for (int value = 0; value < scores.values; ++value) {
      const ScorePlace place = score_place(sequence, at.head, query + scores.column(value), at.key + scores.row(value));
      const float score = scores[value] * arguments.scores.scale;
      slopes.set(value, Change::slope(score, place, arguments.scores));
      scores.set(value, Change::apply(score, place, arguments.scores));
    }
    if (at.masked) apply_band(scores, Band(arguments.shape, sequence), at.key, query);
    RegisterTile<float, per_column(corner(P, P.rows, strip))> lse;
    copy(local_tile<1, strip>(all_lse, 0, j), lse);
    const auto weights =
        map([](float score, float of_query) { return ptx::exp2(exponent_of(score, of_query)); }, scores, lse);
    set_tile(tile, 0, j, weights);
    // The slope at a hidden score may be anything.
    copy(convert<T>(map([](float weight, float slope) { return weight == 0 ? 0 : weight * slope; }, weights, slopes)),
         local_tile<P.rows, strip>(factors, 0, j));
  }
  return tile;
}

// weights * (grad_weights - means), rounded.
template <AttentionBackwardConfig config, class T, ThreadValueLayout P, class Tile, class Row>
STILE_DEVICE RegisterTile<T, P> softmax_gradient(const RegisterTile<T, P>& weights, const Tile& grad_weights,
                                                 const Row& means) {
  const auto centred = map([](float grad_weight, float mean) { return grad_weight - mean; }, grad_weights, means);
  // The narrowest heads are bound by this arithmetic. In float16, `centred` might overflow where the product does not.
  if constexpr (config.tiling.dim == 64 && is_same<T, bf16>) {
    auto result = gather<P>(convert<T>(centred));
#pragma unroll
    for (int i = 0; i < result.word_count; ++i)
      result.words[i] = ptx::multiply_pairs<T>(result.words[i], weights.words[i]);
    return result;
  } else {
    return gather<P>(convert<T>(map([](float x, T weight) { return x * to_float(weight); }, centred, weights)));
  }
}

}  // namespace stile::attention_backward_parts
