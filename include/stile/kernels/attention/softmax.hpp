// The softmax of rows whose scores arrive a block at a time.
//
// A score's weight is exp(scale * (score - reference)). Any reference gives the same result as long as nothing
// overflows, so a row keeps its own until a score is well above it. Most blocks then need no exact maximum, no
// shuffles and no rescaling of the sums. A row's bits depend on that row alone.
#pragma once

#include "stile/device/oblivious.hpp"
#include "stile/device/register_tile.hpp"
#include "stile/kernels/attention/scores.hpp"

namespace stile {

template <ThreadValueLayout P>
class OnlineSoftmax {
 public:
  using Scores = RegisterTile<float, P>;
  using Rows = RegisterTile<float, per_row(P)>;

  // Of each row, once all its scores are in. The total is such that the reference's own weight is 1, and the unit
  // brings the row's weighted values to the same measure.
  struct Summary {
    Rows references, totals, units;
  };

  // `scale` is positive.
  STILE_DEVICE explicit OnlineSoftmax(float scale)
      : rate_(scale * scores::log2e), slack_(headroom * ptx::reciprocal(rate_)) {
    restart();
  }

  STILE_DEVICE void restart() {
    const float lowest = -largest_float * fminf(ptx::reciprocal(coarse_rate()), 1);
    fill(reference_, lowest);
    fill(limit_, lowest);
    fill(excess_, 0);
    fill(offset_, 0);
    fill(sum_, 0);
  }

  // Turns scores into weights, by whole warps. Before they are used, rescale() must see what earlier ones went into.
  STILE_DEVICE void weigh(Scores& scores) {
    moved_ = any_above_limit(scores);
    if (moved_) move_reference(scores);
    const auto weight = [&](float score, float own_rate, float offset) {
      return ptx::exp2(fmaf(score, oblivious ? own_rate : rate_, offset));
    };
    scores = map(weight, scores, own_rate_, offset_);
    sum_ = fold_own(add, sum_, scores);
  }

  template <class Sums>
  STILE_DEVICE void rescale(Sums& sums) const {
    if (moved_) sums = map(multiply, sums, factor_);
  }

  // The reference's weight counts as it was rounded to T, so that a key that wins outright gives exactly its value.
  template <class T>
  STILE_DEVICE Summary summary() const {
    const Rows own = map(ptx::exp2, excesses());
    const Rows rounded = map([](float x) { return to_float(from_float<T>(x)); }, own);
    const Rows units = map(ptx::reciprocal, rounded), rest = map(subtract, across_quad(add, sum_), own);
    return {reference_, map(multiply, map(add, rest, rounded), units), units};
  }

 private:
  static constexpr float headroom = 8;  // weights stay below 2^9, which float16 holds
  static constexpr float largest_float = __builtin_bit_cast(float, 0x7F7FFFFFU);
  // Past this exponent, the rounding of reference * rate could overflow the weights, so the reference is subtracted
  // from the scores first. Private mode would pay for that at every block, and rounds the row's rate to a power of two
  // instead, which makes the product exact. Scores so large are only known to within a factor of 2 in their weights.
  static constexpr float largest_offset = 1 << 24;

  STILE_DEVICE float coarse_rate() const { return __uint_as_float(__float_as_uint(rate_) & 0x7F800000U); }

  static STILE_DEVICE float subtract(float x, float y) { return x - y; }
  static STILE_DEVICE float add(float x, float y) { return x + y; }
  static STILE_DEVICE float multiply(float x, float y) { return x * y; }
  static STILE_DEVICE float larger(float x, float y) { return fmaxf(x, y); }

  // Folds this thread's own part of each row.
  template <class Function>
  static STILE_DEVICE Rows fold_own(Function function, Rows rows, const Scores& scores) {
#pragma unroll
    for (int value = 0; value < scores.values; ++value) {
      const int slot = detail::value_in<per_row(P), P>(value, 0, 0);
      rows.set(slot, function(rows[slot], scores[value]));
    }
    return rows;
  }

  template <class Function>
  static STILE_DEVICE Rows across_quad(Function function, Rows rows) {
    static_assert(detail::lanes_along_row(P) == 3, "scores come from the tensor cores, where a quad holds a row");
#pragma unroll
    for (int lane = 1; lane <= 2; ++lane) {
      rows = map([=](float own) { return function(own, __shfl_xor_sync(~0U, own, lane)); }, rows);
    }
    return rows;
  }

  // As integers, positive floats keep their order and lie above all negative ones. That gives max(scores, 0), and
  // Hopper takes the maximum of three integers in one instruction.
  STILE_DEVICE bool any_above_limit(const Scores& scores) const {
    const auto larger_bits = [](float x, float y) { return __int_as_float(max(__float_as_int(x), __float_as_int(y))); };
    const Rows bound = fold_own(larger_bits, Rows{}, scores);
    bool above = false;
#pragma unroll
    for (int row = 0; row < Rows::values; ++row) above |= !(bound[row] <= limit_[row]);
    return any_lane_needs(above);
  }

  // What the rounding of its offset adds to every exponent of a row.
  STILE_DEVICE Rows excesses() const {
    if constexpr (oblivious) return excess_;
    const auto excess = [&](float reference, float offset) { return fmaf(offset == 0 ? 0 : reference, rate_, offset); };
    return map(excess, reference_, offset_);
  }

  STILE_DEVICE void move_reference(Scores& scores) {
    const Rows largest = across_quad(larger, fold_own(larger, reference_, scores));
    const Rows old_excesses = excesses();
    Rows taken{};  // from the scores themselves
    bool any_taken = false;
#pragma unroll
    for (int row = 0; row < Rows::values; ++row) {
      const float old = reference_[row], reference = largest[row] > limit_[row] ? largest[row] : old;
      const bool huge = fabsf(reference * rate_) > largest_offset, subtracts = huge && !oblivious;
      const float rate = huge && oblivious ? coarse_rate() : rate_, left = subtracts ? 0 : reference;
      const float offset = -left * rate, excess = fmaf(left, rate, offset);
      factor_.set(row, ptx::exp2(fmaf(old - reference, rate_, excess - old_excesses[row])));
      reference_.set(row, reference);
      limit_.set(row, subtracts ? hidden : __fadd_rd(reference, slack_));
      own_rate_.set(row, rate);
      offset_.set(row, offset);
      excess_.set(row, excess);
      taken.set(row, subtracts ? reference : 0);
      any_taken |= subtracts;
    }
    sum_ = map(multiply, sum_, factor_);
    if (!oblivious && any_lane_needs(any_taken)) scores = map(subtract, scores, taken);
  }

  float rate_, slack_;
  Rows reference_;
  Rows limit_;   // a score above it moves the reference
  Rows offset_;  // -reference * rate
  Rows sum_;     // of this thread's own weights
  // Only private mode reads these. Elsewhere one rate, in a uniform register, is 3% faster with narrow heads.
  Rows own_rate_{}, excess_;
  Rows factor_{};
  bool moved_ = false;
};

// What the softmax is to multiply its scores by. prepare_scores() has already scaled those that it changed.
template <class Change>
STILE_DEVICE float softmax_scale(float scale) {
  return Change::empty ? scale : 1;
}

}  // namespace stile
