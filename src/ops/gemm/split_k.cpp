#include "ops/gemm/split_k.hpp"

#include "ops/entry.hpp"
#include "support/text.hpp"

namespace stile::ops {

bool can_split(const GemmProblem& problem) {
  return problem.shape.k > 0 && problem.shape.outer_batches == 1 && problem.grouping == Grouping::none &&
         !problem.epilogue.gated();
}

std::size_t split_bytes(const GemmShape& shape, int splits) {
  if (splits == 1) return 0;
  return sizeof(float) * splits * shape.batches * shape.m * round_up(shape.n, ReduceArguments::vector);
}

GemmProblem partial_products(const GemmProblem& problem, int split_depth, void* workspace) {
  GemmProblem parts = problem;
  GemmShape& shape = parts.shape;
  shape.split_depth = split_depth;
  shape.outer_batches = static_cast<int>(ceil_div(shape.k, split_depth));
  const std::int64_t pitch = round_up(shape.n, ReduceArguments::vector), size = pitch * shape.m;
  parts.out = {{workspace, pitch, 1, size, size * shape.batches}, dtype_of_parts(problem.a.dtype), shape.m, shape.n};
  parts.epilogue = {};
  return parts;
}

void add_parts(const GemmProblem& problem, const GemmProblem& parts, Call& call) {
  const auto source = [&] {
    return Entry{.name = "stile_reduce_splits",
                 .header = "gemm/reduce",
                 .arguments = "ReduceArguments",
                 .function = text("reduce_splits<{}, {}, stile::epilogue::Fused>", element_source(parts.out.dtype),
                                  element_source(problem.out.dtype)),
                 .bounds = "stile::ReduceArguments::threads, 8",
                 .definitions = problem.epilogue.source()}
        .source();
  };
  const KernelRecipe recipe{"stile_reduce_splits",
                            key_of(problem.epilogue.definition(), parts.out.dtype, problem.out.dtype), source};
  const LaunchConfig config{.grid = {tile_count(problem.shape, ReduceArguments::tiling)},
                            .block = {ReduceArguments::threads},
                            .dependent_launch = true};
  call.launch(
      recipe, config,
      ReduceArguments{problem.shape, parts.shape.outer_batches, parts.out, problem.out, problem.epilogue.arguments()});
}

}  // namespace stile::ops
