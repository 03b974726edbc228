// Everything about the Hopper attention kernel that is fixed when it is compiled. The host includes this too.
#pragma once

#include "stile/kernels/attention/arguments.hpp"
#include "stile/layout/dtype.hpp"
#include "stile/layout/tensor_map.hpp"
#include "stile/layout/tma_boxes.hpp"

namespace stile {

struct HopperAttentionConfig {
  static constexpr int shared_budget = 232448;
  static constexpr int consumer_rows = 64;

  int tile_dim = 128;   // the head dimension, rounded up to a multiple of 32
  int tile_keys = 128;  // in one block
  int consumers = 2;    // warpgroups that multiply
  int stages = 2;       // for blocks of k, and again for blocks of v
  int q_stages = 1;     // for each consumer's queries
  DType dtype = DType::bfloat16;
  bool paged = false;
  bool q_in_registers = false;  // so that the tensor cores read a third less from shared memory for the scores
  char out_vector = 8;          // as Promise::vector: 8 or 1

  STILE_HD constexpr int threads() const { return 128 * (consumers + 1); }
  STILE_HD constexpr int producer_threads() const { return paged ? 128 : 1; }
  STILE_HD constexpr int tile_queries() const { return consumers * consumer_rows; }
  STILE_HD constexpr int q_slots() const { return consumers * q_stages; }

  STILE_HD constexpr SwizzledLayout q_tile() const { return swizzled_tile(consumer_rows, tile_dim, 2); }
  STILE_HD constexpr SwizzledLayout kv_tile() const { return swizzled_tile(tile_keys, tile_dim, 2); }

  STILE_HD constexpr int q_bytes() const { return consumer_rows * tile_dim * 2; }
  STILE_HD constexpr int kv_bytes() const { return tile_keys * tile_dim * 2; }
  // Each slot and stage has two barriers, and each slot and the producer a line for an AttentionTile.
  STILE_HD constexpr int shared_bytes() const {
    return q_slots() * (q_bytes() + 16 + 128) + 2 * stages * (kv_bytes() + 16) + 128;
  }

  STILE_HD constexpr int producer_registers() const { return paged ? 56 : consumers == 2 ? 40 : 32; }
  STILE_HD constexpr int consumer_registers() const { return paged ? 224 : consumers == 2 ? 232 : 160; }

  // Refuses a config that cannot run, at compile time or on the host.
  STILE_HD constexpr bool validate() const {
    if (tile_dim < 32 || tile_dim > 256 || tile_dim % 32 != 0 || tile_keys < 16 || tile_keys > 256 ||
        tile_keys % 16 != 0) {
      refuse("attention: tile_dim is ", tile_dim, " and tile_keys is ", tile_keys,
             "; they must be multiples of 32 and 16, at most 256");
    }
    if (consumers < 2 || consumers > 3) refuse("attention: consumers is ", consumers, "; it must be 2 or 3");
    if (paged && (consumers != 2 || tile_keys % 32 != 0 || tile_keys > 128)) {
      refuse("attention: pages need 2 consumers, and a tile_keys that is a multiple of 32, at most 128");
    }
    if (stages < 2 || q_stages < 1 || shared_bytes() > shared_budget) {
      refuse("attention: stages is ", stages, " and q_stages is ", q_stages, ", which take ", shared_bytes(),
             " bytes of shared memory; they must be at least 2 and 1, and fit in ", +shared_budget);
    }
    return true;
  }
};

// The order in which blocks take tiles. Heads go in sections whose keys and values fit in L2; within a section, the
// last queries of each sequence go first, since under a causal mask they take longest.
struct AttentionOrder {
  unsigned head_tiles = 1;  // slots for one head: of one sequence or, if packed, of all
  unsigned heads = 1;       // over all sequences, unless they are packed
  unsigned section_heads = 1;
  // Starts at 0, and deals each tile to the first block that is free. Without one, blocks take tiles in turn.
  unsigned* counter = nullptr;
};

struct HopperAttentionArguments : AttentionArguments {
  TensorMap q_map, k_map, v_map;  // with the boxes of the config's tiles
  AttentionOrder order;
};

}  // namespace stile
