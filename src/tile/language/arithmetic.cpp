// Operators.
#include "tile/language/rules.hpp"

namespace stile::tile::language {
namespace {

// The operands have one element type. What the card cannot compute in it goes by a wider type.
Tile compute(Opcode code, Tiles operands, Attributes attributes = {}) {
  const Type narrow = operands[0].type();
  const bool divides = code == Opcode::divide || code == Opcode::remainder;
  if (narrow.is_bool() || (narrow.is_real() && narrow.bits() < (divides ? 32 : 16))) {
    for (Tile& operand : operands) operand = cast(operand, narrow.is_bool() ? DType::int32 : DType::float32);
    Tile wide = compute(code, operands, std::move(attributes));
    if (is_comparison(code)) return wide;
    return cast(narrow.is_bool() ? wide & 1 : wide, narrow);
  }
  operands = broadcast(std::move(operands));
  const Type& type = operands[0].type();
  return make(code, operands, is_comparison(code) ? type.with_element(DType::boolean) : type, std::move(attributes));
}

Tile binary(Opcode code, std::string_view name, const Tile& a, const Tile& b, Attributes attributes = {}) {
  const auto [left, right] = promote(name, a, b);
  return compute(code, {left, right}, std::move(attributes));
}

// Triton's literals are not weak here: float16 is compared with 0.1 in float32.
Tile compare(Opcode code, const Tile& a, const Tile& b) {
  if (a.type().is_pointer() && b.type().is_pointer()) {
    return compare(code, cast(a, DType::uint64), cast(b, DType::uint64));
  }
  return binary(code, "a comparison", strong(a), strong(b));
}

Tiles whole_operands(std::string_view name, const Tile& a, const Tile& b, bool division = false) {
  if (!is_whole(a.type()) || !is_whole(b.type())) {
    refuse("{} takes integers, not {} and {}", name, describe(a), describe(b));
  }
  const auto [left, right] = promote(name, a, b, division);
  return {left, right};
}

Tile bitwise(Opcode code, std::string_view name, const Tile& a, const Tile& b) {
  const Tiles operands = broadcast(whole_operands(name, a, b));
  return make(code, operands, operands[0].type());
}

Tile extremum(Opcode code, const Tile& a, const Tile& b, bool propagate_nan) {
  Attributes attributes;
  if (propagate_nan && (a.type().is_real() || b.type().is_real())) attributes.set("propagate_nan", 1);
  return binary(code, name_of(code), widen_bfloat16(strong(a)), widen_bfloat16(strong(b)), attributes);
}

Tile offset_by(const Tile& pointers, const Tile& offsets, bool backward) {
  if (!is_whole(offsets.type())) refuse("{} moves by integers, not by {}", describe(pointers), describe(offsets));
  Tile steps = offsets.type().is_bool() ? cast(offsets, DType::int32) : offsets;
  if (backward) steps = -(is_offset(steps.type()) ? steps : cast(steps, DType::int64));
  const Tiles operands = broadcast({pointers, steps});
  return make(Opcode::pointer_add, operands, operands[0].type());
}

void check_number(std::string_view name, const Tile& x) {
  if (x.type().kind != Type::Kind::number) refuse("{} takes numbers, not {}", name, describe(x));
}

}  // namespace

Tile operator+(const Tile& a, const Tile& b) {
  if (a.type().is_pointer()) return offset_by(a, b, false);
  if (b.type().is_pointer()) return offset_by(b, a, false);
  return binary(Opcode::add, "+", a, b);
}

Tile operator-(const Tile& a, const Tile& b) {
  return a.type().is_pointer() ? offset_by(a, b, true) : binary(Opcode::subtract, "-", a, b);
}

Tile operator*(const Tile& a, const Tile& b) { return binary(Opcode::multiply, "*", a, b); }

Tile operator/(const Tile& a, const Tile& b) {
  const auto [left, right] = promote("/", a, b, true);
  const DType dtype = left.type().is_real() ? left.dtype() : DType::float32;
  return compute(Opcode::divide, {cast(left, dtype), cast(right, dtype)});
}

Tile quotient(const Tile& a, const Tile& b) { return compute(Opcode::divide, whole_operands("//", a, b, true)); }

Tile operator%(const Tile& a, const Tile& b) {
  const auto [left, right] = promote("%", a, b, true);
  return compute(Opcode::remainder, {left, right});
}

Tile divide(const Tile& a, const Tile& b, bool precise) {
  const auto [left, right] = promote("a division", a, b);
  if (!left.type().is_real()) refuse("this division takes reals, not {} and {}", describe(a), describe(b));
  return compute(Opcode::divide, {left, right}, precise ? Attributes{{"precise", 1}} : Attributes{});
}

Tile operator&(const Tile& a, const Tile& b) { return bitwise(Opcode::bit_and, "&", a, b); }
Tile operator|(const Tile& a, const Tile& b) { return bitwise(Opcode::bit_or, "|", a, b); }
Tile operator^(const Tile& a, const Tile& b) { return bitwise(Opcode::bit_xor, "^", a, b); }
Tile operator<<(const Tile& a, const Tile& b) { return compute(Opcode::shift_left, whole_operands("<<", a, b)); }

Tile operator>>(const Tile& a, const Tile& b) {
  const Tiles operands = whole_operands(">>", a, b);
  const Type& type = operands[0].type();
  if (a.is_weak() || !a.type().is_signed() || type.is_signed()) return compute(Opcode::shift_right, operands);
  // A signed value shifts in its sign, even when the count makes the result unsigned.
  const DType twin = integer_of(type.bits(), true);
  return cast(cast(a, twin) >> cast(b, twin), type);
}

Tile operator==(const Tile& a, const Tile& b) { return compare(Opcode::equal, a, b); }
Tile operator!=(const Tile& a, const Tile& b) { return compare(Opcode::not_equal, a, b); }
Tile operator<(const Tile& a, const Tile& b) { return compare(Opcode::less, a, b); }
Tile operator<=(const Tile& a, const Tile& b) { return compare(Opcode::less_equal, a, b); }
Tile operator>(const Tile& a, const Tile& b) { return compare(Opcode::less, b, a); }
Tile operator>=(const Tile& a, const Tile& b) { return compare(Opcode::less_equal, b, a); }

Tile operator-(const Tile& x) {
  check_number("-", x);
  // So that a loop's step stays known.
  if (const auto* whole = std::get_if<std::int64_t>(x.literal()); whole && x.type().is_signed()) {
    return cast(Tile(static_cast<std::int64_t>(0 - static_cast<std::uint64_t>(*whole)), DType::int64), x.dtype());
  }
  return compute(Opcode::negate, {x});
}

Tile operator~(const Tile& x) {
  if (!is_whole(x.type())) refuse("~ takes integers or bool, not {}", describe(x));
  return x ^ cast(-1, x.dtype());
}

Tile operator!(const Tile& x) { return ~cast(x, DType::boolean); }

Tile multiply_high(const Tile& a, const Tile& b) {
  const Tiles operands = whole_operands("mulhi", strong(a), strong(b));
  if (operands[0].type().bits() < 32) refuse("mulhi takes 32 or 64 bits, not {}", describe(operands[0]));
  return compute(Opcode::multiply_high, operands);
}

Tile fma(const Tile& a, const Tile& b, const Tile& c) {
  const DType dtype = promote("fma", promote("fma", a, b).first, c).first.dtype();
  if (!Type{dtype}.is_real()) return a * b + c;
  return compute(Opcode::fma, {cast(a, dtype), cast(b, dtype), cast(c, dtype)});
}

Tile abs(const Tile& x) {
  check_number("abs", x);
  return x.type().is_real() || x.type().is_signed() ? compute(Opcode::absolute, {x}) : strong(x);
}

Tile minimum(const Tile& a, const Tile& b, bool propagate_nan) {
  return extremum(Opcode::minimum, a, b, propagate_nan);
}

Tile maximum(const Tile& a, const Tile& b, bool propagate_nan) {
  return extremum(Opcode::maximum, a, b, propagate_nan);
}

Tile where(const Tile& condition, const Tile& a, const Tile& b) {
  const bool pointers = a.type().is_pointer() && b.type().is_pointer() && a.dtype() == b.dtype();
  const auto [left, right] = pointers ? std::pair(a, b) : promote("where", a, b);
  const Tiles operands = broadcast({cast(condition, DType::boolean), left, right});
  return make(Opcode::select, operands, operands[1].type());
}

}  // namespace stile::tile::language
