// Data that goes through volatile shared memory. Volatile accesses are strong, so flags may be polled with no barrier,
// and old kernels count on a warp's lanes running in lockstep. What neither explains is a race.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "sim/check/context.hpp"

namespace stile::sim::check {

class VolatileCheck {
 public:
  explicit VolatileCheck(const ClusterContext& context) : context_(context) {}

  // For each strong access, before it enters the shadow. `serial` is that of the last one to shared memory. Gives the
  // lanes whose access matters.
  Mask access(const event::Access& access, const InstructionFacts& facts, std::uint32_t serial);
  // A read and a write of the same bytes, both of volatile data. `known` is what the later one's lanes know.
  void compare(const Touch& earlier, const Touch& later, const Clock& known, std::uint64_t sector) const;

 private:
  struct Poll {
    unsigned warp = 0;
    std::uint32_t serial = 0;
  };

  struct Load {
    Touch touch;
    PerLane<std::uint64_t> address;
  };

  struct WarpState {
    std::vector<Load> folding;                // since its last volatile store, the latest at each site
    std::optional<std::uint64_t> slots = {};  // where that store began, if each lane had an element of its own in turn
  };

  Mask load(const event::Access& access, SiteId site, WarpState& warp) const;
  void store(const event::Access& access, SiteId site, WarpState& warp) const;
  void find_lost_update(const Load& load, const event::Access& store, SiteId site) const;

  const ClusterContext& context_;
  std::array<Poll, 2> polls_;  // the latest, and the latest by another warp
  std::vector<WarpState> warps_;
};

}  // namespace stile::sim::check
