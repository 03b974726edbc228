// Attention's backward pass on mma.sync and cp.async, for sm_80 and later. On Hopper it serves few queries.
//
//   weights     = exp(scale * q k^T - lse)            grad_v = weights^T grad_out
//   grad_scores = weights * (grad_out v^T - mean)     grad_k = grad_scores^T q       grad_q = grad_scores k
//
// One kernel holds a tile of queries and streams their keys, and the next holds a tile of keys and streams their
// queries. Both work out the weights, so no sum is shared between blocks, and the bits are the same on every run.
//
// Launch config.threads threads with config.shared_bytes() of dynamic shared memory.
#pragma once

#include "stile/kernels/attention/backward_sweep.hpp"
#include "stile/kernels/attention/slots.hpp"

namespace stile {
namespace attention_backward_parts {

// The mean of each query's grad_weights under its weights is grad_out . out, but `out` has been rounded. Where one key
// dominates, that rounding can outweigh the gradient. This finds the difference from the weights themselves.
template <class Rows>
struct MeanCorrection {
  Rows totals{}, differences{};

  template <class Scores>
  STILE_DEVICE void add(const Scores& weights, const Scores& grad_weights, const Rows& means) {
    const auto sum = [](float x, float y) { return x + y; };
    const auto term = [](float weight, float grad_weight, float mean) { return weight * (grad_weight - mean); };
    totals = map(sum, totals, reduce_rows(sum, weights));
    differences = map(sum, differences, reduce_rows(sum, map(term, weights, grad_weights, means)));
  }

