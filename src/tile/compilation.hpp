// What the stages of one compilation share.
#pragma once

#include "stile/tile/compile.hpp"
#include "support/rounding.hpp"

namespace stile::tile {

inline constexpr int warp_size = 32;
inline constexpr int warpgroup_warps = 4;

// The most that each thread of a block can have. An SM deals its registers out evenly to four warps at a time.
constexpr int register_share(int threads) { return 65536 / round_up(threads, warpgroup_warps * warp_size) / 8 * 8; }

// The threads that run a block of ops: the whole thread block, or the warps of one role.
struct ThreadGroup {
  int warps = 4;
  int first_warp = 0;
  int barrier = 0;  // its named barrier

  int threads() const { return warps * warp_size; }
  bool operator==(const ThreadGroup&) const = default;
};

struct Compilation {
  Function function;  // a copy, which the passes rewrite
  const DeviceInfo& card;
  const Specialization& specialization;
  ThreadGroup group;  // runs the function's body
  Compiled result;    // `threads` starts as those of `group`, and a pass that adds roles may raise it
};

}  // namespace stile::tile
