// What the checks of one cluster share.
#pragma once

#include "sim/check/conflict.hpp"
#include "sim/check/findings.hpp"
#include "sim/check/ordering.hpp"

namespace stile::sim::check {

// Whether all the lanes take part, each at the element after its neighbour's.
inline bool is_run_of_warp(const event::Access& access) {
  if (access.by.mask != all_lanes) return false;
  for (unsigned lane = 1; lane < warp_size; ++lane) {
    if (access.address[lane] != access.address[lane - 1] + access.bytes) return false;
  }
  return true;
}

struct ClusterContext {
  const Geometry& geometry;
  std::uint32_t cluster;
  Ordering& ordering;
  Findings& findings;

  // A plain access by these lanes, now.
  Touch touch_by(const event::Lanes& by, SiteId site, Operation operation) const;
  Touch touch_of(const event::Access& access, SiteId site) const;
  Touch touch_of(const event::Mbarrier& operation, SiteId site) const;
  // One side of a copy, or its use of the mbarrier, with what completes it.
  Touch touch_of(const event::Copy& copy, SiteId site, Operation operation) const;
  Touch touch_of(const event::Wgmma& wgmma, SiteId site) const;

  Actor actor(const Touch& touch) const { return {touch, cluster, first_lane(touch.lanes)}; }
};

}  // namespace stile::sim::check
