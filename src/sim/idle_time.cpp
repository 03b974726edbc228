#include "sim/idle_time.hpp"

#include "sim/cluster.hpp"
#include "sim/dataflow.hpp"

namespace stile::sim {
namespace {

constexpr unsigned rounds_before_time_stops = 4;
// Enough for a loop to be proven to spin between two jumps.
constexpr unsigned rounds_between_jumps = 32;
constexpr std::uint64_t least_jump = 1024;
constexpr unsigned jump_sizes = 33;

std::uint64_t fingerprint_of(std::span<const Cluster* const> clusters, std::span<const Row> rows) {
  std::uint64_t hash = 0;
  const auto add = [&](std::uint64_t value) { hash = (std::rotl(hash, 29) ^ value) * 0x9e3779b97f4a7c15; };
  for (const Cluster* cluster : clusters) {
    for (const Block& block : cluster->blocks) {
      for (const Warp& warp : block.warps) {
        PerLane<std::uint32_t> places{};
        for (const Strand& strand : warp.strands.parked) {
          for (const unsigned lane : LanesOf{strand.lanes}) {
            places[lane] = strand.waits_at - cluster->launch.executable.code.data();
          }
        }
        for (const std::uint32_t place : places) add(place);
        for (const Row row : rows) {
          for (const std::uint32_t word : warp.row(row)) add(word);
        }
      }
    }
  }
  return hash;
}

}  // namespace

void IdleTime::count_round(bool idle) {
  idle_rounds_ = idle ? idle_rounds_ + 1 : 0;
  if (!idle) useless_jumps_ = 0;
  launch_.time_stands_still = idle_rounds_ >= rounds_before_time_stops;
}

void IdleTime::keep_waiting() {
  if (idle_rounds_ % rounds_between_jumps == 0) jump();
}

bool IdleTime::try_later(std::span<const Cluster* const> clusters) {
  const Executable& executable = launch_.executable;
  if (!timed_) timed_ = find_timed_rows(executable.code, executable.rows);
  std::vector<Row> timeless = executable.steering_rows;
  if (std::erase_if(timeless, [&](Row row) { return (*timed_)[row]; }) == 0) return false;
  const std::uint64_t fingerprint = fingerprint_of(clusters, timeless);
  useless_jumps_ = std::exchange(fingerprint_, fingerprint) == fingerprint ? useless_jumps_ + 1 : 0;
  jump();
  return useless_jumps_ < jump_sizes;
}

// The sizes go round, since a 32-bit clock does not see the large ones.
void IdleTime::jump() {
  launch_.time += least_jump << jumps_++ % jump_sizes;
  ++launch_.epoch;
}

}  // namespace stile::sim
