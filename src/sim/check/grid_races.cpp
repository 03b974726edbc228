#include "sim/check/grid_races.hpp"

#include "sim/check/conflict.hpp"

namespace stile::sim::check {
namespace {

constexpr unsigned kept_past_budget = 4;

unsigned list_of(const Touch& touch) {
  return (touch.writes() ? Sector::writing : 0) |
         (touch.strong && touch.scope >= event::Scope::gpu ? Sector::agreed : 0);
}

}  // namespace

void GridRaces::take(const Handover& from, std::uint64_t sector_index, std::span<const Touch> touches,
                     const SectorValues* values, Findings& findings) {
  Sector& sector = shadow_.sector(sector_index);
  for (const Touch& later : touches) {
    for (unsigned list = 0; list < sector.lists.size(); ++list) {
      if (!(sector.lists[list].bytes & later.bytes) || !Sector::may_conflict(list, list_of(later))) continue;
      shadow_.scan(sector.lists[list], [&](const Touch& earlier) {
        if ((earlier.bytes & later.bytes) && earlier.origin != from.cluster &&
            must_be_ordered(earlier, later, event::Scope::gpu) &&
            !(values && writes_alike(earlier, later, shadow_, sector, *values))) {
          compare(from, earlier, later, sector_index, sector.stale, findings);
        }
        return true;
      });
    }
  }
  for (const Touch& touch : touches) {
    if (touch.overwrites()) overwrite(sector, touch, *values);
  }
  for (const Touch& touch : touches) keep(from, sector, touch);
  if (sector.lists[0].bytes != 0) sector.cached = true;
  if (sector.cached && !sector.stale) {
    for (const Touch& touch : touches) sector.stale |= touch.writes();
  }
}

void GridRaces::compare(const Handover& from, const Touch& earlier, const Touch& later, std::uint64_t sector_index,
                        bool is_stale, Findings& findings) {
  const Foreign& view = from.views[later.origin];
  const auto report = [&](Mask ordered, Conflict::Lack lack) {
    auto conflict = find_conflict(earlier, later, earlier.lanes & ~ordered, 0);
    if (!conflict) return false;
    conflict->earlier.cluster = earlier.origin;
    conflict->later.cluster = from.cluster;
    findings.add(*conflict, lack, event::Space::global, sector_index);
    return true;
  };

  const Clock* seen = view.seen.of(earlier.origin);
  Mask ordered = seen ? lanes_before(earlier, *seen) : 0;
  if (const Clock* shown = view.shown.of(earlier.origin);
      shown && !later.uses_async_proxy() && (later.writes() || later.strong || !is_stale)) {
    const Mask known = ordered | lanes_before(earlier, *shown);
    if ((earlier.lanes & ~ordered) && !(earlier.lanes & ~known) && !unfenced_) unfenced_ = later.site;
    ordered = known;
  }
  if ((earlier.lanes & ~ordered) && report(ordered, Conflict::Lack::order)) return;
  if (!seen || !needs_proxy_fence(earlier, later)) return;
  // The fence may be on either side of the hand-over.
  Mask fenced = seen->known(earlier.topic.with(Fact::global_proxy_fenced), earlier.time);
  if (const Clock* at_fence = view.proxy_fenced.of(earlier.origin)) fenced |= lanes_before(earlier, *at_fence);
  if (earlier.lanes & ~fenced) report(fenced, Conflict::Lack::proxy_fence);
}

// Whatever conflicts with an older touch of these bytes now conflicts with this write too.
void GridRaces::overwrite(Sector& sector, const Touch& touch, const SectorValues& values) {
  const bool changes_nothing = (touch.bytes & ~sector.written) == 0 && shadow_.holds(sector, values, touch.bytes);
  for (TouchList& list : sector.lists) {
    // An equal write by another cluster need not have come before this one, so it stays if nothing can follow it.
    if (changes_nothing && (list.never_ordered & touch.bytes) == touch.bytes) continue;
    if (!(list.bytes & touch.bytes)) continue;
    shadow_.prune(list, [&](const Touch&) { return touch.bytes; });
    list.never_ordered &= ~touch.bytes;
  }
  shadow_.store(sector, values, touch.bytes);
  sector.written |= touch.bytes;
}

void GridRaces::keep(const Handover& from, Sector& sector, Touch touch) {
  TouchList& list = sector.lists[list_of(touch)];
  if ((touch.bytes & ~list.never_ordered) == 0) return;
  touch.origin = from.cluster;
  if (from.is_last) list.never_ordered |= touch.bytes;

  if (shadow_.touches() >= touch_budget_ && list.size >= kept_past_budget) {
    Touch& newest = *shadow_.newest(list);
    if (from.is_last && newest.origin == touch.origin && newest.site == touch.site &&
        (newest.bytes & ~list.never_ordered) == 0) {
      newest.bytes |= touch.bytes;
      newest.lanes = 1;
      newest.lane_shift = Touch::together;
      newest.time = ~Time{0};
      newest.merged = true;
      list.bytes |= touch.bytes;
      return;
    }
    if (!from.is_last && (touch.bytes & ~list.bytes) == 0) {
      has_forgotten_ = true;
      return;
    }
  }
  shadow_.push(list, touch);
}

}  // namespace stile::sim::check
