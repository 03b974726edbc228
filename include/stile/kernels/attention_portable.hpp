// Attention on mma.sync and cp.async, for sm_80 and later. A block takes one tile of queries and one piece of its
// keys, which may lie in pages. It also serves decoding on Hopper: there memory is the limit, tiles have a few rows,
// and cp.async follows pages of any size and reads nothing past a request's end.
//
// Launch config.threads() threads with config.shared_bytes() of dynamic shared memory, and as many blocks for each KV
// head as the KeySplit says. Unless its rule is none, merge_parts() follows.
#pragma once

#include "stile/kernels/attention/assignment.hpp"
#include "stile/kernels/attention/merge.hpp"
#include "stile/kernels/attention/score_tiles.hpp"
#include "stile/kernels/attention/softmax.hpp"
#include "stile/kernels/attention/warp_product.hpp"

namespace stile {
namespace attention_parts {

template <ThreadValueLayout P, class Stored, SwizzledLayout From, class T, SwizzledLayout To>
STILE_DEVICE void widen(const SharedTensor<Stored, From>& from, const SharedTensor<T, To>& to) {
  RegisterTile<Stored, P> tile;
  copy(from, tile);
  RegisterTile<T, P> wide;
#pragma unroll
  for (int i = 0; i < wide.word_count; ++i) wide.words[i] = ptx::widen_pair<T, Stored>(tile.words[i / 2] >> i % 2 * 16);
  copy(wide, to);
}

}  // namespace attention_parts

template <PortableAttentionConfig config, class Change = scores::Chain<>>
STILE_DEVICE void portable_attention(const PortableAttentionArguments& arguments) {
  using namespace attention_parts;
  using T = Element<config.dtype>;
  using Stored = Element<config.kv_dtype>;
  constexpr int rows = config.tile_rows(), block_keys = config.tile_keys, dim = config.tile_dim;
  constexpr MmaLayouts by_keys = warp_mma<T>(row_major(config.warps, 1), rows, block_keys, 16);
  constexpr MmaLayouts by_values = warp_mma<T>(row_major(config.warps, 1), rows, dim, 16);
  constexpr ThreadValueLayout block_copy = line_copy(config.threads(), config.kv_vector, block_keys, dim);

  SharedArena arena;
  const auto q = arena.take<SharedTensor<T, config.q_tile()>>();
  const auto k = arena.take<SharedTensor<Stored, config.kv_tile(config.kv_dtype)>>(config.stages);
  const auto v = arena.take<SharedTensor<Stored, config.kv_tile(config.kv_dtype)>>(config.stages);
  const auto widened = arena.take<SharedTensor<T, config.kv_tile(config.dtype)>>(config.widens() ? 2 : 0);
  const auto own = await_assignment<config>(arguments, static_cast<int*>(__cvta_shared_to_generic(k.base)));
  ptx::let_next_kernel_start();

  const AttentionShape& shape = arguments.shape;
  const KeySplit& split = arguments.split;
  const int kv_head = own.kv_head;
  const Piece& piece = own.piece;
  if (piece.index >= piece.count) return;
  if (split.rule != KeySplit::none && piece.index == 0 && kv_head == 0 && threadIdx.x == 0) {
    split.parts[piece.slot] = {piece.first_part, piece.count};
  }
  const GroupedTile<rows>& tile = own.tile;
  if (tile.rows() <= 0) return;
  const Sequence& sequence = tile.sequence;
  const Span keys = own.keys;
  // The shuffle makes it one register through the loop, where the piece would be three.
  const int part = __shfl_sync(~0U, piece.count == 1 ? -1 : piece.first_part + piece.index, 0);
  const auto place_of = [&](int row) { return tile.place_of(kv_head, row); };

  auto upcoming = own.first_block;
  const auto load_block = [&](int first_key, u32 stage) {
    if (first_key < keys.end) {
      const auto block = upcoming;
      upcoming = own.block_at(arguments, first_key + block_keys);
      const auto load = [&](const StridedMatrix& from, const auto& to) {
        gather_rows_async<block_copy, config.streams()>(
            block.template rows<const Stored, config.kv_vector>(arguments, from, kv_head), to);
      };
      load(arguments.k, k[stage]);
      load(arguments.v, v[stage]);
    }
  };
  load_block(keys.begin, 0);
  gather_rows_async<line_copy(config.threads(), 8, rows, dim)>(
      [&](int row) { return query_row<const T, 8>(arguments.q, sequence, place_of(row), shape.head_dim); }, q);
  ptx::cp_async_commit();

  const float product_scale = arguments.scores.scale * arguments.paging.k_scale.of(kv_head);
  const float scale = softmax_scale<Change>(product_scale);
  OnlineSoftmax<by_keys.c> softmax(scale);
  RegisterTile<float, by_values.c> sums;
  fill(sums, 0);
  const auto attend = [&](int first_key, const auto& k_block, const auto& v_block) {
    RegisterTile<float, by_keys.c> scores;
    fill(scores, 0);
    multiply<by_keys>(scores, q, k_block);
    prepare_scores<Change>(scores, arguments, product_scale, sequence, tile.queries(), place_of, first_key);
    softmax.weigh(scores);
    softmax.rescale(sums);
    const auto weights = [&](int step) { return convert<T>(gather<by_values.a>(scores, 0, 16 * step)); };
    multiply<by_values>(sums, weights, transposed(v_block));
  };

  // Each turn queues one block, into the stage that the last turn read, and uses the one queued stages - 1 turns ago.
  constexpr int lead = (config.stages - 1) * block_keys;
  u32 stage = 1;
#pragma unroll 1
  for (int first_key = keys.begin + block_keys - lead; first_key < keys.end; first_key += block_keys) {
    ptx::cp_async_wait<config.stages - 2>();
    __syncthreads();
    load_block(first_key + lead, stage);
    ptx::cp_async_commit();
    stage = stage + 1 == config.stages ? 0 : stage + 1;
    if (first_key < keys.begin) continue;
    if constexpr (config.widens()) {
      widen<block_copy>(k[stage], widened[0]);
      widen<block_copy>(v[stage], widened[1]);
      __syncthreads();
      attend(first_key, widened[0], widened[1]);
    } else {
      attend(first_key, k[stage], v[stage]);
    }
  }
  ptx::cp_async_wait<0>();  // for the queries, if there were no keys

  if (part < 0) {
    store_output<T, config.out_vector>(sums, softmax, scale, arguments.paging.v_scale.of(kv_head), arguments, sequence,
                                       place_of);
  } else {
    store_part<T>(sums, softmax, scale, split, part_row(shape, split, part, kv_head, 0), tile.rows());
  }
}

}  // namespace stile
