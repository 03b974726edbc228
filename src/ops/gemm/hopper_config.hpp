// From a problem and a schedule to the Hopper kernel's config and source.
#pragma once

#include <string>

#include "ops/gemm/problem.hpp"

namespace stile::ops {

// All that the choice of a schedule and a config depends on. It has no padding, so its bytes are a key.
struct GemmTraits {
  static constexpr int aligned = 64;

  int m, n, k, batches;  // with groups, `batches` counts them
  int sm_count;
  Major a_major, b_major, out_major;
  Summation summation;
  Grouping grouping;
  DType a, b, out;
  bool aligned_out;
  bool gated, heavy_epilogue, splittable, batch_invariant;
  int a_alignment = aligned, b_alignment = aligned;  // of the pitch, in bytes: 16, 32 or `aligned`

  bool operator==(const GemmTraits&) const = default;
};

// The one size of card whose order of placing blocks is known. See gathered_pair().
constexpr int placed_blocks = 132;

// Gates, groups and block scales each treat a and b differently.
inline bool can_swap(const GemmTraits& traits) {
  return !traits.gated && traits.grouping == Grouping::none && traits.summation != Summation::block_scaled;
}

inline bool is_clustered(const GemmSchedule& schedule) { return schedule.cluster_m * schedule.cluster_n > 1; }

// Whether consecutive tiles lie side by side, and so read the same rows of a, instead of one below the other. Lone
// blocks share the larger operand that way, and placed pairs the one that they do not multicast.
inline bool has_upright_bands(const GemmSchedule& schedule) {
  if (!is_clustered(schedule)) return schedule.tile_m > schedule.tile_n;
  return schedule.placed && schedule.cluster_m > 1;
}

// The config is not validated.
GemmConfig hopper_config(const GemmTraits& traits, const GemmSchedule& schedule);

// Source that defines stile_config.
std::string definition_of(const GemmConfig& config);
Source hopper_source(const GemmConfig& config, const EpilogueSteps& epilogue);

}  // namespace stile::ops
