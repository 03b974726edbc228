// What is fixed when the kernels of attention's backward pass are compiled, and what they take when they run. The host
// includes this too.
#pragma once

#include "stile/kernels/attention/arguments.hpp"
#include "stile/layout/dtype.hpp"
#include "stile/layout/tensor_map.hpp"
#include "stile/layout/tma_boxes.hpp"

namespace stile {

// How the kernels cut up the queries. They meet in a workspace that has an entry for each tile of each head.
struct QueryTiling {
  static constexpr int piece_dim = 64;

  DType dtype = DType::bfloat16;
  int dim = 128;  // the head dimension, padded with zeros to a multiple of piece_dim
  int tile_q = 64;
  int out_vector = 8;  // as Promise::vector, for the gradients

  // A tile's grad_q is made transposed, in pieces of piece_dim x tile_q.
  STILE_HD constexpr int pieces() const { return dim / piece_dim; }
  STILE_HD constexpr SwizzledLayout q_tile() const { return swizzled_tile(tile_q, dim, 2); }
};

struct AttentionBackwardConfig {
  static constexpr int threads = 512;
  static constexpr int consumers = 2, consumer_keys = 64;
  static constexpr int score_stages = 2;

  QueryTiling tiling = {};
  int stages = 3;  // of q and grad_out
  // Whether k and v are held in registers, which saves reading them from shared memory at every step.
  bool holds_keys = false;
  bool deterministic = false;

  // Past 128 columns, a warpgroup has no room for both grad_k and grad_v. The consumers then take one each, for the
  // same keys.
  STILE_HD constexpr bool shares_keys() const { return tiling.dim > 128; }
  STILE_HD constexpr int tile_k() const { return shares_keys() ? consumer_keys : consumers * consumer_keys; }
  STILE_HD constexpr SwizzledLayout k_tile() const { return swizzled_tile(tile_k(), tiling.dim, 2); }

  STILE_HD constexpr int stage_bytes() const { return 2 * tiling.tile_q * (2 * tiling.dim + 4); }
  STILE_HD constexpr int shared_bytes() const {
    const int keys = 2 * tile_k() * tiling.dim, scores = score_stages * tile_k() * tiling.tile_q;
    const int barriers_and_work = 512;
    return 2 * (keys + scores) + stages * stage_bytes() + barriers_and_work;
  }

  // The four warpgroups start with 128 registers a thread. ptxas keeps 26 of each one's out of wgmma's reach.
  STILE_HD constexpr int producer_registers() const { return 32; }
  STILE_HD constexpr int adder_registers() const { return 32 + tiling.tile_q / 2 + (holds_keys ? tile_k() / 4 : 0); }
  STILE_HD constexpr int consumer_registers() const {
    return (512 - producer_registers() - adder_registers()) / consumers;
  }
};

// Entry slot * heads + head belongs to the tile of queries in that slot.
struct QuerySums {
  static constexpr int turns_per_entry = 4;  // one for each warp that adds

  float* statistics;  // 2 x tile_q; see prepare_attention_backward()
  float* grad_q;      // tile_q x dim, as GlobalSums
  unsigned* turns;    // only in deterministic mode
};

// With too few tiles of keys to fill the card, each one's query heads are split among several blocks. Entry
// slot * kv_heads + kv_head belongs to the tile of keys in that slot.
struct KeySums {
  static constexpr int arrivals_per_entry = 16;  // at most: one for each warp's rows of each gradient

  int splits = 1;
  float* partials = nullptr;  // splits x 2 x tile_k x dim, as GlobalSums
  unsigned* arrivals = nullptr;
};

struct BackwardPassArguments {
  static constexpr int prepare_threads = 256, finish_threads = 128;

  AttentionShape shape;
  StridedMatrix out, grad_out, lse;
  StridedMatrix grad_lse;  // zeros if its data is null
  StridedMatrix grad_q;
  float scale;
  bool plain_scores;  // they have no change, so the main kernel takes a PlainLse
  QuerySums sums;
  unsigned* counters;  // the tickets, turns and arrivals, which start at 0
  unsigned long long counter_count;
};

// Work is handed out in runs. A run is one split of a KV head's tiles of keys: those of a sequence or, if they are
// packed, of them all. The runs of a band take turns, and the last band has a height of its own.
struct KeyOrder {
  unsigned runs = 0, run_length = 0;
  unsigned band = 1, last_band = 0;  // runs - last_band is a multiple of band
  unsigned* tickets = nullptr;       // how many have been handed out
};

struct AttentionBackwardArguments {
  TensorMap q_map, k_map, v_map, grad_out_map;  // with the boxes of the config's tiles
  AttentionShape shape = {};
  AttentionShape mirrored = {};  // with queries and keys exchanged, so that its slots number the tiles of keys
  ScoreArguments scores = {};
  StridedMatrix grad_k = {}, grad_v = {};
  QuerySums query_sums = {};
  KeySums key_sums = {};
  KeyOrder order = {};
};

}  // namespace stile
