#include "ops/gemm/portable_config.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <limits>

#include "ops/entry.hpp"
#include "ops/gemm/split_k.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

constexpr int vector_bytes = 16;
constexpr int most_groups_to_walk = 1024;  // for each tile
constexpr std::size_t most_split_bytes = std::size_t{32} << 20;

constexpr Lines single_elements{Major::row, 1};

struct TileChoice {
  int m, n, warps_m, warps_n;
};

// Largest first. A warp's part is at most 64 x 64, which is what its registers hold.
constexpr std::array<TileChoice, 5> tile_choices{
    {{128, 256, 2, 4}, {128, 128, 2, 2}, {64, 64, 2, 2}, {16, 64, 1, 4}, {16, 32, 1, 1}}};

// Vectors, if the matrix has them along an allowed axis; else single elements, along the axis with the shorter stride.
Lines lines_in_place(const Matrix& matrix, bool may_have_columns, bool may_have_rows = true) {
  const int vector = vector_bytes / size_of(matrix.dtype);
  if (may_have_rows && matrix.has_whole_vectors(Major::row, vector_bytes)) return {Major::row, vector};
  if (may_have_columns && matrix.has_whole_vectors(Major::column, vector_bytes)) return {Major::column, vector};
  const bool by_columns = matrix.rows > 1 && std::abs(matrix.row_stride) < std::abs(matrix.column_stride);
  return {by_columns ? Major::column : Major::row, 1};
}

// A vector cannot start just anywhere, so it must not run along an axis that groups or a gate cut.
void choose_operand_lines(const GemmProblem& problem, bool any_layout, PortablePlan& plan) {
  const bool cuts_depth = problem.grouping == Grouping::depth;
  const auto choose = [&](const Matrix& matrix, bool cuts_rows, std::optional<ReadableOperand>& readable) -> Lines {
    if (plan.config.exact) return any_layout ? single_elements : lines_in_place(matrix, !cuts_rows, false);
    std::optional<Major> only;
    if (cuts_rows || any_layout || size_of(matrix.dtype) == 1) only = Major::row;  // ldmatrix cannot transpose bytes
    if (cuts_depth) only = Major::column;
    readable.emplace(matrix, problem.shape, only, matrix.dtype, true);
    if (any_layout || readable->padding_bytes() <= most_padding_bytes / 2) {
      return {readable->major(), vector_bytes / size_of(matrix.dtype)};
    }
    readable.reset();
    return lines_in_place(matrix, false, false);
  };
  plan.config.a_lines = choose(problem.a, problem.grouping == Grouping::rows, plan.a);
  plan.config.b_lines = choose(problem.b, problem.epilogue.gated(), plan.b);
}

// Whether narrow elements pass one by one through registers, which leaves too few of them for a large tile.
bool moves_single_elements(const PortableGemmConfig& config) {
  const auto single = [&](Lines lines) {
    return lines.vector * size_of(config.a) < 4 || (size_of(config.a) == 1 && lines.major == Major::column);
  };
  return single(config.a_lines) || single(config.b_lines);
}

// None if the tile does not suit the config or the card.
std::optional<PortableGemmConfig> with_tile(PortableGemmConfig config, const TileChoice& tile, const GemmShape& shape,
                                            const DeviceInfo& card) {
  // Multiply-adds and promoted sums hold half as many sums in a thread.
  const bool half_sums = config.exact || config.summation != Summation::direct;
  if ((half_sums && tile.n > 128) || (moves_single_elements(config) && tile.m > 64)) return std::nullopt;
  config.tile_m = tile.m, config.tile_n = tile.n;
  config.warps_m = half_sums && tile.m == 128 ? 2 * tile.warps_m : tile.warps_m, config.warps_n = tile.warps_n;
  if (config.grouping != Grouping::none && !config.persistent() && shape.batches > most_groups_to_walk)
    return std::nullopt;

  const int k = shape.k, short_depth = 64 / size_of(config.a);
  config.tile_k = config.exact || k <= short_depth ? short_depth : 2 * short_depth;
  const int wanted = k <= short_depth ? 2 : tile.m == 128 && tile.n == 128 ? 3 : 4;
  config.stages = std::min(wanted, card.shared_bytes_per_block / config.stage_bytes());
  if (config.stages < std::min(wanted, 3)) return std::nullopt;
  return config;
}

// The largest square tile that suits a problem of any extents. The small one always does.
PortableGemmConfig with_general_tile(const PortableGemmConfig& config, const DeviceInfo& card) {
  constexpr GemmShape largest{.k = std::numeric_limits<int>::max(), .batches = std::numeric_limits<int>::max()};
  const std::optional<PortableGemmConfig> large = with_tile(config, tile_choices[1], largest, card);
  return large ? *large : with_tile(config, tile_choices[2], largest, card).value();
}

