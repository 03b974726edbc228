// The hopper backend of attention's backward pass: launches its kernels.
#include <algorithm>

#include "ops/attention/backward_plan.hpp"
#include "ops/bundled.hpp"
#include "ops/entry.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

std::string tiling_source(const QueryTiling& tiling) {
  return text("{{.dtype = {}, .dim = {}, .tile_q = {}, .out_vector = {}}}", source_of(tiling.dtype), tiling.dim,
              tiling.tile_q, tiling.out_vector);
}

KernelRecipe pass_recipe(std::string_view name, std::string_view threads, const QueryTiling& tiling) {
  return Entry{name,
               "attention/backward_passes",
               "BackwardPassArguments",
               text("{}<tiling>", name.substr(name.find('_') + 1)),
               text("stile::BackwardPassArguments::{}", threads),
               text("constexpr stile::QueryTiling tiling{};\n", tiling_source(tiling))}
      .recipe();
}

KernelRecipe correction_recipe(const QueryTiling& tiling, const ScoreSteps& scores) {
  return Entry{"stile_correct_attention_means",
               "attention/backward_means",
               "MeanCorrectionArguments",
               text("correct_attention_means<{}, {}, stile::scores::Fused>", element_source(tiling.dtype), tiling.dim),
               "stile::MeanCorrectionArguments::threads",
               scores.source()}
      .recipe();
}

KernelRecipe main_recipe(const AttentionBackwardConfig& config, const ScoreSteps& scores) {
  const std::string definition =
      text(R"(constexpr stile::AttentionBackwardConfig config{{
    .tiling = {},
    .stages = {}, .holds_keys = {}, .deterministic = {}}};
)",
           tiling_source(config.tiling), config.stages, config.holds_keys, config.deterministic);
  return Entry{"stile_attention_backward",   "attention_backward",
               "AttentionBackwardArguments", "hopper_attention_backward<config, stile::scores::Fused>",
               "config.threads, 1",          definition + scores.source()}
      .recipe();
}

void launch_main(const AttentionBackwardProblem& problem, const AttentionBackwardConfig& config,
                 AttentionBackwardArguments& arguments, const Call& call) {
  // With no queries nothing is loaded, and an empty tensor can have no map.
  if (problem.shape.queries > 0 && problem.shape.heads > 0) {
    const Box q_box = box_of(config.tiling.q_tile(), problem.q.dtype), k_box = box_of(config.k_tile(), problem.k.dtype);
    arguments.q_map = call.tensor_map(problem.q.map(q_box));
    arguments.k_map = call.tensor_map(problem.k.map(k_box));
    arguments.v_map = call.tensor_map(problem.v.map(k_box));
    arguments.grad_out_map = call.tensor_map(problem.grad_out.map(q_box));
  }
  call.launch(main_recipe(config, problem.scores),
              {.grid = {std::min<unsigned>(arguments.order.runs * arguments.order.run_length, call.card().sm_count)},
               .block = {AttentionBackwardConfig::threads},
               .shared_bytes = config.shared_bytes(),
               .dependent_launch = true},
              arguments);
}

// Carves the workspace, queues the copies of inputs that TMA cannot read, and says where the rest lies.
void take_workspace(AttentionBackwardProblem& problem, BackwardPlan& plan, BackwardPassArguments& passes, Call& call) {
  const QueryTiling& tiling = plan.config.tiling;
  const std::size_t queries = std::size_t{plan.query_entries} * tiling.tile_q;
  const std::size_t split_entries = plan.key_sums.splits > 1 ? plan.key_entries : 0;
  const std::size_t partials = split_entries * plan.key_sums.splits * 2 * plan.config.tile_k() * tiling.dim;
  const std::size_t turns =
      plan.config.deterministic ? std::size_t{plan.query_entries} * QuerySums::turns_per_entry : 0;
  passes.counter_count = 1 + turns + split_entries * KeySums::arrivals_per_entry;

  const auto copy_bytes = [&](const Heads& heads) { return heads.copy_bytes(call); };
  const auto [q, k, v, out, grad_out, statistics, grad_q, partial_sums, counters, corrected] = call.workspace(
      std::array{copy_bytes(problem.q), copy_bytes(problem.k), copy_bytes(problem.v), copy_bytes(problem.out),
                 copy_bytes(problem.grad_out), 2 * queries * sizeof(float), tiling.dim * queries * sizeof(float),
                 partials * sizeof(float), static_cast<std::size_t>(passes.counter_count) * sizeof(unsigned),
                 plan.corrects_means ? queries * sizeof(float) : 0});
  problem.q.make_readable(q, call);
  problem.k.make_readable(k, call);
  problem.v.make_readable(v, call);
  problem.out.make_readable(out, call);
  problem.grad_out.make_readable(grad_out, call);

  plan.order.tickets = passes.counters = static_cast<unsigned*>(counters);
  passes.sums = {static_cast<float*>(statistics), static_cast<float*>(grad_q), passes.counters + 1};
  plan.key_sums.partials = static_cast<float*>(partial_sums);
  plan.key_sums.arrivals = passes.sums.turns + turns;
  const std::int64_t tokens = problem.shape.queries;
  passes.grad_lse = plan.corrects_means
                        ? StridedMatrix{corrected, 1, 0, tokens, problem.q.packed ? 0 : tokens * problem.shape.heads}
                        : problem.grad_lse;
}

}  // namespace

void run_hopper_backward(const AttentionBackwardProblem& original, Call& call) {
  AttentionBackwardProblem problem = original;
  BackwardPlan plan = plan_backward(problem, call);
  BackwardPassArguments passes{};
  take_workspace(problem, plan, passes, call);
  passes.shape = problem.shape;
  passes.out = problem.out, passes.grad_out = problem.grad_out, passes.grad_q = problem.grad_q;
  passes.lse = problem.lse;
  passes.scale = problem.scores.arguments().scale;
  passes.plain_scores = problem.scores.empty();

  const QueryTiling& tiling = plan.config.tiling;
  if (plan.corrects_means) {
    call.launch(correction_recipe(tiling, problem.scores),
                {.grid = {countable(problem.slots(1) * problem.shape.heads, call)},
                 .block = {MeanCorrectionArguments::threads},
                 .dependent_launch = true},
                MeanCorrectionArguments{problem.arguments(), problem.grad_out, problem.grad_lse, passes.grad_lse});
  }
  if (call.general()) may_launch(call, correction_recipe(tiling, problem.scores));
  call.launch(pass_recipe("stile_prepare_attention_backward", "prepare_threads", tiling),
              {.grid = {std::max(plan.query_entries, 1U)},
               .block = {BackwardPassArguments::prepare_threads},
               .dependent_launch = true},
              passes);
  if (problem.shape.keys > 0) {
    AttentionBackwardArguments arguments{{},
                                         {},
                                         {},
                                         {},
                                         problem.shape,
                                         mirrored(problem.shape),
                                         problem.scores.arguments(),
                                         problem.grad_k,
                                         problem.grad_v,
                                         passes.sums,
                                         plan.key_sums,
                                         plan.order};
    launch_main(problem, plan.config, arguments, call);
  }
  if (plan.query_entries > 0) {
    call.launch(pass_recipe("stile_finish_attention_backward", "finish_threads", tiling),
                {.grid = {plan.query_entries},
                 .block = {BackwardPassArguments::finish_threads},
                 .shared_bytes = tiling.tile_q * tiling.dim * size_of(tiling.dtype),
                 .dependent_launch = true},
                passes);
  }
}

}  // namespace stile::ops
