// How the backward pass divides its work.
//
// Tiles of queries and of keys are laid from a sequence's end, so that only the first overhangs, at the start. There
// TMA loads zeros even when another sequence lies before it, whose values might be NaN.
#pragma once

#include "stile/device/global_sum.hpp"
#include "stile/device/wgmma.hpp"
#include "stile/kernels/attention/backward_config.hpp"
#include "stile/kernels/attention/scores.hpp"
#include "stile/kernels/attention/slots.hpp"

namespace stile::attention_backward_parts {

// How a log-sum-exp reaches the main kernel when the scores have no change. Usually it is to base 2. The rounding of
// that would show in the weights of a huge one, which is doubled instead: that is exact, and keeps the two kinds apart.
struct PlainLse {
  static constexpr float largest_usual = 1024;

  static STILE_DEVICE float from(float lse) { return lse * (fabsf(lse) > largest_usual ? 2 : scores::log2e); }
  static STILE_DEVICE bool is_huge(float stored) { return fabsf(stored) > 2 * largest_usual && stored != -hidden; }
  static STILE_DEVICE float of_huge(float stored) { return stored * 0.5F; }
};

// Tiles of queries count from the last.
template <QueryTiling tiling>
STILE_DEVICE int first_query(const Sequence& sequence, int tile) {
  return sequence.queries - (tile + 1) * tiling.tile_q;
}

template <QueryTiling tiling>
using GradQPiece = RegisterTile<float, warpgroup_accumulator(tiling.piece_dim, tiling.tile_q)>;

template <QueryTiling tiling>
STILE_DEVICE auto grad_q_sums(const QuerySums& sums, u32 entry) {
  return GlobalSum<GradQPiece<tiling>>{sums.grad_q}[i64{entry} * tiling.pieces()];
}

template <QueryTiling tiling>
STILE_DEVICE float* statistics_of(const QuerySums& sums, u32 entry) {
  return sums.statistics + i64{entry} * (2 * tiling.tile_q);
}

// A tile of keys of one KV head, and the queries that it meets.
struct Work {
  Sequence sequence;
  int kv_head;  // -1 when there is no more work
  int key_tile, first_key;
  int key_entry, split;  // in KeySums
  Span heads;            // of queries
  Span tiles;            // of queries
  Span unmasked;         // the tiles whose queries see all these keys
  int followed;          // the previous tile of keys meets the tiles from this one on
  int first_slot;        // of the sequence's queries

  STILE_DEVICE bool idle() const { return tiles.size() == 0 || heads.size() == 0; }
};

template <AttentionBackwardConfig config>
STILE_DEVICE void find_queries(Work& work, const AttentionShape& shape) {
  constexpr u32 tile_q = config.tiling.tile_q;
  const Sequence& sequence = work.sequence;
  const Band band(shape, sequence);
  const Span of_first = band.queries_of(work.first_key),
             of_last = band.queries_of(work.first_key + config.tile_k() - 1);
  const Span met{band.queries_of(max(work.first_key, 0)).begin, of_last.end};
  if (met.size() == 0) return;

  const auto tile_of = [&](int query) { return static_cast<int>((sequence.queries - 1 - query) / tile_q); };
  work.tiles = {tile_of(met.end - 1), tile_of(met.begin) + 1};
  if (work.first_key >= 0 && of_last.begin < of_first.end) {
    work.unmasked = {of_first.end == sequence.queries ? 0 : tile_of(of_first.end) + 1, tile_of(of_last.begin - 1)};
  }
  const int previous_end = band.queries_of(work.first_key - 1).end;
  work.followed = work.key_tile > 0 && previous_end > 0 ? tile_of(previous_end - 1) : work.tiles.end;
  work.first_slot = shape.q_offsets.data != nullptr ? sequence.q_first / tile_q + sequence.index + 1
                                                    : (tile_of(0) + 1) * sequence.index;
}

// In an empty slot, the first key lies past the sequence's end.
template <AttentionBackwardConfig config>
STILE_DEVICE Work work_in_run(const AttentionBackwardArguments& arguments, u32 run, u32 place_in_run) {
  constexpr int tile_k = config.tile_k();
  const AttentionShape& shape = arguments.shape;
  const u32 splits = arguments.key_sums.splits, all_splits = shape.kv_heads * splits;
  const int slot = run / all_splits * arguments.order.run_length + place_in_run, part = run % all_splits;
  const SlotPlace place = tile_in_slot(arguments.mirrored, slot, tile_k);
  Work work{sequence_at(arguments.mirrored, place.sequence).mirrored()};
  work.kv_head = part / splits;
  work.key_tile = place.tile;
  work.first_key = place.tile * tile_k - (-work.sequence.keys & (tile_k - 1));
  work.key_entry = slot * shape.kv_heads + work.kv_head;
  work.split = part % splits;
  const int heads = shape.heads / all_splits;
  work.heads = {part * heads, (part + 1) * heads};
  // Offsets that fall can hide a sequence's first tiles of keys, and the rest would wait for their turns forever.
  if (!config.deterministic || tile_in_slot(arguments.mirrored, slot - place.tile, tile_k).sequence == place.sequence) {
    find_queries<config>(work, shape);
  }
  return work;
}

// Blocks draw tickets, so each tile of keys starts after those before it in its run. That lets it wait for them in
// deterministic mode, and under a causal mask it is longest first.
template <AttentionBackwardConfig config>
STILE_DEVICE Work next_work(const AttentionBackwardArguments& arguments) {
  const KeyOrder& order = arguments.order;
  const u32 early_runs = order.runs - order.last_band;
  for (u32 ticket; (ticket = atomicAdd(order.tickets, 1)) < order.runs * order.run_length;) {
    const bool early = ticket < early_runs * order.run_length;
    const u32 height = early ? order.band : order.last_band, skipped = early ? 0 : early_runs;
    const u32 index = ticket - skipped * order.run_length, column = index / height;
    const u32 run = skipped + column / order.run_length * height + index % height;
    const Work work = work_in_run<config>(arguments, run, column % order.run_length);
    if (work.first_key < work.sequence.keys) return work;
  }
  return {.kv_head = -1};
}

// The tiles of queries that some work meets, head by head. Every role walks them in this order.
class Steps {
 public:
  STILE_DEVICE explicit Steps(const Work& work)
      : tiles_(work.tiles), left_(tiles_.size() * work.heads.size()), tile_(tiles_.begin), head_(work.heads.begin) {}

  STILE_DEVICE bool done() const { return left_ <= 0; }
  STILE_DEVICE int tile() const { return tile_; }
  STILE_DEVICE int head() const { return head_; }
  // In QuerySums.
  STILE_DEVICE u32 entry(const Work& work, const AttentionShape& shape) const {
    return (work.first_slot + tile_) * shape.heads + head_;
  }

  STILE_DEVICE void advance() {
    --left_;
    if (++tile_ == tiles_.end) tile_ = tiles_.begin, ++head_;
  }

 private:
  Span tiles_;
  int left_, tile_, head_;
};

}  // namespace stile::attention_backward_parts