// With groups of rows, a typical number: each group ends in a tile that is half empty.
std::int64_t typical_tiles(const GemmShape& shape, const PortableGemmConfig& config) {
  const std::int64_t down = ceil_div(shape.m, config.tile_m), across = ceil_div(shape.n, config.out_columns());
  if (config.grouping == Grouping::rows) return (down + std::min(shape.batches, shape.m) / 2) * across;
  return down * across * shape.batches * shape.outer_batches;
}

// Enough to give every SM eight warps, while each part stays long enough to fill the pipeline.
int splits_for(const GemmProblem& problem, const PortableGemmConfig& config, const DeviceInfo& card) {
  const std::int64_t threads = typical_tiles(problem.shape, config) * config.threads();
  const auto affordable = static_cast<std::int64_t>(2 * most_split_bytes / split_bytes(problem.shape, 2));
  const std::int64_t longest = problem.shape.k / (8 * config.tile_k);
  return static_cast<int>(std::max<std::int64_t>(1, std::min({256 * card.sm_count / threads, longest, affordable})));
}

// The busiest SM's time, in multiply-adds. Loading a row of a tile costs about as much as 32 of them.
double cost(const GemmShape& shape, const PortableGemmConfig& config, int splits, const DeviceInfo& card) {
  constexpr int load_cost = 32, blocks_to_start_and_store = 4;
  const double per_depth = config.tile_m * config.tile_n + load_cost * (config.tile_m + config.tile_n);
  const std::int64_t depth = ceil_div(shape.k, splits) + blocks_to_start_and_store * config.tile_k;
  return per_depth * static_cast<double>(depth * ceil_div(typical_tiles(shape, config) * splits, card.sm_count));
}

std::string spelt(Lines lines) { return text("{{{}, {}}}", source_of(lines.major), lines.vector); }

}  // namespace

PortablePlan portable_plan(const GemmProblem& problem, const DeviceInfo& card, bool batch_invariant,
                           Generality generality) {
  PortablePlan plan{.config = {.a = problem.a.dtype,
                               .b = problem.b.dtype,
                               .out = problem.out.dtype,
                               .exact = problem.a.dtype == DType::float32 && !problem.tf32,
                               .out_lines = lines_in_place(problem.out, problem.grouping != Grouping::rows),
                               .summation = problem.summation,
                               .grouping = problem.grouping,
                               .b_parts = problem.epilogue.gated() ? 2 : 1},
                    .a = {},
                    .b = {}};
  const bool any_layout = generality == Generality::any_layout;
  if (any_layout) plan.config.out_lines = single_elements;
  choose_operand_lines(problem, any_layout, plan);
  if (generality != Generality::fitted) {
    plan.config = with_general_tile(plan.config, card);
    return plan;
  }

  // Every tile adds a sum's terms in the same order, so only splitting makes a row depend on its neighbours.
  const PortableGemmConfig untiled = plan.config;
  double least = std::numeric_limits<double>::infinity();
  for (const TileChoice& tile : tile_choices) {
    const std::optional<PortableGemmConfig> config = with_tile(untiled, tile, problem.shape, card);
    if (!config) continue;
    const int splits = can_split(problem) && !batch_invariant ? splits_for(problem, *config, card) : 1;
    const double time = cost(problem.shape, *config, splits, card);
    if (time < least) least = time, plan.config = *config, plan.splits = splits;
  }
  if (plan.splits > 1) {
    plan.config.out = dtype_of_parts(problem.a.dtype);
    plan.config.out_lines = {Major::row, ReduceArguments::vector};
  }
  return plan;
}

std::string definition_of(const PortableGemmConfig& config) {
  return text(R"(constexpr stile::PortableGemmConfig stile_config{{
    .tile_m = {}, .tile_n = {}, .tile_k = {}, .warps_m = {}, .warps_n = {}, .stages = {},
    .a = {}, .b = {}, .out = {}, .exact = {},
    .a_lines = {}, .b_lines = {}, .out_lines = {},
    .summation = {}, .grouping = {}, .b_parts = {}}};
)",
              config.tile_m, config.tile_n, config.tile_k, config.warps_m, config.warps_n, config.stages,
              source_of(config.a), source_of(config.b), source_of(config.out), config.exact, spelt(config.a_lines),
              spelt(config.b_lines), spelt(config.out_lines), source_of(config.summation), source_of(config.grouping),
              config.b_parts);
}

Source portable_source(const PortableGemmConfig& config, const EpilogueSteps& epilogue) {
  return Entry{.name = "stile_portable_gemm",
               .header = "gemm_portable",
               .arguments = "PortableGemmArguments",
               .function = "portable_gemm<stile_config, stile::epilogue::Fused>",
               .bounds = "stile_config.threads(), 1",
               .definitions = definition_of(config) + epilogue.source()}
      .source();
}

}  // namespace stile::ops
