#include "sim/check/conflict.hpp"

namespace stile::sim::check {

std::optional<Conflict> find_conflict(const Touch& earlier, const Touch& later, Mask unordered, Mask self_ordered) {
  const bool lane_for_lane =
      earlier.lane_shift == later.lane_shift &&
      (earlier.lane_shift == Touch::together ? earlier.lanes == later.lanes && std::has_single_bit(later.lanes)
                                             : earlier.lane_base == later.lane_base);
  if (lane_for_lane && (unordered & ~self_ordered) == 0) return std::nullopt;

  for (const unsigned byte : BytesOf{earlier.bytes & later.bytes}) {
    for (const unsigned lane : LanesOf{earlier.lanes_at(byte) & unordered}) {
      const Mask others = later.lanes_at(byte) & ~(self_ordered & 1U << lane);
      if (others == 0) continue;
      return Conflict{.address = byte, .earlier = {earlier, 0, lane}, .later = {later, 0, first_lane(others)}};
    }
  }
  return std::nullopt;
}

Mask conflicting_readers(const Touch& earlier, const Touch& later, Mask unordered, Mask self_ordered) {
  Mask readers = 0;
  for (const unsigned byte : BytesOf{earlier.bytes & later.bytes}) {
    for (const unsigned lane : LanesOf{earlier.lanes_at(byte) & unordered}) {
      const Mask others = later.lanes_at(byte) & ~(self_ordered & 1U << lane);
      if (others != 0) readers |= earlier.writes() ? others : 1U << lane;
    }
  }
  return readers;
}

}  // namespace stile::sim::check
