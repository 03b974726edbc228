// Where a tile of the backward pass lies in its tensors.
#pragma once

#include "stile/kernels/attention/output.hpp"

namespace stile::attention_backward_parts {

// Consecutive tokens of one head, of which only those from 0 to below `end` exist.
struct Tokens {
  int sequence, head;
  int offset;  // of the sequence, in its tensors
  int first, end;

  // Locates them in a tensor, for gather_rows() and scatter_rows().
  template <class T, int Vector>
  STILE_DEVICE auto rows_in(const StridedMatrix& matrix, int columns) const {
    return [&, *this, columns](int row) {
      const bool exists = first + row >= 0 && first + row < end;
      return token_row<T, Vector>(matrix, sequence, head, offset + first + row, columns, exists);
    };
  }

  STILE_DEVICE float number_in(const StridedMatrix& matrix, int row) const {
    const auto number = rows_in<const float, 1>(matrix, 1)(row);
    return matrix.data != nullptr && number.contains(0, 0) ? number(0, 0) : 0;
  }
};

}  // namespace stile::attention_backward_parts
