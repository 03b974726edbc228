#include "ops/gemm/hopper_launch.hpp"

#include <algorithm>
#include <utility>

#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

void swap_operands(GemmProblem& problem) {
  std::swap(problem.shape.m, problem.shape.n);
  std::swap(problem.a, problem.b);
  problem.out = problem.out.transposed();
  problem.epilogue.transpose();
}

// An operand that few tiles read passes through L2 only once, and should not push the others out. While the
// previous kernel ends, memory has time to send a few megabytes of it.
void hint_streams(GemmArguments& arguments, const GemmConfig& config, unsigned blocks) {
  constexpr std::int64_t smallest_stream = 8 << 20, prefetched_bytes = 7 << 20;
  const GemmShape& shape = arguments.shape;
  if (config.grouping != Grouping::none || shape.batches > 1) return;
  const auto streams = [&](std::int64_t rows, int other_rows, int other_tile) {
    return other_rows <= (shape.split_depth > 0 ? 4 : 2) * other_tile &&
           rows * shape.k * size_of(config.a) >= smallest_stream;
  };
  int rows = 0;
  if (streams(shape.m, shape.n, config.out_columns())) {
    arguments.a_eviction = Eviction::first;
    rows += config.tile_m / config.cluster_n;
  }
  if (streams(shape.n, shape.m, config.tile_m)) {
    arguments.b_eviction = Eviction::first;
    rows += config.tile_n / config.cluster_m;
  }
  if (rows == 0) return;
  arguments.prefetch_blocks = static_cast<int>(prefetched_bytes / blocks / (rows * config.tile_k * size_of(config.a)));
}

void order_tiles(GemmShape& shape, const HopperChoice& choice, unsigned blocks) {
  const GemmConfig& config = choice.config;
  shape.gathers_pairs = choice.schedule.placed && blocks == placed_blocks;
  shape.upright_bands = has_upright_bands(choice.schedule);
  const std::int64_t across = shape.upright_bands ? ceil_div(shape.n, config.out_columns() * config.cluster_n)
                                                  : ceil_div(shape.m, config.tile_m * config.cluster_m);
  shape.band = static_cast<int>(std::min<std::int64_t>(choice.schedule.band, across));
}

TmaEdge edge_of(const Matrix& operand, TensorMapSpec map, const Box& box, const Call& call) {
  map.box[1] = operand.rows % box.outer;
  const bool has_short_box = box.major == Major::row && map.box[1] > 0;
  return {has_short_box ? call.tensor_map(map) : TensorMap{}, operand.rows};
}

}  // namespace

unsigned grid_blocks(const GemmShape& shape, const HopperChoice& choice, int sm_count) {
  const int blocks = choice.config.cluster_blocks();
  const std::int64_t most = std::max(1, (choice.schedule.blocks != 0 ? choice.schedule.blocks : sm_count) / blocks);
  const GemmSchedule& schedule = choice.schedule;
  if (choice.config.grouping == Grouping::rows || schedule.blocks != 0 || schedule.placed) return most * blocks;
  // Clusters that would not shorten the last wave only spread the same tiles over more of L2.
  const std::int64_t tiles = tile_count(shape, choice.config.tiling());
  return ceil_div(tiles, ceil_div(tiles, most)) * blocks;
}

bool crowds_registers(const EpilogueSteps& epilogue, const GemmConfig& config) {
  if (epilogue.empty()) return false;
  // A late store keeps its place in registers, and integer sums are converted beside it.
  const int reserved = !config.stores_late() ? 8 : config.a == DType::int8 ? 40 : 16;
  const int budget = GemmConfig::sum_register_budget - reserved;
  const int rows = config.consumer_rows(), sums = rows * config.tile_n / 128;
  return sums + epilogue.registers(rows, config.tile_n) > budget;
}

HopperChoice make_choice(const GemmTraits& traits, const GemmSchedule& schedule) {
  if (schedule.splits < 1 || schedule.band < 1 || schedule.blocks < 0 || (schedule.splits > 1 && !traits.splittable) ||
      (schedule.swap && !can_swap(traits))) {
    fail<InvalidArgument>(
        "gemm: cannot use the schedule '{}': splits and band must be at least 1; gates and groups cannot be split or "
        "swapped, two batch axes not split, and block scales not swapped",
        schedule.to_string());
  }
  const GemmConfig config = hopper_config(traits, schedule);
  config.validate();
  return {schedule, config, box_of(config.a_tile(), config.a, config.cluster_n),
          box_of(config.b_part(), config.b, config.cluster_m), box_of(config.out_piece(), config.out)};
}

void launch_hopper_gemm(GemmProblem problem, const HopperChoice& choice, Call& call) {
  if (choice.schedule.swap) swap_operands(problem);
  if (call.any_layout()) problem.epilogue.promise_nothing();
  GemmConfig config = choice.config;
  config.epilogue_by_piece = crowds_registers(problem.epilogue, config);
  GemmShape& shape = problem.shape;
  const unsigned blocks = grid_blocks(shape, choice, call.card().sm_count);
  order_tiles(shape, choice, blocks);
  int outer_extent = shape.outer_batches;
  if (problem.grouping == Grouping::depth) {
    // See Scheduler::next_in_groups.
    for (Matrix* operand : {&problem.a, &problem.b}) {
      operand->outer_batch_stride = shape.k > 1 ? operand->column_stride : 0;
    }
    outer_extent = shape.k + 1;
  }
  GemmArguments arguments{
      {}, {}, {}, shape, problem.out, problem.a_scales, problem.b_scales, problem.epilogue.arguments()};
  if (shape.k > 0) {
    const TensorMapSpec a = map_spec(problem.a, choice.a, shape.batches, outer_extent);
    const TensorMapSpec b = map_spec(problem.b, choice.b, shape.batches, outer_extent);
    arguments.a_map = call.tensor_map(a), arguments.b_map = call.tensor_map(b);
    // Tiles of a group of rows, or of a gate's second half, start anywhere.
    if (config.grouping != Grouping::rows) arguments.a_edge = edge_of(problem.a, a, choice.a, call);
    if (config.b_parts == 1) arguments.b_edge = edge_of(problem.b, b, choice.b, call);
  }
  if (config.stores_by_tma()) {
    arguments.out_map = call.tensor_map(map_spec(problem.out, choice.out, shape.batches, outer_extent));
  }
  hint_streams(arguments, config, blocks);
  if (choice.schedule.placed) arguments.prefetch_blocks = 0;

  const KernelRecipe recipe{"stile_gemm", key_of(problem.epilogue.definition(), config),
                            [&] { return hopper_source(config, problem.epilogue); }};
  call.launch(recipe,
              {.grid = {blocks},
               .block = {static_cast<unsigned>(config.threads())},
               .cluster = {static_cast<unsigned>(config.cluster_blocks())},
               .shared_bytes = config.shared_bytes(),
               .dependent_launch = !choice.schedule.placed},
              arguments);
}

}  // namespace stile::ops
