// What the files of the language share.
#pragma once

#include "stile/tile/language.hpp"
#include "support/text.hpp"
#include "tile/ir/kinds.hpp"

namespace stile::tile::language {

// Throws CompileError at the line being traced.
template <class... Ts>
[[noreturn]] void refuse(fmt::format_string<Ts...> pattern, Ts&&... values) {
  fail_at(builder().location, text(pattern, std::forward<Ts>(values)...));
}

// For messages.
std::string describe(const Tile& x);
std::string describe(const std::vector<int>& numbers);

Values values_of(const Tiles& tiles);
Tiles tiles_of(const Values& values);
// One op, exactly as given.
Tile make(Opcode code, const Tiles& operands, Type type, Attributes attributes = {});

inline bool holds_fp8(const Type& type) { return type.is_real() && is_fp8(type.element); }
DType integer_of(int bits, bool is_signed);

// Both in the type in which `operation` computes. A division has rules of its own.
std::pair<Tile, Tile> promote(std::string_view operation, const Tile& a, const Tile& b, bool division = false);
// Triton computes several things about bfloat16 in float32.
inline Tile widen_bfloat16(const Tile& x) {
  return x.type().is_real() && x.dtype() == DType::bfloat16 ? cast(x, DType::float32) : x;
}
// And it compares narrow types in 32 bits.
inline Tile for_comparing(const Tile& x) {
  return x.type().bits() < 32 ? cast(x, x.type().is_real() ? DType::float32 : DType::int32) : x;
}

// In [0, rank).
int checked_axis(std::string_view operation, int axis, int rank);
// A tile of `shape` whose elements are their own coordinates on one axis.
Tile coordinates(const Shape& shape, int axis);
// `count` elements along an axis, from `start`. Those past either end repeat the nearest.
Tile take(const Tile& x, int axis, int start, int count);
// Tile i has element i of every `count` neighbours on the last axis, whose extent that power of two divides.
Tiles deal(const Tile& x, int count);
// Undoes it, for each `count` of the hands.
Tiles collect(const Tiles& hands, int count);

}  // namespace stile::tile::language
