#include "sim/check/memory_check.hpp"

#include <algorithm>

namespace stile::sim::check {

using event::Scope;
using event::Space;

void MemoryCheck::enter(Visit& visit) {
  Shadow& shadow = shadow_of(visit.space);
  Sector& sector = shadow.sector(visit.sector);
  Touch& touch = visit.touch;

  const ByteMask unwritten = visit.space == Space::shared ? visit.needed & ~sector.written : 0;
  touch.blank = unwritten != 0;
  if (touch.blank) blanks_.read(touch, unwritten, visit.sector);
  const ByteMask strong_bytes =
      sector.lists[Sector::agreed].bytes | sector.lists[Sector::agreed | Sector::writing].bytes;
  if (!touch.strong) {
    touch.serial = (strong_bytes & touch.bytes) ? last_strong_read(visit, sector) : 0;
    touch.informed = touch.serial != 0;
  }
  touch.fresh = visit.space == Space::global && !context_.geometry.has_one_cluster();
  touch.origin = touch.fresh ? view_of(visit.knowledge.front()->foreign) : 0;

  const unsigned own_list = list_of(touch);
  for (unsigned list = 0; list < sector.lists.size(); ++list) {
    if (!(sector.lists[list].bytes & touch.bytes) || !Sector::may_conflict(list, own_list)) continue;
    shadow.scan(sector.lists[list], [&](const Touch& earlier) {
      if (earlier.bytes & touch.bytes) compare(visit, earlier, sector);
      return true;
    });
  }
  if (touch.volatile_data) compare_volatiles(visit, sector);
  if (visit.swaps) note_guesses(visit, sector);
  if (touch.overwrites()) overwrite(visit, sector);
  if (touch.writes()) sector.written |= touch.bytes;
  keep(visit, sector);
}

bool MemoryCheck::is_written(std::uint64_t shared_address) {
  return shared_.sector(shared_address / sector_bytes).written >> shared_address % sector_bytes & 1;
}

std::uint32_t MemoryCheck::last_strong_read(const Visit& visit, const Sector& sector) {
  const Touch& touch = visit.touch;
  std::uint32_t last = 0;
  for (const unsigned list : {Sector::agreed, Sector::agreed | Sector::writing}) {
    if (touch.engine != Engine::thread || !(sector.lists[list].bytes & touch.bytes)) continue;
    shadow_of(visit.space).scan(sector.lists[list], [&](const Touch& earlier) {
      const bool follows = earlier.informed && (earlier.bytes & touch.bytes) && comes_before(earlier, visit);
      if (follows) last = std::max(last, earlier.serial);
      return !follows;
    });
  }
  return last;
}

// The lanes whose own part in `earlier` comes before their own part in `later`.
Mask MemoryCheck::self_ordered(const Touch& earlier, const Touch& later) const {
  if (earlier.warp != later.warp || later.engine == Engine::wgmma) return 0;
  if (earlier.engine == Engine::thread) return all_lanes;
  if (earlier.engine != Engine::cp_async) return 0;
  return context_.ordering.own_copies(earlier.warp).known(earlier.topic, earlier.time);
}

bool MemoryCheck::comes_before(const Touch& earlier, const Visit& visit) const {
  const Mask unordered = earlier.lanes & ~lanes_before(earlier, visit.knowledge.front()->cluster);
  return unordered == 0 || !find_conflict(earlier, visit.touch, unordered, self_ordered(earlier, visit.touch));
}

void MemoryCheck::compare(const Visit& visit, const Touch& earlier, const Sector& sector) {
  const Touch& later = visit.touch;
  if (!must_be_ordered(earlier, later, Scope::cluster)) return;
  const auto report = [&](Mask unordered, Mask self, Conflict::Lack lack) {
    auto conflict = find_conflict(earlier, later, unordered, self);
    if (!conflict) return false;
    const Geometry& geometry = context_.geometry;
    const bool same_block = geometry.rank_of_warp(earlier.warp) == geometry.rank_of_warp(later.warp);
    if (same_block && !must_be_ordered(earlier, later, Scope::block)) return false;
    if (writes_alike(earlier, later, shadow_of(visit.space), sector, visit.values)) return false;
    conflict->earlier.cluster = conflict->later.cluster = context_.cluster;
    if (visit.space == Space::global && conflict->plain_read() && earlier.engine == later.engine) {
      spare_reads_.hold(*conflict, conflicting_readers(earlier, later, unordered, self), visit.sector);
    } else {
      context_.findings.add(*conflict, lack, visit.space, visit.sector);
    }
    return true;
  };

  // A write that has been read since has landed, so a copy may overwrite it with no proxy fence.
  const ByteMask landed = later.overwrites() ? sector.lists[0].bytes : 0;
  const bool needs_fence = needs_proxy_fence(earlier, later) && (earlier.bytes & later.bytes & ~landed);
  const Fact fence = visit.space == Space::shared ? Fact::shared_proxy_fenced : Fact::global_proxy_fenced;
  for (const Knowledge* knowledge : visit.knowledge) {
    const Mask unordered = earlier.lanes & ~lanes_before(earlier, knowledge->cluster);
    if (unordered != 0 && report(unordered, self_ordered(earlier, later), Conflict::Lack::order)) return;
    if (!needs_fence) continue;
    const Mask unfenced = earlier.lanes & ~knowledge->cluster.known(earlier.topic.with(fence), earlier.time);
    if (unfenced != 0 && report(unfenced, 0, Conflict::Lack::proxy_fence)) return;
  }
}

// The plain reads with which the lanes of a compare-and-swap have just guessed what it would find.
void MemoryCheck::note_guesses(const Visit& visit, const Sector& sector) {
  const Touch& swap = visit.touch;
  shadow_of(visit.space).scan(sector.lists[0], [&](const Touch& read) {
    const bool is_guess = read.is_plain_read() && read.warp == swap.warp && read.time == swap.time &&
                          (read.bytes & swap.bytes) &&
                          (read.lanes_at(first_lane(read.bytes & swap.bytes)) & swap.lanes);
    if (is_guess) context_.findings.note_guess(read.site);
    return true;
  });
}

// Two volatile writes are no finding: either may win.
void MemoryCheck::compare_volatiles(const Visit& visit, const Sector& sector) {
  const Touch& touch = visit.touch;
  const TouchList& list = sector.lists[list_of(touch) ^ Sector::writing];
  if (!(list.bytes & touch.bytes)) return;
  shared_.scan(list, [&](const Touch& earlier) {
    if (earlier.volatile_data && (earlier.bytes & touch.bytes)) {
      volatiles_.compare(earlier, touch, visit.knowledge.front()->cluster, visit.sector);
    }
    return true;
  });
}

// Whatever conflicts with an older touch of these bytes now conflicts with this write too.
void MemoryCheck::overwrite(const Visit& visit, Sector& sector) {
  const Touch& touch = visit.touch;
  const auto obsolete = [&](const Touch& earlier) -> ByteMask {
    if (!(earlier.bytes & touch.bytes)) return 0;
    // Other clusters have yet to be compared with it, and may know less of it or conflict with it at another line.
    if (earlier.fresh && (!earlier.overwrites() || earlier.origin != touch.origin)) return 0;
    return writes_alike(earlier, touch, shadow_of(visit.space), sector, visit.values) && !comes_before(earlier, visit)
               ? 0
               : touch.bytes;
  };
  for (TouchList& list : sector.lists) {
    if (list.bytes & touch.bytes) shadow_of(visit.space).prune(list, obsolete);
  }
  shadow_of(visit.space).store(sector, visit.values, touch.bytes);
}

void MemoryCheck::keep(const Visit& visit, Sector& sector) {
  Shadow& shadow = shadow_of(visit.space);
  const Touch& touch = visit.touch;
  if (touch.fresh && !sector.has_fresh) {
    sector.has_fresh = true;
    fresh_sectors_.push_back(visit.sector);
  }

  TouchList& list = sector.lists[list_of(touch)];
  Touch* newest = shadow.newest(list);
  if (newest && newest->topic == touch.topic && newest->site == touch.site && newest->origin == touch.origin &&
      newest->lane_shift == touch.lane_shift && newest->lane_base == touch.lane_base) {
    const bool same_lanes = newest->lanes == touch.lanes, same_bytes = newest->bytes == touch.bytes;
    if (same_lanes && same_bytes) {
      *newest = touch;
      return;
    }
    if (newest->time == touch.time && newest->serial == touch.serial && newest->fresh == touch.fresh &&
        (same_lanes || same_bytes)) {
      newest->lanes |= touch.lanes;
      newest->bytes |= touch.bytes;
      newest->blank |= touch.blank;
      list.bytes |= touch.bytes;
      return;
    }
  }
  shadow.push(list, touch);
  if (list.size >= list.compact_at) shadow.compact(list);
}

unsigned MemoryCheck::list_of(const Touch& touch) const {
  const bool agreed = touch.strong && (touch.scope > Scope::block || context_.geometry.blocks_per_cluster() == 1);
  return (touch.writes() ? Sector::writing : 0) | (agreed ? Sector::agreed : 0);
}

std::uint32_t MemoryCheck::view_of(const Foreign& foreign) {
  if (foreign.seen.empty() && foreign.shown.empty()) return 0;
  const auto recent = views_.end() - std::min<std::ptrdiff_t>(views_.size(), warp_size);
  const auto found = std::find(recent, views_.end(), foreign);
  if (found != views_.end()) return found - views_.begin();
  views_.push_back(foreign);
  return views_.size() - 1;
}

void MemoryCheck::hand_over(GridRaces& to, bool is_last) {
  std::vector<Touch> touches;
  for (std::span<const std::uint64_t> rest = fresh_sectors_; !rest.empty(); rest = rest.subspan(1)) {
    const std::uint64_t index = rest.front();
    to.prefetch(rest);
    Sector& sector = global_.sector(index);
    touches.clear();
    for (const TouchList& list : sector.lists) {
      global_.scan(list, [&](Touch& touch) {
        if (!touch.fresh) return false;
        touches.push_back(touch);
        touch.fresh = false;
        touch.origin = 0;
        return true;
      });
    }
    std::reverse(touches.begin(), touches.end());
    sector.has_fresh = false;
    to.take({context_.cluster, views_, is_last}, index, touches, global_.values_of(sector), context_.findings);
  }
  fresh_sectors_.clear();
  views_.resize(1);
}

}  // namespace stile::sim::check
