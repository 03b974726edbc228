#include "sim/check/observers.hpp"

#include <map>
#include <set>
#include <unordered_map>

#include "sim/check/array_check.hpp"
#include "sim/check/footprint.hpp"
#include "sim/check/lifetime_check.hpp"
#include "sim/check/phase_check.hpp"
#include "sim/check/register_check.hpp"
#include "sim/check/report_parts.hpp"
#include "sim/check/signals.hpp"
#include "sim/check/traffic.hpp"
#include "sim/warp.hpp"
#include "support/extents.hpp"
#include "support/text.hpp"

namespace stile::sim::check {
namespace {

using event::Lanes;

// Past `sites`, only for serial calls.
struct LaunchState {
  explicit LaunchState(const LaunchView& launch)
      : view(launch), geometry(launch.config()), sites(launch), signals(geometry), findings(launch, geometry, sites) {}

  const LaunchView& view;
  const Geometry geometry;
  Sites sites;
  Signals signals;
  GridRaces races;
  Findings findings;
  std::map<SiteId, Traffic> traffic;
  std::set<InliningChain> volatile_reads;  // of shared memory
  std::uint32_t strong_global_accesses = 0;
};

// Shows each event to the checks, which judge it by what was known before it, and then to the Ordering.
class ClusterCheck final : public ClusterObserver {
 public:
  ClusterCheck(LaunchState& launch, std::uint32_t cluster)
      : launch_(launch),
        ordering_(launch.geometry),
        findings_(launch.view, launch.geometry, launch.sites),
        context_{launch.geometry, cluster, ordering_, findings_},
        shared_signals_(launch.geometry),
        volatiles_(context_),
        blanks_(context_),
        spare_reads_(context_, launch.sites),
        memory_(context_, volatiles_, blanks_, spare_reads_),
        footprints_(context_, memory_),
        phases_(context_),
        lifetimes_(context_),
        registers_(context_, launch.sites),
        running_threads_(volume(launch.view.config().block) * launch.geometry.blocks_per_cluster()) {}

  void instruction(const Lanes& by, const Warp& warp) override {
    ordering_.step(by.warp);
    blanks_.note_running(warp);
    if (has_run_wgmma_ || blanks_.has_blanks()) follow_registers(by, warp);
  }

  void guard(const Lanes& at, const Warp& warp) override {
    if (blanks_.has_blanks()) blanks_.guard(at, warp);
  }

  void access(const event::Access& access) override {
    if (access.space != event::Space::shared && access.space != event::Space::global) return;
    Seen& seen = see(access.by);
    count_traffic(access, seen.traffic);
    // In ldmatrix and stmatrix the warp acts as one: a row's bytes belong to other lanes than the one that names it.
    const Lanes whole_warp{access.by.instruction, access.by.warp, all_lanes};
    if (access.matrix) ordering_.sync_lanes(whole_warp);
    check_array(context_, access, seen.facts);
    lifetimes_.access(access, seen.facts.site);
    if (access.kind == event::Access::Kind::load) {
      ordering_.note_read(access.by.warp);
    } else if (access.space == event::Space::global) {
      spare_reads_.note_global_write(access.by);
    }
    access.order == event::Order::weak ? footprints_.access(access, seen.facts, 0) : strong_access(access, seen);
  }

  void copy(const event::Copy& copy) override {
    Seen& seen = see(copy.by);
    count_traffic(copy, seen.traffic);
    findings_.note_async_operation();
    check_array(context_, copy, seen.facts);
    footprints_.copy(copy, seen.facts.site);
    phases_.copy(copy, seen.facts.site);
    lifetimes_.copy(copy, seen.facts.site);
    ordering_.copy(copy);
  }

  void wgmma(const event::Wgmma& wgmma) override {
    const SiteId site = see(wgmma.by).facts.site;
    findings_.note_async_operation();
    has_run_wgmma_ = true;
    ordering_.issue_wgmma(wgmma.by.warp);
    footprints_.wgmma(wgmma, site);
    registers_.wgmma(wgmma, site);
  }

  void commit_group(const Lanes& by, event::Group group) override {
    if (group == event::Group::wgmma) registers_.commit(by.warp);
    ordering_.commit_group(by, group);
  }

  void wait_group(const Lanes& by, event::Group group, unsigned pending, bool reads_only) override {
    if (group == event::Group::wgmma) registers_.wait(by.warp);
    ordering_.wait_group(by, group, pending, reads_only);
  }

  void fence(const event::Fence& fence) override {
    if (fence.kind == event::Fence::Kind::wgmma) registers_.fence(fence.by.warp);
    ordering_.fence(fence);
  }

  void warp_sync(const Lanes& by, bool orders_memory) override {
    orders_memory ? ordering_.sync_lanes(by) : ordering_.meet_lanes(by);
  }

  void barrier_arrive(const Lanes& by, unsigned barrier, bool waits) override {
    ordering_.barrier_arrive(by, barrier, waits);
  }

  void barrier_complete(unsigned rank, unsigned barrier, bool whole_block) override {
    ordering_.barrier_complete(rank, barrier, whole_block);
  }

  void cluster_arrive(const Lanes& by, event::Order order) override { ordering_.cluster_arrive(by, order); }
  void cluster_complete() override { ordering_.cluster_complete(); }
  void cluster_wait(const Lanes& by) override { ordering_.cluster_wait(by); }

  void mbarrier(const event::Mbarrier& operation) override {
    const InstructionFacts& facts = see(operation.by).facts;
    const SiteId site = facts.site;
    check_array(context_, operation, facts);
    footprints_.mbarrier(operation, site);
    phases_.mbarrier(operation, site);
    lifetimes_.mbarrier(operation, site);
    ordering_.mbarrier(operation);
  }

