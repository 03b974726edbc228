#include "sim/check/findings.hpp"

#include <algorithm>

#include "sim/check/ordering.hpp"
#include "sim/check/report_parts.hpp"
#include "sim/module.hpp"
#include "support/text.hpp"

namespace stile::sim::check {
namespace {

using event::Space;

bool is_async(const Actor& actor) { return actor.touch.engine != Engine::thread; }

std::string_view verb_of(Operation operation) {
  switch (operation) {
    case Operation::read: return "reads";
    case Operation::write: return "writes";
    case Operation::update: return "updates";
    case Operation::mbarrier_init: return "sets up or ends the mbarrier at";
    case Operation::mbarrier_use: break;
  }
  return "uses the mbarrier at";
}

std::string_view noun_of(const Touch& touch) {
  if (touch.engine == Engine::wgmma) return "wgmma";
  if (touch.engine != Engine::thread) return "copy";
  return touch.operation == Operation::read     ? "read"
         : touch.operation <= Operation::update ? "write"
                                                : "mbarrier operation";
}

}  // namespace

template <class Describe>
void Findings::record(Cause cause, FindingKind kind, std::initializer_list<SiteId> parties, const Describe& describe) {
  const Key key{cause, std::min(parties), std::max(parties)};
  if (!seen_.insert(key).second) return;
  Finding finding{kind, launch_.kernel_name(), describe(), {}};
  for (const SiteId site : parties) finding.parties.push_back({sites_[site].opcode, sites_[site].where});
  entries_.push_back({key, std::move(finding)});
}

std::string Findings::name_of(const Actor& actor) const {
  const Touch& touch = actor.touch;
  if (touch.engine == Engine::wgmma) return "the wgmma of " + geometry_.warpgroup_name(actor.cluster, touch.warp);
  std::string thread = touch.merged
                           ? "a thread of " + geometry_.block_name(actor.cluster, geometry_.rank_of_warp(touch.warp))
                           : geometry_.thread_name(actor.cluster, touch.warp, actor.lane);
  switch (touch.engine) {
    case Engine::cp_async: return "the cp.async of " + thread;
    case Engine::st_async: return "the asynchronous store of " + thread;
    case Engine::bulk: return "the bulk copy of " + thread;
    default: return thread;
  }
}

std::string Findings::deed_of(const Actor& actor) const {
  return text("{} {}", name_of(actor), verb_of(actor.touch.operation));
}

std::string Findings::place_of(Space space, std::uint64_t address, std::uint32_t cluster) const {
  const std::string name = launch_.describe(space, address);
  if (space != Space::shared) return text("{} in global memory", name);
  if (geometry_.blocks_per_cluster() == 1) return text("{} in shared memory", name);
  return text("{} in the shared memory of {}", name, geometry_.block_name(cluster, rank_of(address)));
}

std::string Findings::how_to_synchronize(const Actor& from, const Actor& to) const {
  if (from.cluster != to.cluster) {
    return "signal through global memory, with a release (or __threadfence() and an atomic) in one block and an "
           "acquire (or an atomic and __threadfence()) in the other";
  }
  if (geometry_.rank_of_warp(from.touch.warp) != geometry_.rank_of_warp(to.touch.warp)) {
    return "put a cluster barrier, or an mbarrier arrive and its wait, between them";
  }
  if (from.touch.warp == to.touch.warp && to.touch.engine != Engine::wgmma) return "put __syncwarp() between them";
  return "put __syncthreads(), a named barrier, or an mbarrier arrive and its wait between them";
}

// What puts all of `actor`'s access before `other`'s.
std::string Findings::how_to_end(const Actor& actor, const Actor& other) const {
  std::string wait;
  switch (actor.touch.topic.fact()) {
    case Fact::phases_done:
      return text("wait for the phase of the mbarrier {} that counts its bytes",
                  launch_.describe(Space::shared, mbarrier_of(actor.touch.topic)));
    case Fact::wgmmas_done:
      return "commit it and run a wgmma.wait_group that covers it before the arrive or barrier that frees these bytes";
    case Fact::cp_asyncs_done: wait = "cp.async.wait_group"; break;
    case Fact::bulk_reads_done: wait = "cp.async.bulk.wait_group.read"; break;
    case Fact::bulk_writes_done: wait = "cp.async.bulk.wait_group without .read"; break;
    default: return how_to_synchronize(actor, other);
  }
  const bool same_thread = actor.cluster == other.cluster && actor.touch.warp == other.touch.warp &&
                           actor.lane == other.lane && other.touch.engine != Engine::wgmma;
  return text("have its thread commit it and run a {} that covers its group{}", wait,
              same_thread ? "" : ", then " + how_to_synchronize(actor, other));
}

std::string Findings::remedy_of(const Conflict& conflict) const {
  const Actor &earlier = conflict.earlier, &later = conflict.later;
  if (conflict.lack == Conflict::Lack::proxy_fence) {
    return text(
        "The {0} works through the async proxy, and no proxy fence lies between them: have the writing thread run "
        "fence.proxy.async after its write, and before the barrier that leads to the {0}.",
        noun_of(later.touch));
  }
  if (conflict.lack == Conflict::Lack::order_of_volatiles) {
    return text("Nothing orders them, and `volatile` does not: {}; or use atomics.",
                how_to_synchronize(earlier, later));
  }
  if (conflict.lack == Conflict::Lack::atomicity) {
    return "Each reads it and writes it back, so one update is lost, `volatile` or not: use an atomic.";
  }
  if (earlier.touch.operation == Operation::mbarrier_init && later.touch.operation == Operation::mbarrier_use) {
    return text("Nothing orders the use after the set-up: {}.", how_to_synchronize(earlier, later));
  }
  if (earlier.touch.strong && later.touch.strong) {
    return "Their scopes do not take in each other's thread: give both a wider scope, such as .gpu.";
  }
  if (!is_async(earlier) && !is_async(later)) {
    return text("Nothing orders them: {}{}.", how_to_synchronize(earlier, later),
                earlier.cluster != later.cluster ? "; or make both atomic" : "");
  }
  // Which of the two the author meant to come first is not known.
  const bool alike = noun_of(earlier.touch) == noun_of(later.touch);
  std::string first = text("Nothing orders them. To put the {}{} first, {}.", alike ? "former " : "",
                           noun_of(earlier.touch), how_to_end(earlier, later));
  if (alike) return first;
  return text("{} To put the {} first, {}.", first, noun_of(later.touch), how_to_end(later, earlier));
}

void Findings::add(Conflict conflict, Conflict::Lack lack, Space space, std::uint64_t sector) {
  conflict.lack = lack;
  conflict.address += sector * sector_bytes;
  const Actor &earlier = conflict.earlier, &later = conflict.later;
  if (earlier.touch.blank) excused_readers_.insert(earlier.touch.site);
  has_misused_mbarrier_ |= std::max(earlier.touch.operation, later.touch.operation) >= Operation::mbarrier_init;
  const FindingKind kind = is_async(earlier) || is_async(later) ? FindingKind::async_hazard : FindingKind::race;
  const bool amid_atomics =
      kind == FindingKind::race && conflict.plain_read() && (earlier.touch.strong || later.touch.strong);
  record(amid_atomics ? Cause::read_amid_atomics : Cause::conflict, kind, {earlier.touch.site, later.touch.site}, [&] {
    return text("{} {}, and {} the same address. {}", deed_of(earlier),
                place_of(space, conflict.address, later.cluster), deed_of(later), remedy_of(conflict));
  });
}

void Findings::add_blank_read(const Actor& reader, std::uint64_t address) {
  record(Cause::blank_read, FindingKind::uninitialized_read, {reader.touch.site}, [&] {
    const bool is_mbarrier = reader.touch.operation == Operation::mbarrier_use;
    return text("{} {}, which nothing has written. {}", deed_of(reader),
                place_of(Space::shared, address, reader.cluster),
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
        deed_of(actor), source_name(array.name), static_cast<std::int64_t>(offset_of(bytes.address) - array.address),
        bytes.bytes, array.bytes);
  });
}

void Findings::add_phase_slip(PhaseSlip slip, std::uint64_t mbarrier, const Actor& earlier, const Actor& later) {
  has_misused_mbarrier_ = true;
  record(Cause::phase, FindingKind::race, {earlier.touch.site, later.touch.site}, [&] {
    const std::string place = place_of(Space::shared, mbarrier, later.cluster);
    switch (slip) {
      case PhaseSlip::late_wait:
        return text(
            "{} waits on the mbarrier at {}, but {} can end the next phase before that wait has run; the waiter is "
            "then two phases behind, and hangs or takes the wrong phase. Make the next phase depend on the waiter: "
            "have it arrive, after its wait, on a barrier that the arriving thread waits for.",
            name_of(earlier), place, name_of(later));
      case PhaseSlip::early_wait:
        return text(
            "{} counts toward a phase of the mbarrier at {}, and {} waits for the phase after it without knowing that "
            "this one has ended; the wait can pass on the parity of an older phase. Wait for every phase in turn, or "
            "synchronise with a thread that did.",
            name_of(earlier), place, name_of(later));
      case PhaseSlip::early_arrival: break;
    }
    return text(
        "{} counts toward a phase of the mbarrier at {}, and {} toward the next, but nothing keeps the second from "
        "landing in the earlier phase. Check the mbarrier's count, and wait for the earlier phase, or for a thread "
        "that has seen it end, before arriving again.",
        name_of(earlier), place, name_of(later));
  });
}

void Findings::add_use_before_start(const Actor& user, std::uint64_t address) {
  record(Cause::lifetime, FindingKind::race, {user.touch.site}, [&] {
    return text("{} {}, a block that may not have started. Put a cluster barrier before the first such access.",
                deed_of(user), place_of(Space::shared, address, user.cluster));
  });
}

void Findings::add_use_after_exit(const Actor& user, std::uint64_t address, SiteId exit) {
  record(Cause::lifetime, is_async(user) ? FindingKind::async_hazard : FindingKind::race, {user.touch.site, exit}, [&] {
    const std::string remedy = is_async(user) ? how_to_end(user, user)
                                              : "run a cluster barrier, or wait on an mbarrier that this thread "
                                                "arrives on afterwards";
    return text("{} {}, and nothing keeps that block from exiting first, which frees the memory. Before it exits, {}.",
                deed_of(user), place_of(Space::shared, address, user.cluster), remedy);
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
            name_of(wgmma), name_of(other),
            misuse == RegisterMisuse::read_in_flight ? "reads an accumulator" : "writes one of them");
      case RegisterMisuse::not_fenced:
        return text("{} takes a register that {} has used since the last wgmma.fence. Put a wgmma.fence between them.",
                    name_of(wgmma), name_of(other));
      case RegisterMisuse::never_fenced: break;
    }
    return text("{} has no wgmma.fence before it. Run one before the first wgmma.", name_of(wgmma));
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
