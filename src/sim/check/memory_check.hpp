// Races and async hazards among one cluster's accesses to shared and global memory.
#pragma once

#include <span>
#include <vector>

#include "sim/check/blank_check.hpp"
#include "sim/check/context.hpp"
#include "sim/check/grid_races.hpp"
#include "sim/check/spare_reads.hpp"
#include "sim/check/volatile_check.hpp"

namespace stile::sim::check {

// A touch on its way into the shadow.
struct Visit {
  event::Space space = event::Space::shared;
  std::uint64_t sector = 0;
  Touch touch = {};
  // What its lanes know. Each warp of a wgmma must know enough by itself.
  std::span<const Knowledge* const> knowledge = {};
  ByteMask needed = 0;  // the bytes of shared memory that must have been written
  bool swaps = false;   // it is a compare-and-swap
  SectorValues values = {};
};

class MemoryCheck {
 public:
  MemoryCheck(const ClusterContext& context, const VolatileCheck& volatiles, BlankCheck& blanks,
              SpareReads& spare_reads)
      : context_(context), volatiles_(volatiles), blanks_(blanks), spare_reads_(spare_reads), views_(1) {}

  // Compares the touch with earlier ones, and keeps it for later ones.
  void enter(Visit& visit);
  bool is_written(std::uint64_t shared_address);
  // Touches made with different knowledge of other clusters cannot replace each other until they are handed over.
  bool is_cluttered() const { return views_.size() > 16; }
  // Only in a serial call.
  void hand_over(GridRaces& to, bool is_last);

 private:
  // The serial number of the last informed strong read of these bytes that comes before the visit, or 0.
  std::uint32_t last_strong_read(const Visit& visit, const Sector& sector);
  Mask self_ordered(const Touch& earlier, const Touch& later) const;
  bool comes_before(const Touch& earlier, const Visit& visit) const;
  void compare(const Visit& visit, const Touch& earlier, const Sector& sector);
  void note_guesses(const Visit& visit, const Sector& sector);
  void compare_volatiles(const Visit& visit, const Sector& sector);
  void overwrite(const Visit& visit, Sector& sector);
  void keep(const Visit& visit, Sector& sector);

  unsigned list_of(const Touch& touch) const;
  std::uint32_t view_of(const Foreign& foreign);
  Shadow& shadow_of(event::Space space) { return space == event::Space::shared ? shared_ : global_; }

  const ClusterContext& context_;
  const VolatileCheck& volatiles_;
  BlankCheck& blanks_;
  SpareReads& spare_reads_;
  Shadow shared_, global_;
  // Since the last hand-over: the global sectors touched, and what their threads knew of other clusters.
  std::vector<std::uint64_t> fresh_sectors_;
  std::vector<Foreign> views_;
};

}  // namespace stile::sim::check