  void mbarrier_complete(std::uint64_t address) override {
    phases_.complete(address);
    ordering_.mbarrier_complete(address);
  }

  void exit(const Lanes& by) override {
    lifetimes_.exit(by, see(by).facts.site);
    ordering_.exit(by);
    running_threads_ -= std::popcount(by.mask);
  }

  void retire() override {
    if (running_threads_ == 0) lifetimes_.finish();
    spare_reads_.finish(running_threads_ == 0);
    memory_.hand_over(launch_.races, true);
    launch_.findings.absorb(std::move(findings_));
    for (const auto& [instruction, seen] : seen_) {
      launch_.traffic[seen.facts.site] += seen.traffic;
      if (seen.reads_volatile) launch_.volatile_reads.insert(launch_.sites[seen.facts.site].where);
    }
  }

 private:
  struct Seen {
    InstructionFacts facts;
    Traffic traffic;
    bool reads_volatile = false;  // from shared memory
  };

  Seen& see(const Lanes& by) {
    const auto [entry, is_new] = seen_.try_emplace(by.instruction);
    if (is_new) entry->second.facts = launch_.sites.facts_of(*by.instruction);
    return entry->second;
  }

  // Out of line, so that `instruction` needs no stack frame.
  [[gnu::noinline]] void follow_registers(const Lanes& by, const Warp& warp) {
    if (registers_.watches(by.warp)) registers_.instruction(by, *warp.instruction);
    if (blanks_.has_blanks()) blanks_.instruction(by, warp);
  }

  void strong_access(const event::Access& access, Seen& seen) {
    const bool is_shared = access.space == event::Space::shared;
    const std::uint32_t serial = is_shared ? ++strong_shared_accesses_ : ++launch_.strong_global_accesses;
    event::Access needed = access;
    needed.by.mask = volatiles_.access(access, seen.facts, strong_shared_accesses_);
    footprints_.access(needed, seen.facts, serial);
    if (is_shared) {
      seen.reads_volatile |= seen.facts.is_volatile && access.kind == event::Access::Kind::load;
      shared_signals_.apply(access, seen.facts, context_.cluster, ordering_);
    } else if (launch_.signals.apply(access, seen.facts, context_.cluster, ordering_) || memory_.is_cluttered()) {
      memory_.hand_over(launch_.races, false);
    }
  }

  LaunchState& launch_;
  Ordering ordering_;
  Findings findings_;
  const ClusterContext context_;
  Signals shared_signals_;
  VolatileCheck volatiles_;
  BlankCheck blanks_;
  SpareReads spare_reads_;
  MemoryCheck memory_;
  Footprints footprints_;
  PhaseCheck phases_;
  LifetimeCheck lifetimes_;
  RegisterCheck registers_;
  std::unordered_map<const ptx::Instruction*, Seen> seen_;
  unsigned running_threads_;
  bool has_run_wgmma_ = false;
  std::uint32_t strong_shared_accesses_ = 0;
};

class LaunchCheck final : public LaunchObserver {
 public:
  LaunchCheck(const LaunchView& launch, std::function<void(CheckReport)> deliver)
      : state_(launch), deliver_(std::move(deliver)) {}

  bool watches_instructions() const override { return true; }

  std::unique_ptr<ClusterObserver> begin_cluster(Dim3 first_block) override {
    return std::make_unique<ClusterCheck>(state_, state_.geometry.cluster_index(first_block));
  }

  void fault(const event::Fault& fault) override {
    std::vector<SiteId> sites;
    sites.reserve(fault.where.size());
    for (const ptx::Instruction* instruction : fault.where) sites.push_back(state_.sites.facts_of(*instruction).site);
    state_.findings.add_fault(fault, sites);
  }

  void end(std::uint64_t warp_instructions, const std::string& no_verdict) override {
    const std::string& kernel = state_.view.kernel_name();
    CheckReport report{.launches = 1, .warp_instructions = warp_instructions};
    std::move(state_.findings).move_into(report);
    for (const auto& [site, traffic] : state_.traffic) {
      if (traffic != Traffic{}) report.lines.push_back({kernel, state_.sites[site].where, traffic});
    }
    if (!no_verdict.empty()) report.no_verdict.push_back(no_verdict);
    if (state_.races.has_forgotten()) {
      report.notes.push_back(
          text("{}: to save memory, only a few of the blocks that read each global sector were remembered, so a race "
               "between one of the others and a later write would be missed. A smaller problem is checked in full.",
               kernel));
    }
    if (const std::optional<SiteId> site = state_.races.unfenced()) {
      report.notes.push_back(text(
          "{} uses another block's data at {}, after an atomic with no fence behind it. The PTX memory model wants a "
          "__threadfence() there; it works without one only while no SM has cached an older value.",
          kernel, chain_text(state_.sites[*site].where, " in ")));
    }
    if (!state_.volatile_reads.empty()) {
      report.notes.push_back(text(
          "{} reads shared memory through a volatile pointer, as at {}. A warp's lanes are taken to run in lockstep "
          "there, and a value that decides a branch or an address to be a flag. For a full check, take `volatile` out.",
          kernel, chain_text(*state_.volatile_reads.begin(), " in ")));
    }
    deliver_(std::move(report));
  }

 private:
  LaunchState state_;
  std::function<void(CheckReport)> deliver_;
};

}  // namespace

std::unique_ptr<LaunchObserver> check_launch(const LaunchView& launch, std::function<void(CheckReport)> deliver) {
  return std::make_unique<LaunchCheck>(launch, std::move(deliver));
}

}  // namespace stile::sim::check
