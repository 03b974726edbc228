// Collects what the checks find, once for each pair of sites, and puts it into words.
#pragma once

#include <set>
#include <tuple>
#include <vector>

#include "sim/check/phrases.hpp"
#include "sim/check/sites.hpp"
#include "stile/check.hpp"

namespace stile::sim::check {

enum class PhaseSlip : std::uint8_t { late_wait, early_wait, early_arrival };
enum class RegisterMisuse : std::uint8_t { read_in_flight, written_in_flight, not_fenced, never_fenced };

// One for each cluster, and one for the launch that takes theirs in turn.
class Findings {
 public:
  Findings(const LaunchView& launch, const Geometry& geometry, const Sites& sites)
      : launch_(launch), phrases_(launch, geometry), sites_(sites) {}

  // `conflict` comes from find_conflict.
  void add(Conflict conflict, Conflict::Lack lack, event::Space space, std::uint64_t sector);
  void add_blank_read(const Actor& reader, std::uint64_t address);
  void add_overrun(const Actor& actor, const Placed& array, event::Range bytes);
  void add_phase_slip(PhaseSlip slip, std::uint64_t mbarrier, const Actor& earlier, const Actor& later);
  void add_use_before_start(const Actor& user, std::uint64_t address);
  void add_use_after_exit(const Actor& user, std::uint64_t address, SiteId exit);
  void add_register_misuse(RegisterMisuse misuse, const Actor& wgmma, const Actor& other);
  void add_fault(const event::Fault& fault, std::span<const SiteId> sites);
  // A slipped phase is an async hazard in a kernel that has asynchronous operations, and else a race.
  void note_async_operation() { has_async_ = true; }
  // A plain read whose value a compare-and-swap goes on to verify, so that it may overlap atomics.
  void note_guess(SiteId read) { guesses_.insert(read); }

  void absorb(Findings&& other);
  // What merely follows from another finding is left out, or becomes a note.
  void move_into(CheckReport& report) &&;

 private:
  enum class Cause : std::uint8_t {
    conflict,
    read_amid_atomics,
    blank_read,
    overrun,
    phase,
    lifetime,
    registers,
    fault
  };
  using Key = std::tuple<Cause, SiteId, SiteId>;

  struct Entry {
    Key key;
    Finding finding;
  };

  // Calls describe() for the message, and keeps the finding, unless one of that cause has these sites already.
  template <class Describe>
  void record(Cause cause, FindingKind kind, std::initializer_list<SiteId> parties, const Describe& describe);

  const LaunchView& launch_;
  Phrases phrases_;
  const Sites& sites_;
  std::vector<Entry> entries_;
  std::set<Key> seen_;
  // Sites whose reads found nothing written only because they ran ahead of a write, or left their array.
  std::set<SiteId> excused_readers_;
  std::set<SiteId> guesses_;
  bool has_async_ = false;
  bool has_misused_mbarrier_ = false;
};

}  // namespace stile::sim::check
