// Shadow memory: for each 32-byte sector, the accesses that a later one could conflict with.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

#include "sim/check/arena.hpp"
#include "sim/check/clock.hpp"
#include "sim/check/sites.hpp"
#include "sim/observer.hpp"

namespace stile::sim::check {

inline constexpr unsigned sector_bytes = 32;

// One bit for each byte of a sector.
using ByteMask = std::uint32_t;
using BytesOf = LanesOf;
using SectorValues = std::array<std::byte, sector_bytes>;

inline ByteMask byte_run(unsigned first, unsigned count) {
  return static_cast<ByteMask>(((std::uint64_t{1} << count) - 1) << first);
}

enum class Operation : std::uint8_t { read, write, update, mbarrier_init, mbarrier_use };
// What carries an access out. The last two work through the async proxy.
enum class Engine : std::uint8_t { thread, cp_async, st_async, bulk, wgmma };

// What one instruction of one warp did to one sector.
struct Touch {
  static constexpr unsigned together = 7;

  ByteMask bytes = 0;
  Mask lanes = 0;
  // A thread that knows `topic` up to `time` comes after the access.
  Topic topic = {};
  Time time = 0;
  SiteId site = 0;
  // Between clusters, the cluster. Within one, what the thread knew of the others, as an index.
  std::uint32_t origin = 0;
  // Threads' strong accesses to a space are numbered from 1 as they run. An informed weak access has the number of the
  // last strong read that it comes after.
  std::uint32_t serial = 0;

  unsigned warp : 9 = 0;
  Operation operation : 3 = Operation::read;
  Engine engine : 3 = Engine::thread;
  bool strong : 1 = false;
  event::Scope scope : 2 = event::Scope::system;
  // Either all the lanes touch all the bytes `together`, or byte b is that of lane (lane_base + (b >> lane_shift))
  // % 32.
  unsigned lane_shift : 3 = together;
  unsigned lane_base : 5 = 0;
  // A strong read whose result is used, or a weak access that comes after one of the same bytes.
  bool informed : 1 = false;
  bool blank : 1 = false;          // it read bytes that nothing had written
  bool fresh : 1 = false;          // it has not been compared with other clusters' accesses
  bool merged : 1 = false;         // it stands for several threads, to save memory
  bool volatile_data : 1 = false;  // in shared memory, a volatile store, or a volatile load that is no flag's

  bool writes() const { return operation != Operation::read; }
  bool is_plain_read() const { return !writes() && !strong && engine == Engine::thread; }
  bool overwrites() const { return writes() && !strong; }
  bool uses_async_proxy() const { return engine >= Engine::bulk; }
  Mask lanes_at(unsigned byte) const {
    return lane_shift == together ? lanes : 1U << (lane_base + (byte >> lane_shift)) % warp_size;
  }
};

// The touches of a sector that cannot conflict with each other for the same reason, newest first.
struct TouchList {
  std::uint32_t head = 0;
  ByteMask bytes = 0;
  // Between clusters: bytes with a touch that nothing can ever come after, which makes further ones needless.
  ByteMask never_ordered = 0;
  std::uint16_t size = 0;  // it saturates
  std::uint16_t compact_at = 8;
};

struct Sector {
  // A list's index has these bits. `agreed` touches are strong, in a scope that takes in all who can reach the sector.
  static constexpr unsigned writing = 1, agreed = 2;
  static bool may_conflict(unsigned list, unsigned other) {
    return ((list | other) & writing) && !(list & other & agreed);
  }

  std::array<TouchList, 4> lists;
  ByteMask written = 0;
  std::uint32_t values : 29 = 0;  // of the weak writes, as the Shadow's handle
  bool has_fresh : 1 = false;
  // Between clusters: a weak read may have left it in some SM's cache, and a write may have outdated that copy.
  bool cached : 1 = false, stale : 1 = false;
};

class Shadow {
 public:
  // `index` is an address divided by sector_bytes. The sector stays where it is.
  Sector& sector(std::uint64_t index) {
    if (index / page_sectors != cached_index_) cached_page_ = &pages_[cached_index_ = index / page_sectors];
    return (*cached_page_)[index % page_sectors];
  }

  // For a caller that is at the start of `next`, and will come to these sectors in turn.
  void prefetch(std::span<const std::uint64_t> next);

  // Whether the last weak write of `bytes` stored these values.
  bool holds(const Sector& sector, const SectorValues& values, ByteMask bytes) const;
  void store(Sector& sector, const SectorValues& values, ByteMask bytes);
  // Null if there has been no weak write.
  const SectorValues* values_of(const Sector& sector) const {
    return sector.values ? &values_[sector.values] : nullptr;
  }

  void push(TouchList& list, const Touch& touch);
  // Null for an empty list.
  Touch* newest(const TouchList& list) { return list.head != 0 ? &nodes_[list.head].touch : nullptr; }

  // visit(Touch&), newest first, until it returns false.
  template <class Visit>
  void scan(const TouchList& list, const Visit& visit) {
    for (std::uint32_t at = list.head; at != 0;) {
      Node& node = nodes_[at];
      if (!visit(node.touch)) return;
      at = node.next;
    }
  }

  // Takes from each touch the bytes that obsolete(const Touch&) gives, and drops those left with none.
  template <class Obsolete>
  void prune(TouchList& list, const Obsolete& obsolete) {
    list.bytes = 0;
    list.size = 0;
    for (std::uint32_t* link = &list.head; *link != 0;) {
      Node& node = nodes_[*link];
      node.touch.bytes &= ~obsolete(node.touch);
      if (node.touch.bytes == 0) {
        release(*link, node);
      } else {
        count_in(list, node.touch);
        link = &node.next;
      }
    }
  }

  // Drops the touches that a later one by the same lanes at the same site makes needless.
  void compact(TouchList& list);

  std::size_t touches() const { return live_; }

 private:
  static constexpr unsigned page_sectors = 4;
  using Page = std::array<Sector, page_sectors>;

  struct Node {
    Touch touch;
    std::uint32_t next = 0;
  };

  static void count_in(TouchList& list, const Touch& touch) {
    list.bytes |= touch.bytes;
    if (list.size != UINT16_MAX) ++list.size;
  }
  void release(std::uint32_t& link, Node& node);

  SparseArray<Page> pages_;
  std::uint64_t cached_index_ = ~std::uint64_t{0};
  Page* cached_page_ = nullptr;
  Arena<SectorValues> values_;
  Arena<Node> nodes_;
  std::uint32_t free_ = 0;
  std::size_t live_ = 0;
};

}  // namespace stile::sim::check
