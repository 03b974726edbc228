// Where keys and values lie, in pages or not.
#pragma once

#include "stile/device/ptx/streaming.hpp"
#include "stile/device/threads.hpp"
#include "stile/kernels/attention/output.hpp"

namespace stile {

// Where a key is in the pages. It exists only if its page does.
struct PageSlot {
  int page = -1, slot = 0;

  STILE_DEVICE bool exists(const Paging& paging) const { return static_cast<u32>(page) < paging.pages; }
};

STILE_DEVICE PageSlot page_slot(const Paging& paging, const Sequence& sequence, u32 key) {
  const int* entries = row_of<const int>(paging.table, 0, 0, sequence.index);
  return {entries[key / paging.page_size * paging.table.column_stride], static_cast<int>(key % paging.page_size)};
}

// Threads take a cache line of a row at a time, which leaves each with few rows to locate.
STILE_HD constexpr ThreadValueLayout line_copy(int threads, int vector, int rows, int columns) {
  const Index along = detail::gcd(columns / vector, 8);
  return tiled_copy(row_major(threads / along, along), row_major(1, vector), rows, columns);
}

// A block of `Keys` keys from `first` on, of which only those `wanted` are read. rows() says where they lie, as
// gather_rows_async() asks. In plain or packed tensors, a block starts at a wanted key.
template <int Keys, bool Paged>
class KeyBlock {
 public:
  KeyBlock() = default;
  STILE_DEVICE KeyBlock(const AttentionArguments&, const Sequence& sequence, int first, Span wanted)
      : sequence_(sequence.index), first_(sequence.k_first + first), count_(wanted.end - first) {}

  template <class T, int Vector>
  STILE_DEVICE auto rows(const AttentionArguments& arguments, const StridedMatrix& matrix, int kv_head) const {
    return [&, kv_head](int row) {
      return token_row<T, Vector>(matrix, sequence_, kv_head, first_ + row, arguments.shape.head_dim, row < count_);
    };
  }

 private:
  int sequence_ = 0, first_ = 0, count_ = 0;
};

// The same in pages, by whole warps. Each lane looks up one key of every 32, and passes its address to those that
// copy it. Nothing waits for the table until rows(), so make the block a step early.
template <int Keys>
class KeyBlock<Keys, true> {
  static_assert(Keys <= 2 * warp_threads, "a lane holds two keys");

 public:
  KeyBlock() = default;
  STILE_DEVICE KeyBlock(const AttentionArguments& arguments, const Sequence& sequence, int first, Span wanted) {
    const int key = first + lane_index();
    if (wanted.contains(key)) low_ = page_slot(arguments.paging, sequence, key);
    if (Keys > warp_threads && wanted.contains(key + warp_threads)) {
      high_ = page_slot(arguments.paging, sequence, key + warp_threads);
    }
  }

  template <class T, int Vector>
  STILE_DEVICE auto rows(const AttentionArguments& arguments, const StridedMatrix& matrix, int kv_head) const {
    const auto offset_of = [&](PageSlot at) {
      return at.exists(arguments.paging) ? row_of<T>(matrix, at.page, kv_head, at.slot) - static_cast<T*>(matrix.data)
                                         : -1;
    };
    return [&, low = offset_of(low_), high = offset_of(high_)](int row) {
      const i64 offset = __shfl_sync(~0U, row < warp_threads ? low : high, row);
      return GlobalTensor<T, 2, row_promise(Vector)>{static_cast<T*>(matrix.data) + offset,
                                                     {offset >= 0, arguments.shape.head_dim}};
    };
  }

 private:
  PageSlot low_, high_;
};

// Fetches these keys and their values into L2, with a thread to each.
template <class T, bool Paged>
STILE_DEVICE void prefetch_keys(const AttentionArguments& arguments, const Sequence& sequence, int kv_head, Span keys) {
  constexpr int line = 128 / sizeof(T);
#pragma unroll 1
  for (int key = keys.begin + threadIdx.x; key < keys.end; key += blockDim.x) {
    const PageSlot at =
        Paged ? page_slot(arguments.paging, sequence, key) : PageSlot{sequence.index, sequence.k_first + key};
    if (Paged && !at.exists(arguments.paging)) continue;
#pragma unroll 1
    for (int column = 0; column < arguments.shape.head_dim; column += line) {
      ptx::prefetch_line(row_of<const T>(arguments.k, at.page, kv_head, at.slot) + column);
      ptx::prefetch_line(row_of<const T>(arguments.v, at.page, kv_head, at.slot) + column);
    }
  }
}

}  // namespace stile
