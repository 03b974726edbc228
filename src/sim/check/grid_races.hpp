// Races between clusters. Each cluster hands over its global accesses before another could learn of them.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "sim/check/findings.hpp"
#include "sim/check/shadow.hpp"

namespace stile::sim::check {

// Only for serial calls.
class GridRaces {
 public:
  struct Handover {
    std::uint32_t cluster;
    std::span<const Foreign> views;  // indexed by Touch::origin
    bool is_last;                    // the cluster has ended, so no thread can come after these touches
  };

  // Past about a gigabyte of touches, few are kept for each sector.
  explicit GridRaces(std::size_t touch_budget = 32 << 20) : touch_budget_(touch_budget) {}

  // `touches` are the cluster's new ones in that sector, oldest first; `values` are what it last wrote there, if
  // any of them overwrites.
  void take(const Handover& from, std::uint64_t sector_index, std::span<const Touch> touches,
            const SectorValues* values, Findings& findings);

  void prefetch(std::span<const std::uint64_t> next_sectors) { shadow_.prefetch(next_sectors); }

  // Whether a touch was dropped that a later one could have raced with.
  bool has_forgotten() const { return has_forgotten_; }
  // The first access that only a classic atomic, with no fence after it, put after another cluster's.
  std::optional<SiteId> unfenced() const { return unfenced_; }

 private:
  void compare(const Handover& from, const Touch& earlier, const Touch& later, std::uint64_t sector_index,
               bool is_stale, Findings& findings);
  void overwrite(Sector& sector, const Touch& touch, const SectorValues& values);
  void keep(const Handover& from, Sector& sector, Touch touch);

  Shadow shadow_;
  std::size_t touch_budget_;
  bool has_forgotten_ = false;
  std::optional<SiteId> unfenced_;
};

}  // namespace stile::sim::check
