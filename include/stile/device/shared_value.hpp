// A small struct in shared memory, by which one thread tells whole warps something. A barrier goes in between.
#pragma once

#include "stile/device/ptx/memory.hpp"
#include "stile/device/threads.hpp"

namespace stile {

// SharedArena::take() hands these out.
template <class Value>
struct SharedValue {
  static constexpr int bytes = sizeof(Value), word_count = bytes / 4;
  static constexpr u32 period = 1;
  static_assert(bytes % 4 == 0 && word_count <= warp_threads, "each lane reads one word");

  u32 base;

  STILE_DEVICE void put(const Value& value) const {
    u32 words[word_count];
    memcpy(words, &value, bytes);
#pragma unroll
    for (int i = 0; i < word_count; ++i) ptx::store_shared<4>(base + 4 * i, words + i);
  }

  // By a whole warp. The shuffles tell the compiler that every lane has the same value.
  STILE_DEVICE Value get() const {
    u32 own, words[word_count];
    ptx::load_shared<4>(&own, base + 4 * min(lane_index(), word_count - 1U));
#pragma unroll
    for (int i = 0; i < word_count; ++i) words[i] = __shfl_sync(~0U, own, i);
    Value value;
    memcpy(&value, words, bytes);
    return value;
  }
};

}  // namespace stile
