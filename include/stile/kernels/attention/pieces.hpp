// Which queries and keys a block of the portable attention kernel takes.
#pragma once

#include "stile/kernels/attention/portable_config.hpp"
#include "stile/kernels/attention/slots.hpp"

namespace stile {

// Rows of one sequence. The heads that share a KV head are neighbouring rows, so they read its keys once.
template <int Rows>
struct GroupedTile {
  Sequence sequence;
  u32 first_row, group;

  STILE_DEVICE GroupedTile(const AttentionShape& shape, int slot) : group(shape.group()) {
    const SlotPlace place = tile_in_own_slot(shape, slot, Rows, group);
    sequence = sequence_at(shape, place.sequence);
    first_row = place.tile * Rows;
  }

  STILE_DEVICE int sequence_rows() const { return sequence.queries * group; }
  // 0 or less in an empty slot.
  STILE_DEVICE int rows() const { return min(sequence_rows() - static_cast<int>(first_row), Rows); }
  STILE_DEVICE Span queries() const { return {place_of(0, 0).query, place_of(0, rows() - 1).query + 1}; }
  STILE_DEVICE Span keys(const AttentionShape& shape) const {
    return rows() > 0 ? Band(shape, sequence).keys_of_any(queries()) : Span{};
  }
  STILE_DEVICE QueryPlace place_of(int kv_head, int row) const {
    return {static_cast<int>(kv_head * group + (first_row + row) % group), static_cast<int>((first_row + row) / group)};
  }
};

// Piece `index` of a tile that has `count`. A block has nothing to do unless index < count.
struct Piece {
  int slot;
  int index, count;
  int first_part;  // where the tile's pieces leave their results, if there are several

  // This piece's share of the tile's keys, in whole blocks.
  STILE_DEVICE Span share_of(Span keys, int block_keys) const {
    const u32 blocks = (keys.size() + block_keys - 1) / block_keys, each = blocks / count, longer = blocks % count;
    const auto start = [&](u32 piece) -> int { return keys.begin + (piece * each + min(piece, longer)) * block_keys; };
    return {start(index), min(start(index + 1), keys.end)};
  }
};

// The least length from `mean` on that cuts the lanes' `blocks` into no more than `pieces`, by a whole warp. It is 0 if
// that would be twice the mean, which rounding each count down never reaches.
STILE_DEVICE u32 longest_piece(u32 blocks, u32 mean, u32 pieces) {
#pragma unroll 1
  for (u32 longest = mean; longest < 2 * mean; longest += longest / 16 + 1) {
    if (__reduce_add_sync(~0U, (blocks + longest - 1) / longest) <= pieces) return longest;
  }
  return 0;
}

// Every warp works this out for itself, with a slot to each lane, which takes less time than a kernel would.
template <class BlocksIn>
STILE_DEVICE Piece balanced_piece(const KeySplit& split, int slots, u32 item, BlocksIn blocks_in) {
  const int lane = lane_index();
  const auto blocks_from = [&](int first) { return first + lane < slots ? blocks_in(first + lane) : 0; };
  const u32 first_blocks = blocks_from(0);
  u32 total = first_blocks;
#pragma unroll 1
  for (int first = warp_threads; first < slots; first += warp_threads) total += blocks_from(first);
  const u32 piece_blocks = max((__reduce_add_sync(~0U, total) + split.pieces - 1) / split.pieces, split.fewest_blocks);
  // Among few slots the longest piece decides when the kernel ends, so it is worth a search.
  const u32 longest = slots <= warp_threads ? longest_piece(first_blocks, piece_blocks, split.pieces) : 0;
  const u32 divisor = longest != 0 ? longest : piece_blocks, round_up = longest != 0 ? longest - 1 : 0;

  // One running sum counts the pieces in its low half, and in its high half those that leave a part.
  constexpr u32 half = 1 << 16;
  u32 before = 0;
#pragma unroll 1
  for (int first = 0; first < slots; first += warp_threads) {
    const u32 blocks = first == 0 ? first_blocks : blocks_from(first);
    const u32 count = first + lane < slots ? max((blocks + round_up) / divisor, 1U) : 0;
    const u32 both = count > 1 ? count * (half + 1) : count, end = before + running_sum(both);
    const int owner = __popc(__ballot_sync(~0U, end % half <= item));
    if (owner < warp_threads) {
      const u32 start = __shfl_sync(~0U, end - both, owner);
      return {first + owner, static_cast<int>(item - start % half), static_cast<int>(__shfl_sync(~0U, count, owner)),
              static_cast<int>(start / half)};
    }
    before = __shfl_sync(~0U, end, warp_threads - 1);
  }
  return {};
}

// By whole warps. `item` numbers the blocks of one KV head.
template <int Rows, int BlockKeys>
STILE_DEVICE Piece piece_for(const AttentionShape& shape, const KeySplit& split, u32 item) {
  // An estimate is enough, and this one needs no division by the group.
  const auto blocks_in = [&](int slot) -> u32 {
    const GroupedTile<Rows> tile(shape, slot);
    const Span keys = Band(shape, tile.sequence).keys_of_any({0, tile.sequence.queries});
    return tile.rows() > 0 ? min((keys.size() + BlockKeys - 1) / BlockKeys, KeySplit::most_blocks) : 0;
  };
  const int slots = own_slots(shape, split.slots);
  if (split.rule == KeySplit::balanced) {
    if (slots > KeySplit::most_slots) return item < slots ? Piece{static_cast<int>(item), 0, 1} : Piece{};
    return item < slots + split.pieces ? balanced_piece(split, slots, item, blocks_in) : Piece{};
  }
  // Backwards, since a sequence's last queries see the most keys under a causal mask.
  const int slot = slots - 1 - item / split.pieces, index = item % split.pieces;
  if (slot < 0) return {};
  const GroupedTile<Rows> tile(shape, slot);
  const int most = tile.sequence_rows() <= Rows ? split.pieces : 1;
  const int count = min(max(static_cast<int>(blocks_in(slot)) / split.fewest_blocks, 1), most);
  return {slot, index, count, tile.sequence.index * split.pieces};
}

// Where a row of a part is in split.weights, and in rows of split.sums.
STILE_DEVICE i64 part_row(const AttentionShape& shape, const KeySplit& split, int part, int kv_head, int row) {
  return (i64{part} * shape.kv_heads + kv_head) * split.part_rows + row;
}

}  // namespace stile
