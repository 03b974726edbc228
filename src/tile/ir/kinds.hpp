// Kinds of ops and of element types.
#pragma once

#include "stile/tile/ir.hpp"
#include "support/dtype_kinds.hpp"

namespace stile::tile {

inline bool is_comparison(Opcode code) { return code >= Opcode::equal && code <= Opcode::less_equal; }
// It is an op of the explicit level, or is lowered to them.
inline bool is_tensor_op(Opcode code) { return code == Opcode::dot || code > Opcode::pin; }

inline bool is_whole(const Type& type) { return type.is_integer() || type.is_bool(); }
// The integers of which addresses are made, and which are trusted not to overflow.
inline bool is_offset(const Type& type) { return type.is_signed() && type.bits() >= 32; }

// The low bits of a number, extended as a value of an integer type or a pointer is. For bool, whether it is not 0.
inline std::int64_t wrapped(std::uint64_t number, const Type& type) {
  if (type.is_bool()) return number != 0 ? 1 : 0;
  const int spare = 64 - type.bits();
  return type.is_signed() ? static_cast<std::int64_t>(number << spare) >> spare
                          : static_cast<std::int64_t>(number << spare >> spare);
}
// The limits of an integer type, as `wrapped` gives them.
inline std::int64_t least_of(const Type& type) { return type.is_signed() ? -1ULL << (type.bits() - 1) : 0; }
inline std::int64_t greatest_of(const Type& type) { return wrapped(~least_of(type), type); }

}  // namespace stile::tile
