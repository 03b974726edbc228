#include "ops/attention/backward_plan.hpp"

#include <algorithm>
#include <cmath>

namespace stile::ops {
namespace {

AttentionBackwardConfig config_for(const AttentionBackwardProblem& problem, const Call& call) {
  const int dim = static_cast<int>(round_up(problem.shape.head_dim, QueryTiling::piece_dim));
  // The narrowest heads leave registers over, unless a score change wants them.
  return {.tiling = {problem.q.dtype, dim, 64, problem.out_vector(call)},
          .stages = dim == 256  ? 2
                    : dim == 64 ? 4
                                : 3,
          .holds_keys = dim == 64 && problem.scores.empty(),
          .deterministic = call.context().deterministic};
}

// The divisor of the group that ends soonest. Time is counted in steps, each of which is one tile of queries.
int splits_for(const AttentionBackwardProblem& problem, const BackwardPlan& plan, int sm_count) {
  constexpr double steps_to_start = 2, steps_to_join = 3;
  constexpr int most_waves = 8;  // which bounds the workspace
  const AttentionShape& shape = problem.shape;
  const double queries = problem.q.packed ? 1.0 * shape.queries / std::max(shape.sequences, 1) : shape.queries;
  const double band_queries = 1.0 * shape.left + shape.right + plan.config.tile_k();
  const double steps_of_head = std::min(queries, band_queries) / plan.config.tiling.tile_q;
  // A causal triangle's tiles are half as long on average, and the short ones fill in behind the long ones.
  const bool triangle = shape.right == 0 && band_queries > queries && shape.keys <= shape.queries;
  const auto steps_in_all = [&](int splits) {
    const double longest = steps_of_head * shape.group() / splits, waves = 1.0 * plan.key_entries * splits / sm_count;
    const double extra = steps_to_start + (splits > 1 ? steps_to_join : 0);
    return triangle ? std::max(longest + extra, waves * (longest / 2 + extra)) : std::ceil(waves) * (longest + extra);
  };
  int best = 1;
  for (int splits = 2; splits <= shape.group() && 1LL * plan.key_entries * splits <= 1LL * most_waves * sm_count;
       ++splits) {
    if (shape.group() % splits == 0 && steps_in_all(splits) < steps_in_all(best)) best = splits;
  }
  return best;
}

// Few runs at a time keep their queries in L2. The last band has two waves of tiles, so that its short ones can fill in
// behind its long ones. Deterministic mode takes higher bands, so that tiles start later than those that they wait for.
KeyOrder key_order_for(const AttentionBackwardProblem& problem, const BackwardPlan& plan, const Call& call) {
  const unsigned tiles = countable(1LL * plan.key_entries * plan.key_sums.splits, call);
  const unsigned runs =
      problem.shape.kv_heads * plan.key_sums.splits * (problem.k.packed ? 1 : problem.shape.sequences);
  const unsigned run_length = tiles / runs;
  const auto runs_in = [&](int blocks) { return std::min(static_cast<unsigned>(ceil_div(blocks, run_length)), runs); };
  const int sm_count = call.card().sm_count;
  const unsigned band = runs_in(plan.config.deterministic ? sm_count : sm_count / 2);
  const unsigned least_last = runs_in(2 * sm_count);
  return {runs, run_length, band, least_last + (runs - least_last) % band};
}

}  // namespace

BackwardPlan plan_backward(const AttentionBackwardProblem& problem, const Call& call) {
  const AttentionBackwardConfig config = config_for(problem, call);
  BackwardPlan plan{config, countable(problem.slots(config.tiling.tile_q) * problem.shape.heads, call),
                    countable(problem.mirrored().slots(config.tile_k()) * problem.shape.kv_heads, call)};
  if (problem.shape.keys == 0) return plan;
  plan.key_sums.splits = splits_for(problem, plan, call.card().sm_count);
  plan.order = key_order_for(problem, plan, call);
  return plan;
}

}  // namespace stile::ops
