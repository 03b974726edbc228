#include "sim/exec/arithmetic.hpp"

namespace stile::sim {

Floats Floats::of(Type type) {
  switch (type) {
    case Type::e4m3: return {numerics::e4m3};
    case Type::e4m3x2: return {numerics::e4m3, 2};
    case Type::e5m2: return {numerics::e5m2};
    case Type::e5m2x2: return {numerics::e5m2, 2};
    case Type::f16: return {numerics::f16};
    case Type::f16x2: return {numerics::f16, 2};
    case Type::bf16: return {numerics::bf16};
    case Type::bf16x2: return {numerics::bf16, 2};
    case Type::tf32: return {numerics::tf32};
    case Type::f64: return {numerics::f64};
    default: return {numerics::f32};
  }
}

Operands take_operands(Decoder& d, Type type, int sources) {
  Operands operands;
  operands.out = d.destination(type);
  operands.a = d.source(type);
  if (sources > 1) operands.b = d.source(type);
  if (sources > 2) operands.c = d.source(type);
  return operands;
}

std::optional<Rounding> take_rounding(Decoder& d) {
  const auto index = d.optional_choice({"rn", "rz", "rm", "rp"});
  return index ? std::optional(static_cast<Rounding>(*index)) : std::nullopt;
}

bool take_ftz(Decoder& d, Type type) {
  return (type == Type::f32 || type == Type::f16 || type == Type::f16x2) && d.flag("ftz");
}

Relation take_relation(Decoder& d, Type type) {
  // In each list, a relation's position has a bit for less, equal and greater.
  const auto relation = [](unsigned position, bool unordered) {
    return Relation{(position & 1) != 0, (position & 2) != 0, (position & 4) != 0, unordered};
  };
  if (ptx::is_float(type)) {
    if (const auto position = d.optional_choice({"nan", "ltu", "equ", "leu", "gtu", "neu", "geu"}))
      return relation(*position, true);
    if (d.flag("num")) return relation(7, false);
  } else if (!ptx::is_signed(type)) {
    if (const auto position = d.optional_choice({"lo", "eq", "ls", "hi", "ne", "hs"}))
      return relation(*position + 1, false);
  }
  return relation(d.choice({"lt", "eq", "le", "gt", "ne", "ge"}) + 1, false);
}

void emit_elementwise(Decoder& d, FloatOperation operation, Type type, Mode mode, const Operands& operands) {
  d.emit([=, floats = Floats::of(type)](Warp& warp) {
    for (const unsigned lane : LanesOf{warp.active}) {
      const auto a = warp.read<Bits>(operands.a, lane), b = warp.read<Bits>(operands.b, lane);
      const auto c = warp.read<Bits>(operands.c, lane);
      warp.write(operands.out, lane, floats.pack([&](int i) {
        return operation(floats.format, floats.element(a, i), floats.element(b, i), floats.element(c, i), mode);
      }));
    }
  });
}

}  // namespace stile::sim
