#include "sim/check/volatile_check.hpp"

#include <algorithm>

namespace stile::sim::check {

Mask VolatileCheck::access(const event::Access& access, const InstructionFacts& facts, std::uint32_t serial) {
  using Kind = event::Access::Kind;
  const bool reads = access.kind == Kind::load || access.kind == Kind::atomic;
  if (reads && !facts.reads_data && facts.has_used_result()) {
    if (polls_[0].warp != access.by.warp) polls_[1] = polls_[0];
    polls_[0] = {access.by.warp, serial};
  } else if (facts.is_volatile && access.space == event::Space::shared) {
    warps_.resize(context_.geometry.warps_per_cluster());
    if (facts.folds) return load(access, facts.site, warps_[access.by.warp]);
    if (!reads) store(access, facts.site, warps_[access.by.warp]);
  }
  return access.by.mask;
}

Mask VolatileCheck::load(const event::Access& access, SiteId site, WarpState& warp) const {
  std::erase_if(warp.folding, [&](const Load& load) { return load.touch.site == site; });
  Load& load = warp.folding.emplace_back(Load{context_.touch_of(access, site), {}});
  for (const unsigned lane : LanesOf{access.by.mask}) load.address[lane] = access.address[lane];

  // In a warp's unguarded `sums[t] += sums[t + 16]`, the upper lanes read past its slots, for sums that nobody needs.
  if (!warp.slots || !is_run_of_warp(access)) return access.by.mask;
  const std::uint64_t distance = (access.address[0] - *warp.slots) / access.bytes;
  return distance <= warp_size / 2 ? all_lanes >> distance : all_lanes;
}

void VolatileCheck::store(const event::Access& access, SiteId site, WarpState& warp) const {
  for (const Load& load : warp.folding) {
    if (load.touch.time == context_.ordering.now(access.by.warp)) find_lost_update(load, access, site);
  }
  warp.folding.clear();
  warp.slots = is_run_of_warp(access) ? std::optional(access.address[0]) : std::nullopt;
}

// Even in lockstep, two lanes that read a word and write it back make one update of two.
void VolatileCheck::find_lost_update(const Load& load, const event::Access& store, SiteId site) const {
  if (is_run_of_warp(store)) return;
  Mask updating = 0;
  for (const unsigned lane : LanesOf{load.touch.lanes & store.by.mask}) {
    const std::uint64_t address = store.address[lane];
    if (load.address[lane] != address) continue;
    for (const unsigned other : LanesOf{updating}) {
      if (store.address[other] != address) continue;
      const Conflict conflict{.address = address % sector_bytes,
                              .earlier = {load.touch, context_.cluster, other},
                              .later = {context_.touch_of(store, site), context_.cluster, lane}};
      return context_.findings.add(conflict, Conflict::Lack::atomicity, event::Space::shared, address / sector_bytes);
    }
    updating |= 1U << lane;
  }
}

void VolatileCheck::compare(const Touch& earlier, const Touch& later, const Clock& known, std::uint64_t sector) const {
  if (earlier.warp == later.warp) return;
  // A flag needs no fence to order volatile accesses on the card, and another warp may have seen one since.
  if (polls_[polls_[0].warp == earlier.warp ? 1 : 0].serial >= earlier.serial) return;
  const Mask ordered = lanes_before(earlier, known) | known.known_executed(earlier.warp, earlier.time);
  auto conflict = find_conflict(earlier, later, earlier.lanes & ~ordered, 0);
  if (!conflict) return;
  conflict->earlier.cluster = conflict->later.cluster = context_.cluster;
  context_.findings.add(*conflict, Conflict::Lack::order_of_volatiles, event::Space::shared, sector);
}

}  // namespace stile::sim::check
