// An operand of a product, as the host sees it.
#pragma once

#include <cstdint>
#include <string>

#include "ops/shapes.hpp"
#include "stile/dtype.hpp"
#include "stile/kernels/gemm/config.hpp"

namespace stile::ops {

struct Matrix : StridedMatrix {
  DType dtype = DType::float32;
  int rows = 0, columns = 0;

  Matrix transposed() const;
  // Whether vectors of this many bytes can be moved along the rows (Major::row) or the columns, from their starts.
  bool has_vectors(Major major, int bytes) const;
  // And whether they end with a whole one.
  bool has_whole_vectors(Major major, int bytes) const;
};

// How many times a cluster has to start on a tile, over all batches. Refuses more than a grid can count.
unsigned tile_count(const GemmShape& shape, const Tiling& tiling);

// As source, the Promise that holds for the matrix, with vectors of `vector` elements if it has those throughout.
std::string promise_source(const Matrix& matrix, int vector);

}  // namespace stile::ops
