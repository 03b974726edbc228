// From a kernel's addresses to the host's memory. Every access goes through here, and faults if it leaves its bounds.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "sim/observer.hpp"
#include "sim/warp.hpp"

namespace stile::sim {

class Launch;

// Each lane's bit of a Mask. As a table, so that loops over it vectorise without a shift for each lane.
inline constexpr PerLane<Mask> lane_bits = [] {
  PerLane<Mask> bits{};
  for (unsigned lane = 0; lane < warp_size; ++lane) bits[lane] = Mask{1} << lane;
  return bits;
}();

// An address in a definite state space, in the form that events use.
struct Place {
  event::Space space = event::Space::global;
  std::uint64_t address = 0;
};

Place place_of_generic(std::uint64_t generic);
std::uint64_t generic_address(Place place);
std::string describe_generic(const Launch& launch, std::uint64_t generic);

// Where one lane's operand points. Nothing is checked yet.
Place resolve(const Warp& warp, const Address& address, unsigned lane);
// The same for an operand that must be in one state space, and aligned.
std::uint64_t resolve_in(event::Space space, const Warp& warp, const Address& address, unsigned lane,
                         unsigned alignment);
// Faults unless all the bytes are the kernel's to read, or to write.
std::byte* host_bytes(Warp& warp, unsigned lane, Place place, std::uint64_t bytes, bool writes);

// A load, store or atomic, which must be aligned to its size.
struct Access {
  Address address;
  std::uint32_t bytes = 0;
  event::Access::Kind kind = event::Access::Kind::load;
  event::Order order = event::Order::weak;
  event::Scope scope = event::Scope::gpu;
  bool matrix = false;
};

// Where an access lands for each of some lanes.
class Located {
 public:
  Located(Warp& warp, const Access& access, Mask lanes);
  // For all lanes, at `addresses` in the state space of the access.
  Located(Warp& warp, const Access& access, const PerLane<std::uint64_t>& addresses);

  Mask lanes_in(event::Space space) const { return lanes_[static_cast<std::size_t>(space)]; }
  // If this is false the instruction returns at once, and runs again in its cluster's turn.
  bool in_order(Warp& warp, const Access& access) const {
    return access.order == event::Order::weak || lanes_in(event::Space::global) == 0 || warp.take_turn();
  }
  // Tells the observer, and for a store the scheduler. `stored` is as in event::Access.
  void report(Warp& warp, const Access& access, const std::byte* stored = nullptr) const;
  // Tells the spin watch that the warp is looking for a change here.
  void poll(Warp& warp) const;

  PerLane<std::uint64_t> address;
  PerLane<std::byte*> host;

 private:
  void locate(Warp& warp, const Access& access, unsigned lane, Place place);
  bool locate_in_one_region(Warp& warp, const Access& access, Mask lanes);

  std::array<Mask, static_cast<std::size_t>(event::Space::parameter) + 1> lanes_{};
};

}  // namespace stile::sim
