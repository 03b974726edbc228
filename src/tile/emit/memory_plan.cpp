#include "tile/emit/memory_plan.hpp"

#include <algorithm>
#include <iterator>

#include "support/text.hpp"

namespace stile::tile {
namespace {

// A barrier after this many accesses costs nothing, and keeps the search for conflicts linear.
constexpr std::size_t most_pending = 256;

std::vector<int> united(const std::vector<int>& a, const std::vector<int>& b) {
  std::vector<int> both;
  std::ranges::set_union(a, b, std::back_inserter(both));
  return both;
}

std::string barrier_of(ThreadGroup group) {
  return group.warps == 1 ? "bar.warp.sync -1" : text("bar.sync {}, {}", group.barrier, group.threads());
}

}  // namespace

SharedBuffer MemoryPlan::allocate(int bytes, int alignment) {
  const Operand address = ptx_.variable(Width::b32);
  const int now = static_cast<int>(events_.size());
  buffers_.push_back({bytes, alignment, ptx_.reserve({address}), ptx_.location, now, now});
  const SharedBuffer buffer{static_cast<int>(buffers_.size()) - 1, address};
  keep(buffer);
  return buffer;
}

void MemoryPlan::record(Event event, bool may_wait) {
  if (may_wait) event.line = ptx_.reserve();
  event.group = events_[open_.back()].group;
  events_.push_back(std::move(event));
}

void MemoryPlan::access(const SharedBuffer& buffer, Access kind) {
  record({.kind = Event::Kind::shared, .access = kind, .buffer = buffer.id}, true);
}

void MemoryPlan::note(const SharedBuffer& buffer, Access kind) {
  record({.kind = Event::Kind::shared, .access = kind, .buffer = buffer.id}, false);
}

void MemoryPlan::claim(const SharedBuffer& buffer) {
  record({.kind = Event::Kind::claim, .access = Access::write, .buffer = buffer.id}, true);
}

void MemoryPlan::keep(const SharedBuffer& buffer) { record({.kind = Event::Kind::keep, .buffer = buffer.id}, false); }

void MemoryPlan::access_global(const Value* origin, Access kind, Owners owners) {
  record({.kind = Event::Kind::global, .access = kind, .origin = origin, .owners = std::move(owners)}, true);
}

void MemoryPlan::publish_global() { record({.kind = Event::Kind::publish}, true); }
void MemoryPlan::barrier() { record({.kind = Event::Kind::barrier, .has_barrier = true}, true); }

void MemoryPlan::open(Ptx::Scope scope, ThreadGroup group) {
  open_.push_back(static_cast<int>(events_.size()));
  events_.push_back({.kind = Event::Kind::open, .line = ptx_.reserve(), .group = group, .scope = scope});
}

void MemoryPlan::close() {
  events_[open_.back()].end = static_cast<int>(events_.size());
  open_.pop_back();
}

void MemoryPlan::extend_lives() {
  std::vector<int> around;
  for (int i = 1; i < std::ssize(events_); ++i) {
    while (!around.empty() && events_[around.back()].end <= i) around.pop_back();
    const Event& event = events_[i];
    if (event.kind == Event::Kind::open) around.push_back(i);
    if (event.buffer < 0) continue;
    Buffer& buffer = buffers_[event.buffer];
    buffer.last = std::max(buffer.last, i);
    for (const int scope : around) {
      if (events_[scope].scope == Ptx::Scope::loop && scope > buffer.first) {
        buffer.last = std::max(buffer.last, events_[scope].end - 1);
      }
      if (events_[scope].scope == Ptx::Scope::role) {
        buffer.role = buffer.first > scope ? scope : -1;
        if (buffer.role < 0) buffer.last = static_cast<int>(events_.size());
      }
    }
  }
}

// The largest buffers go first, each to the lowest place that is free all its life.
int MemoryPlan::place_buffers(int limit) {
  std::vector<Buffer*> order;
  order.reserve(buffers_.size());
  for (Buffer& buffer : buffers_) order.push_back(&buffer);
  std::ranges::stable_sort(order, std::greater(), &Buffer::bytes);
  // A few bytes cost less than the barrier that reusing them would need.
  constexpr int small_bytes = 256;
  int spare_bytes = 2048, total = 0;
  for (auto next = order.begin(); next != order.end(); ++next) {
    Buffer& buffer = **next;
    const bool stays_apart =
        buffer.bytes <= small_bytes && (spare_bytes -= buffer.bytes) >= 0 && total + 2 * small_bytes <= limit;
    std::vector<const Buffer*> neighbours;
    std::copy_if(order.begin(), next, std::back_inserter(neighbours), [&](const Buffer* other) {
      const bool side_by_side = other->role >= 0 && buffer.role >= 0 && other->role != buffer.role;
      const bool both_small = stays_apart && other->bytes <= small_bytes;
      return side_by_side || both_small || (other->first <= buffer.last && buffer.first <= other->last);
    });
    std::ranges::sort(neighbours, {}, &Buffer::offset);
    for (const Buffer* other : neighbours) {
      if (buffer.offset + buffer.bytes <= other->offset) break;
      buffer.offset = std::max<int>(buffer.offset, round_up(other->offset + other->bytes, buffer.alignment));
    }
    total = std::max(total, buffer.offset + buffer.bytes);
    ptx_.fill(buffer.line, text("mov.u32 $0, $shared+{}", buffer.offset));
  }
  if (total <= limit) return total;
  try {
    fail_at(order.front()->location,
            text("the kernel needs {} bytes of shared memory, {} of them here, and the card has {}; use smaller tiles "
                 "or fewer stages",
                 total, order.front()->bytes, limit));
  } catch (const CompileError& error) {
    throw SharedMemoryExceeded(error.what());
  }
}

bool MemoryPlan::conflict(const Event& earlier, const Event& later) const {
  if (later.kind == Event::Kind::publish) return earlier.kind == Event::Kind::global;
  if ((earlier.buffer < 0) != (later.buffer < 0) || (earlier.access == later.access && later.access != Access::write))
    return false;
  if (later.kind == Event::Kind::global) {
    const Owners &a = earlier.owners, &b = later.owners;
    const bool are_exclusive = a.distribution && b.distribution;
    const bool are_alike = are_exclusive && a.distribution == b.distribution;
    if (earlier.origin == later.origin) {
      // Two like blocks that a program writes are taken to be the same or apart, as the halves of a row are.
      const bool are_blocks =
          earlier.access != Access::read && later.access != Access::read && !a.is_scattered && !b.is_scattered;
      return !are_alike || (a.pointers != b.pointers && !are_blocks);
    }
    // A pointer of unknown origin may be into a parameter's array. Like tiles must then have like owners.
    const bool may_alias = !earlier.origin || !later.origin;
    return may_alias && are_exclusive && !are_alike && a.distribution.shape() == b.distribution.shape();
  }
  const Buffer &a = buffers_[earlier.buffer], &b = buffers_[later.buffer];
  return a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes;
}

// `pending` lists the accesses since the last barrier, at `first`. Returns those at `last`.
MemoryPlan::Pending MemoryPlan::place_barriers(int first, int last, Pending pending) {
  for (int i = first; i < last; ++i) {
    Event& event = events_[i];
    if (event.kind == Event::Kind::open) {
      if (event.scope == Ptx::Scope::loop) {
        pending = place_loop_barriers(i, pending);
      } else {
        const Pending after = place_barriers(i + 1, event.end, pending);
        if (event.scope == Ptx::Scope::conditional) pending = united(pending, after);
      }
      i = event.end - 1;
      continue;
    }
    const auto conflicts = [&](int earlier) { return conflict(events_[earlier], event); };
    if (event.line >= 0 && !event.has_barrier) {
      event.has_barrier = pending.size() >= most_pending || std::ranges::any_of(pending, conflicts);
    }
    if (event.has_barrier) pending.clear();
    if (event.kind != Event::Kind::shared && event.kind != Event::Kind::global) continue;
    const auto is_alike = [&](int index) {
      const Event& other = events_[index];
      return other.buffer == event.buffer && other.access == event.access && other.origin == event.origin &&
             other.owners == event.owners;
    };
    if (std::ranges::none_of(pending, is_alike)) pending = united(pending, {i});
  }
  return pending;
}

// The loop gets the barriers that it needs among its own turns. What is pending before it is waited for outside.
MemoryPlan::Pending MemoryPlan::place_loop_barriers(int open, const Pending& before) {
  const int end = events_[open].end;
  // A second turn finds the barriers that the first turn's accesses call for.
  Pending own;
  for (int turn = 0; turn < 2; ++turn) own = place_barriers(open + 1, end, own);

  std::vector<bool> had;
  for (int i = open + 1; i < end; ++i) had.push_back(events_[i].has_barrier);
  if (!events_[open].has_barrier && !before.empty()) {
    Pending after = place_barriers(open + 1, end, united(before, own));
    for (int i = open + 1; i < end; ++i) {
      if (events_[i].has_barrier != had[i - open - 1]) events_[open].has_barrier = true;
      events_[i].has_barrier = had[i - open - 1];
    }
    if (!events_[open].has_barrier) return after;
  }
  return own;
}

int MemoryPlan::finish(int limit) {
  extend_lives();
  const int bytes = place_buffers(limit);
  if (!buffers_.empty()) {
    ptx_.add_global(text(".extern .shared .align {} .b8 $shared[]",
                         std::max(16, std::ranges::max(buffers_, {}, &Buffer::alignment).alignment)));
  }
  place_barriers(1, static_cast<int>(events_.size()), {});
  for (const Event& event : events_) {
    if (event.has_barrier) ptx_.fill(event.line, barrier_of(event.group));
  }
  return bytes;
}

}  // namespace stile::tile
