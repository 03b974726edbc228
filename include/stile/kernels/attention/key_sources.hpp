// How the producer of the Hopper attention kernel fills a stage with keys or values. A source names one block of a
// tile's keys, and each of its loads takes one turn of a ring.
#pragma once

#include "stile/device/tma.hpp"
#include "stile/kernels/attention/pages.hpp"
#include "stile/kernels/attention/scheduler.hpp"

namespace stile::attention_parts {

enum class Operand { k, v };

// By TMA, from one thread.
template <HopperAttentionConfig config, bool Paged = config.paged>
class KeySource {
 public:
  KeySource() = default;
  STILE_DEVICE KeySource(const HopperAttentionArguments& arguments, const AttentionTile& tile, int first_key)
      : first_key_(first_key),
        kv_head_(tile.head / arguments.shape.group()),
        outer_(arguments.shape.q_offsets.data != nullptr ? tile.sequence.k_first : tile.sequence.index) {}

  template <class Block>
  STILE_DEVICE void load(const HopperAttentionArguments& arguments, Operand operand, const Block& to,
                         const Ring<config.stages>& ring) const {
    const TmaTensor from{operand == Operand::k ? &arguments.k_map : &arguments.v_map, first_key_, 0, kv_head_, outer_};
    copy(from, to, ring.acquire(config.kv_bytes()));
  }

 private:
  int first_key_ = 0, kv_head_ = 0, outer_ = 0;
};

// From pages by cp.async, with a quarter of the block for each warp. TMA would need pages that line up with the block,
// and would read the slots past a request's end.
template <HopperAttentionConfig config>
class KeySource<config, true> {
  static constexpr int warp_keys = config.tile_keys / 4, strip = warp_keys == 32 ? 16 : 8;

 public:
  KeySource() = default;
  STILE_DEVICE KeySource(const HopperAttentionArguments& arguments, const AttentionTile& tile, int first_key)
      : keys_(arguments, tile.sequence, first_key + quarter() * warp_keys,
              {Band(arguments.shape, tile.sequence).keys_of(max(tile.first_query, 0)).begin, tile.keys_end}),
        kv_head_(tile.head / arguments.shape.group()) {}

  template <class Block>
  STILE_DEVICE void load(const HopperAttentionArguments& arguments, Operand operand, const Block& to,
                         const Ring<config.stages>& ring) const {
    const auto locate = keys_.template rows<const Element<config.dtype>, 8>(
        arguments, operand == Operand::k ? arguments.k : arguments.v, kv_head_);
    ring.wait_until_free();
    // Strip by strip, since a producer has few registers for addresses.
#pragma unroll 1
    for (int first = 0; first < warp_keys; first += strip) {
      gather_rows_async<line_copy(warp_threads, 8, strip, config.tile_dim)>(
          [&](int row) { return locate(first + row); },
          local_tile<strip, config.tile_dim>(to, (quarter() * warp_keys + first) / strip, 0));
    }
    ring.publish_async();
  }

 private:
  static STILE_DEVICE int quarter() { return threadIdx.x / warp_threads % 4; }

  KeyBlock<warp_keys, true> keys_;
  int kv_head_ = 0;
};

}  // namespace stile::attention_parts
