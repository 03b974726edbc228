// A warpgroup's asynchronous products on Hopper's tensor cores. The schedule stays in the kernel's hands:
//
//   wgmma_fence(sum); wgmma(sum, a, b); wgmma_commit(); ... wgmma_wait<0>(sum);
#pragma once

#include "stile/device/ptx/wgmma.hpp"
#include "stile/device/register_tile.hpp"
#include "stile/device/shared_tensor.hpp"
#include "stile/layout/atoms.hpp"
#include "stile/layout/descriptor.hpp"

namespace stile {

// How one warpgroup holds an accumulator of m x n, and an A operand of m x k. m is a multiple of 64.
STILE_HD constexpr ThreadValueLayout warpgroup_accumulator(int m, int n) {
  return detail::cover_tile("warpgroup_accumulator", wgmma_accumulator(n), {Layout(1, 0), 1, 1}, m, n);
}

STILE_HD constexpr ThreadValueLayout warpgroup_operand(int m, int k, int element_bytes) {
  return detail::cover_tile("warpgroup_operand", wgmma_a(8 * element_bytes), {Layout(1, 0), 1, 1}, m, k);
}

namespace detail {

// A shared tile cut into what single instructions read: Rows x 32 bytes.
template <int Rows, class Scalar, SwizzledLayout Places>
struct SharedOperand {
  static constexpr Layout down = logical_divide(Places.layout.mode(0), Rows);
  static constexpr Layout along = logical_divide(Places.layout.mode(1), 32 / sizeof(Scalar));
  static constexpr MatrixDescriptor form =
      matrix_descriptor(Places.over(make_layout(down.mode(0), along.mode(0))), sizeof(Scalar));
  static constexpr bool transposed = form.major == Major::column;
  static constexpr u64 bits = form.bits();

  u32 low_word;

  // In a cluster, a block's shared addresses carry its rank in their high bits.
  STILE_DEVICE explicit SharedOperand(const SharedTensor<Scalar, Places>& tile)
      : low_word(static_cast<u32>(bits) | (tile.start() & 0x3FFFF) / 16) {}

  STILE_DEVICE u64 operator()(int block, int step) const {
    const u32 offset = (eval<down.mode(1)>(block) + eval<along.mode(1)>(step)) * sizeof(Scalar) / 16;
    return bits >> 32 << 32 | (low_word + offset);
  }
};

template <class ScalarA, bool TransposeA, int Depth, class Sum, ThreadValueLayout Holders, class FetchA, class ScalarB,
          SwizzledLayout Places>
STILE_DEVICE void issue_wgmmas(RegisterTile<Sum, Holders>& sum, const FetchA& a,
                               const SharedTensor<ScalarB, Places>& b_tile, bool accumulate) {
  constexpr int m = Holders.rows, n = Holders.columns;
  static_assert(Holders == warpgroup_accumulator(m, n), "the sum must have the layout warpgroup_accumulator(m, n)");
  static_assert(is_same<Sum, Accumulator<ScalarA>>, "the sum must be int for int8 operands, and otherwise float");
  constexpr int b_rows = SharedTensor<ScalarB, Places>::rows;
  static_assert((b_rows == n || b_rows == (n + 63) / 64 * 64) && SharedTensor<ScalarB, Places>::columns == Depth,
                "b must be N x K, or have N rounded up to a multiple of 64");
  static_assert(sizeof(ScalarA) == sizeof(ScalarB) && Depth * sizeof(ScalarA) % 32 == 0,
                "K must be a multiple of 32 bytes in a and b");
  using OperandB = SharedOperand<b_rows, ScalarB, Places>;
  using Form = ptx::WgmmaForm<ScalarA, ScalarB, TransposeA, OperandB::transposed>;
  const OperandB b(b_tile);
#pragma unroll
  for (int step = 0; step < Depth * int{sizeof(ScalarA)} / 32; ++step) {
#pragma unroll
    for (int block = 0; block < m / 64; ++block) {
      ptx::Wgmma<n>::template run<Form>(sum.words + block * n / 2, a(block, step), b(0, step), accumulate || step > 0);
    }
  }
}

template <class Tile>
STILE_DEVICE void pin(Tile& tile) {
#pragma unroll
  for (int i = 0; i < tile.word_count; ++i) ptx::pin(tile.words[i]);
}

}  // namespace detail

// sum += a * transposed(b), for a of M x K and b of N x K. Rows that pad b to a multiple of 64 are not read. Without
// `accumulate`, the old sum is dropped.
template <class Sum, ThreadValueLayout Holders, class ScalarA, SwizzledLayout Places, class TileB>
STILE_DEVICE void wgmma(RegisterTile<Sum, Holders>& sum, const SharedTensor<ScalarA, Places>& a, const TileB& b,
                        bool accumulate = true) {
  static_assert(SharedTensor<ScalarA, Places>::rows == Holders.rows, "a must be M x K");
  using OperandA = detail::SharedOperand<64, ScalarA, Places>;
  detail::issue_wgmmas<ScalarA, OperandA::transposed, SharedTensor<ScalarA, Places>::columns>(sum, OperandA(a), b,
                                                                                              accumulate);
}

template <class Sum, ThreadValueLayout Holders, class ScalarA, ThreadValueLayout HoldersA, class TileB>
STILE_DEVICE void wgmma(RegisterTile<Sum, Holders>& sum, const RegisterTile<ScalarA, HoldersA>& a, const TileB& b,
                        bool accumulate = true) {
  static_assert(HoldersA == warpgroup_operand(Holders.rows, HoldersA.columns, sizeof(ScalarA)),
                "a must have the layout warpgroup_operand(m, k)");
  constexpr int blocks = Holders.rows / 64;
  const auto fetch = [&](int block, int step) { return a.words + 4 * (block + blocks * step); };
  detail::issue_wgmmas<ScalarA, false, HoldersA.columns>(sum, fetch, b, accumulate);
}

// Before the first product, and after any other use of these tiles, which are the products' sums and register operands.
template <class... Tiles>
STILE_DEVICE void wgmma_fence(Tiles&... tiles) {
  (detail::pin(tiles), ...);
  ptx::wgmma_fence();
}

STILE_DEVICE void wgmma_commit() { ptx::wgmma_commit(); }

// Returns when all but the `Pending` newest groups have finished. Name the sums that may then be read.
template <int Pending, class... Tiles>
STILE_DEVICE void wgmma_wait(Tiles&... finished) {
  ptx::wgmma_wait<Pending>();
  (detail::pin(finished), ...);
}

}  // namespace stile
