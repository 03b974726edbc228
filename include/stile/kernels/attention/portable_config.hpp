// Everything about the portable attention kernel that is fixed when it is compiled. The host includes this too.
#pragma once

#include "stile/kernels/attention/arguments.hpp"
#include "stile/layout/dtype.hpp"
#include "stile/layout/shared_layout.hpp"

namespace stile {

// A tile's rows are queries of one sequence, each once for every head that shares a KV head.
struct PortableAttentionConfig {
  int tile_dim = 128;  // the head dimension, rounded up to a multiple of 32
  int tile_keys = 64;  // in one block
  int warp_rows = 16;
  short warps = 4, stages = 2;
  short kv_vector = 8;   // elements in one cp.async
  short out_vector = 8;  // as Promise::vector: 8 or 1
  DType dtype = DType::bfloat16, kv_dtype = DType::bfloat16;
  bool paged = false;
  bool one_query = false;  // each sequence has one, and its group fits in a tile

  STILE_HD constexpr int threads() const { return 32 * warps; }
  STILE_HD constexpr int tile_rows() const { return warps * warp_rows; }
  // Tiles so short are alone in their sequence, so each key is read once and memory is the limit.
  STILE_HD constexpr bool streams() const { return warps < 4; }
  // FP8 blocks are widened into a pair of tiles of their own.
  STILE_HD constexpr bool widens() const { return kv_dtype != dtype; }

  STILE_HD constexpr SwizzledLayout q_tile() const { return swizzled_tile(tile_rows(), tile_dim, 2); }
  STILE_HD constexpr SwizzledLayout kv_tile(DType of) const { return swizzled_tile(tile_keys, tile_dim, size_of(of)); }

  STILE_HD constexpr int shared_bytes() const {
    return 2 * tile_dim * (tile_rows() + tile_keys * (stages * size_of(kv_dtype) + (widens() ? 2 : 0)));
  }
};

// How each tile's keys are cut into pieces, one to a block. Only the device knows the lengths, so it decides.
struct KeySplit {
  enum Rule {
    none,
    // About `pieces` in all, of like lengths. Since every slot has one, there can be slots - 1 more, which leave no
    // parts.
    balanced,
    // A sequence of one tile has up to `pieces`, whatever its neighbours are. The grid has that many for each slot.
    by_own_length,
  };

  // A tile's pieces, which it records for the kernel that merges them.
  struct alignas(8) Parts {
    int first, count;
  };

  // What merging needs to know of one row of a part, besides its weighted values.
  struct alignas(16) Weights {
    float reference, total, scale;
  };

  // To balance them, each block adds up the blocks of keys in all slots. These limits keep that short, and in 32 bits.
  // More slots are not split.
  static constexpr int most_slots = 1 << 10, most_blocks = 1 << 21;

  Rule rule = none;
  int pieces = 1;
  int fewest_blocks = 1;  // in a piece of a tile that has several
  int slots = 0;          // see tile_in_slot()
  int part_rows = 0;      // the most rows that a tile has

  Parts* parts = nullptr;      // [slots]
  Weights* weights = nullptr;  // [parts, KV heads, part_rows]
  float* sums = nullptr;       // [parts, KV heads, part_rows, tile_dim]
};

struct PortableAttentionArguments : AttentionArguments {
  static constexpr int most_guessed_lengths = 512;  // which fit in any stage of keys

  KeySplit split;
  // The first blocks guess their piece while the previous kernel ends, and fetch this many of its keys into L2.
  unsigned guessing_blocks = 0;
  int prefetched_keys = 0;
};

}  // namespace stile
