// Which tiles a block of the persistent attention kernel computes. Its producer decides, and tells the consumers.
#pragma once

#include "stile/kernels/attention/hopper_config.hpp"
#include "stile/kernels/attention/slots.hpp"

namespace stile {

// Tiles and blocks are counted back from the ends of their ranges, so what overhangs lies before the sequence's start.
// TMA gives zeros there, where after its end it would give a packed neighbour's rows, and 0 * NaN is not 0.
struct AttentionTile {
  Sequence sequence;
  int head;
  int first_query;
  int keys_end;
  int blocks;  // of keys, and at least one; 0 says that no tile is left
};

template <int TileQueries, int TileKeys>
class AttentionScheduler {
 public:
  STILE_DEVICE AttentionScheduler(const AttentionShape& shape, const AttentionOrder& order)
      : shape_(shape), order_(order), head_tiles_(own_slots(shape, order.head_tiles)) {}

  STILE_DEVICE AttentionTile next() {
    while (claim() < order_.heads * head_tiles_) {
      const u32 section_tiles = order_.section_heads * head_tiles_, within = index_ % section_tiles;
      const u32 first_head = index_ / section_tiles * order_.section_heads;
      const u32 heads = min(order_.section_heads, order_.heads - first_head), head = first_head + within % heads;
      SlotPlace place{static_cast<int>(head / shape_.heads), static_cast<int>(within / heads)};
      if (shape_.q_offsets.data != nullptr) place = tile_in_own_slot(shape_, place.tile, TileQueries);

      const Sequence sequence = sequence_at(shape_, place.sequence);
      const int end = sequence.queries - place.tile * TileQueries;
      if (end <= 0) continue;
      const Span keys = Band(shape_, sequence).keys_of_any({end - TileQueries, end});
      return {sequence, static_cast<int>(head % shape_.heads), end - TileQueries, keys.end,
              max((keys.size() + TileKeys - 1) / TileKeys, 1)};
    }
    return {};
  }

 private:
  static constexpr u32 none = ~0U;

  STILE_DEVICE u32 claim() {
    if (index_ == none) return index_ = blockIdx.x;
    return index_ = gridDim.x + (order_.counter == nullptr ? index_ : atomicAdd(order_.counter, 1));
  }

  const AttentionShape& shape_;
  const AttentionOrder& order_;
  u32 head_tiles_;
  u32 index_ = none;
};

}  // namespace stile
