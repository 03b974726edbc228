#include "ops/gemm/l2_requests.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace stile::ops {
namespace {

// One operand's. The factors were fitted with the cost model's constants.
struct Loads {
  int rows, alignment;
  int multicast;   // blocks that each load a share
  double tiles;    // with different rows of it; the last may be a part
  double readers;  // of the same rows
  bool adjacent;   // whether consecutive tiles have the same rows

  double issued() const { return 1.0 * rows / multicast; }
  double asked() const { return issued() * (alignment <= 16 ? 1.35 : alignment == 32 ? 1.12 : 1); }

  // L2 merges up to four like requests from one GPC, but none that is multicast or misaligned. See gathered_pair().
  double merged(const GemmSchedule& schedule) const {
    if (multicast > 1 || alignment < GemmTraits::aligned) return 1;
    const bool lone = !is_clustered(schedule);
    const double by_chance = 1 + (lone ? 2.9 : 3.6) / (std::min(std::ceil(tiles), 16.0) * schedule.splits);
    // Even blocks that start as SMs come free mostly take the two SMs of a TPC in a row.
    if (!schedule.placed) return by_chance * (lone && adjacent ? 2.5 : 1);
    const bool straddles_gpcs = readers < 8 && readers != 4;
    return std::max(by_chance, straddles_gpcs ? 1.5 : lone && !adjacent ? 2.0 : 4.0);
  }

  double answered(const GemmSchedule& schedule) const {
    return asked() * tiles / std::ceil(tiles) / std::min({merged(schedule), readers, 4.0});
  }

  bool is_unshared_misalignment(const Loads& other) const {
    return alignment <= 16 && other.alignment > 16 && multicast == 1 && readers > 1;
  }
};

}  // namespace

L2Requests l2_requests(const GemmTraits& traits, const GemmSchedule& schedule, const GemmConfig& config, double down,
                       double across) {
  const bool a_adjacent = has_upright_bands(schedule) ? across > 1 : down <= 1;
  const int a_alignment = schedule.swap ? traits.b_alignment : traits.a_alignment;
  const int b_alignment = schedule.swap ? traits.a_alignment : traits.b_alignment;
  const Loads a{config.tile_m, a_alignment, config.cluster_n, down, std::ceil(across), a_adjacent};
  Loads b{config.tile_n, b_alignment, config.cluster_m, across, std::ceil(down), !a_adjacent};
  if (config.b_major == Major::column) {
    b.rows = std::max(config.b_rows(), 64);  // a part of a cache line costs as much as a whole one
    if (across * config.cluster_n > 1) b.alignment = std::gcd(b.alignment, config.tile_n * size_of(config.b));
  }
  return {.filled = 1.0 * a.rows + b.rows,
          .issued = a.issued() + b.issued(),
          .asked = a.asked() + b.asked(),
          .answered = a.answered(schedule) + b.answered(schedule),
          .unshared_misalignment = a.is_unshared_misalignment(b) || b.is_unshared_misalignment(a)};
}

}  // namespace stile::ops
