// Where the Hopper GEMM's tiles come from and go to, when its operands are matrices. A convolution has its own type
// with the same members.
#pragma once

#include "stile/device/copy_global.hpp"
#include "stile/device/tma.hpp"
#include "stile/kernels/gemm/scheduler.hpp"
#include "stile/kernels/gemm/stages.hpp"

namespace stile::gemm_parts {

template <GemmConfig config>
using Tiles = Scheduler<config.tiling(), config.grouping>;

// Calls load(place in global memory, tile of the current stage, sharers, edge) for a's and b's part of K block `k`.
template <GemmConfig config, class Load>
STILE_DEVICE void for_each_load(const Stages<config>& stages, const Work& work, int k, const GemmArguments& arguments,
                                Load load) {
  // Blocks in one row of the cluster share a, and those in one column share b. Ranks run down the columns.
  const u32 row = Tiles<config>::row_rank(), column = Tiles<config>::column_rank();
  const OutputPlace& place = work.place;
  const int depth = work.k_first + k * config.tile_k;
  const TmaTensor a{&arguments.a_map, place.row, depth, place.batch, place.outer_batch, arguments.a_eviction};
  const TmaTensor b{&arguments.b_map, place.column, depth, place.batch, place.outer_batch, arguments.b_eviction};
  load(a, stages.a[stages.ring.stage()], sharers<config.cluster_n>(column, row, config.cluster_m), arguments.a_edge);
#pragma unroll
  for (int part = 0; part < config.b_parts; ++part) {
    load(b.from(part * arguments.shape.n, 0),
         local_tile<config.b_rows() / config.b_parts, config.tile_k>(stages.b[stages.ring.stage()], part, 0),
         sharers<config.cluster_m>(row, column * config.cluster_m, 1), arguments.b_edge);
  }
}

// As copy(), for a thread whose elements lie one step apart along one axis. Finding and bounding each by itself would
// take longer than a short K's products.
template <class T, ThreadValueLayout P, class Tensor>
STILE_DEVICE void store_in_steps(const RegisterTile<T, P>& tile, const Tensor& out) {
  constexpr Layout rows = coalesce(rows_of(P).mode(1)), columns = coalesce(columns_of(P).mode(1));
  constexpr int down = rows.leaf(0).stride, across = columns.leaf(0).stride;
  static_assert(rows.leaves() == 1 && columns.leaves() == 1 && down * across == 0);
  const Tensor mine = out.from(tile.row(0), tile.column(0));
  const int end = !mine.contains(0, 0) ? 0 : down > 0 ? mine.rows() : mine.columns();
  const i64 step = down * mine.row_stride() + across * mine.column_stride();
  T* pointer = mine.data;
#pragma unroll
  for (int value = 0; value < tile.values; ++value, pointer = ptx::opaque_global(pointer + step)) {
    if (value * (down + across) < end) *pointer = tile[value];
  }
}

template <GemmConfig config>
struct Matrices {
  using Arguments = GemmArguments;

  // Keeps memory busy with the operands that stream from it, between the previous kernel's last loads and its end.
  static STILE_DEVICE void prefetch(const Stages<config>& stages, const Work& work, const Arguments& arguments) {
#pragma unroll 1
    for (int k = 0; k < min(work.k_blocks, arguments.prefetch_blocks); ++k) {
      for_each_load(stages, work, k, arguments, [](auto from, auto to, auto sharers, const TmaEdge&) {
        if (from.eviction == Eviction::first) stile::prefetch(from, to, sharers);
      });
    }
  }

  // Fills a stage with each of a tile's blocks of K.
  static STILE_DEVICE void load_tile(Stages<config>& stages, const Work& work, const Arguments& arguments) {
    const int trimmed = trimmed_bytes<config.cluster_n>(stages.a[0], work.place.row, arguments.a_edge) +
                        trimmed_bytes<config.cluster_m>(stages.b[0], work.place.column, arguments.b_edge);
#pragma unroll 1
    for (int k = 0; k < work.k_blocks; ++k, stages.ring.advance()) {
      // After one lap of the ring, every stage has this tile's zeros.
      const bool trim = k >= config.stages;
      const Mbarrier landed = stages.ring.acquire(config.stage_bytes() - (trim ? trimmed : 0));
      for_each_load(stages, work, k, arguments, [&](auto from, auto to, auto sharers, const TmaEdge& edge) {
        copy(from, to, landed, sharers, edge, trim);
      });
    }
  }

  // Made once for the pieces that start from one place.
  struct Output {
    STILE_DEVICE Output(const OutputPlace&, const Arguments&) {}

    template <class Piece>
    STILE_DEVICE void by_tma(const Piece& piece, const OutputPlace& place, const Arguments& arguments) const {
      copy(piece, TmaTensor{&arguments.out_map, place.row, place.column, place.batch, place.outer_batch});
    }

    template <Promise promise, class Tile>
    static STILE_DEVICE void by_threads(const Tile& tile, const OutputPlace& place, const Arguments& arguments) {
      const auto out = place.in<typename Tile::Value, promise>(arguments.out);
      if constexpr (promise.vector > 1) {
        copy(tile, out);
      } else {
        store_in_steps(tile, out);
      }
    }
  };
};

}  // namespace stile::gemm_parts
