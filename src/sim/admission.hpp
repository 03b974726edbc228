// How many clusters are resident. Few cost little memory and stay in the host's cache, but blocks that wait for later
// ones need as many as an H100 would hold. Nothing here depends on the host, so neither does the schedule.
#pragma once

#include <cstdint>

namespace stile::sim {

class Launch;

class Admission {
 public:
  // The most that resident clusters may take of the host's memory, and only when none can go on without more.
  static constexpr std::uint64_t most_bytes = std::uint64_t{8} << 30;

  // Throws NoVerdict if one cluster alone takes more than that, and InvalidArgument if a cooperative grid cannot fit.
  explicit Admission(const Launch& launch);

  std::uint64_t window() const { return window_; }
  // An upper bound, since only ptxas knows how many registers a kernel takes.
  std::uint64_t clusters_an_h100_holds() const { return on_card_; }

  // After a round in which clusters finished. `was_short`: all did, and in few steps.
  void note_retirement(bool was_short);
  // After a round with work but no retirement. A block may be waiting for a later one in a loop that has effects.
  // `seems_stuck`: that has long been so, and no cluster is merely computing.
  void note_work(bool seems_stuck);
  // When every resident cluster may be waiting for others. False if there is no room for more.
  bool make_room(std::uint64_t residents);

 private:
  std::uint64_t within(std::uint64_t bytes) const;

  std::uint64_t cluster_bytes_, on_card_;
  std::uint64_t usual_window_, window_;
  std::uint64_t rounds_without_retirement_ = 0;
};

}  // namespace stile::sim
