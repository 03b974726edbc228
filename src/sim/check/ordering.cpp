#include "sim/check/ordering.hpp"

#include <algorithm>
#include <utility>

namespace stile::sim::check {
namespace {

using event::Lanes;
using event::Order;

unsigned level_of(event::Scope scope) { return static_cast<unsigned>(std::min(scope, event::Scope::gpu)); }

}  // namespace

void Ordering::Commits::commit(Mask lanes, Time now) {
  constexpr std::size_t history = 256;  // far more groups than any kernel leaves pending
  times_.resize(warp_size);
  for (const unsigned lane : LanesOf{lanes}) {
    std::vector<Time>& times = times_[lane];
    if (times.size() == 2 * history) times.erase(times.begin(), times.begin() + history);
    times.push_back(now);
  }
}

template <class Visit>
void Ordering::Commits::completed(Mask lanes, unsigned pending, const Visit& visit) const {
  if (times_.empty()) return;
  Mask run = 0;
  Time run_time = 0;
  for (const unsigned lane : LanesOf{lanes}) {
    const std::vector<Time>& times = times_[lane];
    if (times.size() <= pending) continue;
    const Time time = times[times.size() - 1 - pending];
    if (run != 0 && time != run_time) visit(std::exchange(run, 0), run_time);
    run |= 1U << lane;
    run_time = time;
  }
  if (run != 0) visit(run, run_time);
}

Ordering::Ordering(const Geometry& geometry)
    : geometry_(geometry), warps_(geometry.warps_per_cluster()), blocks_(geometry.blocks_per_cluster()) {
  const auto nothing = std::make_shared<Knowledge>();
  for (WarpState& warp : warps_) warp.knowledge.assign(all_lanes, nothing);
}

Time Ordering::stamp(unsigned warp) {
  warps_[warp].now_is_known = true;
  return warps_[warp].now;
}

void Ordering::add_own_past(const Lanes& by, Clock& to) {
  const WarpState& warp = warps_[by.warp];
  to.add({{Fact::accesses_visible, by.warp}, stamp(by.warp), by.mask});
  for (const Clock::Entry& copies : warp.own_copies.entries()) {
    if (copies.lanes & by.mask) to.add({copies.topic, copies.time, copies.lanes & by.mask});
  }
}

void Ordering::offer(const Lanes& by, Knowledge& to) {
  knowledge(by.warp).for_each(by.mask, [&](Mask, const Knowledge& known) { to.join(known); });
  add_own_past(by, to.cluster);
}

void Ordering::offer_execution(const Lanes& by, Knowledge& to) {
  knowledge(by.warp).for_each(
      by.mask, [&](Mask, const Knowledge& known) { to.cluster.join(known.cluster.without_visibility()); });
  to.cluster.add({{Fact::executed, by.warp}, stamp(by.warp), by.mask});
}

// Scopes are not held against arrivals: kernels arrive at a peer's mbarrier with the default, which is the block.
void Ordering::arrive(const Lanes& by, Order order, Knowledge& at) {
  if (releases(order)) return offer(by, at);
  offer_execution(by, at);
  if (const auto fenced = released(by, order, event::Scope::block)) at.join(*fenced);
}

void Ordering::learn(const Lanes& by, const Knowledge& knowledge) {
  warps_[by.warp].knowledge.edit(by.mask, [&](Knowledge& known) { known.join(knowledge); });
}

void Ordering::learn(unsigned warp, Mask lanes, Clock::Entry entry) {
  warps_[warp].knowledge.edit(lanes, [&](Knowledge& known) { known.cluster.add(entry); });
}

void Ordering::pool_knowledge(const Lanes& by) {
  WarpKnowledge& lanes = warps_[by.warp].knowledge;
  bool know_the_same = false;
  lanes.for_each(by.mask, [&](Mask share, const Knowledge&) { know_the_same = share == by.mask; });
  if (know_the_same) return;
  auto pooled = std::make_shared<Knowledge>();
  lanes.for_each(by.mask, [&](Mask, const Knowledge& known) { pooled->join(known); });
  lanes.assign(by.mask, std::move(pooled));
}

void Ordering::sync_lanes(const Lanes& by) {
  pool_knowledge(by);
  warps_[by.warp].knowledge.edit(by.mask, [&](Knowledge& known) { add_own_past(by, known.cluster); });
}

void Ordering::meet_lanes(const Lanes& by) {
  pool_knowledge(by);
  WarpState& warp = warps_[by.warp];
  if ((by.mask & ~warp.lanes_that_met) == 0) return;
  warp.lanes_that_met = by.mask;
  learn(by.warp, by.mask, {{Fact::reads_done, by.warp}, stamp(by.warp), by.mask});
}

void Ordering::barrier_arrive(const Lanes& by, unsigned barrier, bool waits) {
  Barrier& state = blocks_[geometry_.rank_of_warp(by.warp)].barriers[barrier];
  offer(by, state.arrived);
  if (waits) state.waiting.push_back(by);
}

void Ordering::barrier_complete(unsigned rank, unsigned barrier, bool whole_block) {
  Barrier& state = blocks_[rank].barriers[barrier];
  const auto pooled = std::make_shared<Knowledge>(std::exchange(state.arrived, {}));
  if (whole_block) pooled->join(blocks_[rank].exited);
  pooled->foreign.shown = pooled->foreign.glimpsed;
  for (const Lanes& waiter : state.waiting) warps_[waiter.warp].knowledge.assign(waiter.mask, pooled);
  state.waiting.clear();
}

void Ordering::cluster_arrive(const Lanes& by, Order order) { arrive(by, order, cluster_arrived_); }

void Ordering::cluster_complete() {
  for (const BlockState& block : blocks_) cluster_arrived_.join(block.exited);
  cluster_completed_ = cluster_arrived_;
}

void Ordering::cluster_wait(const Lanes& by) { learn(by, cluster_completed_); }

void Ordering::mbarrier(const event::Mbarrier& operation) {
  using Kind = event::Mbarrier::Kind;
  MbarrierState& state = mbarriers_[operation.address];
  const Lanes& by = operation.by;
  switch (operation.kind) {
    case Kind::init: state = {.phase = state.phase, .arrived = {}, .completed = {}}; break;
    case Kind::invalidate: break;
    case Kind::arrive: arrive(by, operation.order, state.arrived); break;
    case Kind::transaction: arrive(by, Order::relaxed, state.arrived); break;
    case Kind::cp_async_arrive:
      offer_execution(by, state.arrived);
      state.arrived.cluster.add({{Fact::cp_asyncs_done, by.warp}, stamp(by.warp), by.mask});
      break;
    case Kind::wait_passed:
      receive(by, operation.order, event::Scope::block, state.completed);
      if (!acquires(operation.order)) learn(by, {state.completed.cluster.without_visibility(), {}});
      break;
  }
}

void Ordering::mbarrier_complete(std::uint64_t mbarrier) {
  MbarrierState& state = mbarriers_[mbarrier];
  state.arrived.cluster.add({phases_of(mbarrier), state.phase++, all_lanes});
  state.completed = state.arrived;
}

// Counting the bytes is a release.
void Ordering::copy(const event::Copy& copy) {
  if (copy.mbarrier != event::Copy::no_mbarrier) offer(copy.by, mbarriers_[copy.mbarrier].arrived);
}

void Ordering::issue_wgmma(unsigned first_warp) {
  WgmmaIssue issue{wgmmas_issued(first_warp) + 1};
  for (unsigned member = 0; member < warps_per_warpgroup; ++member) {
    sync_lanes({nullptr, first_warp + member, all_lanes});
    issue.times[member] = stamp(first_warp + member);
  }
  for (unsigned member = 0; member < warps_per_warpgroup; ++member) warps_[first_warp + member].wgmma_issued = issue;
}

void Ordering::commit_group(const Lanes& by, event::Group group) {
  WarpState& warp = warps_[by.warp];
  switch (group) {
    case event::Group::cp_async: return warp.cp_async_groups.commit(by.mask, stamp(by.warp));
    case event::Group::bulk: return warp.bulk_groups.commit(by.mask, stamp(by.warp));
    case event::Group::wgmma: return warp.wgmma_groups.push_back(warp.wgmma_issued);
  }
}

void Ordering::wait_group(const Lanes& by, event::Group group, unsigned pending, bool reads_only) {
  WarpState& warp = warps_[by.warp];
  switch (group) {
    case event::Group::cp_async:
      return warp.cp_async_groups.completed(by.mask, pending, [&](Mask lanes, Time time) {
        warp.own_copies.add({{Fact::cp_asyncs_done, by.warp}, time, lanes});
      });
    case event::Group::bulk:
      return warp.bulk_groups.completed(by.mask, pending, [&](Mask lanes, Time time) {
        learn(by.warp, lanes, {{Fact::bulk_reads_done, by.warp}, time, lanes});
        if (!reads_only) learn(by.warp, lanes, {{Fact::bulk_writes_done, by.warp}, time, lanes});
      });
    case event::Group::wgmma: return wait_for_wgmmas(by, pending);
  }
}

// A wgmma cannot end before all four warps have issued it, so their earlier reads and waits are over too.
void Ordering::wait_for_wgmmas(const Lanes& by, unsigned pending) {
  WarpState& warp = warps_[by.warp];
  if (warp.wgmma_groups.size() <= pending) return;
  const auto first_pending = warp.wgmma_groups.end() - pending;
  const WgmmaIssue done = first_pending[-1];
  warp.wgmma_groups.erase(warp.wgmma_groups.begin(), first_pending);
  if (done.count == std::exchange(warp.wgmmas_done, done.count)) return;

  const unsigned first_warp = geometry_.warpgroup_of(by.warp);
  learn(by.warp, by.mask, {{Fact::wgmmas_done, first_warp}, done.count, all_lanes});
  for (unsigned member = 0; member < warps_per_warpgroup; ++member) {
    learn(by.warp, by.mask, {{Fact::reads_done, first_warp + member}, done.times[member], all_lanes});
  }
}

void Ordering::fence(const event::Fence& fence) {
  switch (fence.kind) {
    case event::Fence::Kind::memory: return memory_fence(fence);
    case event::Fence::Kind::mbarrier_init: return extend_past_to(fence.by, Fact::inits_fenced);
    case event::Fence::Kind::proxy_async:
      if (fence.shared) extend_past_to(fence.by, Fact::shared_proxy_fenced);
      if (fence.global) extend_past_to(fence.by, Fact::global_proxy_fenced);
      return;
    case event::Fence::Kind::wgmma: stamp(fence.by.warp);
  }
}

void Ordering::extend_past_to(const Lanes& by, Fact fact) {
  warps_[by.warp].knowledge.edit(by.mask, [&](Knowledge& known) {
    known.cluster.extend_visible_to(fact);
    known.cluster.add({{fact, by.warp}, stamp(by.warp), by.mask});
    if (fact == Fact::global_proxy_fenced) known.foreign.proxy_fenced = known.foreign.seen;
  });
}

void Ordering::memory_fence(const event::Fence& fence) {
  const Lanes& by = fence.by;
  WarpState& warp = warps_[by.warp];
  if (acquires(fence.order)) {
    for (unsigned level = 0; level <= level_of(fence.scope); ++level) {
      warp.awaiting_fence[level].for_each(by.mask, [&](Mask lanes, const Knowledge& received) {
        learn({by.instruction, by.warp, lanes}, received);
      });
      warp.awaiting_fence[level].forget(by.mask);
    }
  }
  if (releases(fence.order)) {
    if (fence.scope >= event::Scope::gpu) {
      extend_past_to(by, Fact::device_fenced);
      has_device_fence_ = true;
    }
    const auto past = std::make_shared<Knowledge>();
    offer(by, *past);
    for (unsigned level = 0; level <= level_of(fence.scope); ++level) warp.fenced[level].assign(by.mask, past);
  }
}

void Ordering::exit(const Lanes& by) { offer(by, blocks_[geometry_.rank_of_warp(by.warp)].exited); }

std::shared_ptr<const Knowledge> Ordering::released(const Lanes& by, Order order, event::Scope scope) {
  std::shared_ptr<Knowledge> past;
  const auto start = [&]() -> Knowledge& { return *(past ? past : past = std::make_shared<Knowledge>()); };
  if (releases(order)) {
    offer(by, start());
  } else {
    warps_[by.warp].fenced[level_of(scope)].for_each(by.mask,
                                                     [&](Mask, const Knowledge& known) { start().join(known); });
    if (!has_device_fence_) return past;
    knowledge(by.warp).for_each(by.mask, [&](Mask, const Knowledge& known) {
      for (const auto& [topic, time, lanes] : known.cluster.entries()) {
        if (topic.fact() == Fact::device_fenced) start().cluster.add({topic.with(Fact::accesses_visible), time, lanes});
      }
    });
  }
  return past;
}

void Ordering::receive(const Lanes& by, Order order, event::Scope scope, const Knowledge& knowledge) {
  if (acquires(order)) return learn(by, knowledge);
  warps_[by.warp].awaiting_fence[level_of(scope)].edit(by.mask, [&](Knowledge& known) { known.join(knowledge); });
}

}  // namespace stile::sim::check
