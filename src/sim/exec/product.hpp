// The products that mma, wmma and wgmma have in common.
#pragma once

#include <cstdint>
#include <optional>
#include "sim/exec/fragment.hpp"
#include "sim/numerics/tensor_core.hpp"

namespace stile::sim {

// Where the stored half of a sparse A lies in the whole: the metadata operand and its selector.
struct Sparsity {
  Register metadata;
  int selector = 0;

  static Sparsity take(Decoder& d, const Fragment& a);
  // Fills MatrixProduct::b_rows for the 16 rows of `a`.
  void read(const Warp& warp, const Fragment& a, std::uint8_t* b_rows) const;
};

// The types and modifiers of a matrix product.
struct Multiplier {
  Element a, b, d;
  numerics::IntegerProduct integer_product = numerics::IntegerProduct::wrapping;

  // Takes .satfinite, .and.popc or .xor.popc, and refuses types that no tensor core combines.
  static Multiplier take(Decoder& decoder, Element a, Element b, Element d);
  // One pass through the tensor core, for any type but f64.
  void accumulate(Warp& warp, const numerics::MatrixProduct& product) const;
};

// d = a * b + c, for mma and wmma.mma.
struct WarpProduct {
  Shape shape;
  Multiplier multiplier;
  Fragment d, a, b, c;
  Rounding rounding = Rounding::nearest_even;  // for f64
  std::optional<Sparsity> sparsity = {};
  bool halves_k = false;  // each half of K takes its own pass through the tensor core

  // Takes the registers of d, a, b and c, and the rounding of f64.
  void take_operands(Decoder& decoder);
  void operator()(Warp& warp) const;
};

}  // namespace stile::sim
