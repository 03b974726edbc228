// Arithmetic on the elements that one thread holds.
#pragma once

#include "tile/emit/ptx.hpp"

namespace stile::tile {

// As "f32", "s64", "bf16". Integers of 8 bits are worked on as 32.
std::string_view ptx_type(DType dtype);

// An 8-bit integer with all 32 bits of its register right. Other types pass through.
Operand extended(Ptx& ptx, Operand element, DType dtype);

// Between any two number types. Neighbours are converted in pairs where the card can.
Operands convert(Ptx& ptx, int compute_capability, const Operands& elements, DType from, DType to,
                 bool toward_zero = false);

}  // namespace stile::tile
