// Copies between global memory and registers or shared memory, by all the threads of a thread-value layout. They are
// as wide as the layouts and the tensor's promise allow. Past the tensor's edges, loads give zero and stores stop.
#pragma once

#include "stile/device/global_tensor.hpp"
#include "stile/device/register_tile.hpp"
#include "stile/device/shared_tensor.hpp"

namespace stile {
namespace detail {

template <class Scalar>
STILE_HD constexpr int global_vector(const ThreadValueLayout& tile, const Promise& promise,
                                     int limit = 16 / sizeof(Scalar)) {
  const Index row_stride = promise.row_stride == Promise::one ? 1 : far_pitch;
  const Index column_stride = promise.column_stride == Promise::one ? 1 : far_pitch;
  return vector_values(strided(tile, row_stride, column_stride), static_cast<int>(gcd(limit, promise.vector)));
}

// Calls visit(value, pointer, inside) for the first value of each of this thread's vectors.
template <ThreadValueLayout Holders, int Vector, class Tensor, class Visit>
STILE_DEVICE void for_each_vector(const Tensor& tensor, Visit visit) {
  constexpr Layout rows = rows_of(Holders), columns = columns_of(Holders);
  constexpr int threads = Holders.threads(), values = Holders.values();
  const u32 thread = threadIdx.x % threads;
  Tensor mine = tensor.from(eval<rows.mode(0)>(thread), eval<columns.mode(0)>(thread));
  // The vectors' offsets from here are alike in all threads. Folded into the pointer, each would take two registers.
  mine.data = ptx::opaque_global(mine.data);
#pragma unroll
  for (int value = 0; value < values; value += Vector) {
    const int row = eval<rows.mode(1)>(value), column = eval<columns.mode(1)>(value);
    visit(value, &mine(row, column), mine.contains(row, column));
  }
}

template <int Words>
struct alignas(4 * Words) WordVector {
  u32 words[Words];
};

// Moves `Vector` values of a register tile, from `value` on, as one access.
template <int Vector, class Scalar, ThreadValueLayout Holders>
STILE_DEVICE void load_vector(RegisterTile<Scalar, Holders>& tile, int value, const Scalar* pointer) {
  if constexpr (constexpr int words = Vector * sizeof(Scalar) / 4; words > 0) {
    const auto vector = *reinterpret_cast<const WordVector<words>*>(pointer);
#pragma unroll
    for (int i = 0; i < words; ++i) tile.words[value / tile.per_word + i] = vector.words[i];
  } else {
#pragma unroll
    for (int i = 0; i < Vector; ++i) tile.set(value + i, pointer[i]);
  }
}

template <int Vector, class Scalar, ThreadValueLayout Holders>
STILE_DEVICE void store_vector(const RegisterTile<Scalar, Holders>& tile, int value, Scalar* pointer) {
  if constexpr (constexpr int words = Vector * sizeof(Scalar) / 4; words > 0) {
    WordVector<words> vector;
#pragma unroll
    for (int i = 0; i < words; ++i) vector.words[i] = tile.words[value / tile.per_word + i];
    *reinterpret_cast<WordVector<words>*>(pointer) = vector;
  } else {
#pragma unroll
    for (int i = 0; i < Vector; ++i) pointer[i] = tile[value + i];
  }
}

}  // namespace detail

template <class Scalar, Promise promise, ThreadValueLayout Holders>
STILE_DEVICE void copy(const GlobalTensor<Scalar, 2, promise>& from, RegisterTile<WithoutConst<Scalar>, Holders>& to) {
  constexpr int vector = detail::global_vector<Scalar>(Holders, promise);
  to = {};
  detail::for_each_vector<Holders, vector>(from, [&](int value, const Scalar* pointer, bool inside) {
    if (inside) detail::load_vector<vector>(to, value, pointer);
  });
}

template <class Scalar, Promise promise, ThreadValueLayout Holders>
STILE_DEVICE void copy(const RegisterTile<Scalar, Holders>& from, const GlobalTensor<Scalar, 2, promise>& to) {
  constexpr int vector = detail::global_vector<Scalar>(Holders, promise);
  detail::for_each_vector<Holders, vector>(to, [&](int value, Scalar* pointer, bool inside) {
    if (inside) detail::store_vector<vector>(from, value, pointer);
  });
}

// By cp.async: follow it with ptx::cp_async_commit(), and later ptx::cp_async_wait() and a barrier.
template <ThreadValueLayout Holders, class Scalar, Promise promise, SwizzledLayout Places>
STILE_DEVICE void copy_async(const GlobalTensor<Scalar, 2, promise>& from,
                             const SharedTensor<WithoutConst<Scalar>, Places>& to) {
  constexpr Layout offsets = detail::shared_offsets(Places, Holders);
  constexpr int vector =
      detail::global_vector<Scalar>(Holders, promise, detail::shared_vector<Scalar>(Places, offsets));
  constexpr int bytes = vector * sizeof(Scalar), threads = Holders.threads();
  static_assert(bytes >= 4, "cp.async moves at least 4 contiguous, aligned bytes; copy through a RegisterTile");
  const u32 by_thread = eval<offsets.mode(0)>(threadIdx.x % threads);
  detail::for_each_vector<Holders, vector>(from, [&](int value, const Scalar* pointer, bool inside) {
    const u32 address = to.template address<offsets>(by_thread, eval<offsets.mode(1)>(value));
    if constexpr (promise.whole_tiles) {
      ptx::cp_async<bytes>(address, pointer);
    } else {
      ptx::cp_async<bytes>(address, pointer, inside ? bytes : 0);
    }
  });
}

// Sets the elements that the threads of Holders cover.
template <ThreadValueLayout Holders, class Scalar, Promise promise>
STILE_DEVICE void fill(const GlobalTensor<Scalar, 2, promise>& tensor,
                       typename detail::Identity<Scalar>::Type element) {
  RegisterTile<Scalar, Holders> tile{};
  fill(tile, element);
  copy(tile, tensor);
}

}  // namespace stile
