// Storage for millions of small objects that all die together.
#pragma once

#include <bit>
#include <cstdint>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace stile::sim::check {

// Objects stay where they are, and are named by 32-bit handles that are never 0.
template <class T>
class Arena {
  static_assert(std::is_trivially_destructible_v<T>);

 public:
  T& operator[](std::uint32_t handle) const { return chunks_[handle / chunk_size][handle % chunk_size].object; }

  template <class... Arguments>
  std::uint32_t add(const Arguments&... arguments) {
    if (next_ / chunk_size == chunks_.size()) chunks_.emplace_back(new Slot[chunk_size]);
    std::construct_at(&(*this)[next_], arguments...);
    return next_++;
  }

 private:
  static constexpr std::uint32_t chunk_size = std::bit_floor(4096 / sizeof(T));

  // Left unwritten until it is used.
  union Slot {
    Slot() {}
    T object;
  };

  std::vector<std::unique_ptr<Slot[]>> chunks_;
  std::uint32_t next_ = 1;
};

// An array with 64-bit indices, of which only the elements that have been named exist.
template <class T>
class SparseArray {
 public:
  T& operator[](std::uint64_t index) {
    Entry* entry = &entry_for(index);
    if (entry->element == nullptr) {
      if (2 * ++size_ > table_.size()) grow(), entry = &entry_for(index);
      *entry = {index, &elements_[elements_.add()]};
    }
    return *entry->element;
  }

  // Finding an element takes two cache misses, which a caller that knows its next indices can have early.
  void prefetch_entry(std::uint64_t index) const { __builtin_prefetch(&table_[home_of(index) & (table_.size() - 1)]); }
  const T* find(std::uint64_t index) { return entry_for(index).element; }

 private:
  struct Entry {
    std::uint64_t index = 0;
    T* element = nullptr;
  };

  // Four neighbours hash to one cache line.
  static std::uint64_t home_of(std::uint64_t index) { return (index / 4 * 0x9E3779B97F4A7C15 >> 32) * 4 + index % 4; }

  Entry& entry_for(std::uint64_t index) {
    for (std::uint64_t at = home_of(index);; at += 5) {
      Entry& entry = table_[at & (table_.size() - 1)];
      if (entry.index == index || entry.element == nullptr) return entry;
    }
  }

  void grow() {
    for (const Entry& entry : std::exchange(table_, std::vector<Entry>(4 * table_.size()))) {
      if (entry.element != nullptr) entry_for(entry.index) = entry;
    }
  }

  Arena<T> elements_;
  std::vector<Entry> table_ = std::vector<Entry>(32);
  std::size_t size_ = 0;
};

}  // namespace stile::sim::check
