#include "ops/gemm/matrix.hpp"

#include <limits>
#include <utility>

#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::ops {

Matrix Matrix::transposed() const {
  Matrix result = *this;
  std::swap(result.rows, result.columns);
  std::swap(result.row_stride, result.column_stride);
  return result;
}

bool Matrix::has_vectors(Major major, int bytes) const {
  if (major == Major::column) return transposed().has_vectors(Major::row, bytes);
  const auto aligned = [&](std::int64_t stride) { return stride >= 0 && stride * size_of(dtype) % bytes == 0; };
  return (columns <= 1 || column_stride == 1) && (rows <= 1 || aligned(row_stride)) && aligned(batch_stride) &&
         aligned(outer_batch_stride) && reinterpret_cast<std::uintptr_t>(data) % bytes == 0;
}

bool Matrix::has_whole_vectors(Major major, int bytes) const {
  return has_vectors(major, bytes) && (major == Major::row ? columns : rows) % (bytes / size_of(dtype)) == 0;
}

unsigned tile_count(const GemmShape& shape, const Tiling& tiling) {
  const std::int64_t tiles = ceil_div(shape.m, tiling.rows * tiling.cluster_rows) *
                             ceil_div(shape.n, tiling.columns * tiling.cluster_columns) * shape.batches *
                             shape.outer_batches;
  if (tiles > std::numeric_limits<int>::max()) {
    fail<InvalidArgument>("the call has {} tiles, and can have 2^31; split its rows or its batch", tiles);
  }
  return static_cast<unsigned>(tiles);
}

std::string promise_source(const Matrix& matrix, int vector) {
  const auto kind = [](std::int64_t stride) { return stride == 0 ? "zero" : stride == 1 ? "one" : "any"; };
  const Major major = matrix.column_stride == 1 ? Major::row : Major::column;
  const bool whole_vectors = matrix.has_whole_vectors(major, vector * size_of(matrix.dtype));
  return text("stile::Promise{{stile::Promise::{}, stile::Promise::{}, {}}}", kind(matrix.row_stride),
              kind(matrix.column_stride), whole_vectors ? vector : 1);
}

}  // namespace stile::ops
