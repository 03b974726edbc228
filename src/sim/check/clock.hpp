// Vector clocks. They are sparse and count warps, not threads: one entry speaks for any set of a warp's lanes.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "sim/instruction.hpp"

namespace stile::sim::check {

// For a warp, it counts the instructions at which others could learn of its past; for an mbarrier, phases; for a
// warpgroup, wgmmas.
using Time = std::uint32_t;

// What an entry of a clock says about its lanes, up to its time.
enum class Fact : std::uint8_t {
  // These need no memory ordering, so a relaxed operation passes them on too.
  executed,
  reads_done,
  inits_fenced,  // by fence.mbarrier_init
  bulk_reads_done,
  wgmmas_done,  // of a warpgroup
  phases_done,  // of an mbarrier
  // These travel only from a release to an acquire.
  accesses_visible,
  cp_asyncs_done,
  bulk_writes_done,
  shared_proxy_fenced,
  global_proxy_fenced,
  device_fenced,  // by a fence of the GPU's scope, so that any thread's strong write releases them
};

// A fact, and the warp, warpgroup or mbarrier of the cluster that it is about.
class Topic {
 public:
  Topic() = default;
  Topic(Fact fact, std::uint32_t subject) : bits_(subject << 4 | static_cast<std::uint32_t>(fact)) {}

  Fact fact() const { return static_cast<Fact>(bits_ & 15); }
  std::uint32_t subject() const { return bits_ >> 4; }
  Topic with(Fact fact) const { return {fact, subject()}; }
  auto operator<=>(const Topic&) const = default;  // NOLINT(modernize-use-nullptr): clang-tidy 14 misreads it

 private:
  std::uint32_t bits_ = 0;
};

class Clock {
 public:
  struct Entry {
    Topic topic;
    Time time = 0;
    Mask lanes = 0;
    bool operator==(const Entry&) const = default;
  };

  // The lanes of which `topic` is known up to `time`.
  Mask known(Topic topic, Time time) const;
  // The lanes of `warp` that are known to have run its instruction at `time`, whether or not its effect is visible.
  Mask known_executed(std::uint32_t warp, Time time) const;

  void add(Entry entry);
  void join(const Clock& other);
  // What a relaxed operation passes on.
  Clock without_visibility() const;
  // Makes `fact` hold of every access that is visible, as a fence does.
  void extend_visible_to(Fact fact);

  const std::vector<Entry>& entries() const { return entries_; }
  bool operator==(const Clock&) const = default;

 private:
  // By topic, then latest first. A lane is in at most one entry of a topic.
  std::vector<Entry> entries_;
};

// A clock for each of some clusters. Copies share their nodes, so a clock that passes through every block of a grid
// costs each of them only the logarithm of its size.
class GridClock {
 public:
  GridClock() = default;
  GridClock(std::uint32_t cluster, Clock clock);

  // Null when nothing is known of that cluster.
  const Clock* of(std::uint32_t cluster) const;
  void join(const GridClock& other);

  bool empty() const { return !root_; }
  // True only of copies.
  bool operator==(const GridClock&) const = default;

 private:
  struct Node;
  using NodePointer = std::shared_ptr<const Node>;
  static NodePointer joined(const NodePointer& left, const NodePointer& right);

  NodePointer root_;
};

// What a thread knows of other clusters.
struct Foreign {
  GridClock seen;
  GridClock proxy_fenced;  // `seen`, as it was at the latest fence.proxy.async
  GridClock glimpsed;      // what a classic atomic has read, with no fence since to empty the SM's cache
  GridClock shown;         // `glimpsed`, as it was at the latest block barrier, above which no compiler moves an access
  bool operator==(const Foreign&) const = default;
};

// Everything that happens before a point in some thread, but for that thread's own past.
struct Knowledge {
  Clock cluster;
  Foreign foreign;

  void join(const Knowledge& other) {
    cluster.join(other.cluster);
    foreign.seen.join(other.foreign.seen);
    foreign.proxy_fenced.join(other.foreign.proxy_fenced);
    if (other.foreign.glimpsed.empty()) return;
    foreign.glimpsed.join(other.foreign.glimpsed);
    foreign.shown.join(other.foreign.shown);
  }
};

// Knowledge for each lane of a warp. Lanes that know the same share one copy.
class WarpKnowledge {
 public:
  // visit(Mask, const Knowledge&), for each set of `lanes` that has any.
  template <class Visit>
  void for_each(Mask lanes, const Visit& visit) const {
    for (const Share& share : shares_) {
      if (share.lanes & lanes) visit(share.lanes & lanes, *share.knowledge);
    }
  }

  // change(Knowledge&), likewise; lanes that had none start from nothing.
  template <class Change>
  void edit(Mask lanes, const Change& change) {
    separate(lanes);
    for (Share& share : shares_) {
      if (share.lanes & lanes) change(*share.knowledge);
    }
  }

  void assign(Mask lanes, std::shared_ptr<Knowledge> knowledge);
  void forget(Mask lanes);

 private:
  struct Share {
    Mask lanes;
    std::shared_ptr<Knowledge> knowledge;
  };

  // Gives `lanes` copies that nobody else sees.
  void separate(Mask lanes);

  std::vector<Share> shares_;
};

}  // namespace stile::sim::check
