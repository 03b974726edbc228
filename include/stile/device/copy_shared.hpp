// Copies between shared memory and registers. Where the layouts allow, they are ldmatrix and stmatrix, transposed if
// need be; otherwise the widest vectors that fit.
#pragma once

#include "stile/device/register_tile.hpp"
#include "stile/device/shared_tensor.hpp"

namespace stile {
namespace detail {

// Whether a mode's first `count` indices form a layout of their own, of which the rest are shifted copies.
STILE_HD constexpr bool splits_at(const Layout& mode, Index count) {
  for (const Leaf leaf : mode) {
    if (count % leaf.extent != 0) return leaf.extent % count == 0;
    count /= leaf.extent;
  }
  return count == 1;
}

// One mode's indices 0, step, 2 * step and so on, `count` of them.
STILE_HD constexpr Layout every(const Layout& mode, Index step, Index count) {
  return coalesce(composition(mode, Layout(count, count == 1 ? 0 : step)));
}

struct SharedAccess {
  int matrices;  // of ldmatrix or stmatrix; 0 for plain vectors
  bool transposed;
  int values;      // moved by one instruction
  Layout offsets;  // (thread, instruction) -> the offset that the thread gives
};

template <class Scalar>
STILE_HD constexpr SharedAccess shared_access(const SwizzledLayout& tile, const ThreadValueLayout& holders,
                                              bool has_matrix_copy) {
  const Layout offsets = shared_offsets(tile, holders);
  const Layout threads = coalesce(offsets.mode(0)), values = coalesce(offsets.mode(1));
  const int vector = shared_vector<Scalar>(tile, offsets), word = 4 / sizeof(Scalar), row = 4 * word;
  const int matrices = splits_at(values, 4 * word) ? 4 : 2;

  // A matrix is 8 rows of 16 bytes. Plainly, four neighbouring lanes hold a row, a word each. Transposed, every
  // fourth lane holds an element of it.
  if (has_matrix_copy && swizzle_keeps(tile.swizzle, row) && splits_at(threads, 4) && splits_at(threads, 32) &&
      splits_at(values, word) && splits_at(values, matrices * word)) {
    const Layout in_word = every(values, 1, word), quad = every(threads, 1, 4), quads = every(threads, 4, 8);
    const bool plain = coalesce(make_layout(in_word, quad)) == Layout(row, 1);
    if (plain || (sizeof(Scalar) == 2 && quads == Layout(8, 1))) {
      const Layout lanes = make_layout(plain ? quads : make_layout(in_word, quad), every(values, word, matrices),
                                       Layout(4 / matrices, 0), every(threads, 32, threads.size() / 32));
      const Layout rows = make_layout(coalesce(lanes), every(values, matrices * word, values.size() / matrices / word));
      bool aligned = true;
      for (const Leaf leaf : rows) aligned = aligned && leaf.stride % row == 0;
      if (aligned) return {matrices, !plain, matrices * word, rows};
    }
  }
  return {0, false, vector, make_layout(threads, every(values, vector, values.size() / vector))};
}

// Calls visit(value, address) for the first value of each of this thread's instructions.
template <SharedAccess access, class Tensor, class Visit>
STILE_DEVICE void for_each_access(const Tensor& tensor, Visit visit) {
  constexpr int threads = access.offsets.mode(0).size(), instructions = access.offsets.mode(1).size();
  const u32 by_thread = eval<access.offsets.mode(0)>(threadIdx.x % threads);
#pragma unroll
  for (int i = 0; i < instructions; ++i) {
    visit(i * access.values, tensor.template address<access.offsets>(by_thread, eval<access.offsets.mode(1)>(i)));
  }
}

}  // namespace detail

template <class Scalar, SwizzledLayout Places, ThreadValueLayout Holders>
STILE_DEVICE void copy(const SharedTensor<Scalar, Places>& from, RegisterTile<Scalar, Holders>& to) {
  constexpr detail::SharedAccess access = detail::shared_access<Scalar>(Places, Holders, true);
  constexpr int matrices = access.matrices, bytes = access.values * sizeof(Scalar);
  constexpr bool transposed = access.transposed;
  detail::for_each_access<access>(from, [&](int value, u32 address) {
    if constexpr (matrices > 0) {
      ptx::ldmatrix<matrices, transposed>(to.words + value / to.per_word, address);
    } else if constexpr (bytes >= 4) {
      ptx::load_shared<bytes>(to.words + value / to.per_word, address);
    } else {
      u32 word;
      ptx::load_shared<bytes>(&word, address);
      const int shift = value % to.per_word * 8 * sizeof(Scalar);
      to.words[value / to.per_word] = (shift == 0 ? 0 : to.words[value / to.per_word]) | word << shift;
    }
  });
}

template <class Scalar, SwizzledLayout Places, ThreadValueLayout Holders>
STILE_DEVICE void copy(const RegisterTile<Scalar, Holders>& from, const SharedTensor<Scalar, Places>& to) {
  constexpr detail::SharedAccess access = detail::shared_access<Scalar>(Places, Holders, ptx::has_stmatrix);
  constexpr int matrices = access.matrices, bytes = access.values * sizeof(Scalar);
  constexpr bool transposed = access.transposed;
  detail::for_each_access<access>(to, [&](int value, u32 address) {
    if constexpr (matrices > 0) {
      ptx::stmatrix<matrices, transposed>(address, from.words + value / from.per_word);
    } else if constexpr (bytes >= 4) {
      ptx::store_shared<bytes>(address, from.words + value / from.per_word);
    } else {
      const u32 word = from.words[value / from.per_word] >> (value % from.per_word * 8 * sizeof(Scalar));
      ptx::store_shared<bytes>(address, &word);
    }
  });
}

// Sets the whole tile, by the threads of Holders.
template <ThreadValueLayout Holders, class Scalar, SwizzledLayout Places>
STILE_DEVICE void fill(const SharedTensor<Scalar, Places>& tensor, typename detail::Identity<Scalar>::Type element) {
  RegisterTile<Scalar, Holders> tile{};
  fill(tile, element);
  copy(tile, tensor);
}

}  // namespace stile
