#include "sim/admission.hpp"

#include <algorithm>

#include "sim/cluster.hpp"
#include "support/text.hpp"

namespace stile::sim {
namespace {

constexpr std::uint64_t first_window = 32;
constexpr std::uint64_t usual_bytes = std::uint64_t{384} << 20;
constexpr std::uint64_t short_round_bytes = std::uint64_t{8} << 20;
constexpr std::uint64_t rounds_before_widening = 64;

unsigned blocks_per_sm(const Launch& launch) {
  return std::min({h100::blocks_per_sm, h100::warps_per_sm / launch.warps_per_block,
                   h100::shared_bytes_per_sm / launch.shared_end()});
}

}  // namespace

Admission::Admission(const Launch& launch)
    : cluster_bytes_(Cluster::bytes_for(launch)),
      on_card_(h100::sm_count * blocks_per_sm(launch) / volume(launch.config().cluster)),
      usual_window_(std::min(first_window, within(usual_bytes))),
      window_(usual_window_) {
  if (cluster_bytes_ > most_bytes) {
    fail<NoVerdict>("{}: one cluster needs {} bytes of registers and local memory; the simulator allows {}",
                    launch.kernel_name(), cluster_bytes_, most_bytes);
  }
  const LaunchConfig& config = launch.config();
  if (const std::uint64_t most = on_card_ * volume(config.cluster); config.cooperative && volume(config.grid) > most) {
    fail<InvalidArgument>(
        "{}: grid is {}; an H100 holds at most {} of these blocks at once, as a cooperative launch needs",
        launch.kernel_name(), to_string(config.grid), most);
  }
}

void Admission::note_retirement(bool was_short) {
  rounds_without_retirement_ = 0;
  // Each round wakes the host's threads, so short clusters go in larger batches.
  if (was_short) usual_window_ = std::max(usual_window_, std::min(2 * usual_window_, within(short_round_bytes)));
  window_ = std::max(usual_window_, window_ / 2);
}

void Admission::note_work(bool seems_stuck) {
  if (++rounds_without_retirement_ % rounds_before_widening != 0 && !seems_stuck) return;
  window_ = std::max(window_, std::min(window_ + window_ / 4 + 1, within(seems_stuck ? most_bytes : usual_bytes)));
}

bool Admission::make_room(std::uint64_t residents) {
  window_ = std::min(2 * residents, within(most_bytes));
  return window_ > residents;
}

std::uint64_t Admission::within(std::uint64_t bytes) const {
  return std::clamp<std::uint64_t>(bytes / cluster_bytes_, 1, on_card_);
}

}  // namespace stile::sim
