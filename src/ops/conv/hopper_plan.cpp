#include "ops/conv/hopper_plan.hpp"

#include <algorithm>
#include <bit>
#include <limits>
#include <vector>

#include "ops/gemm/cost_model.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

constexpr int longest_box = 256;
constexpr int deep_block = 64, shallow_block = 32;  // channels in a block of K

int depth_of(const GemmSchedule& schedule) { return schedule.tile_k != 0 ? schedule.tile_k : deep_block; }

// Whether a box can take every so many pixels along an axis, 2^bits times.
bool can_step(int stride, int bits) {
  return bits == 0 || (stride <= ConvTraits::longest_stride && stride << bits <= longest_box);
}

int pixels_of(const GemmSchedule& schedule) { return schedule.swap ? schedule.tile_n : schedule.tile_m; }

// A transposed tile cannot gather a residual's rows, and is stored in pieces of 64 filters of 16 bits.
bool can_swap(const ConvTraits& traits) {
  return traits.aligned_out && size_of(traits.out) == 2 && traits.residuals == 0;
}

// The patch that overhangs the edges least. Wider ones have longer runs in memory, which matters most when threads
// store an output whose pixels are contiguous.
Pixel best_patch(const ConvTraits& traits, int pixels) {
  const int bits = std::countr_zero<unsigned>(pixels);
  const double narrowness = traits.aligned_out ? 0.05 : 2;
  Pixel best{};
  double least = std::numeric_limits<double>::infinity();
  for (int x = 0; x <= bits && can_step(traits.stride_x, x); ++x) {
    for (int y = 0; x + y <= bits && can_step(traits.stride_y, y); ++y) {
      const Pixel patch{x, y, bits - x - y};
      const double cost = static_cast<double>(rows_of(traits.ends, patch)) * (1 + narrowness / (1 << x));
      if (cost <= least) least = cost, best = patch;
    }
  }
  return best;
}

// Among equals the first is chosen, so the swapped tiles lead.
std::vector<GemmSchedule> candidates(const ConvTraits& traits) {
  // TMA is slow to fill in half a block with zeros, which matters unless it is one of many.
  const bool shallow = round_up(traits.channels, shallow_block) % deep_block != 0 && traits.channels < 3 * deep_block;
  std::vector<GemmSchedule> tiles;
  if (can_swap(traits) && traits.filters <= 64) {
    for (const int pixels : {256, 128})
      tiles.push_back({.tile_m = 64, .tile_n = pixels, .ping_pong = true, .swap = true});
  }
  for (const int filters : {32, 64, 96, 128, 160, 192, 256}) {
    for (const int pixels : {256, 128, 64}) {
      // More sums would leave too few registers for finding pixels.
      const auto fits = [&](int consumers) { return pixels * filters / (128 * consumers) <= 160; };
      // With 128 or 160 filters in deep blocks, these patches lost to half their size on an H200.
      if (pixels == 256 && filters > (shallow ? 128 : 96)) continue;
      if (fits(1)) tiles.push_back({.tile_m = pixels, .tile_n = filters, .ping_pong = true});
      if (pixels == 64) tiles.push_back({.tile_m = pixels, .tile_n = filters, .consumers = 1});
      if (pixels > 64 && fits(2)) tiles.push_back({.tile_m = pixels, .tile_n = filters});
    }
  }
  for (std::size_t i = 0, alone = tiles.size(); i < alone; ++i) {
    GemmSchedule paired = tiles[i];
    (paired.swap ? paired.cluster_n : paired.cluster_m) = 2;
    tiles.push_back(paired);
  }
  for (GemmSchedule& tile : tiles) tile.tile_k = shallow ? shallow_block : 0;
  return tiles;
}

void require_usable(const GemmSchedule& schedule, const ConvTraits& traits) {
  const int pixels = pixels_of(schedule);
  const bool whole_patch = pixels == 64 || pixels == 128 || pixels == 256;
  const bool one_block = depth_of(schedule) == deep_block || depth_of(schedule) == shallow_block;
  const bool shares_weights = (schedule.swap ? schedule.cluster_m : schedule.cluster_n) == 1;
  const bool plain_launch = schedule.splits == 1 && !schedule.placed;
  if (whole_patch && one_block && shares_weights && plain_launch && (!schedule.swap || can_swap(traits))) return;
  fail<InvalidArgument>(
      "conv2d: cannot use the schedule '{}': a tile must have 64, 128 or 256 pixels and a depth of 32 or 64, with no "
      "splits or placing; a cluster must lie along the pixels; and swapping needs a 16-bit channels-last result and no "
      "residual",
      schedule.to_string());
}

GemmTraits product_traits(const ConvTraits& traits, const Pixel& patch_bits, int depth) {
  return {.m = static_cast<int>(rows_of(traits.ends, patch_bits)),
          .n = traits.filters,
          .k = static_cast<int>(traits.taps * round_up(traits.channels, depth)),
          .batches = traits.groups,
          .sm_count = traits.sm_count,
          .a_major = Major::row,
          .b_major = Major::row,
          .out_major = traits.aligned_out ? Major::row : Major::column,
          .summation = Summation::direct,
          .grouping = Grouping::none,
          .a = traits.dtype,
          .b = traits.dtype,
          .out = traits.out,
          .aligned_out = traits.aligned_out,
          .gated = false,
          .heavy_epilogue = traits.has_epilogue,
          .splittable = false,
          .batch_invariant = false};
}

}  // namespace

HopperConvPlan hopper_conv_plan(const ConvTraits& traits, const std::optional<GemmSchedule>& forced) {
  if (forced) require_usable(*forced, traits);
  const double reuse = std::max(1.0, 1.0 * traits.taps / (traits.stride_x * traits.stride_y));
  const auto microseconds = [&](const GemmSchedule& schedule) {
    const Pixel patch_bits = best_patch(traits, pixels_of(schedule));
    return estimate_microseconds(product_traits(traits, patch_bits, depth_of(schedule)), schedule, reuse);
  };
  const GemmSchedule schedule = forced ? *forced : std::ranges::min(candidates(traits), {}, microseconds);
  const Pixel patch_bits = best_patch(traits, pixels_of(schedule));
  const HopperChoice choice = make_choice(product_traits(traits, patch_bits, depth_of(schedule)), schedule);
  return {choice, patch_bits, microseconds(schedule)};
}

}  // namespace stile::ops
