// Synchronisation through memory: what the release sequence at each address passes to a thread that reads it.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <unordered_map>
#include <vector>

#include "sim/check/ordering.hpp"
#include "sim/check/sites.hpp"

namespace stile::sim::check {

// One for the launch's global memory, and one for each cluster's shared memory. The lanes of one instruction release
// and acquire together, as they do on the card.
class Signals {
 public:
  explicit Signals(const Geometry& geometry) : geometry_(geometry) {}

  // For an access that is not weak. True if it has shown some of the cluster's past to other clusters.
  bool apply(const event::Access& access, const InstructionFacts& facts, std::uint32_t cluster, Ordering& ordering);

 private:
  // A release that does not reach beyond its cluster.
  struct Narrow {
    std::uint32_t cluster;
    unsigned rank;
    event::Scope scope;
    std::shared_ptr<const Knowledge> knowledge;
  };

  struct Sequence {
    GridClock wide;
    std::vector<Narrow> narrow;
  };

  using SequencePointer = std::shared_ptr<const Sequence>;
  static constexpr std::uint64_t word_bytes = 4, page_words = 32;

  void acquire(const event::Access& access, const InstructionFacts& facts, std::uint32_t cluster, Ordering& ordering);
  Sequence released_by(const event::Access& access, std::uint32_t cluster, Ordering& ordering) const;
  static SequencePointer extended(const Sequence& sequence, const Sequence& by);
  // Null if there is none and `create` is false.
  SequencePointer* slot_of(std::uint64_t address, bool create);

  const Geometry& geometry_;
  std::unordered_map<std::uint64_t, std::array<SequencePointer, page_words>> pages_;
};

}  // namespace stile::sim::check
