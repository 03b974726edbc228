// Gathers and scatters: copies of a tile whose rows lie anywhere in global memory. `locate(row)` returns a GlobalTensor
// of that one row, or of none. What is missing loads as zeros and is not stored.
#pragma once

#include "stile/device/copy_global.hpp"

namespace stile {
namespace detail {

template <class Scalar, Promise promise>
STILE_HD constexpr Promise promise_of(const GlobalTensor<Scalar, 2, promise>*) {
  return promise;
}

template <class Scalar, ThreadValueLayout Holders, class Row>
constexpr int row_vector = global_vector<Scalar>(Holders, promise_of(static_cast<const Row*>(nullptr)));

// As for_each_vector(). All rows are located first, so that any loads which that takes are in flight together.
template <ThreadValueLayout Holders, int Vector, class Locate, class Visit>
STILE_DEVICE void for_each_row_vector(Locate locate, Visit visit) {
  using Rows = RegisterTile<int, per_row(Holders)>;
  const int own_column = eval<columns_of(Holders).mode(0)>(Rows::thread());
  decltype(locate(0)) rows[Rows::values];
#pragma unroll
  for (int slot = 0; slot < Rows::values; ++slot) rows[slot] = locate(Rows::row(slot)).from(0, own_column);
  constexpr int values = Holders.values();
#pragma unroll
  for (int value = 0; value < values; value += Vector) {
    const auto& row = rows[slot_of_row<Holders>(value)];
    const int column = eval<columns_of(Holders).mode(1)>(value);
    visit(value, &row(0, column), row.contains(0, column));
  }
}

}  // namespace detail

template <class Locate, class Scalar, ThreadValueLayout Holders>
STILE_DEVICE void gather_rows(Locate locate, RegisterTile<Scalar, Holders>& to) {
  constexpr int vector = detail::row_vector<Scalar, Holders, decltype(locate(0))>;
  to = {};
  detail::for_each_row_vector<Holders, vector>(locate, [&](int value, const Scalar* pointer, bool inside) {
    if (inside) detail::load_vector<vector>(to, value, pointer);
  });
}

template <class Scalar, ThreadValueLayout Holders, class Locate>
STILE_DEVICE void scatter_rows(const RegisterTile<Scalar, Holders>& from, Locate locate) {
  constexpr int vector = detail::row_vector<Scalar, Holders, decltype(locate(0))>;
  detail::for_each_row_vector<Holders, vector>(locate, [&](int value, Scalar* pointer, bool inside) {
    if (inside) detail::store_vector<vector>(from, value, pointer);
  });
}

// By cp.async, as copy_async(). Rows that are read `Once` do not push other data out of L2.
template <ThreadValueLayout Holders, bool Once = false, class Locate, class Scalar, SwizzledLayout Places>
STILE_DEVICE void gather_rows_async(Locate locate, const SharedTensor<Scalar, Places>& to) {
  constexpr Layout offsets = detail::shared_offsets(Places, Holders);
  constexpr int vector = detail::row_vector<Scalar, Holders, decltype(locate(0))>, bytes = vector * sizeof(Scalar);
  static_assert(bytes >= 4 && detail::shared_vector<Scalar>(Places, offsets) % vector == 0,
                "rows must have vectors of at least 4 bytes, which the shared tile keeps whole");
  const u32 by_thread = eval<offsets.mode(0)>(RegisterTile<Scalar, Holders>::thread());
  detail::for_each_row_vector<Holders, vector>(locate, [&](int value, const Scalar* pointer, bool inside) {
    const u32 address = to.template address<offsets>(by_thread, eval<offsets.mode(1)>(value));
    if constexpr (Once) {
      ptx::cp_async_once<bytes>(address, pointer, inside ? bytes : 0);
    } else {
      ptx::cp_async<bytes>(address, pointer, inside ? bytes : 0);
    }
  });
}

}  // namespace stile
