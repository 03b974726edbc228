#include "ops/gemm/candidates.hpp"

#include <algorithm>

namespace stile::ops {
namespace {

constexpr std::int64_t most_partial_bytes = 32 << 20;

// Among equals the first is chosen, so one consumer leads: two would both read b from shared memory.
std::vector<GemmSchedule> tiles_for(const GemmTraits& traits) {
  std::vector<GemmSchedule> lone;
  for (const int consumers : {1, 2}) {
    for (int tile_n = 8; tile_n <= 256; tile_n += tile_n == 8 ? 8 : 16)
      lone.push_back({.tile_m = 64 * consumers, .tile_n = tile_n, .consumers = consumers});
  }
  for (const int tile_n : {128, 144, 192}) lone.push_back({.tile_n = tile_n, .ping_pong = true});
  // Promoted sums leave the epilogue exposed, and it is shorter with a stage's room given to the output's pieces.
  lone.push_back({.tile_m = 256, .tile_n = 128, .stages = traits.summation == Summation::direct ? 0 : 3});

  std::vector<GemmSchedule> tiles;
  for (const bool swap : {false, true}) {
    for (const auto& [cluster_m, cluster_n] : {std::pair{1, 1}, {2, 1}, {1, 2}}) {
      if ((swap && !can_swap(traits)) || (traits.grouping == Grouping::rows && cluster_m * cluster_n > 1)) continue;
      for (GemmSchedule tile : lone) {
        tile.swap = swap, tile.cluster_m = cluster_m, tile.cluster_n = cluster_n;
        tile.band = 2048 / (tile.tile_m * cluster_m);
        // Swapped, a residual is loaded an element at a time, for which so many sums leave no room.
        if (swap && traits.heavy_epilogue && tile.ping_pong && tile.tile_n > 144) continue;
        // The narrowest tiles stream a long operand best when they are swapped, thin and deep.
        if (swap ? tile.tile_n > 32 || tile.consumers == 1 : tile.tile_n > 8) tiles.push_back(tile);
      }
    }
  }
  return tiles;
}

bool is_sound(const GemmConfig& config) {
  const bool fits = config.sum_registers() <= GemmConfig::sum_register_budget && config.most_stages() >= 3;
  const bool whole_boxes = config.out_columns() % std::max(8 * config.cluster_m, 16 / size_of(config.out)) == 0;
  const bool can_take_turns = config.summation == Summation::direct || !config.ping_pong;
  const bool one_b_scale = config.summation != Summation::block_scaled || GemmConfig::scale_block % config.tile_n == 0;
  return fits && whole_boxes && can_take_turns && one_b_scale;
}

bool is_thin(const GemmSchedule& tile) { return tile.tile_m + tile.tile_n <= 96 && !is_clustered(tile); }

// A thin tile needs a deep stage to repay its barriers. If its blocks are many, each can keep less in flight and leave
// half of shared memory to the next kernel's, which then start beside them.
void deepen(GemmSchedule& schedule, const GemmTraits& traits) {
  constexpr int many_blocks = 88, half_of_shared = 113 << 10;
  const int step = 128 / size_of(traits.a);
  if (!is_thin(schedule) || traits.summation != Summation::direct || traits.k < 16 * step * schedule.splits) return;
  const std::int64_t tiles =
      ceil_div(traits.n, schedule.swap ? schedule.tile_m : schedule.tile_n) * traits.batches * schedule.splits;
  const bool shares_sm = ceil_div(tiles, ceil_div(tiles, traits.sm_count)) >= many_blocks;
  schedule.tile_k = (shares_sm ? 2 : 4) * step;
  if (shares_sm) schedule.stages = hopper_config(traits, schedule).most_stages(half_of_shared);
}

// Each part keeps a few steps of K. A thin tile's depth follows its splits, so those must not change with M.
int split_count(const Candidate& candidate, const GemmTraits& traits, std::int64_t tiles) {
  const GemmSchedule& tile = candidate.tile;
  if (is_thin(tile) && traits.m > (tile.swap ? tile.tile_n : tile.tile_m)) return 0;
  const std::int64_t steps = std::int64_t{traits.k} * size_of(traits.a) / 128;
  const std::int64_t by_memory = most_partial_bytes / 4 / traits.m / round_up(traits.n, 4) / traits.batches;
  return static_cast<int>(std::min({candidate.split_over / tiles, steps / 4, by_memory}));
}

}  // namespace

std::vector<Candidate> candidates_for(const GemmTraits& traits) {
  std::vector<Candidate> candidates;
  for (const GemmSchedule& tile : tiles_for(traits)) {
    if (is_sound(hopper_config(traits, tile))) candidates.push_back({tile});
    GemmSchedule split = tile;
    split.splits = 2;
    if (!traits.splittable || traits.batch_invariant || tile.ping_pong || !is_sound(hopper_config(traits, split)))
      continue;
    for (const int sms : {traits.sm_count / 2, traits.sm_count}) {
      if (sms > 1) candidates.push_back({tile, sms});
    }
  }
  return candidates;
}

void add_schedules(const Candidate& candidate, const GemmTraits& traits, std::vector<GemmSchedule>& schedules) {
  GemmSchedule schedule = candidate.tile;
  const std::int64_t m = schedule.swap ? traits.n : traits.m, n = schedule.swap ? traits.m : traits.n;
  const double tiles = 1.0 * round_up(ceil_div(m, schedule.tile_m), schedule.cluster_m) *
                       round_up(ceil_div(n, schedule.tile_n / (traits.gated ? 2 : 1)), schedule.cluster_n) *
                       traits.batches;
  if (candidate.split_over > 0) {
    if (2 * tiles > candidate.split_over) return;
    schedule.splits = split_count(candidate, traits, static_cast<std::int64_t>(tiles));
    if (schedule.splits < 2) return;
  }
  deepen(schedule, traits);
  schedules.push_back(schedule);

  // After two waves the blocks have drifted too far apart to gain from their places.
  if (traits.sm_count != placed_blocks || traits.grouping != Grouping::none || tiles > 2 * placed_blocks) return;
  schedule.placed = true;
  schedule.band = is_clustered(schedule) ? 8 : 4;
  schedules.push_back(schedule);
}

std::vector<GemmSchedule> schedules_of(const std::vector<Candidate>& candidates, const GemmTraits& traits) {
  std::vector<GemmSchedule> schedules;
  for (const Candidate& candidate : candidates) add_schedules(candidate, traits, schedules);
  return schedules;
}

}  // namespace stile::ops
