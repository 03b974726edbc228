// Arithmetic, comparisons and selection.
#include <algorithm>
#include <array>
#include <map>
#include <numbers>

#include "support/text.hpp"
#include "tile/emit/numbers.hpp"
#include "tile/emit/ops.hpp"
#include "tile/ir/kinds.hpp"
#include "tile/passes/constants.hpp"

namespace stile::tile {
namespace {

std::string relation(Opcode code, DType dtype) {
  using enum Opcode;
  const std::string_view unequal = Type{dtype}.is_real() ? "neu" : "ne";
  return text("{}.{}",
              code == equal       ? "eq"
              : code == not_equal ? unequal
              : code == less      ? "lt"
                                  : "le",
              ptx_type(dtype));
}

// Calls `function` with the first element of each operand, then with the second, and so on.
template <class Function>
Operands each(const Tiles& operands, const Function& function) {
  Operands results, inputs(operands.size());
  for (std::size_t i = 0; i < operands[0].size(); ++i) {
    for (std::size_t k = 0; k < operands.size(); ++k) inputs[k] = operands[k][i];
    results.push_back(function(inputs));
  }
  return results;
}

Operand on_integers(Ptx& ptx, Opcode code, DType dtype, Operand a, Operand b) {
  using enum Opcode;
  const auto exact = [&](Operand x) { return extended(ptx, x, dtype); };
  const auto typed = [&](std::string_view name, const Operands& inputs) {
    return ptx.compute(a.width, text("{}.{}", name, ptx_type(dtype)), inputs);
  };
  const auto distance = [&] { return ptx.resize(exact(b), Width::b32, false); };
  switch (code) {
    case add: return ptx.add(a, b);
    case subtract: return ptx.subtract(a, b);
    case multiply: return ptx.multiply(a, b);
    case negate: return ptx.subtract(immediate(0, a.width), a);
    case bit_and: return ptx.bit_and(a, b);
    case bit_or: return ptx.bit_or(a, b);
    case bit_xor: return ptx.bit_xor(a, b);
    case multiply_high:
      return size_of(dtype) > 1 ? typed("mul.hi", {a, b}) : ptx.divide(ptx.multiply(exact(a), exact(b)), 256);
    case divide:
    case remainder: {
      if (!b.is_constant() || exact(b).offset < 2) return typed(code == divide ? "div" : "rem", {exact(a), exact(b)});
      const Operand quotient = ptx.quotient(exact(a), exact(b).offset, Type{dtype}.is_signed());
      return code == divide ? quotient : ptx.subtract(a, ptx.multiply(quotient, exact(b)));
    }
    case minimum: return typed("min", {exact(a), exact(b)});
    case maximum: return typed("max", {exact(a), exact(b)});
    case absolute: return Type{dtype}.is_signed() ? typed("abs", {exact(a)}) : a;
    case shift_left: return ptx.compute(a.width, text("shl.b{}", bits_of(a.width)), {a, distance()});
    case shift_right: return typed("shr", {exact(a), distance()});
    default: return ptx.compare(relation(code, dtype), exact(a), exact(b));
  }
}

Operand advance(Ptx& ptx, Operand pointer, Operand offset, DType offset_type, int bytes) {
  if (offset_type == DType::int32 && !offset.is_constant()) {
    // No offset that is used comes this near to wrapping, or Specialization::wide would have made it 64 bits.
    const std::int64_t constant = std::abs(offset.offset) < 1 << 24 ? offset.offset : 0;
    const Operands inputs{ptx.add(offset, -constant), immediate(bytes), ptx.add(pointer, -pointer.offset)};
    return ptx.add(ptx.add(ptx.compute(Width::b64, "mad.wide.s32", inputs), pointer.offset), constant * bytes);
  }
  const Operand wide = ptx.resize(extended(ptx, offset, offset_type), Width::b64, Type{offset_type}.is_signed());
  return ptx.add(pointer, ptx.multiply(wide, bytes));
}

// Each step is exact and shortens the quotient by 52 bits. One past 2^1000 is first taken in units 2^500 times as
// large.
Operand real_remainder(Ptx& ptx, Operand a, Operand b) {
  const auto apply = [&](std::string_view opcode, const Operands& inputs) {
    return ptx.compute(Width::b64, text("{}.f64", opcode), inputs);
  };
  const Operand size = apply("abs", {a}), divisor = apply("abs", {b});
  constexpr std::string_view steps =
      "{ .reg .f64 q, unit; .reg .pred more; mov.b64 $0, $1; shorten: mov.b64 unit, $2; "
      "widen: abs.f64 q, $0; mul.rn.f64 q, q, 0d0170000000000000; setp.gt.f64 more, q, unit; "
      "setp.gt.and.f64 more, unit, 0d0000000000000000, more; @more mul.rn.f64 unit, unit, 0d5F30000000000000; "
      "@more bra widen; div.rn.f64 q, $0, unit; cvt.rzi.f64.f64 q, q; neg.f64 q, q; fma.rn.f64 $0, q, unit, $0; "
      "abs.f64 q, $0; setp.ge.f64 more, q, $2; @more bra shorten; }";
  Operand rest = ptx.compute(std::array{Width::b64}, steps, {size, divisor}).front();
  rest = ptx.select(ptx.compare("lt.f64", rest, immediate(0, Width::b64)), apply("add.rn", {rest, divisor}), rest);
  return apply("copysign", {a, ptx.select(ptx.compare("lt.f64", size, divisor), size, rest)});
}

Operand math_function(Ptx& ptx, const Op& op, DType dtype, Operand x) {
  // For float32 and float64.
  static const std::map<std::string_view, std::array<std::string_view, 2>> instructions{
      {"exp", {"ex2.approx.f32", ""}},
      {"exp2", {"ex2.approx.ftz.f32", ""}},
      {"sqrt", {"sqrt.approx.f32", "sqrt.rn.f64"}},
      {"sqrt_rn", {"sqrt.rn.f32", "sqrt.rn.f64"}},
      {"rsqrt", {"rsqrt.approx.f32", "rsqrt.approx.f64"}},
      {"fast_rcp", {"rcp.approx.ftz.f32", ""}},
      {"fast_log2", {"lg2.approx.f32", ""}},
      {"fast_sin", {"sin.approx.f32", ""}},
      {"fast_cos", {"cos.approx.f32", ""}},
      {"fast_tanh", {"tanh.approx.f32", ""}},
      {"floor", {"cvt.rmi.f32.f32", "cvt.rmi.f64.f64"}},
      {"ceil", {"cvt.rpi.f32.f32", "cvt.rpi.f64.f64"}},
      {"trunc", {"cvt.rzi.f32.f32", "cvt.rzi.f64.f64"}},
      {"rint", {"cvt.rni.f32.f32", "cvt.rni.f64.f64"}}};
  const std::string& name = op.attributes.text("function");
  const auto found = instructions.find(name);
  const std::string_view opcode = found == instructions.end() ? "" : found->second[dtype == DType::float64 ? 1 : 0];
  if (opcode.empty()) fail_at(op.location, text("no instruction computes {} of {}", name, stile::name_of(dtype)));
  if (name == "exp") x = ptx.compute(Width::b32, "mul.rn.f32", {x, real_immediate(std::numbers::log2e)});
  return ptx.compute(x.width, opcode, {x});
}

// With no type.
std::string_view real_opcode(const Op& op, DType dtype) {
  using enum Opcode;
  const bool propagates = op.attributes.flag("propagate_nan") && dtype != DType::float64;
  switch (op.code) {
    case add: return "add.rn";
    case subtract: return "sub.rn";
    case multiply: return "mul.rn";
    case fma: return "fma.rn";
    case negate: return "neg";
    case absolute: return "abs";
    case minimum: return propagates ? "min.NaN" : "min";
    case maximum: return propagates ? "max.NaN" : "max";
    default: return dtype == DType::float32 && !op.attributes.flag("precise") ? "div.full" : "div.rn";
  }
}

// Two at a time.
Operands on_halves(Emitter& emitter, const Op& op, DType dtype, Tiles operands) {
  using enum Opcode;
  Ptx& ptx = emitter.ptx;
  const std::size_t count = operands[0].size();
  std::string_view opcode = real_opcode(op, dtype);
  if (dtype == DType::bfloat16 && emitter.compute_capability() < 90 && op.code <= multiply) {
    const auto constant = [&](double value) { return Operands(count, real_immediate(value, dtype)); };
    operands = op.code == multiply ? Tiles{operands[0], operands[1], constant(-0.0)}
                                   : Tiles{operands[1], constant(op.code == add ? 1 : -1), operands[0]};
    opcode = "fma.rn";
  }
  const std::string typed = text("{}.{}{}", opcode, ptx_type(dtype), count > 1 ? "x2" : "");
  if (count == 1) return each(operands, [&](const Operands& x) { return ptx.compute(Width::b16, typed, x); });
  for (Operands& operand : operands) operand = ptx.pack(operand, 2);
  Operands results =
      ptx.unpack(each(operands, [&](const Operands& x) { return ptx.compute(Width::b32, typed, x); }), 2);
  results.resize(count);
  return results;
}

Operands on_reals(Emitter& emitter, const Op& op, DType dtype, Tiles operands) {
  using enum Opcode;
  Ptx& ptx = emitter.ptx;
  const bool is_native = size_of(dtype) >= 4 || (size_of(dtype) == 2 && op.code != divide && !is_comparison(op.code));
  if (const DType wider = op.code == remainder ? DType::float64 : is_native ? dtype : DType::float32; wider != dtype) {
    const int capability = emitter.compute_capability();
    for (Operands& operand : operands) operand = tile::convert(ptx, capability, operand, dtype, wider);
    const Operands results = on_reals(emitter, op, wider, operands);
    return is_comparison(op.code) ? results : tile::convert(ptx, capability, results, wider, dtype);
  }
  if (size_of(dtype) == 2) return on_halves(emitter, op, dtype, operands);
  const std::string opcode = text("{}.{}", real_opcode(op, dtype), ptx_type(dtype));
  const bool looks_for_nan = dtype == DType::float64 && op.attributes.flag("propagate_nan");
  return each(operands, [&](const Operands& x) {
    if (is_comparison(op.code)) return ptx.compare(relation(op.code, dtype), x[0], x[1]);
    if (op.code == remainder) return real_remainder(ptx, x[0], x[1]);
    if (op.code == math) return math_function(ptx, op, dtype, x[0]);
    const Operand result = ptx.compute(x[0].width, opcode, x);
    if (!looks_for_nan) return result;
    return ptx.select(ptx.compare("nan.f64", x[0], x[1]), immediate(INT64_MAX, Width::b64), result);
  });
}

// Narrow elements that share a condition are selected a word at a time.
Operands choose(Ptx& ptx, const Type& type, const Tiles& operands) {
  const Operands& conditions = operands[0];
  const int bytes = type.element_bytes();
  const std::size_t group = bytes < 4 && !type.is_bool() ? 4 / bytes : 1;
  bool shares = group > 1 && conditions.size() % group == 0;
  for (std::size_t i = 0; shares && i < conditions.size(); ++i) shares = conditions[i] == conditions[i - i % group];
  if (!shares) return each(operands, [&](const Operands& x) { return ptx.select(x[0], x[1], x[2]); });
  Operands words = ptx.pack(operands[1], bytes);
  const Operands others = ptx.pack(operands[2], bytes);
  for (std::size_t i = 0; i < words.size(); ++i) words[i] = ptx.select(conditions[i * group], words[i], others[i]);
  return ptx.unpack(words, bytes);
}

}  // namespace

Tiles apply_elementwise(Emitter& emitter, const Op& op, const Tiles& operands, int count) {
  using enum Opcode;
  Ptx& ptx = emitter.ptx;
  const Type& type = op.result()->type;
  switch (op.code) {
    case constant: return {Operands(count, immediate(constant_bits(op), width_of(type)))};
    case program_id:
    case program_count: {
      const char axis = static_cast<char>('x' + op.attributes.integer("axis"));
      return {Operands(count, ptx.special(text("%{}ctaid.{}", op.code == program_count ? "n" : "", axis)))};
    }
    case assembly: return apply_assembly(emitter, op, operands, count);
    case hint:
    case bitcast: return operands;
    case select: return {choose(ptx, type, operands)};
    case Opcode::convert:
      return {tile::convert(ptx, emitter.compute_capability(), operands[0], op.operands[0]->type.element, type.element,
                            op.attributes.flag("toward_zero"))};
    case pointer_add:
      return {each(operands, [&](const Operands& x) {
        return advance(ptx, x[0], x[1], op.operands[1]->type.element, size_of(type.element));
      })};
    default: break;
  }
  if (effect_of(op.code) != Effect::elementwise) fail_at(op.location, text("{} cannot be used here", name_of(op.code)));
  const Type& from = op.operands[0]->type;
  if (from.is_real()) return {on_reals(emitter, op, from.element, operands)};
  DType dtype = from.is_pointer() ? DType::uint64 : from.element;
  Tiles inputs = operands;
  if (from.is_bool() && is_comparison(op.code)) {
    for (Operands& input : inputs) input = to_stored(ptx, input, from);
    dtype = DType::uint32;
  }
  return {each(inputs, [&](const Operands& x) {
    if (op.code == fma) return ptx.add(ptx.multiply(x[0], x[1]), x[2]);
    return on_integers(ptx, op.code, dtype, x.front(), x.back());
  })};
}

}  // namespace stile::tile
