// The portable backend of the matrix products: prepares the operands and launches.
#include <algorithm>

#include "ops/card_refusal.hpp"
#include "ops/gemm/portable_config.hpp"
#include "ops/gemm/split_k.hpp"
#include "ops/shapes.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

// Only the device knows where groups of rows end, so the grid allows for a part-filled tile in each.
unsigned grid_blocks(const GemmShape& shape, const PortableGemmConfig& config, const DeviceInfo& card) {
  if (config.grouping == Grouping::none) return tile_count(shape, config.tiling());
  const std::int64_t down = ceil_div(shape.m, config.tile_m), across = ceil_div(shape.n, config.out_columns());
  const std::int64_t most = across * (config.grouping == Grouping::rows ? down + shape.batches : down * shape.batches);
  return config.persistent() ? std::min<std::int64_t>(most, 16 * card.sm_count) : most;
}

void launch(const GemmProblem& problem, const PortableGemmConfig& config, Call& call) {
  const KernelRecipe recipe{"stile_portable_gemm", key_of(problem.epilogue.definition(), config),
                            [&] { return portable_source(config, problem.epilogue); }};
  call.launch(recipe,
              {.grid = {grid_blocks(problem.shape, config, call.card())},
               .block = {static_cast<unsigned>(config.threads())},
               .shared_bytes = config.shared_bytes(),
               .dependent_launch = true},
              PortableGemmArguments{problem.shape, problem.a, problem.b, problem.out, problem.a_scales,
                                    problem.b_scales, problem.epilogue.arguments()});
}

}  // namespace

std::string portable_gemm_refusal(const GemmProblem& problem, const DeviceInfo& card) {
  if (problem.a.dtype == DType::float64) {
    return "has no kernel for float64; convert the operands to float32, bfloat16 or float16";
  }
  return portable_card_refusal(card, is_fp8(problem.a.dtype) || is_fp8(problem.out.dtype));
}

void run_portable_gemm(const GemmProblem& original, Call& call) {
  const PortablePlan plan = portable_plan(original, call.card(), call.context().batch_invariant, call.generality());
  if (Plan::Choice* choice = call.choice()) {
    choice->config = text("tile_m={} tile_n={} tile_k={} stages={} splits={}", plan.config.tile_m, plan.config.tile_n,
                          plan.config.tile_k, plan.config.stages, plan.splits);
  }
  const auto bytes = [](const auto& operand) { return operand ? operand->workspace_bytes() : 0; };
  const auto [a_copy, b_copy, part_sums] =
      call.workspace(std::array{bytes(plan.a), bytes(plan.b), split_bytes(original.shape, plan.splits)});

  GemmProblem problem = original;
  if (call.any_layout()) problem.epilogue.promise_nothing();
  if (plan.a) problem.a = plan.a->prepare(a_copy, call);
  if (plan.b) problem.b = plan.b->prepare(b_copy, call);
  if (plan.splits == 1) return launch(problem, plan.config, call);
  const int depth = static_cast<int>(round_up(ceil_div(problem.shape.k, plan.splits), plan.config.tile_k));
  const GemmProblem parts = partial_products(problem, depth, part_sums);
  launch(parts, plan.config, call);
  add_parts(problem, parts, call);
}

}  // namespace stile::ops