  // Weights that fall short of 1, by more than the rounding of `lse`, mean that the call has only some of the keys.
  STILE_DEVICE Rows apply(const Rows& means, const Rows& lse) const {
    const auto corrected = [](float mean, float top, float total, float difference) {
      const bool whole = fabsf(total - 1) < fminf(0x1p-10F + 0x1p-21F * fabsf(top), 0.5F);
      return ptx::select(whole, fmaf(difference, ptx::reciprocal(total), mean), mean);
    };
    return map(corrected, means, lse, totals, differences);
  }
};

}  // namespace attention_backward_parts

// A block for each head of each slot of config.held_rows queries.
template <PortableBackwardConfig config, class Change = scores::Chain<>>
STILE_DEVICE void portable_query_gradient(const PortableBackwardArguments& arguments) {
  using namespace attention_backward_parts;
  using T = Element<config.dtype>;
  using Work = Sweep<config, Change>;
  using Rows = RegisterTile<float, per_row(Work::places)>;
  constexpr int block_keys = config.streamed_rows;
  const AttentionShape& shape = arguments.shape;

  ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();
  // Backwards, since a sequence's last queries see the most keys under a causal mask.
  const u32 item = gridDim.x - 1 - blockIdx.x;
  const SlotPlace slot = tile_in_slot(shape, item / shape.heads, config.held_rows);
  const Sequence sequence = sequence_at(shape, slot.sequence);
  const Tokens queries{sequence.index, static_cast<int>(item % shape.heads), sequence.q_first,
                       slot.tile * config.held_rows, sequence.queries};
  if (queries.first >= queries.end) return;
  const Work work(arguments);
  work.hold(arguments.q, arguments.grad_out, queries);

  Rows lse{}, grad_lse{}, means{};
#pragma unroll
  for (int value = 0; value < Rows::values; ++value) {
    const int row = Rows::row(value);
    RegisterTile<T, dot_lines(config.threads, config.threads / 4, config.dim)> out, grad_out;
    gather_rows([&](int) { return queries.rows_in<const T, 8>(arguments.out, shape.head_dim)(row); }, out);
    gather_rows([&](int) { return queries.rows_in<const T, 8>(arguments.grad_out, shape.head_dim)(row); }, grad_out);
    means.set(value, row_dots(out, grad_out)[0]);
    lse.set(value, queries.number_in(arguments.lse, row));
    grad_lse.set(value, queries.number_in(arguments.grad_lse, row));
  }

  const Band band(shape, sequence);
  const Span keys = band.keys_of_any({queries.first, min(queries.first + config.held_rows, queries.end)});
  const auto sweep = [&](auto use) {
    const auto keys_at = [&](int block) {
      return Tokens{sequence.index, queries.head / shape.group(), sequence.k_first, keys.begin + block * block_keys,
                    keys.end};
    };
    work.stream(arguments.k, arguments.v, (keys.size() + block_keys - 1) / block_keys, keys_at,
                [&](const typename Work::Step& step) {
                  use(step, work.weigh(
                                step, lse, [&](int row) { return band.keys_of(queries.first + row); },
                                [&](int row, int key) {
                                  return score_place(sequence, queries.head, queries.first + row, key);
                                }));
                });
  };
  if constexpr (config.precise) {
    MeanCorrection<Rows> correction;
    sweep([&](const auto& step, const auto& weights) { correction.add(weights.values, step.grad_weights, means); });
    means = correction.apply(means, lse);
  }
  means = map([](float mean, float of_lse) { return mean - of_lse; }, means, grad_lse);
  if (Work::Scores::column(0) == 0) scatter_rows(means, queries.rows_in<float, 1>(arguments.means, 1));

  typename Work::template Gradient<config.dim> grad_q{};
  sweep([&](const auto& step, const auto& weights) {
    Work::add(grad_q, Work::grad_scores(step, weights, means), step.tiles.for_scores);
  });
  work.store(grad_q, arguments.scores.scale, arguments.grad_q, queries);
}

// Along x, a block for each KV head of each slot of config.held_rows keys; along y, for each config.key_columns().
template <PortableBackwardConfig config, class Change = scores::Chain<>>
STILE_DEVICE void portable_key_gradients(const PortableBackwardArguments& arguments) {
  using namespace attention_backward_parts;
  using Work = Sweep<config, Change>;
  constexpr int block_queries = config.streamed_rows;
  const AttentionShape& shape = arguments.shape;
  const u32 part = config.key_columns() == config.dim ? 0 : blockIdx.y;

  ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();
  const SlotPlace slot = tile_in_slot(arguments.mirrored, blockIdx.x / shape.kv_heads, config.held_rows);
  const Sequence sequence = sequence_at(arguments.mirrored, slot.sequence).mirrored();
  const Tokens keys{sequence.index, static_cast<int>(blockIdx.x % shape.kv_heads), sequence.k_first,
                    slot.tile * config.held_rows, sequence.keys};
  if (keys.first >= keys.end) return;
  const Work work(arguments);
  work.hold(arguments.k, arguments.v, keys);

  const Band band(shape, sequence);
  const Span queries{band.queries_of(keys.first).begin, band.queries_of(keys.first + config.held_rows - 1).end};
  const int blocks = (queries.size() + block_queries - 1) / block_queries;
  const auto queries_at = [&](int index) {
    return Tokens{sequence.index, keys.head * shape.group() + index / blocks, sequence.q_first,
                  queries.begin + index % blocks * block_queries, queries.end};
  };
  typename Work::template Gradient<config.key_columns()> grad_k{}, grad_v{};
  work.stream(
      arguments.q, arguments.grad_out, blocks * shape.group(), queries_at, [&](const typename Work::Step& step) {
        RegisterTile<float, per_column(Work::places)> lse{}, means{};
#pragma unroll
        for (int value = 0; value < lse.values; ++value) {
          lse.set(value, step.tokens.number_in(arguments.lse, lse.column(value)));
          means.set(value, step.tokens.number_in(arguments.means, lse.column(value)));
        }
        const auto weights = work.weigh(
            step, lse, [&](int row) { return band.queries_of(keys.first + row); },
            [&](int row, int query) { return score_place(sequence, step.tokens.head, query, keys.first + row); });
        Work::add(grad_v, weights.values, step.tiles.for_values, part);
        Work::add(grad_k, Work::grad_scores(step, weights, means), step.tiles.for_scores, part);
      });
  work.store(grad_v, 1, arguments.grad_v, keys, part);
  work.store(grad_k, arguments.scores.scale, arguments.grad_k, keys, part);
}

}  // namespace stile
