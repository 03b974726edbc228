// Named barriers and the cluster barrier.
#include "sim/exec/barrier.hpp"

#include <algorithm>
#include <optional>

#include "sim/cluster.hpp"
#include "sim/exec/families.hpp"
#include "sim/exec/memory_modifiers.hpp"
#include "support/text.hpp"

namespace stile::sim {
namespace {

using Vote = NamedBarrier::Reduction;

void complete_if_full(Block& block, unsigned number) {
  NamedBarrier& barrier = block.barriers[number];
  const bool whole_block = barrier.expected_warps == 0;
  if (barrier.arrived_warps == 0 || barrier.arrived_warps < (whole_block ? block.live_warps : barrier.expected_warps)) {
    return;
  }
  if (block.cluster.observer != nullptr) block.cluster.observer->barrier_complete(block.rank, number, whole_block);
  // The lanes of a warp that has arrived only in part belong to the next phase.
  const auto goes_on = [&](const Warp& warp) { return barrier.arrived[warp.index()] == 0; };
  for (const Vote& vote : barrier.reductions) {
    const unsigned results[] = {barrier.votes, barrier.votes == barrier.voters, barrier.votes != 0};
    for (const unsigned lane : LanesOf{vote.lanes}) {
      vote.warp->write(vote.out, lane, results[static_cast<std::size_t>(vote.kind)]);
    }
  }
  for (Warp& warp : block.warps) {
    if (!goes_on(warp)) continue;
    warp.strands.wake_if([&](const Strand& strand) { return strand.wait == Wait::barrier && strand.detail == number; });
  }
  std::erase_if(barrier.reductions, [&](const Vote& vote) { return goes_on(*vote.warp); });
  barrier.arrived_warps = barrier.voters = barrier.votes = 0;
}

// A barrier counts warps, and a warp counts once all its live lanes have come.
void count_if_whole(Warp& warp, unsigned number) {
  NamedBarrier& barrier = warp.block().barriers[number];
  if (barrier.arrived.empty()) return;
  Mask& arrived = barrier.arrived[warp.index()];
  if (arrived != 0 && (warp.strands.live() & ~arrived) == 0) {
    arrived = 0;
    if (warp.strands.live() != 0 || barrier.expected_warps != 0) ++barrier.arrived_warps;
  }
  complete_if_full(warp.block(), number);
}

struct BarrierInstruction {
  Register number;
  std::optional<Register> threads;
  bool waits = true;
  std::optional<Vote::Kind> vote;
  Register out, predicate;

  void operator()(Warp& warp) const {
    const unsigned lane = first_lane(warp.active);
    const auto id = warp.read<std::uint32_t>(number, lane);
    const std::uint32_t count = threads ? warp.read<std::uint32_t>(*threads, lane) : 0;
    if (id >= h100::named_barriers || count % warp_size != 0) {
      warp.fault(
          event::Fault::Kind::trap, lane,
          text("barrier {} of {} threads: the number must be below 16 and the count a multiple of 32", id, count));
    }
    Block& block = warp.block();
    NamedBarrier& barrier = block.barriers[id];
    barrier.expected_warps = count / warp_size;
    barrier.arrived.resize(block.warps.size());
    barrier.arrived[warp.index()] |= warp.active;
    if (vote) {
      barrier.voters += std::popcount(warp.active);
      barrier.votes += std::popcount(warp.active & warp.ballot(predicate));
      barrier.reductions.push_back({&warp, warp.active, out, *vote});
    }
    if (warp.observer() != nullptr) warp.observer()->barrier_arrive(warp.lanes(), id, waits);
    if (waits) warp.wait(warp.active, Wait::barrier, id);
    ++block.cluster.effects;
    count_if_whole(warp, id);
  }
};

// bar{.cta}.sync a{, b}, bar{.cta}.arrive a, b and bar{.cta}.red.op.type d, a{, b}, {!}c; barrier may add .aligned
void decode_barrier(Decoder& d) {
  enum Form { sync, arrive, reduce };
  d.flag("cta");
  d.flag("aligned");
  const unsigned form = d.choice({"sync", "arrive", "red"});
  BarrierInstruction barrier;
  barrier.waits = form != arrive;
  if (form == reduce) {
    barrier.vote = static_cast<Vote::Kind>(d.choice({"popc", "and", "or"}));
    barrier.out = d.destination(d.type({barrier.vote == Vote::Kind::popc ? Type::u32 : Type::pred}));
    d.flow(Flow::block);
  }
  barrier.number = d.source(Type::u32);
  if (form == arrive || d.operands_left() > (form == reduce ? 1 : 0)) barrier.threads = d.source(Type::u32);
  if (form == reduce) barrier.predicate = d.source(Type::pred);
  d.emit(barrier);
}

void complete_cluster_barrier_if_full(Cluster& cluster) {
  if (!cluster.barrier_open) return;
  for (const Block& block : cluster.blocks) {
    for (const Warp& warp : block.warps) {
      if ((warp.strands.live() & ~warp.cluster_arrived) != 0) return;
    }
  }
  cluster.barrier_open = false;
  if (cluster.observer != nullptr) cluster.observer->cluster_complete();
  for (Block& block : cluster.blocks) {
    for (Warp& warp : block.warps) {
      warp.cluster_arrived = 0;
      warp.strands.wake(Wait::cluster_barrier);
    }
  }
}

// barrier.cluster.arrive{.release,.relaxed}{.aligned}
void decode_cluster_arrive(Decoder& d) {
  const event::Order order = take_order(d, event::Order::release);
  d.flag("aligned");
  d.emit([=](Warp& warp) {
    if (warp.observer() != nullptr) warp.observer()->cluster_arrive(warp.lanes(), order);
    warp.cluster_arrived |= warp.active;
    warp.cluster_unwaited |= warp.active;
    warp.cluster().barrier_open = true;
    ++warp.cluster().effects;
    complete_cluster_barrier_if_full(warp.cluster());
  });
}

// barrier.cluster.wait{.acquire}{.aligned}. A thread that has not arrived waits for ever.
void decode_cluster_wait(Decoder& d) {
  d.flag("acquire");
  d.flag("aligned");
  d.emit([](Warp& warp) {
    const Mask passing = warp.active & warp.cluster_unwaited & ~warp.cluster_arrived;
    if (passing != warp.active) warp.wait_and_retry(warp.active & ~passing, Wait::cluster_barrier);
    warp.cluster_unwaited &= ~passing;
    if (passing != 0 && warp.observer() != nullptr) warp.observer()->cluster_wait(warp.lanes(passing));
  });
}

}  // namespace

void exit_lanes(Warp& warp) {
  if (warp.observer() != nullptr) warp.observer()->exit(warp.lanes());
  Cluster& cluster = warp.cluster();
  warp.strands.exit(warp.active);
  ++cluster.effects;
  if (warp.strands.live() == 0) {
    --warp.block().live_warps;
    --cluster.live_warps;
  }
  for (unsigned number = 0; number < h100::named_barriers; ++number) count_if_whole(warp, number);
  complete_cluster_barrier_if_full(cluster);
}

Opcodes barrier_opcodes() {
  return {{"bar", decode_barrier},
          {"barrier", decode_barrier},
          {"barrier.cluster.arrive", decode_cluster_arrive},
          {"barrier.cluster.wait", decode_cluster_wait}};
}

}  // namespace stile::sim
