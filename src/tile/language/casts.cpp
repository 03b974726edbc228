// Conversions, and the type in which two operands meet.
#include "tile/language/rules.hpp"

namespace stile::tile::language {
namespace {

// A literal in another type, where the host can tell what the card would give. A weak real is rounded only once.
MaybeTile folded(const Tile& x, const Type& to) {
  if (const auto* whole = std::get_if<std::int64_t>(x.literal())) {
    if (!to.is_real()) return Tile(wrapped(*whole, to), to.element);
    const bool huge = x.dtype() == DType::uint64 && *whole < 0;
    return Tile(huge ? static_cast<double>(static_cast<std::uint64_t>(*whole)) : static_cast<double>(*whole),
                to.element);
  }
  const auto* real = std::get_if<double>(x.literal());
  if (!real) return {};
  if (!to.is_real()) return *real == 0 ? MaybeTile(Tile(std::int64_t{0}, to.element)) : std::nullopt;
  if (x.is_weak() || x.dtype() == DType::float64) return Tile(*real, to.element);
  if (x.dtype() == DType::float32) return Tile(static_cast<double>(static_cast<float>(*real)), to.element);
  return {};
}

// A weak operand yields to one of at least its own category.
int category(const Type& type) { return type.is_bool() ? 0 : type.is_integer() ? 1 : 2; }

DType common_integer(const Type& a, const Type& b) {
  if (a.bits() != b.bits()) return a.bits() > b.bits() ? a.element : b.element;
  return a.is_signed() ? b.element : a.element;
}

DType common_type(std::string_view operation, const Tile& a, const Tile& b, bool division) {
  const Type &left = a.type(), &right = b.type();
  if (a.is_weak() != b.is_weak()) {
    const Type &weak = a.is_weak() ? left : right, &firm = a.is_weak() ? right : left;
    if (category(weak) <= category(firm)) return firm.element;
  }
  for (const DType wide : {DType::float64, DType::float32, DType::float16}) {
    if (left.element == wide || right.element == wide) return wide;
  }
  if (left.element == right.element) return left.element;
  if (left.element == DType::bfloat16 || right.element == DType::bfloat16) return DType::float32;
  if (left.is_real() && right.is_real()) return DType::float16;
  if (left.is_real() || right.is_real()) {
    refuse("{} cannot mix {} with {}; cast one of them", operation, describe(a), describe(b));
  }
  if (division && left.is_signed() != right.is_signed()) {
    refuse("{} cannot mix {} with {}, as only one is signed; cast one of them", operation, describe(a), describe(b));
  }
  return common_integer(left, right);
}

void check_fits(std::string_view operation, const Tile& x, const Type& type) {
  if (!x.is_weak() || !type.is_integer() || x.dtype() == type.element) return;
  const std::int64_t number = std::get<std::int64_t>(*x.literal());
  if (x.dtype() == DType::uint64) {
    refuse("{}: {} does not fit in {}", operation, static_cast<std::uint64_t>(number), to_string(type));
  }
  if (wrapped(number, type) != number || (number < 0 && !type.is_signed())) {
    refuse("{}: {} does not fit in {}; cast the other operand to a type that holds it", operation, number,
           to_string(type));
  }
}

void check_plain(std::string_view operation, const Tile& x) {
  if (x.type().kind != Type::Kind::number && !x.type().is_pointer()) {
    refuse("{} cannot take {}", operation, describe(x));
  }
}

}  // namespace

DType integer_of(int bits, bool is_signed) {
  using enum DType;
  switch (bits) {
    case 1: return boolean;
    case 8: return is_signed ? int8 : uint8;
    case 16: return is_signed ? int16 : uint16;
    case 32: return is_signed ? int32 : uint32;
    default: return is_signed ? int64 : uint64;
  }
}

Tile strong(const Tile& x) { return x.is_weak() ? Tile(*x.literal(), x.dtype()) : x; }

Tile cast(const Tile& x, const Type& to, bool toward_zero) {
  check_plain("a cast", x);
  const Type &from = x.type(), result = to.with_shape(x.shape());
  if (from == result) return strong(x);
  if (toward_zero) {
    if (!from.is_real() || !to.is_real() || to.bits() >= from.bits()) {
      refuse("a rounding mode is for casts to a narrower real type, not from {} to {}", describe(x), to_string(result));
    }
    return make(Opcode::convert, {x}, result, {{"toward_zero", 1}});
  }
  if (from.is_pointer() || to.is_pointer()) {
    if (from.is_real() || to.is_real()) refuse("{} cannot be cast to {}", describe(x), to_string(result));
    if (!to.is_pointer() && to.bits() < 64) return cast(cast(x, DType::int64), to);
    return make(Opcode::bitcast, {from.bits() < 64 ? cast(x, DType::uint64) : x}, result);
  }
  if (const MaybeTile known = folded(x, to)) return *known;
  // float8 converts only to and from wider reals.
  if ((holds_fp8(from) && (!to.is_real() || holds_fp8(to))) || (holds_fp8(to) && !from.is_real())) {
    return cast(cast(x, DType::float32), to);
  }
  return make(Opcode::convert, {x}, result);
}

Tile bitcast(const Tile& x, const Type& to) {
  check_plain("a bitcast", x);
  const Type result = to.with_shape(x.shape());
  if (x.type() == result || x.type().is_pointer() || to.is_pointer()) return cast(x, to);
  if (x.type().bits() != to.bits()) {
    refuse("a bitcast keeps the size, but {} has {} bits and {} has {}", describe(x), x.type().bits(),
           to_string(result), to.bits());
  }
  return x.type().is_integer() && to.is_integer() ? cast(x, to) : make(Opcode::bitcast, {x}, result);
}

std::pair<Tile, Tile> promote(std::string_view operation, const Tile& a, const Tile& b, bool division) {
  if (a.type().kind != Type::Kind::number || b.type().kind != Type::Kind::number) {
    refuse("{} takes numbers, not {} and {}", operation, describe(a), describe(b));
  }
  Type type{common_type(operation, a, b, division)};
  // A quotient of 16-bit reals stays in the float32 in which the card computes it.
  if (division && type.is_real() && type.bits() == 16 && !(holds_fp8(a.type()) && holds_fp8(b.type())))
    type.element = DType::float32;
  check_fits(operation, a, type);
  check_fits(operation, b, type);
  return {cast(a, type), cast(b, type)};
}

}  // namespace stile::tile::language
