#include "sim/check/lifetime_check.hpp"

#include <algorithm>

namespace stile::sim::check {

bool LifetimeCheck::is_remote(const event::Lanes& by, std::uint64_t address) const {
  return rank_of(address) != context_.geometry.rank_of_warp(by.warp);
}

void LifetimeCheck::access(const event::Access& access, SiteId site) {
  if (access.space != event::Space::shared || context_.geometry.blocks_per_cluster() == 1) return;
  const unsigned own_rank = context_.geometry.rank_of_warp(access.by.warp);
  for (Mask left = access.by.mask; left != 0;) {
    const std::uint64_t address = access.address[first_lane(left)];
    Mask lanes = 0;
    for (const unsigned lane : LanesOf{left}) {
      if (rank_of(access.address[lane]) == rank_of(address)) lanes |= 1U << lane;
    }
    left &= ~lanes;
    if (rank_of(address) == own_rank) continue;
    Touch touch = context_.touch_of(access, site);
    touch.lanes = lanes;
    require_started(touch, address);
    note(touch, address);
  }
}

// That a peer has started follows, for these two, from the order after its mbarrier.init.
void LifetimeCheck::mbarrier(const event::Mbarrier& operation, SiteId site) {
  if (is_remote(operation.by, operation.address)) note(context_.touch_of(operation, site), operation.address);
}

void LifetimeCheck::copy(const event::Copy& copy, SiteId site) {
  if (copy.kind == event::Copy::Kind::cp_async || copy.pieces.empty()) return;
  const event::Piece& piece = copy.pieces.front();
  if (copy.to == event::Space::shared) note(context_.touch_of(copy, site, Operation::write), piece.to);
  if (copy.from == event::Space::shared && piece.from != event::Piece::no_source) {
    note(context_.touch_of(copy, site, Operation::read), piece.from);
  }
}

void LifetimeCheck::require_started(const Touch& touch, std::uint64_t address) {
  context_.ordering.knowledge(touch.warp).for_each(touch.lanes, [&](Mask lanes, const Knowledge& knowledge) {
    const unsigned warps = context_.geometry.warps_per_block(), first = rank_of(address) * warps;
    for (unsigned warp = first; warp < first + warps; ++warp) {
      if (knowledge.cluster.known_executed(warp, 0) != 0) return;
    }
    context_.findings.add_use_before_start({touch, context_.cluster, first_lane(lanes)}, address);
  });
}

void LifetimeCheck::note(const Touch& touch, std::uint64_t address) {
  Use& use =
      uses_.try_emplace({rank_of(address), touch.site, touch.topic, touch.lanes}, Use{touch, address, uses_.size()})
          .first->second;
  use.touch = touch;
  use.address = address;
}

void LifetimeCheck::exit(const event::Lanes& by, SiteId site) {
  last_exits_[context_.geometry.rank_of_warp(by.warp)] = context_.touch_by(by, site, Operation::write);
}

// The memory lasts until the last thread exits, so it is enough that any one of them knows that a use is over.
void LifetimeCheck::finish() {
  std::vector<Use> in_order(uses_.size());
  for (const auto& [key, use] : uses_) in_order[use.order] = use;
  for (const auto& [touch, address, order] : in_order) {
    const Clock& known = context_.ordering.known_at_exit(rank_of(address));
    const Mask over = touch.engine == Engine::thread ? known.known_executed(touch.warp, touch.time)
                                                     : known.known(touch.topic, touch.time);
    if ((touch.lanes & ~over) == 0) continue;
    context_.findings.add_use_after_exit({touch, context_.cluster, first_lane(touch.lanes & ~over)}, address,
                                         last_exits_[rank_of(address)].site);
  }
}

}  // namespace stile::sim::check
