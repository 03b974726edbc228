// Cuts each event into the touches of single sectors that the memory check takes.
#pragma once

#include "sim/check/memory_check.hpp"

namespace stile::sim::check {

class Footprints {
 public:
  Footprints(const ClusterContext& context, MemoryCheck& memory) : context_(context), memory_(memory) {}

  void access(const event::Access& access, const InstructionFacts& facts, std::uint32_t serial);
  void copy(const event::Copy& copy, SiteId site);
  void wgmma(const event::Wgmma& wgmma, SiteId site);
  void mbarrier(const event::Mbarrier& operation, SiteId site);

 private:
  // Calls body(Mask) for each set of the lanes that know the same, with visit.knowledge set for it.
  template <class Body>
  void for_each_share(const event::Lanes& by, Visit& visit, const Body& body);
  void access_run(const event::Access& access, bool needs_contents, Visit& visit);
  void access_lanes(const event::Access& access, Mask lanes, ByteMask needed_of_lane, Visit& visit);
  void copy_side(const event::Copy& copy, SiteId site, Operation operation);
  void use_mbarrier(const event::Lanes& by, std::uint64_t address, const Touch& touch);
  // Adds a run of bytes to the visit, entering what it holds whenever the sector changes. `source` is where they are
  // copied from.
  void extend(Visit& visit, event::Range range, bool needs_contents, std::uint64_t source = 0);
  void flush(Visit& visit);
  // A hash of the warp and its time.
  std::uint64_t moment_of(const event::Lanes& by) const;
  // For values that the event does not give, so that no two count as alike.
  std::uint64_t unique_source(const event::Lanes& by) { return moment_of(by) + (++unique_sources_ << 32); }

  const ClusterContext& context_;
  MemoryCheck& memory_;
  std::uint64_t unique_sources_ = 0;
};

}  // namespace stile::sim::check
