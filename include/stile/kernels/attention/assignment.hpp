// What a block of the portable attention kernel works out before its first load. One warp takes microseconds over that,
// so a decoding block does it while the previous kernel ends.
#pragma once

#include "stile/device/oblivious.hpp"
#include "stile/kernels/attention/pages.hpp"
#include "stile/kernels/attention/pieces.hpp"

namespace stile::attention_parts {

// The same shape, with what the config knows of it made plain to the compiler. That removes most of the work between a
// decoding block's start and its first loads.
template <PortableAttentionConfig config>
STILE_DEVICE AttentionShape known_shape(AttentionShape shape) {
  if constexpr (config.one_query) {
    shape.queries = 1;
    shape.q_offsets = shape.k_offsets = {};
    shape.first_slots = nullptr;
    shape.heads_per_kv = 1 + min(shape.group() - 1U, config.tile_rows() - 1U);
  }
  if constexpr (config.paged) __builtin_assume(shape.lengths.data != nullptr);
  return shape;
}

template <PortableAttentionConfig config>
struct Assignment {
  using Block = KeyBlock<config.tile_keys, config.paged>;

  int kv_head;
  Piece piece;
  GroupedTile<config.tile_rows()> tile;
  Span keys;
  Block first_block;

  STILE_DEVICE Assignment(const AttentionShape& shape, const KeySplit& split)
      : kv_head(blockIdx.x % shape.kv_heads),
        piece(piece_for<config.tile_rows(), config.tile_keys>(shape, split, blockIdx.x / shape.kv_heads)),
        tile(shape, piece.slot),
        keys(piece.index < piece.count ? piece.share_of(tile.keys(shape), config.tile_keys) : Span{}) {}

  STILE_DEVICE Block block_at(const AttentionArguments& arguments, int first_key) const {
    return {arguments, tile.sequence, first_key, keys};
  }
};

// Returns once the previous kernel has ended. That may still be writing the lengths, so a guess works from a copy of
// them in `scratch`, and stands only if they have stayed the same.
template <PortableAttentionConfig config>
STILE_DEVICE Assignment<config> await_assignment(const PortableAttentionArguments& arguments, int* scratch) {
  const AttentionShape shape = known_shape<config>(arguments.shape);
  const auto start = [&](Assignment<config>& own) { own.first_block = own.block_at(arguments, own.keys.begin); };
  // Not in private mode, since until then their memory may hold a secret.
  if (config.one_query && !oblivious && blockIdx.x < arguments.guessing_blocks) {
    const int count = config.paged ? shape.sequences : 0;
    const auto length = [&](int index) { return shape.lengths.data[index * shape.lengths.stride]; };
#pragma unroll 4
    for (int index = threadIdx.x; index < count; index += config.threads()) scratch[index] = length(index);
    __syncthreads();
    AttentionShape copy = shape;
    if (config.paged) copy.lengths = {scratch, 1};
    Assignment<config> guess(copy, arguments.split);
    prefetch_keys<Element<config.kv_dtype>, config.paged>(
        arguments, guess.tile.sequence, guess.kv_head,
        {guess.keys.begin, min(guess.keys.begin + arguments.prefetched_keys, guess.keys.end)});

    ptx::wait_for_previous_kernel();
    start(guess);
    bool same = true;
#pragma unroll 4
    for (int index = lane_index(); index < count; index += warp_threads) same &= scratch[index] == length(index);
    __syncthreads();  // before anything overwrites the copy
    if (__all_sync(~0U, same)) return guess;
  }
  ptx::wait_for_previous_kernel();
  Assignment<config> own(shape, arguments.split);
  start(own);
  return own;
}

}  // namespace stile::attention_parts
