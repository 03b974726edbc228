// What the two kernels of the portable backward pass do alike: hold a tile of tokens, and stream past it those that it
// meets.
#pragma once

#include "stile/kernels/attention/backward_rounding.hpp"
#include "stile/kernels/attention/backward_tokens.hpp"
#include "stile/kernels/attention/pages.hpp"
#include "stile/kernels/attention/portable_backward_config.hpp"
#include "stile/kernels/attention/warp_product.hpp"

namespace stile::attention_backward_parts {

// Rows of q and grad_out, or of k and v.
template <PortableBackwardConfig config, int Rows>
struct TilePair {
  using T = Element<config.dtype>;
  using Tile = SharedTensor<T, swizzled_tile(Rows, config.dim, 2)>;

  Tile for_scores, for_values;

  STILE_DEVICE void load(const StridedMatrix& first, const StridedMatrix& second, const Tokens& tokens,
                         int head_dim) const {
    constexpr ThreadValueLayout lines = line_copy(config.threads, 8, Rows, config.dim);
    gather_rows_async<lines>(tokens.rows_in<const T, 8>(first, head_dim), for_scores);
    gather_rows_async<lines>(tokens.rows_in<const T, 8>(second, head_dim), for_values);
  }
};

// The held tokens run down the rows, and the streamed ones along the columns.
template <PortableBackwardConfig config, class Change>
class Sweep {
  using T = Element<config.dtype>;
  static constexpr int rows = config.held_rows, columns = config.streamed_rows;
  using Held = TilePair<config, rows>;
  using Streamed = TilePair<config, columns>;

  static STILE_HD constexpr MmaLayouts layouts(int width) {
    return warp_mma<T>(row_major(config.warps, 1), rows, width, 16);
  }

 public:
  static constexpr ThreadValueLayout places = layouts(columns).c;
  using Scores = RegisterTile<float, places>;
  template <int Width>
  using Gradient = RegisterTile<float, layouts(Width).c>;

  struct Step {
    Tokens tokens;
    Streamed tiles;
    Scores products, grad_weights;
  };

  struct Weights {
    Scores values, slopes;  // the second of the score change
  };

  STILE_DEVICE explicit Sweep(const PortableBackwardArguments& arguments) : arguments_(arguments) {}

  STILE_DEVICE void hold(const StridedMatrix& first, const StridedMatrix& second, const Tokens& tokens) const {
    held_.load(first, second, tokens, arguments_.shape.head_dim);
  }

  // Calls use(step) for each of `count` blocks, whose tokens are tokens_at(index). The next loads meanwhile.
  template <class TokensAt, class Use>
  STILE_DEVICE void stream(const StridedMatrix& first, const StridedMatrix& second, int count, TokensAt tokens_at,
                           Use use) const {
#pragma unroll 1
    for (int index = -1; index < count; ++index) {
      if (index + 1 < count) stage(index + 1).load(first, second, tokens_at(index + 1), arguments_.shape.head_dim);
      ptx::cp_async_commit();
      if (index >= 0) {
        Step step{tokens_at(index), stage(index), {}, {}};
        attention_parts::multiply<layouts(columns)>(step.products, held_.for_scores, step.tiles.for_scores);
        attention_parts::multiply<layouts(columns)>(step.grad_weights, held_.for_values, step.tiles.for_values);
        use(step);
      }
      ptx::cp_async_wait<0>();
      __syncthreads();
    }
  }

  // Row r meets the streamed tokens in met(r). place_of(row, token) is a ScorePlace.
  template <class Lse, class Met, class PlaceOf>
  STILE_DEVICE Weights weigh(const Step& step, const Lse& lse, Met met, PlaceOf place_of) const {
    // A query that sees no key gets weights of 0.
    const Scores tops = gather<places>(map([](float x) { return ptx::select(x == hidden, -hidden, x); }, lse));
    Weights weights{};
#pragma unroll
    for (int value = 0; value < Scores::values; ++value) {
      const int row = Scores::row(value), token = step.tokens.first + Scores::column(value);
      const ScorePlace at = place_of(row, token);
      // Free to fuse with a bias, as it is in the forward pass, whose rounding of the top score must cancel.
      const float score = step.products[value] * arguments_.scores.scale;
      const float weight = ptx::exp2(exponent_of(Change::apply(score, at, arguments_.scores), tops[value]));
      weights.values.set(value, ptx::select(met(row).contains(token), weight, 0));
      weights.slopes.set(value, Change::slope(score, at, arguments_.scores));
    }
    return weights;
  }

  template <class Means>
  static STILE_DEVICE Scores grad_scores(const Step& step, const Weights& weights, const Means& means) {
    // The slope at a hidden score may be anything.
    const auto gradient = [](float weight, float slope, float grad_weight, float mean) {
      return ptx::select(weight == 0, 0, weight * slope * (grad_weight - mean));
    };
    return map(gradient, weights.values, weights.slopes, step.grad_weights, means);
  }

  // sum += a * b, for the part-th columns of b that are as many as the sum's.
  template <class Sum>
  static STILE_DEVICE void add(Sum& sum, Scores a, const typename Streamed::Tile& b, u32 part = 0) {
    constexpr MmaLayouts mma = layouts(Sum::columns);
#pragma unroll
    for (int term = 0; term < (config.precise ? 2 : 1); ++term) {
      const auto rounded = convert<T>(a);
      attention_parts::multiply<mma>(
          sum, [&](int step) { return gather<mma.a>(rounded, 0, 16 * step); },
          local_tile<Sum::columns, columns>(transposed(b), part, 0));
      a = map([](float x, T taken) { return x - to_float(taken); }, a, rounded);
    }
  }

  template <class Sum>
  STILE_DEVICE void store(const Sum& sum, float scale, const StridedMatrix& to, const Tokens& tokens,
                          u32 part = 0) const {
    const auto locate = tokens.rows_in<T, config.out_vector>(to, arguments_.shape.head_dim);
    scatter_rows(widen_runs(convert<T>(map([=](float x) { return x * scale; }, sum))),
                 [&](int row) { return locate(row).from(0, part * Sum::columns); });
  }

 private:
  STILE_DEVICE Streamed stage(u32 index) const {
    return {stages_[index % config.stages * 2], stages_[index % config.stages * 2 + 1]};
  }

  const PortableBackwardArguments& arguments_;
  SharedArena arena_;
  Held held_{arena_.take<typename Held::Tile>(), arena_.take<typename Held::Tile>()};
  SharedArray<typename Streamed::Tile> stages_ = arena_.take<typename Streamed::Tile>(2 * config.stages);
};

}  // namespace stile::attention_backward_parts
