// Copies between a global tensor and a shared tile by TMA, issued by one thread. The tensor map's box must be that
// of tma_boxes() for the tile's layout; on the host, tile_tensor_map() builds such a map.
#pragma once

#include "stile/device/ptx/tma.hpp"
#include "stile/device/ring.hpp"
#include "stile/layout/tma_boxes.hpp"

namespace stile {

// A place in a tensor with up to two batch axes. Loads give zeros past its edges. Stores stop there too, but along
// the contiguous axis only at the next multiple of 16 bytes.
struct TmaTensor {
  const TensorMap* map;
  int row = 0, column = 0;
  int batch = 0, outer_batch = 0;
  Eviction eviction = Eviction::normal;

  STILE_DEVICE TmaTensor from(int rows, int columns) const {
    return {map, row + rows, column + columns, batch, outer_batch, eviction};
  }
};

// `Blocks` blocks of a cluster that want the same tile. Each loads a share and multicasts it to all.
template <int Blocks>
struct Sharers {
  u32 index = 0;  // this block's, below Blocks
  u16 ranks = 1;  // a bit for the cluster rank of each
};

// The sharers whose cluster ranks are first, first + step, and so on.
template <int Blocks>
STILE_DEVICE Sharers<Blocks> sharers(u32 index, u32 first, u32 step) {
  u32 ranks = 0;
#pragma unroll
  for (int i = 0; i < Blocks; ++i) ranks |= 1U << i * step;
  return {index, static_cast<u16>(ranks << first)};
}

namespace detail {

// Calls visit(address, origin) for each box of a sharer's share of the tile.
template <class Scalar, SwizzledLayout Places, int Blocks, class Visit>
STILE_DEVICE void for_each_box(const TmaTensor& tensor, const SharedTensor<Scalar, Places>& tile,
                               Sharers<Blocks> sharers, Visit visit) {
  constexpr TmaBoxes boxes = tma_boxes(Places, sizeof(Scalar), Blocks);
  constexpr u32 share = boxes.count() / Blocks;
  // Unrolled, many boxes would each hold registers, of which a producer has few.
#pragma unroll(share <= 4 ? share : 1)
  for (u32 i = 0; i < share; ++i) {
    const u32 box = Blocks == 1 ? i : sharers.index * share + i;
    const int inner = (boxes.major == Major::row ? tensor.column : tensor.row) + eval<boxes.inners>(box);
    const int outer = (boxes.major == Major::row ? tensor.row : tensor.column) + eval<boxes.outers>(box);
    visit(tile.start() + eval<boxes.offsets>(box) * u32{sizeof(Scalar)},
          ptx::BoxOrigin{inner, outer, tensor.batch, tensor.outer_batch});
  }
}

template <int Blocks>
STILE_DEVICE void load_box(u32 address, const TensorMap& map, ptx::BoxOrigin origin, Mbarrier landed,
                           Sharers<Blocks> sharers, Eviction eviction) {
  if constexpr (Blocks == 1) {
    ptx::tma_load(address, map, origin, landed.address, eviction);
  } else {
    ptx::tma_multicast(address, map, origin, landed.address, sharers.ranks, eviction);
  }
}

}  // namespace detail

// The whole tile's bytes land on `landed`, in every sharer.
template <class Scalar, SwizzledLayout Places, int Blocks = 1>
STILE_DEVICE void copy(const TmaTensor& from, const SharedTensor<Scalar, Places>& to, Mbarrier landed,
                       Sharers<Blocks> sharers = {}) {
  detail::for_each_box(from, to, sharers, [&](u32 address, ptx::BoxOrigin origin) {
    detail::load_box(address, *from.map, origin, landed, sharers, from.eviction);
  });
}

// The same, but trimmed at the edge if `trim`. It then lands trimmed_bytes() less.
template <class Scalar, SwizzledLayout Places, int Blocks>
STILE_DEVICE void copy(const TmaTensor& from, const SharedTensor<Scalar, Places>& to, Mbarrier landed,
                       Sharers<Blocks> sharers, const TmaEdge& edge, bool trim) {
  constexpr TmaBoxes boxes = tma_boxes(Places, sizeof(Scalar), Blocks);
  constexpr bool row_major = boxes.major == Major::row;
  constexpr int box_rows = boxes.rows();
  detail::for_each_box(from, to, sharers, [&](u32 address, ptx::BoxOrigin origin) {
    const int left = trim ? edge.rows - (row_major ? origin.outer : origin.inner) : box_rows;
    const TensorMap* map = row_major && left < box_rows ? &edge.map : from.map;
    if (left > 0) detail::load_box(address, *map, origin, landed, sharers, from.eviction);
  });
}

// For a tile that starts at `row`, which is a multiple of its height.
template <int Blocks, class Scalar, SwizzledLayout Places>
STILE_DEVICE int trimmed_bytes(const SharedTensor<Scalar, Places>& tile, int row, const TmaEdge& edge) {
  constexpr TmaBoxes boxes = tma_boxes(Places, sizeof(Scalar), Blocks);
  constexpr u32 unit = boxes.major == Major::row ? 1 : boxes.rows();
  const u32 past = tile.rows - min(max(edge.rows - row, 0), +tile.rows);
  return past / unit * unit * tile.columns * sizeof(Scalar);
}

// Brings into L2 what that copy would read. It cannot go stale, so it need not wait for whoever writes the tensor.
template <class Scalar, SwizzledLayout Places, int Blocks = 1>
STILE_DEVICE void prefetch(const TmaTensor& from, const SharedTensor<Scalar, Places>& to,
                           Sharers<Blocks> sharers = {}) {
  detail::for_each_box(from, to, sharers,
                       [&](u32, ptx::BoxOrigin origin) { ptx::tma_prefetch(*from.map, origin, from.eviction); });
}

// Threads that wrote the tile run ptx::fence_async_proxy() and pass a barrier first. Follow it with
// ptx::tma_store_commit(), and ptx::tma_store_wait() before the tile is written again or the block exits.
template <class Scalar, SwizzledLayout Places>
STILE_DEVICE void copy(const SharedTensor<Scalar, Places>& from, const TmaTensor& to) {
  detail::for_each_box(to, from, Sharers<1>{}, [&](u32 address, ptx::BoxOrigin origin) {
    ptx::tma_store(*to.map, origin, address, to.eviction);
  });
}

}  // namespace stile
