// A tensor of 2 to 4 axes, read as matrices along two batch axes. Its extents must fit an int.
#pragma once

#include "ops/gemm/matrix.hpp"
#include "stile/tensor_view.hpp"

namespace stile::ops {

inline GemmShape shape_of(const Dims& shape) {
  const auto extent = [&](int later) { return static_cast<int>(extent_at(shape, later)); };
  return {.m = extent(1), .n = extent(0), .batches = extent(2), .outer_batches = extent(3), .band = 1};
}

// An axis of extent 1 gets stride 0.
inline Matrix matrix_of(const TensorView& view) {
  const auto stride = [&](int later) { return stride_at(view.shape, view.strides, later); };
  const GemmShape shape = shape_of(view.shape);
  return {{view.data, stride(1), stride(0), stride(2), stride(3)}, view.dtype, shape.m, shape.n};
}

}  // namespace stile::ops
