// The hopper backend of attention's backward pass: launches its kernels.
#include <algorithm>

#include "ops/attention/backward_plan.hpp"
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

  const auto [statistics, grad_q, partial_sums, counters] = make_readable(
      std::array{&problem.q, &problem.k, &problem.v, &problem.out, &problem.grad_out},
      std::array{2 * queries * sizeof(float), tiling.dim * queries * sizeof(float), partials * sizeof(float),
                 static_cast<std::size_t>(passes.counter_count) * sizeof(unsigned)},
      call);
  plan.order.tickets = passes.counters = static_cast<unsigned*>(counters);
  passes.sums = {static_cast<float*>(statistics), static_cast<float*>(grad_q), passes.counters + 1};
  plan.key_sums.partials = static_cast<float*>(partial_sums);
  plan.key_sums.arrivals = passes.sums.turns + turns;
}

}  // namespace

void run_hopper_backward(const AttentionBackwardProblem& original, Call& call) {
  if (needs_precision(original, call)) return run_portable_backward(original, call);
  AttentionBackwardProblem problem = original;
  BackwardPlan plan = plan_backward(problem, call);
  BackwardPassArguments passes{};
  take_workspace(problem, plan, passes, call);
  passes.shape = problem.shape;
  passes.out = problem.out, passes.grad_out = problem.grad_out, passes.grad_q = problem.grad_q;
  passes.lse = problem.lse, passes.grad_lse = problem.grad_lse;
  passes.scale = problem.scores.arguments().scale;
  passes.plain_scores = problem.scores.empty();

  const QueryTiling& tiling = plan.config.tiling;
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
                                         problem.mirrored().shape,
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
