// Binary floating-point formats, and exact conversion between their bit patterns and host numbers.
#pragma once

#include <cstdint>

namespace stile::numerics {

// A value of any format, in the low bits.
using Bits = std::uint64_t;

struct Format {
  int exponent_bits = 0;
  int fraction_bits = 0;
  bool has_infinity = true;  // if not, the top binade holds numbers and one NaN of each sign

  constexpr int width() const { return 1 + exponent_bits + fraction_bits; }
  constexpr int bias() const { return (1 << (exponent_bits - 1)) - 1; }
  constexpr int min_exponent() const { return 1 - bias(); }

  constexpr Bits sign_bit() const { return Bits{1} << (width() - 1); }
  constexpr Bits min_normal() const { return Bits{1} << fraction_bits; }
  constexpr Bits one() const { return static_cast<Bits>(bias()) << fraction_bits; }
  constexpr Bits infinity() const { return sign_bit() - min_normal(); }
  constexpr Bits canonical_nan() const { return sign_bit() - 1; }
  constexpr Bits max_finite() const { return (has_infinity ? infinity() : canonical_nan()) - 1; }

  constexpr Bits magnitude(Bits x) const { return x & (sign_bit() - 1); }
  constexpr bool is_negative(Bits x) const { return (x & sign_bit()) != 0; }
  constexpr bool is_finite(Bits x) const { return magnitude(x) <= max_finite(); }
  constexpr bool is_nan(Bits x) const { return magnitude(x) > max_finite() + (has_infinity ? 1 : 0); }
  // A subnormal becomes a zero of its sign.
  constexpr Bits flushed(Bits x) const { return magnitude(x) < min_normal() ? x & sign_bit() : x; }

  constexpr bool operator==(const Format&) const = default;
};

inline constexpr Format f64{11, 52};
inline constexpr Format f32{8, 23};
inline constexpr Format tf32{8, 10};
inline constexpr Format bf16{8, 7};
inline constexpr Format f16{5, 10};
inline constexpr Format e5m2{5, 2};
inline constexpr Format e4m3{4, 3, false};

// A register holds a tf32 value above this many unused bits.
inline constexpr int tf32_padding = f32.width() - tf32.width();

enum class Rounding : std::uint8_t { nearest_even, toward_zero, down, up };

// The modifiers of a floating-point instruction, by their PTX names. The alignment lets them travel as one word.
struct alignas(8) Mode {
  Rounding rounding = Rounding::nearest_even;
  bool ftz = false;        // subnormal operands and results become zero
  bool sat = false;        // results are clamped to [0, 1], and NaN becomes 0
  bool relu = false;       // negative results become 0
  bool satfinite = false;  // infinite results become the largest finite number

  constexpr bool operator==(const Mode&) const = default;
};

// Exact, since a double holds every value of every format.
double decode(Format format, Bits x, bool ftz = false);

// Rounds once. A NaN becomes the format's canonical NaN.
Bits encode(Format format, double value, Mode mode = {});
// The same for the number significand * 2^exponent.
Bits encode(Format format, bool negative, std::uint64_t significand, int exponent, Mode mode = {});

}  // namespace stile::numerics
