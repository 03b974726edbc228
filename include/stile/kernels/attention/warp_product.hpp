// The product that the portable attention kernels are made of.
#pragma once

#include "stile/device/copy_shared.hpp"
#include "stile/device/mma.hpp"

namespace stile::attention_parts {

// sum += a(step) * transposed(b), 16 columns of b at a time.
template <MmaLayouts mma, class Sum, class FetchA, class T, SwizzledLayout L>
STILE_DEVICE void multiply(Sum& sum, FetchA a, const SharedTensor<T, L>& b) {
#pragma unroll
  for (int step = 0; step < b.columns / 16; ++step) {
    RegisterTile<T, mma.b> fragment;
    copy(local_tile<Sum::columns, 16>(b, 0, step), fragment);
    gemm(sum, a(step), fragment);
  }
}

// sum += a * transposed(b).
template <MmaLayouts mma, class Sum, class T, SwizzledLayout A, SwizzledLayout B>
STILE_DEVICE void multiply(Sum& sum, const SharedTensor<T, A>& a, const SharedTensor<T, B>& b) {
  const auto columns = [&](int step) {
    RegisterTile<T, mma.a> fragment;
    copy(local_tile<Sum::rows, 16>(a, 0, step), fragment);
    return fragment;
  };
  multiply<mma>(sum, columns, b);
}

}  // namespace stile::attention_parts
