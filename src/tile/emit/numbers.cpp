// Conversions between number types.
#include "tile/emit/numbers.hpp"

#include <array>
#include <cmath>

#include "support/text.hpp"
#include "tile/ir/kinds.hpp"
#include "tile/ir/real_bits.hpp"

namespace stile::tile {
namespace {

struct Converter {
  Ptx& ptx;
  bool has_float8;
  std::string_view rounding;

  Operand word(std::string_view opcode, const Operands& inputs) const {
    return ptx.compute(Width::b32, opcode, inputs);
  }

  template <class Function>
  static Operands each(Operands elements, const Function& function) {
    for (Operand& element : elements) element = function(element);
    return elements;
  }

  Operands plain(const Operands& elements, std::string_view modifier, DType from, DType to) const {
    const std::string opcode = text("cvt{}.{}.{}", modifier, ptx_type(to), ptx_type(from));
    return each(elements, [&](Operand x) { return ptx.compute(width_of(to), opcode, {extended(ptx, x, from)}); });
  }

  // For a card with no instruction, and for rounding toward zero. It saturates, as the instruction does.
  Operand encode_float8(Operand x, DType to) const {
    const numerics::Format format = format_of(to);
    const int dropped = 23 - format.fraction_bits;
    const Operand largest = real_immediate(numerics::decode(format, format.max_finite()));
    const Operand size = word("min.f32", {word("abs.f32", {x}), largest});
    Operand normal = ptx.add(size, -(std::int64_t{127 - format.bias()} << 23));
    if (rounding == ".rn") {
      normal = ptx.add(ptx.add(normal, ptx.remainder(ptx.divide(size, 1 << dropped), 2)), (1 << (dropped - 1)) - 1);
    }
    // Adding this leaves a subnormal's bits at the bottom.
    const Operand shifter = real_immediate(std::ldexp(1.0, format.min_exponent() + dropped));
    Operand bits = ptx.select(ptx.compare("lt.f32", size, real_immediate(std::ldexp(1.0, format.min_exponent()))),
                              word(text("add{}.f32", rounding), {size, shifter}), ptx.divide(normal, 1 << dropped));
    bits = ptx.bit_or(bits, ptx.bit_and(ptx.divide(x, 1 << 24), immediate(0x80)));
    return ptx.select(ptx.compare("nan.f32", x, x), immediate(0x7f), bits);
  }

  Operands narrow_to_float8(Operands elements, DType to) const {
    if (!has_float8 || rounding != ".rn") return each(elements, [&](Operand x) { return encode_float8(x, to); });
    elements.resize((elements.size() + 1) / 2 * 2, immediate(0));
    const std::string opcode = text("cvt.rn.satfinite.{}x2.f32", ptx_type(to));
    Operands pairs;
    for (std::size_t i = 0; i < elements.size(); i += 2) {
      pairs.push_back(ptx.compute(Width::b16, opcode, {elements[i + 1], elements[i]}));
    }
    return ptx.unpack(ptx.pack(pairs, 2), 1);
  }

  Operands float8_to_float16(const Operands& elements, DType from) const {
    Operands pairs;
    for (const Operand four : ptx.pack(elements, 1)) {
      for (int half = 0; half < 2; ++half) {
        if (has_float8 && from == DType::float8_e4m3fn) {
          pairs.push_back(word("cvt.rn.f16x2.e4m3x2", {ptx.unpack({&four, 1}, 2)[half]}));
          continue;
        }
        // Each byte as the top of a float16, which is all that e5m2 needs.
        const Operand tops = word("prmt.b32", {four, immediate(0), immediate(half == 0 ? 0x1404 : 0x3424)});
        if (from == DType::float8_e5m2) {
          pairs.push_back(tops);
          continue;
        }
        const Operand size = ptx.divide(ptx.bit_and(tops, immediate(0x7f007f00)), 2);
        // Only the magnitude of NaN carries into the top bit of the exponent.
        const Operand nan = ptx.bit_and(ptx.add(size, 0x00800080), immediate(0x40004000));
        const Operand bits = ptx.bit_or(ptx.bit_or(size, nan), ptx.bit_and(tops, immediate(0x80008000)));
        pairs.push_back(word("mul.rn.f16x2", {bits, immediate(0x5c005c00)}));  // by 256, for the bias
      }
    }
    return ptx.unpack(pairs, 2);
  }

