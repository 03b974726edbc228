#include "ops/gemm/candidates.hpp"

#include <algorithm>
#include <bit>
#include <iterator>

namespace stile::ops {
namespace {

constexpr std::int64_t most_partial_bytes = 32 << 20;

// Where 1024 rows make more than a wave, a long M has more tiles to choose from, and so fewer Ms can count as short.
bool has_more_tiles(const GemmTraits& traits) {
  const bool wide = traits.n > traits.sm_count * 128 * 128 / 1024;
  const bool quick_store = traits.aligned_out && size_of(traits.out) == 2;
  return wide && quick_store && can_swap(traits) && traits.summation == Summation::direct &&
         traits.a_major == Major::row;
}

int longest_short_m(const GemmTraits& traits) { return has_more_tiles(traits) ? 512 : 1024; }

std::vector<GemmSchedule> tiles_for_long_m(const GemmTraits& traits) {
  const int cluster_m = traits.grouping == Grouping::rows ? 1 : 2;
  const int narrowest = std::clamp(static_cast<int>(std::bit_ceil(static_cast<unsigned>(traits.n))), 16, 64);
  // Promoted sums leave the epilogue exposed, and it is shorter with a stage's room given to the output's pieces.
  GemmSchedule tall{.tile_m = 256, .tile_n = 128, .cluster_m = cluster_m};
  if (traits.summation != Summation::direct) tall = {.tile_m = 256, .tile_n = 128, .stages = 3, .cluster_n = 2};
  std::vector<GemmSchedule> tiles{{.tile_n = 256, .cluster_m = cluster_m},
                                  {.tile_n = 224, .cluster_m = cluster_m},
                                  {.tile_n = 192, .cluster_m = cluster_m},
                                  {.tile_n = 192, .cluster_m = cluster_m, .ping_pong = true},
                                  tall,
                                  {.tile_n = 176},
                                  {.tile_n = 160},
                                  {.tile_n = 128, .cluster_m = cluster_m},
                                  {.tile_n = 128, .cluster_m = cluster_m, .ping_pong = true},
                                  {.tile_n = 96},
                                  {.tile_n = narrowest}};
  // These pair up along N, so an odd count of tiles along M wastes no block. Swapped, they step along M by other
  // lengths.
  if (has_more_tiles(traits)) {
    for (const int rows : {224, 192}) tiles.push_back({.tile_n = rows, .cluster_m = 2, .swap = true});
    tiles.push_back({.tile_n = 256, .cluster_n = 2});
  }
  return tiles;
}

// Among equals the first is chosen, so one consumer leads: two would both read b from shared memory.
std::vector<GemmSchedule> tiles_for_short_m(const GemmTraits& traits) {
  std::vector<GemmSchedule> tiles;
  if (can_swap(traits) && traits.m <= 64)
    tiles.push_back({.tile_m = 64, .tile_n = traits.m, .consumers = 1, .swap = true});
  for (const int consumers : {1, 2}) {
    const int tile_m = 64 * consumers;
    // Two consumers cannot share an odd number of blocks of 64 rows, but one or two tiles can be that wide.
    if (can_swap(traits) && traits.m > 64 && traits.m % 128 != 0) {
      const int width = traits.m > 256 ? traits.m / 2 : traits.m;
      tiles.push_back({.tile_m = tile_m, .tile_n = width, .consumers = consumers, .swap = true});
    }
    for (int tile_n = 16; tile_n <= 256; tile_n += 16) {
      tiles.push_back({.tile_m = tile_m, .tile_n = tile_n, .consumers = consumers});
      if (traits.grouping == Grouping::rows) continue;
      tiles.push_back({.tile_m = tile_m,
                       .tile_n = tile_n,
                       .consumers = consumers,
                       .cluster_m = traits.m > tile_m ? 2 : 1,
                       .cluster_n = traits.m > tile_m ? 1 : 2});
    }
  }
  std::ranges::copy(tiles_for_long_m(traits), std::back_inserter(tiles));
  return tiles;
}

bool is_sound(const GemmConfig& config) {
  const bool fits = config.sum_registers() <= GemmConfig::sum_register_budget && config.most_stages() >= 3;
  const bool whole_boxes = config.out_columns() % std::max(8 * config.cluster_m, 16 / size_of(config.out)) == 0;
  // Other widths would be read from global memory in runs of less than a cache line.
  const bool long_runs = config.b_major == Major::row || config.tile_n <= 32 || config.tile_n % 64 == 0;
  const bool can_take_turns = config.summation == Summation::direct || !config.ping_pong;
  const bool one_b_scale = config.summation != Summation::block_scaled || GemmConfig::scale_block % config.tile_n == 0;
  return fits && whole_boxes && long_runs && can_take_turns && one_b_scale;
}

// A thin tile needs a deep stage to repay its barriers. If its blocks are many, each can keep less in flight and leave
// half of shared memory to the next kernel's, which then start beside them.
void deepen(GemmSchedule& schedule, const GemmTraits& traits) {
  constexpr int thin = 96, many_blocks = 88, half_of_shared = 113 << 10;
  const int step = 128 / size_of(traits.a);
  const bool is_thin = schedule.tile_m + schedule.tile_n <= thin && schedule.cluster_m * schedule.cluster_n == 1;
  if (!is_thin || traits.summation != Summation::direct || traits.k < 16 * step * schedule.splits) return;
  const std::int64_t tiles =
      ceil_div(traits.n, schedule.swap ? schedule.tile_m : schedule.tile_n) * traits.batches * schedule.splits;
  const bool shares_sm = ceil_div(tiles, ceil_div(tiles, traits.sm_count)) >= many_blocks;
  schedule.tile_k = (shares_sm ? 2 : 4) * step;
  if (shares_sm) schedule.stages = hopper_config(traits, schedule).most_stages(half_of_shared);
}

// Split products are bound by latency, which clusters add to. A long M may split only two of its few configs.
bool may_split(const GemmSchedule& tile, const GemmTraits& traits) {
  if (!traits.splittable || traits.batch_invariant || tile.ping_pong) return false;
  if (traits.m > longest_short_m(traits)) return tile.tile_m == 128 && tile.tile_n % 128 == 0;
  return tile.cluster_m * tile.cluster_n == 1;
}

// Splits that fill the card, or half of it, while each keeps a few steps of K.
std::vector<int> split_counts(const GemmSchedule& tile, const GemmTraits& traits) {
  std::vector<int> counts{1};
  if (!may_split(tile, traits)) return counts;
  const GemmConfig config = hopper_config(traits, tile);
  const std::int64_t m = tile.swap ? traits.n : traits.m, n = tile.swap ? traits.m : traits.n;
  const std::int64_t tiles = round_up(ceil_div(m, tile.tile_m), tile.cluster_m) *
                             round_up(ceil_div(n, tile.tile_n), tile.cluster_n) * traits.batches;
  const std::int64_t most = std::min<std::int64_t>(traits.k / config.tile_k / 4,
                                                   most_partial_bytes / 4 / m / round_up(n, 4) / traits.batches);
  for (const int sms : {traits.sm_count / 2, traits.sm_count}) {
    const int count = static_cast<int>(std::min(sms / tiles, most));
    if (count > counts.back()) counts.push_back(count);
  }
  return counts;
}

}  // namespace

int representative_rows(const GemmTraits& traits) {
  const int m = traits.m;
  if (m > longest_short_m(traits)) return m;
  if (m <= 128) return std::max(8, static_cast<int>(std::bit_ceil(static_cast<unsigned>(m))));
  return static_cast<int>(round_up(m, m <= 384 ? 64 : 128));
}

std::vector<GemmSchedule> candidate_schedules(const GemmTraits& traits) {
  std::vector<GemmSchedule> schedules;
  for (const GemmSchedule& tile :
       traits.m > longest_short_m(traits) ? tiles_for_long_m(traits) : tiles_for_short_m(traits)) {
    if (tile.tile_n % (traits.gated ? 16 : 8) != 0) continue;
    for (const int splits : split_counts(tile, traits)) {
      GemmSchedule schedule = tile;
      schedule.splits = splits;
      schedule.band = 2048 / (tile.tile_m * tile.cluster_m);
      if (!is_sound(hopper_config(traits, schedule))) continue;
      deepen(schedule, traits);
      if (std::ranges::find(schedules, schedule) == schedules.end()) schedules.push_back(schedule);
    }
  }
  return schedules;
}

}  // namespace stile::ops
