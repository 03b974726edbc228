// Arithmetic on two 16-bit floats in one register.
#pragma once

#include "stile/device/ptx/text.hpp"

namespace stile::ptx {

template <class Scalar>
STILE_DEVICE u32 multiply_pairs(u32 x, u32 y) {
  asm("mul.rn.%2x2 %0, %0, %1;" : "+r"(x) : "r"(y), "C"(Spelt<Text{operand_type<Scalar>()}>::chars));
  return x;
}

}  // namespace stile::ptx
