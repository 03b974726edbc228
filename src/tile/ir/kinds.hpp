// Kinds of ops and of element types.
#pragma once

#include "stile/tile/ir.hpp"

namespace stile::tile {

inline bool is_comparison(Opcode code) { return code >= Opcode::equal && code <= Opcode::less_equal; }
// It is an op of the explicit level, or is lowered to them.
inline bool is_tensor_op(Opcode code) { return code == Opcode::dot || code > Opcode::pin; }

inline bool is_float8(DType dtype) { return dtype == DType::float8_e4m3fn || dtype == DType::float8_e5m2; }
inline bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }

}  // namespace stile::tile
