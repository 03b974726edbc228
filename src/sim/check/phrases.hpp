// The parts of a finding's message: who did what, where, and what would order it.
#pragma once

#include <string>

#include "sim/check/conflict.hpp"
#include "sim/check/geometry.hpp"

namespace stile::sim::check {

class Phrases {
 public:
  Phrases(const LaunchView& launch, const Geometry& geometry) : launch_(launch), geometry_(geometry) {}

  std::string name_of(const Actor& actor) const;
  std::string deed_of(const Actor& actor) const;
  std::string place_of(event::Space space, std::uint64_t address, std::uint32_t cluster) const;
  std::string how_to_end(const Actor& actor, const Actor& other) const;
  std::string remedy_of(const Conflict& conflict) const;

 private:
  std::string how_to_synchronize(const Actor& from, const Actor& to) const;

  const LaunchView& launch_;
  const Geometry& geometry_;
};

}  // namespace stile::sim::check
