#include "tile/passes/constants.hpp"

#include <algorithm>

#include "tile/ir/kinds.hpp"
#include "tile/ir/real_bits.hpp"
#include "tile/passes/passes.hpp"

namespace stile::tile {
namespace {

template <class Integer>
std::optional<Integer> fold_integers(Opcode code, Integer a, Integer b, int bits) {
  const auto x = static_cast<std::uint64_t>(a), y = static_cast<std::uint64_t>(b);
  const bool divides = b != 0 && b != static_cast<Integer>(-1), shifts = y < static_cast<std::uint64_t>(bits);
  switch (code) {
    case Opcode::add: return x + y;
    case Opcode::subtract: return x - y;
    case Opcode::multiply: return x * y;
    case Opcode::divide: return divides ? std::optional(a / b) : std::nullopt;
    case Opcode::remainder: return divides ? std::optional(a % b) : std::nullopt;
    case Opcode::minimum: return std::min(a, b);
    case Opcode::maximum: return std::max(a, b);
    case Opcode::bit_and: return a & b;
    case Opcode::bit_or: return a | b;
    case Opcode::bit_xor: return a ^ b;
    case Opcode::shift_left: return shifts ? std::optional<Integer>(x << y) : std::nullopt;
    case Opcode::shift_right: return shifts ? std::optional<Integer>(a >> y) : std::nullopt;
    case Opcode::negate: return -x;
    case Opcode::equal: return a == b;
    case Opcode::not_equal: return a != b;
    case Opcode::less: return a < b;
    case Opcode::less_equal: return a <= b;
    case Opcode::convert:
    case Opcode::bitcast: return a;
    default: return std::nullopt;
  }
}

}  // namespace

std::int64_t constant_bits(const Op& constant) {
  const Type& type = constant.result()->type;
  if (type.is_real()) return real_bits(constant.attributes.real("value"), type.element);
  return wrapped(constant.attributes.integer("value"), type);
}

std::optional<std::int64_t> integer_constant(const Value* value) {
  const Op* op = defined_by(value, Opcode::constant);
  if (!op || !is_whole(value->type)) return std::nullopt;
  return constant_bits(*op);
}

std::optional<double> real_constant(const Value* value) {
  const Op* op = defined_by(value, Opcode::constant);
  if (!op || !value->type.is_real()) return std::nullopt;
  return numerics::decode(format_of(value->type.element), constant_bits(*op));
}

std::optional<Attribute> fold(const Op& op) {
  if (op.operands.empty() || op.operands.size() > 2) return std::nullopt;
  const Type &from = op.operands[0]->type, &to = op.result()->type;
  const auto a = integer_constant(op.operands.front()), b = integer_constant(op.operands.back());
  if (to.is_real()) {
    const bool converts = op.code == Opcode::convert && !op.attributes.flag("toward_zero");
    const auto real = real_constant(op.operands[0]);
    if (real && (converts || op.code == Opcode::negate)) return converts ? *real : -*real;
    if (a && converts && *a > -(1 << 24) && *a < 1 << 24 && (*a >= 0 || from.is_signed())) {
      return static_cast<double>(*a);
    }
    return std::nullopt;
  }
  if (!a || !b || to.is_pointer()) return std::nullopt;
  const int bits = 8 * size_of(from.element);
  if (from.is_signed()) {
    if (const auto result = fold_integers(op.code, *a, *b, bits)) return wrapped(*result, to);
  } else if (const auto result = fold_integers<std::uint64_t>(op.code, *a, *b, bits)) {
    return wrapped(*result, to);
  }
  return std::nullopt;
}

}  // namespace stile::tile
