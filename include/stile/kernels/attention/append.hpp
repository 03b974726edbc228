// The kernel that appends keys and values to pages.
#pragma once

#include "stile/kernels/attention/pages.hpp"
#include "stile/kernels/attention/slots.hpp"

namespace stile {

// One block for each token. `arguments` has the new keys as q and the new values as out. With vectors of 1, the
// tensors may have any strides.
template <class T, class Stored, int Vector>
STILE_DEVICE void append_token(const AttentionArguments& arguments) {
  ptx::wait_for_previous_kernel();
  ptx::let_next_kernel_start();
  const AttentionShape& shape = arguments.shape;
  const auto [index, query] = tile_in_slot(shape, blockIdx.x, 1);
  const Sequence sequence = sequence_at(shape, index);
  if (query >= sequence.queries || index < 0 || index >= shape.sequences) return;
  // From the length as given: a clamped one would put a token that does not fit on top of an older one.
  const i64 key = i64{shape.lengths.data[index * shape.lengths.stride]} - sequence.queries + query;
  if (key < 0 || key >= shape.keys) return;
  const PageSlot at = page_slot(arguments.paging, sequence, key);
  if (!at.exists(arguments.paging)) return;

  constexpr ThreadValueLayout run = coalesced(1, Vector, 1, Vector);
  const int head_runs = shape.head_dim / Vector;
  for (int i = threadIdx.x; i < shape.kv_heads * head_runs; i += blockDim.x) {
    const int head = i / head_runs, column = i % head_runs * Vector;
    const auto move = [&, query = query](const StridedMatrix& from, const StridedMatrix& pages,
                                         const CacheScale& scale) {
      RegisterTile<T, run> tile;
      copy(query_row<const T, Vector>(from, sequence, {head, query}, shape.head_dim).from(0, column), tile);
      const auto scaled = map([divisor = scale.of(head)](T element) { return to_float(element) / divisor; }, tile);
      copy(convert<Stored>(scaled),
           token_row<Stored, Vector>(pages, at.page, head, at.slot, shape.head_dim, true).from(0, column));
    };
    move(arguments.q, arguments.k, arguments.paging.k_scale);
    move(arguments.out, arguments.v, arguments.paging.v_scale);
  }
}

}  // namespace stile
