// Slots number the tiles of queries of all sequences, so that blocks can share them out. Only the device knows how long
// packed sequences are, so the host counts the most slots that there can be, and some are empty.
#pragma once

#include "stile/device/threads.hpp"
#include "stile/kernels/attention/sequence.hpp"

namespace stile {

struct SlotPlace {
  int sequence;  // from -1 to `sequences`
  int tile;      // within the sequence; past its last for an empty slot
};

// Finds a slot among sequences that start at first_slot(sequence).
template <class FirstSlot>
STILE_DEVICE SlotPlace find_slot(int sequences, u32 slot, FirstSlot first_slot) {
  int low = -1;
  u32 low_slot = 0;
  for (int high = sequences; low < high;) {
    const int middle = (low + high + 1) / 2;
    const u32 first = first_slot(middle);
    if (first <= slot) {
      low = middle, low_slot = first;
    } else {
      high = middle - 1;
    }
  }
  return {low, static_cast<int>(slot - low_slot)};
}

// For tiles of `tile_rows` rows, in which a query takes `query_rows`.
STILE_DEVICE SlotPlace tile_in_slot(const AttentionShape& shape, int slot, u32 tile_rows, u32 query_rows = 1) {
  if (shape.q_offsets.data != nullptr) {
    // One spare slot for each sequence leaves room for its tiles, with no prefix sum.
    return find_slot(shape.sequences, slot, [&](int index) {
      return detail::clamped(shape.q_offsets, index, shape.queries) * query_rows / tile_rows + index + 1;
    });
  }
  if (shape.queries * query_rows <= tile_rows) return {slot, 0};
  const u32 tiles = (shape.queries * query_rows + tile_rows - 1) / tile_rows;
  return {static_cast<int>(slot / tiles), static_cast<int>(slot % tiles)};
}

// A forward kernel may have only some of the sequences. Of the host's `slots`, it then takes this many.
STILE_DEVICE u32 own_slots(const AttentionShape& shape, u32 slots) {
  return shape.first_slots == nullptr ? slots : min(shape.first_slots[shape.sequences + 2], slots);
}

// As tile_in_slot(), for one of those.
STILE_DEVICE SlotPlace tile_in_own_slot(const AttentionShape& shape, int slot, u32 tile_rows, u32 query_rows = 1) {
  if (shape.first_slots == nullptr) return tile_in_slot(shape, slot, tile_rows, query_rows);
  return find_slot(shape.sequences, slot, [&](int index) { return shape.first_slots[index + 1]; });
}

// The sum over this lane and those before it, by a whole warp.
STILE_DEVICE u32 running_sum(u32 own) {
#pragma unroll
  for (int step = 1; step < warp_threads; step *= 2) {
    const u32 earlier = __shfl_up_sync(~0U, own, step);
    if (lane_index() >= step) own += earlier;
  }
  return own;
}

// The kernel that writes first_slots: a block of one warp for each share.
STILE_DEVICE void share_sequences(const SharingArguments& arguments) {
  ptx::let_next_kernel_start();
  ptx::wait_for_previous_kernel();
  const AttentionShape& shape = arguments.shape;
  const SharingArguments::Share& share = arguments.shares[blockIdx.x];
  u32 before = 0;
#pragma unroll 2
  for (int first = -1; first <= shape.sequences + 1; first += warp_threads) {
    const int index = first + lane_index();
    const int queries = detail::tokens_of(shape.q_offsets, index, shape.sequences, shape.queries).size();
    const bool own = queries >= share.fewest_queries && queries <= share.most_queries;
    const u32 tiles = own ? (queries * share.query_rows + share.tile_rows - 1) / share.tile_rows : 0;
    const u32 end = before + running_sum(tiles);
    if (index <= shape.sequences + 1) share.first_slots[index + 1] = end - tiles;
    before = __shfl_sync(~0U, end, warp_threads - 1);
  }
}

}  // namespace stile
