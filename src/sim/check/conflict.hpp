// When two touches of the same bytes are a finding.
#pragma once

#include <optional>

#include "sim/check/shadow.hpp"

namespace stile::sim::check {

// One side of a finding.
struct Actor {
  Touch touch;
  std::uint32_t cluster = 0;
  unsigned lane = 0;

  bool is_async() const { return touch.engine != Engine::thread; }
};

struct Conflict {
  enum class Lack : std::uint8_t { order, proxy_fence, order_of_volatiles, atomicity };

  Lack lack = Lack::order;
  event::Space space = event::Space::shared;
  std::uint64_t address = 0;
  Actor earlier, later;  // as the simulator ran them

  // Null if neither is one.
  const Touch* plain_read() const {
    return earlier.touch.is_plain_read() ? &earlier.touch : later.touch.is_plain_read() ? &later.touch : nullptr;
  }
};

// Whether the two may not simply overlap. `apart` is the narrowest scope that holds both threads.
inline bool must_be_ordered(const Touch& earlier, const Touch& later, event::Scope apart) {
  if (!earlier.writes() && !later.writes()) return false;
  if (earlier.strong && later.strong) return earlier.scope < apart || later.scope < apart;
  if (earlier.strong == later.strong) return true;
  // The thread that reads a counter or flag has seen the strong writes up to then, and none of the later ones.
  const Touch &strong = earlier.strong ? earlier : later, &weak = earlier.strong ? later : earlier;
  const bool observed = weak.informed && strong.serial <= weak.serial;
  return !(observed && strong.writes() && strong.engine == Engine::thread && strong.scope >= apart);
}

// Whether the two write the same values, so that their order cannot matter. Copies hold their sources as values.
inline bool writes_alike(const Touch& earlier, const Touch& later, const Shadow& shadow, const Sector& sector,
                         const SectorValues& values) {
  return earlier.overwrites() && later.overwrites() && earlier.engine == later.engine &&
         earlier.operation == later.operation && shadow.holds(sector, values, earlier.bytes & later.bytes);
}

inline bool needs_proxy_fence(const Touch& earlier, const Touch& later) {
  return later.uses_async_proxy() && earlier.engine == Engine::thread &&
         (earlier.operation == Operation::write || earlier.operation == Operation::update) &&
         later.operation != Operation::mbarrier_use;
}

// The lanes whose part in `earlier` is over for a thread that knows `clock`, but for that thread's own.
inline Mask lanes_before(const Touch& earlier, const Clock& clock) {
  const Mask known = clock.known(earlier.topic, earlier.time);
  if (earlier.engine != Engine::thread || (earlier.lanes & ~known) == 0) return known;
  switch (earlier.operation) {
    case Operation::read: return known | clock.known(earlier.topic.with(Fact::reads_done), earlier.time);
    case Operation::mbarrier_init: return known | clock.known(earlier.topic.with(Fact::inits_fenced), earlier.time);
    case Operation::mbarrier_use: return clock.known_executed(earlier.warp, earlier.time);
    default: return known;
  }
}

// A byte that one of `unordered` lanes of `earlier` shares with a lane of `later`. Lanes in `self_ordered` do not
// count against themselves. The address is that within the sector, and the clusters are left to the caller.
std::optional<Conflict> find_conflict(const Touch& earlier, const Touch& later, Mask unordered, Mask self_ordered);
// Of all such bytes, the lanes of the touch that only reads.
Mask conflicting_readers(const Touch& earlier, const Touch& later, Mask unordered, Mask self_ordered);

}  // namespace stile::sim::check
