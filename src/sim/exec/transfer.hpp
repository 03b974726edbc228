// Carries out an asynchronous copy, at the moment that it is issued.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <vector>

#include "sim/decoder.hpp"
#include "sim/exec/reduction.hpp"
#include "sim/observer.hpp"

namespace stile::sim {

// What one lane copies, or for cp.async the whole warp.
struct AsyncCopy {
  event::Copy::Kind kind;
  event::Space from, to;
  std::optional<Reduction> reduction = {};
  std::vector<event::Piece> pieces = {};
  // What a piece with no source gets, indexed by its destination modulo 16.
  std::array<std::byte, 16> fill = {};

  // Moves the bytes, tells the observer and counts them on the mbarrier, which is initialised.
  void perform(Warp& warp, Mask lanes, std::uint64_t mbarrier = event::Copy::no_mbarrier) const;
};

// How a bulk or tensor copy ends: on an mbarrier, perhaps in several blocks, or in a bulk group.
class Completion {
 public:
  // Takes its modifiers, and then the operand [mbarrier].
  Completion(Decoder& d, Address::Space destination);
  // Takes .multicast::cluster and its mask, if it is there.
  void take_multicast(Decoder& d);

  // False if an mbarrier is not initialised: this lane and those after it will run the instruction again.
  bool deliver(Warp& warp, unsigned lane, AsyncCopy& copy) const;

 private:
  std::optional<Address> mbarrier_;
  std::optional<Register> multicast_;
};

// Takes the two state spaces, destination first.
std::pair<Address::Space, Address::Space> take_copy_spaces(Decoder& d);

inline event::Space event_space(Address::Space space) {
  return space == Address::Space::global ? event::Space::global : event::Space::shared;
}

}  // namespace stile::sim
