// What the families that compute on registers have in common.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "sim/decoder.hpp"
#include "sim/exec/families.hpp"
#include "support/float_format.hpp"

namespace stile::sim {

using numerics::Bits;
using numerics::Format;
using numerics::Mode;
using numerics::Rounding;

// Holds any operand, signed or not, and any sum of them.
using Wide = __int128;

// The lowest `count` bits, for any count.
constexpr Bits low_bits(Bits count) { return count < 64 ? (Bits{1} << count) - 1 : ~Bits{0}; }

// `x` with `length` bits from `start` on replaced by the low bits of `field`.
constexpr Bits insert_bits(Bits x, Bits field, Bits start, Bits length) {
  return start < 64 ? x ^ ((x ^ field << start) & low_bits(length) << start) : x;
}

// An integer type chosen at run time. The rarer instructions use it, so as to be compiled once for all types.
struct Integer {
  unsigned bits = 32;
  bool is_signed = false;

  static Integer of(Type type) { return {ptx::bits_of(type), ptx::is_signed(type)}; }

  Wide max() const { return low_bits(bits - (is_signed ? 1 : 0)); }
  Wide min() const { return is_signed ? -max() - 1 : 0; }
  Wide saturate(Wide x) const { return std::clamp(x, min(), max()); }
  // Of the low bits of `raw`.
  Wide value(Bits raw) const {
    const Bits top = raw << (64 - bits);
    return is_signed ? Wide{static_cast<std::int64_t>(top) >> (64 - bits)} : Wide{top >> (64 - bits)};
  }
};

inline constexpr Integer s32{32, true};

// A floating-point type: one number, or two side by side.
struct Floats {
  Format format;
  int count = 1;

  static Floats of(Type type);

  Bits element(Bits packed, int index) const { return packed >> (index * format.width()) & low_bits(format.width()); }
  // Packs element_at(0) and, for a pair, element_at(1).
  template <class ElementAt>
  Bits pack(ElementAt element_at) const {
    Bits packed = 0;
    for (int i = 0; i < count; ++i) packed |= element_at(i) << (i * format.width());
    return packed;
  }
};

// Calls `use` with the unsigned type in which to compute a result whose low bits depend only on the operands' low bits.
template <class Use>
void with_word(Type type, Use use) {
  ptx::bits_of(type) == 64 ? use(std::uint64_t{}) : use(std::uint32_t{});
}

// Calls `use` with the host's type for an integer type of 16 bits or more.
template <class Use>
void with_integer(Type type, Use use) {
  switch (ptx::bits_of(type)) {
    case 16: return ptx::is_signed(type) ? use(std::int16_t{}) : use(std::uint16_t{});
    case 32: return ptx::is_signed(type) ? use(std::int32_t{}) : use(std::uint32_t{});
    default: return ptx::is_signed(type) ? use(std::int64_t{}) : use(std::uint64_t{});
  }
}

// d, a, b, c. A source that the instruction lacks reads as zero.
struct Operands {
  Register out, a, b, c;
};
Operands take_operands(Decoder& d, Type type, int sources);

// .rn, .rz, .rm or .rp.
std::optional<Rounding> take_rounding(Decoder& d);
// .ftz, for the types that have it.
bool take_ftz(Decoder& d, Type type);

// The relations of setp, set and vset, as the set of outcomes for which each holds.
struct Relation {
  bool less = false, equal = false, greater = false, unordered = false;

  template <class T>
  bool holds(T a, T b) const {
    const bool is_less = a<b, is_equal = a == b, is_greater = a> b;
    return (is_less & less) | (is_equal & equal) | (is_greater & greater) |
           (!(is_less | is_equal | is_greater) & unordered);
  }
};
Relation take_relation(Decoder& d, Type type);

// Emits `operation` on each element of each active lane. It is general and exact; common cases have faster forms.
using FloatOperation = Bits (*)(Format format, Bits a, Bits b, Bits c, Mode mode);
void emit_elementwise(Decoder& d, FloatOperation operation, Type type, Mode mode, const Operands& operands);

// Any .approx instruction, or div.full.
void decode_approximate(Decoder& d);

}  // namespace stile::sim
