#include "sim/check/findings.hpp"

#include <algorithm>

#include "sim/check/report_parts.hpp"
#include "sim/module.hpp"
#include "support/text.hpp"

namespace stile::sim::check {

using event::Space;

template <class Describe>
void Findings::record(Cause cause, FindingKind kind, std::initializer_list<SiteId> parties, const Describe& describe) {
  const Key key{cause, std::min(parties), std::max(parties)};
  if (!seen_.insert(key).second) return;
  Finding finding{kind, launch_.kernel_name(), describe(), {}};
  for (const SiteId site : parties) finding.parties.push_back({sites_[site].opcode, sites_[site].where});
  entries_.push_back({key, std::move(finding)});
}

void Findings::add(Conflict conflict, Conflict::Lack lack, Space space, std::uint64_t sector) {
  conflict.lack = lack;
  conflict.address += sector * sector_bytes;
  const Actor &earlier = conflict.earlier, &later = conflict.later;
  if (earlier.touch.blank) excused_readers_.insert(earlier.touch.site);
  has_misused_mbarrier_ |= std::max(earlier.touch.operation, later.touch.operation) >= Operation::mbarrier_init;
  const FindingKind kind = earlier.is_async() || later.is_async() ? FindingKind::async_hazard : FindingKind::race;
  const bool amid_atomics =
      kind == FindingKind::race && conflict.plain_read() && (earlier.touch.strong || later.touch.strong);
  record(amid_atomics ? Cause::read_amid_atomics : Cause::conflict, kind, {earlier.touch.site, later.touch.site}, [&] {
    return text("{} {}, and {} the same address. {}", phrases_.deed_of(earlier),
                phrases_.place_of(space, conflict.address, later.cluster), phrases_.deed_of(later),
                phrases_.remedy_of(conflict));
  });
}

void Findings::add_blank_read(const Actor& reader, std::uint64_t address) {
  record(Cause::blank_read, FindingKind::uninitialized_read, {reader.touch.site}, [&] {
    const bool is_mbarrier = reader.touch.operation == Operation::mbarrier_use;
    return text("{} {}, which nothing has written. {}", phrases_.deed_of(reader),
                phrases_.place_of(Space::shared, address, reader.cluster),
                is_mbarrier ? "Run mbarrier.init on it first."
                            : "Shared memory starts with whatever was left in it: fill it first, or guard the read.");
  });
}

void Findings::add_overrun(const Actor& actor, const Placed& array, event::Range bytes) {
  excused_readers_.insert(actor.touch.site);
  record(Cause::overrun, FindingKind::out_of_bounds, {actor.touch.site}, [&] {
    return text(
        "{0} {1}{2:+} in shared memory, and {3} bytes there go outside the {4} bytes of {1}. Check the index and the "
        "size of the array.",
        phrases_.deed_of(actor), source_name(array.name),
        static_cast<std::int64_t>(offset_of(bytes.address) - array.address), bytes.bytes, array.bytes);
  });
}

void Findings::add_phase_slip(PhaseSlip slip, std::uint64_t mbarrier, const Actor& earlier, const Actor& later) {
  has_misused_mbarrier_ = true;
  record(Cause::phase, FindingKind::race, {earlier.touch.site, later.touch.site}, [&] {
    const std::string place = phrases_.place_of(Space::shared, mbarrier, later.cluster);
    switch (slip) {
      case PhaseSlip::late_wait:
        return text(
            "{} waits on the mbarrier at {}, but {} can end the next phase before that wait has run; the waiter is "
            "then two phases behind, and hangs or takes the wrong phase. Make the next phase depend on the waiter: "
            "have it arrive, after its wait, on a barrier that the arriving thread waits for.",
            phrases_.name_of(earlier), place, phrases_.name_of(later));
      case PhaseSlip::early_wait:
        return text(
            "{} counts toward a phase of the mbarrier at {}, and {} waits for the phase after it without knowing that "
            "this one has ended; the wait can pass on the parity of an older phase. Wait for every phase in turn, or "
            "synchronise with a thread that did.",
            phrases_.name_of(earlier), place, phrases_.name_of(later));
      case PhaseSlip::early_arrival: break;
    }
    return text(
        "{} counts toward a phase of the mbarrier at {}, and {} toward the next, but nothing keeps the second from "
        "landing in the earlier phase. Check the mbarrier's count, and wait for the earlier phase, or for a thread "
        "that has seen it end, before arriving again.",
        phrases_.name_of(earlier), place, phrases_.name_of(later));
  });
}

void Findings::add_use_before_start(const Actor& user, std::uint64_t address) {
  record(Cause::lifetime, FindingKind::race, {user.touch.site}, [&] {
    return text("{} {}, a block that may not have started. Put a cluster barrier before the first such access.",
                phrases_.deed_of(user), phrases_.place_of(Space::shared, address, user.cluster));
  });
}

void Findings::add_use_after_exit(const Actor& user, std::uint64_t address, SiteId exit) {
  record(
      Cause::lifetime, user.is_async() ? FindingKind::async_hazard : FindingKind::race, {user.touch.site, exit}, [&] {
        const std::string remedy = user.is_async() ? phrases_.how_to_end(user, user)
                                                   : "run a cluster barrier, or wait on an mbarrier that this thread "
                                                     "arrives on afterwards";
        return text(
            "{} {}, and nothing keeps that block from exiting first, which frees the memory. Before it exits, {}.",
            phrases_.deed_of(user), phrases_.place_of(Space::shared, address, user.cluster), remedy);
      });
}

void Findings::add_register_misuse(RegisterMisuse misuse, const Actor& wgmma, const Actor& other) {
  const auto describe = [&] {
    switch (misuse) {
      case RegisterMisuse::read_in_flight:
      case RegisterMisuse::written_in_flight:
        return text(
            "{} may still be using its registers when {} {}. First commit it and run a wgmma.wait_group that covers "
            "it; in CUDA C++, make the registers operands of that wait (\"+f\"), so that no use moves above it.",
            phrases_.name_of(wgmma), phrases_.name_of(other),
            misuse == RegisterMisuse::read_in_flight ? "reads an accumulator" : "writes one of them");
      case RegisterMisuse::not_fenced:
        return text("{} takes a register that {} has used since the last wgmma.fence. Put a wgmma.fence between them.",
                    phrases_.name_of(wgmma), phrases_.name_of(other));
      case RegisterMisuse::never_fenced: break;
    }
    return text("{} has no wgmma.fence before it. Run one before the first wgmma.", phrases_.name_of(wgmma));
  };
  if (misuse == RegisterMisuse::never_fenced) {
    return record(Cause::registers, FindingKind::async_hazard, {wgmma.touch.site}, describe);
  }
  record(Cause::registers, FindingKind::async_hazard, {wgmma.touch.site, other.touch.site}, describe);
}

void Findings::add_fault(const event::Fault& fault, std::span<const SiteId> sites) {
  Finding finding{kind_of(fault.kind), launch_.kernel_name(), fault.message, {}};
  for (const SiteId site : sites) {
    if (seen_.insert({Cause::fault, site, site}).second)
      finding.parties.push_back({sites_[site].opcode, sites_[site].where});
  }
  entries_.push_back({{Cause::fault, 0, 0}, std::move(finding)});
}

void Findings::absorb(Findings&& other) {
  for (Entry& entry : other.entries_) {
    if (seen_.insert(entry.key).second) entries_.push_back(std::move(entry));
  }
  excused_readers_.merge(other.excused_readers_);
  guesses_.merge(other.guesses_);
  has_async_ |= other.has_async_;
  has_misused_mbarrier_ |= other.has_misused_mbarrier_;
}

void Findings::move_into(CheckReport& report) && {
  // A slipped phase mostly follows from a missing wait, and the conflict over the data says more.
  std::stable_partition(entries_.begin(), entries_.end(),
                        [](const Entry& entry) { return std::get<Cause>(entry.key) <= Cause::read_amid_atomics; });
  for (auto& [key, finding] : entries_) {
    const auto [cause, site, other_site] = key;
    if (cause == Cause::blank_read && excused_readers_.contains(site)) continue;
    if (cause == Cause::read_amid_atomics && (guesses_.contains(site) || guesses_.contains(other_site))) continue;
    if (cause == Cause::phase && has_async_) finding.kind = FindingKind::async_hazard;
    if (finding.kind == FindingKind::deadlock && has_misused_mbarrier_) {
      report.notes.push_back("after the misuse of an mbarrier above, this schedule hung: " + finding.message);
    } else {
      report.findings.push_back(std::move(finding));
    }
  }
}

}  // namespace stile::sim::check
