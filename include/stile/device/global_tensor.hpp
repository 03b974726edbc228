// Tensors in global memory. Extents and strides are run-time values: copies partition coordinates at compile time
// and apply the strides last, which also gives the bounds checks.
#pragma once

#include "stile/device/types.hpp"
#include "stile/layout/shared_layout.hpp"

namespace stile {

// What the caller guarantees of a tensor's last two axes, so that copies can be wider and check less.
struct Promise {
  enum Stride { any, zero, one };

  Stride row_stride = any;
  Stride column_stride = any;
  // Along the axis of stride one, the start, the extent and all other strides are multiples of this many elements.
  int vector = 1;
  // No tile overhangs an edge, so copies skip their bounds checks.
  bool whole_tiles = false;
};

STILE_HD constexpr Promise contiguous(Major major, int vector = 1) {
  return major == Major::row ? Promise{Promise::any, Promise::one, vector}
                             : Promise{Promise::one, Promise::any, vector};
}

template <class Scalar, int Rank = 2, Promise promise = Promise{}>
struct GlobalTensor {
  static_assert(Rank >= 2, "view a vector as a matrix of one row");

  Scalar* data;
  int extents[Rank];
  i64 strides[Rank];

  STILE_DEVICE int rows() const { return extents[Rank - 2]; }
  STILE_DEVICE int columns() const { return extents[Rank - 1]; }
  STILE_DEVICE i64 row_stride() const { return stride(promise.row_stride, Rank - 2); }
  STILE_DEVICE i64 column_stride() const { return stride(promise.column_stride, Rank - 1); }

  STILE_DEVICE bool contains(int row, int column) const {
    return promise.whole_tiles || (row < rows() && column < columns());
  }

  STILE_DEVICE Scalar& operator()(int row, int column) const requires(Rank == 2) {
    return data[row * row_stride() + column * column_stride()];
  }

  // The tensor at one index of a leading axis.
  template <int Axis = 0>
  STILE_DEVICE auto slice(int index) const {
    static_assert(Axis < Rank - 2, "the last two axes are cut with from() or local_tile()");
    GlobalTensor<Scalar, Rank - 1, promise> rest{data + index * strides[Axis]};
#pragma unroll
    for (int axis = 0; axis < Rank - 1; ++axis) {
      rest.extents[axis] = extents[axis < Axis ? axis : axis + 1];
      rest.strides[axis] = strides[axis < Axis ? axis : axis + 1];
    }
    return rest;
  }

  // Everything from this row and column on. Past an edge, the result contains nothing.
  STILE_DEVICE GlobalTensor from(int row, int column) const {
    GlobalTensor rest = *this;
    rest.data += row * row_stride() + column * column_stride();
    rest.extents[Rank - 2] -= row;
    rest.extents[Rank - 1] -= column;
    return rest;
  }

 private:
  STILE_DEVICE i64 stride(Promise::Stride promised, int axis) const {
    return promised == Promise::any ? strides[axis] : promised == Promise::one ? 1 : 0;
  }
};

// Tile (i, j) of a grid of Rows x Columns tiles, cut short at the tensor's edges.
template <int Rows, int Columns, class Scalar, int Rank, Promise promise>
STILE_DEVICE GlobalTensor<Scalar, Rank, promise> local_tile(const GlobalTensor<Scalar, Rank, promise>& tensor, int i,
                                                            int j) {
  auto tile = tensor.from(i * Rows, j * Columns);
  tile.extents[Rank - 2] = min(tile.rows(), Rows);
  tile.extents[Rank - 1] = min(tile.columns(), Columns);
  return tile;
}

}  // namespace stile
