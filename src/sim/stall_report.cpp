#include "sim/stall_report.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "sim/access.hpp"
#include "sim/cluster.hpp"
#include "sim/mbarrier.hpp"
#include "support/text.hpp"

namespace stile::sim {
namespace {

constexpr std::size_t most_kinds_of_block = 16;
constexpr std::size_t most_blocks_named = 4;

// Gathers the members of which the same is said, in the order in which each thing was first said.
class Groups {
 public:
  void add(std::string said, std::string member) {
    auto group = std::find_if(all.begin(), all.end(), [&](const auto& known) { return known.first == said; });
    if (group == all.end()) group = all.emplace(group, std::move(said), std::vector<std::string>());
    group->second.push_back(std::move(member));
  }

  std::vector<std::pair<std::string, std::vector<std::string>>> all;
};

std::string mbarrier_state(const Warp& warp, std::uint64_t address) {
  const Mbarrier barrier = Mbarrier::at(warp.cluster(), address);
  const unsigned rank = rank_of(address);
  const std::string name = text("mbarrier {}{}", warp.cluster().launch.describe(event::Space::shared, address),
                                rank == warp.block().rank ? "" : text(" of block rank {}", rank));
  if (!barrier.valid) return name + ", which is not initialised";
  return text("{}: phase {}, {} of {} arrivals pending, {} bytes outstanding", name, int{barrier.phase},
              barrier.pending, barrier.expected, barrier.outstanding_bytes);
}

std::string barrier_state(const Block& block, std::uint64_t number) {
  const NamedBarrier& barrier = block.barriers[number];
  return text("barrier {}: {} of {} threads have arrived in whole warps", number, barrier.arrived_warps * warp_size,
              (barrier.expected_warps != 0 ? barrier.expected_warps : block.live_warps) * warp_size);
}

std::string cluster_barrier_state(const Cluster& cluster) {
  int arrived = 0, live = 0;
  for (const Block& block : cluster.blocks) {
    for (const Warp& warp : block.warps) {
      arrived += std::popcount(warp.cluster_arrived & warp.strands.live());
      live += std::popcount(warp.strands.live());
    }
  }
  return text("the cluster barrier: {} of {} threads have arrived", arrived, live);
}

std::string activity(const Warp& warp, const Strand& strand) {
  switch (strand.wait) {
    case Wait::members: return "waiting for the other lanes of the member mask";
    case Wait::warp: return "waiting for the rest of the warp, since the instruction is .aligned";
    case Wait::warpgroup: return "waiting for the rest of the warpgroup";
    case Wait::barrier: return "waiting for " + barrier_state(warp.block(), strand.detail);
    case Wait::cluster_barrier: return "waiting for " + cluster_barrier_state(warp.cluster());
    case Wait::registers:
      return text("waiting for {} more registers a thread; the block's pool has {} for one warp", strand.detail,
                  warp.block().spare_registers);
    case Wait::mbarrier: return "waiting for " + mbarrier_state(warp, strand.detail);
    case Wait::memory: return "waiting for a change to " + describe_generic(warp.cluster().launch, strand.detail);
    case Wait::loop: return "in a loop that changes nothing";
    case Wait::rest:
    case Wait::none: break;
  }
  return warp.hold == Warp::Hold::mbarrier ? "waiting for " + mbarrier_state(warp, warp.doze.mbarrier) : "running";
}

std::string describe_warps(const Block& block, Stall& stall) {
  const Launch& launch = block.cluster.launch;
  Groups groups;
  for (const Warp& warp : block.warps) {
    std::vector<Strand> strands = warp.strands.parked;
    strands.push_back(warp.strands.current);
    for (const Strand& strand : strands) {
      if (strand.lanes == 0) continue;
      const ptx::Instruction* at =
          (strand.wait == Wait::none ? launch.executable.code[strand.pc] : *strand.waits_at).source;
      if (std::find(stall.where.begin(), stall.where.end(), at) == stall.where.end()) stall.where.push_back(at);
      stall.has_endless_loop |= strand.wait == Wait::loop;
      groups.add(text("at {} (`{}`), {}", launch.position_of(*at), at->opcode, activity(warp, strand)),
                 strand.lanes == warp.strands.live() ? text("{}", warp.index())
                                                     : text("{} (lanes {:#010x})", warp.index(), strand.lanes));
    }
  }
  std::string lines;
  for (const auto& [said, warps] : groups.all) {
    lines += text("\n    warp{} {} {}", warps.size() > 1 ? "s" : "", fmt::join(warps, ", "), said);
  }
  return lines;
}

}  // namespace

Stall report_stall(std::span<const Cluster* const> clusters) {
  Stall stall;
  Groups groups;
  std::size_t left_out = 0;
  for (const Cluster* cluster : clusters) {
    for (const Block& block : cluster->blocks) {
      if (block.live_warps != 0) groups.add(describe_warps(block, stall), to_string(block.index));
      if (groups.all.size() <= most_kinds_of_block) continue;
      groups.all.pop_back();
      ++left_out;
    }
  }
  for (const auto& [warps, blocks] : groups.all) {
    const std::size_t named = std::min(blocks.size(), most_blocks_named);
    stall.message += text("\n  block{} {}{}:{}", blocks.size() > 1 ? "s" : "",
                          fmt::join(blocks.begin(), blocks.begin() + named, ", "),
                          named < blocks.size() ? text(" and {} more", blocks.size() - named) : "", warps);
  }
  if (left_out != 0) stall.message += text("\n  and {} other blocks", left_out);
  return stall;
}

}  // namespace stile::sim
