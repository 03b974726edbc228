// Finds two secrets under which a launch behaves differently, by running one cluster again on made-up ones.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "audit/pictures.hpp"
#include "audit/track/trace.hpp"
#include "audit/track/tracker.hpp"

namespace stile::audit {

// Copying this many bytes takes about as long as simulating one instruction.
inline constexpr std::uint64_t copied_bytes_per_instruction = 128;

struct Suspect {
  Sighting sighting;
  std::uint32_t cluster = 0;
  std::optional<Witness> witness = {};
};

// The buffers of `memory` that a launch's parameters point into, in their order.
std::vector<const sim::Region*> buffers_given_to(const sim::Launch& launch, const sim::GlobalMemory& memory);

class Replay {
 public:
  // Copies memory, before the launch runs.
  Replay(const sim::Launch& launch, const HostShadow& shadow, std::span<const Label> parameters);

  // Gives a witness to each suspect that it can, and draws the first. `work` is the warp instructions of the launch.
  void find_witnesses(std::span<Suspect> suspects, std::uint64_t work, Pictures& pictures) const;

 private:
  struct Guess {
    std::string name;
    std::vector<std::byte> pattern;
  };

  std::vector<Guess> guesses(std::span<const Sighting> watched) const;
  Trace run(const Guess& guess, std::uint32_t cluster, std::span<const Sighting> watched, std::uint64_t limit) const;
  void search_cluster(std::span<Suspect* const> suspects, std::uint64_t& budget, Pictures& pictures) const;

  const sim::Launch& launch_;
  sim::GlobalMemory memory_;
  std::vector<sim::event::Range> secret_ranges_;  // by device address
  std::span<const Label> parameters_;
};

}  // namespace stile::audit