  Operands narrow_to_half(const Operands& elements, DType to) const {
    if (elements.size() % 2 != 0) return plain(elements, rounding, DType::float32, to);
    const std::string opcode = text("cvt{}.{}x2.f32", rounding, ptx_type(to));
    Operands pairs;
    for (std::size_t i = 0; i < elements.size(); i += 2) pairs.push_back(word(opcode, {elements[i + 1], elements[i]}));
    return ptx.unpack(pairs, 2);
  }

  Operand widen_bfloat16(Operand x) const {
    const auto [source, place] = ptx.source_of(x);
    if (place == 1) return ptx.bit_and(source, immediate(0xffff0000));
    return word("shl.b32", {place == 0 ? source : ptx.resize(x, Width::b32, false), immediate(16)});
  }

  Operands between_reals(const Operands& elements, DType from, DType to) const {
    if (is_fp8(from)) return run(float8_to_float16(elements, from), DType::float16, to);
    if (from == DType::float32 && is_fp8(to)) return narrow_to_float8(elements, to);
    if (from == DType::float32 && is_half(to)) return narrow_to_half(elements, to);
    if (from == DType::bfloat16 && to == DType::float32)
      return each(elements, [&](Operand x) { return widen_bfloat16(x); });
    if (from == DType::bfloat16 || to == DType::bfloat16 || is_fp8(to))
      return through(DType::float32, elements, from, to);
    return plain(elements, size_of(to) < size_of(from) ? rounding : "", from, to);
  }

  Operands through(DType middle, const Operands& elements, DType from, DType to) const {
    return run(run(elements, from, middle), middle, to);
  }

  // There may be more results than elements.
  Operands run(const Operands& elements, DType from, DType to) const {
    const Type source{from}, target{to};
    const Width width = width_of(to);
    if (from == to) return elements;
    if (source.is_bool()) {
      const Operand one = target.is_real() ? real_immediate(1, to) : immediate(1, width);
      return each(elements, [&](Operand x) { return ptx.select(x, one, immediate(0, width)); });
    }
    if (source.is_real() && target.is_real()) return between_reals(elements, from, to);
    if ((source.is_real() && size_of(from) < 4) || to == DType::bfloat16 || is_fp8(to)) {
      return through(DType::float32, elements, from, to);
    }
    if (target.is_bool()) {
      const std::string how = text("{}.{}", source.is_real() ? "neu" : "ne", ptx_type(from));
      return each(elements, [&](Operand x) { return ptx.compare(how, extended(ptx, x, from), immediate(0, x.width)); });
    }
    // Only 32-bit integers become reals at full speed, and only float32. One that float32 rounds is beyond float16.
    if (to == DType::float16 && size_of(from) <= 4) return through(DType::float32, elements, from, to);
    if (to == DType::float32 && size_of(from) == 2) return through(DType::int32, elements, from, to);
    if (target.is_real()) return plain(elements, rounding, from, to);
    if (source.is_real()) {
      if (size_of(to) > 1) return plain(elements, ".rzi", from, to);
      // As in Triton's code, so a real below zero is a uint8 of 0.
      return through(target.is_signed() ? DType::int16 : DType::uint16, elements, from, to);
    }
    return each(elements, [&](Operand x) {
      return ptx.resize(size_of(to) > 1 ? extended(ptx, x, from) : x, width, source.is_signed());
    });
  }
};

}  // namespace

std::string_view ptx_type(DType dtype) {
  static constexpr std::array<std::string_view, dtype_count> names{
      "pred", "s32", "s16", "s32", "s64", "u32", "u16", "u32", "u64", "e4m3", "e5m2", "f16", "bf16", "f32", "f64"};
  return names[static_cast<int>(dtype)];
}

Operand extended(Ptx& ptx, Operand element, DType dtype) {
  if (dtype != DType::int8 && dtype != DType::uint8) return element;
  const bool is_signed = dtype == DType::int8;
  if (element.is_constant())
    return immediate(is_signed ? static_cast<std::int8_t>(element.offset) : element.offset & 0xff);
  const auto [word, found] = ptx.source_of(element);
  const int place = std::max(found, 0);
  // The top bit of a selector repeats the byte's sign.
  return ptx.compute(Width::b32, "prmt.b32",
                     {word, immediate(0), immediate(place | (is_signed ? 8 + place : 4) * 0x1110)});
}

Operands convert(Ptx& ptx, int compute_capability, const Operands& elements, DType from, DType to, bool toward_zero) {
  Operands results = Converter{ptx, compute_capability >= 89, toward_zero ? ".rz" : ".rn"}.run(elements, from, to);
  results.resize(elements.size());
  return results;
}

}  // namespace stile::tile
