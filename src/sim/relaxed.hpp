// Global memory is reached through these. Clusters on different host threads may store to one address, as correct
// kernels do with equal values, or race. Neither may be a data race of the simulator's own.
#pragma once

#include <cstddef>
#include <cstdint>

namespace stile::sim {

template <class Word>
Word load_relaxed(const void* from) {
  return __atomic_load_n(static_cast<const Word*>(from), __ATOMIC_RELAXED);
}

template <class Word>
void store_relaxed(void* to, Word word) {
  __atomic_store_n(static_cast<Word*>(to), word, __ATOMIC_RELAXED);
}

// For ranges that do not overlap.
inline void copy_relaxed(void* to, const void* from, std::size_t bytes) {
  const auto copy_as = [&]<class Word>(Word) {
    for (std::size_t i = 0; i < bytes / sizeof(Word); ++i) {
      store_relaxed(static_cast<Word*>(to) + i, load_relaxed<Word>(static_cast<const Word*>(from) + i));
    }
  };
  const std::uintptr_t low_bits = reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from) | bytes;
  if (low_bits % 8 == 0) return copy_as(std::uint64_t{});
  low_bits % 4 == 0 ? copy_as(std::uint32_t{}) : copy_as(std::uint8_t{});
}

}  // namespace stile::sim
