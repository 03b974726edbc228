// How much memory is in use.
#pragma once

#include <malloc.h>
#include <unistd.h>

#include <cstdint>
#include <fstream>

#include "runtime/cuda/card.hpp"
#include "stile/device.hpp"

namespace stile::testing {

// Zero under a sanitizer, which has its own allocator and its own check for leaks.
inline std::int64_t heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<std::int64_t>(heap.uordblks + heap.hblkhd);
}

inline std::int64_t resident_bytes() {
  std::int64_t all = 0, resident = 0;
  std::ifstream("/proc/self/statm") >> all >> resident;
  return resident * getpagesize();
}

// By all processes. The simulator's memory is on the heap.
inline std::int64_t card_bytes(Device device) {
  if (device.is_sim()) return 0;
  const cuda::ContextScope scope(cuda::card_of(device));
  std::int64_t free = 0, all = 0;
  const auto ask = cuda::driver().library.get<cuda::Result(std::int64_t*, std::int64_t*)>("cuMemGetInfo_v2");
  cuda::check(ask(&free, &all), "asking for the free memory");
  return all - free;
}

}  // namespace stile::testing
