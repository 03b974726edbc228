// One pass through an H100's tensor core, bit for bit. docs/arithmetic.md describes the model.
#pragma once

#include <cstdint>

#include "support/float_format.hpp"

namespace stile::numerics {

// D += A * B on dense, row-major arrays that hold one element's bits in each word.
struct MatrixProduct {
  static constexpr int max_m = 32;
  static constexpr int max_k = 32;  // of floating-point products

  int m = 0, n = 0, k = 0;  // n is a multiple of 8, and k of 2
  int b_height = 0;         // k, unless there are `b_rows`
  const std::uint32_t* a = nullptr;
  const std::uint32_t* b = nullptr;
  std::uint32_t* d = nullptr;
  // For a sparse A, the row of B that each of its m * k stored elements meets.
  const std::uint8_t* b_rows = nullptr;

  int b_row(int row, int step) const { return b_rows != nullptr ? b_rows[row * k + step] : step; }
};

// All k products of an element, and its accumulator, are aligned and summed as one block. `d` is f32 or f16.
void accumulate_floats(const MatrixProduct& product, Format a, Format b, Format d);

enum class IntegerProduct : std::uint8_t { wrapping, saturating, exclusive_or };

// The elements are already extended to 32 bits.
void accumulate_integers(const MatrixProduct& product, IntegerProduct kind);

}  // namespace stile::numerics
