#include "support/float_format.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace stile::numerics {
namespace {

constexpr std::uint64_t one_half = std::uint64_t{1} << 63;

struct Magnitude {
  std::uint64_t significand;
  int exponent;  // of the significand's last bit
};

constexpr Magnitude unpack(Format format, Bits x) {
  const int field = static_cast<int>(format.magnitude(x) >> format.fraction_bits);
  const Bits hidden_bit = field != 0 ? format.min_normal() : 0;
  return {(x & (format.min_normal() - 1)) | hidden_bit, std::max(field, 1) - format.bias() - format.fraction_bits};
}

// `lost` is the discarded part, as a 64-bit binary fraction of the last place kept.
bool rounds_away(Rounding rounding, bool negative, bool odd, std::uint64_t lost) {
  switch (rounding) {
    case Rounding::nearest_even: return lost > one_half - (odd ? 1 : 0);
    case Rounding::down: return negative && lost != 0;
    case Rounding::up: return !negative && lost != 0;
    default: return false;
  }
}

// Applies the modifiers that act on a rounded result, which is not a NaN.
Bits finish(Format format, bool negative, Bits magnitude, Mode mode) {
  if (negative && (mode.sat || mode.relu)) return 0;
  if (mode.sat) magnitude = std::min(magnitude, format.one());
  if (mode.satfinite) magnitude = std::min(magnitude, format.max_finite());
  if (mode.ftz) magnitude = format.flushed(magnitude);
  return (negative ? format.sign_bit() : 0) | magnitude;
}

}  // namespace

double decode(Format format, Bits x, bool ftz) {
  if (format == f32) return std::bit_cast<float>(static_cast<std::uint32_t>(ftz ? f32.flushed(x) : x));
  if (ftz) x = format.flushed(x);
  if (format == f64) return std::bit_cast<double>(x);
  if (format.is_nan(x)) return std::numeric_limits<double>::quiet_NaN();
  const auto [significand, exponent] = unpack(format, x);
  const auto scale = std::bit_cast<double>(static_cast<Bits>(exponent + f64.bias()) << f64.fraction_bits);
  const double value = format.is_finite(x) ? static_cast<std::int64_t>(significand) * scale : HUGE_VAL;
  return format.is_negative(x) ? -value : value;
}

Bits encode(Format format, double value, Mode mode) {
  // The host rounds the commonest case itself.
  if (format == f32 && mode.rounding == Rounding::nearest_even && std::abs(value) >= std::numeric_limits<float>::min())
    return finish(f32, value < 0, std::bit_cast<std::uint32_t>(static_cast<float>(std::abs(value))), mode);
  if (std::isnan(value)) return mode.sat ? 0 : format.canonical_nan();
  if (std::isinf(value)) return finish(format, value < 0, format.max_finite() + 1, mode);
  const auto [significand, exponent] = unpack(f64, std::bit_cast<Bits>(value));
  return encode(format, std::signbit(value), significand, exponent, mode);
}

Bits encode(Format format, bool negative, std::uint64_t significand, int exponent, Mode mode) {
  if (significand == 0) return finish(format, negative, 0, mode);
  const int leading_zeros = std::countl_zero(significand);
  significand <<= leading_zeros;
  const int top_exponent = exponent + 63 - leading_zeros;
  // Under ftz, a result is rounded at full precision before it is judged too small.
  const int lowest_binade = format.min_exponent() - (mode.ftz ? 1 : 0);
  if (mode.ftz && top_exponent < lowest_binade) return finish(format, negative, 0, mode);
  const int binade = std::max(top_exponent, lowest_binade);
  const int shift = 63 - format.fraction_bits + binade - top_exponent;
  const std::uint64_t kept = shift < 64 ? significand >> shift : 0;
  const std::uint64_t lost = shift <= 64 ? significand << (64 - shift) : 1;

  // The hidden bit, and any carry out of the rounding, add themselves to the exponent field.
  Bits magnitude = (static_cast<Bits>(binade - format.min_exponent()) << format.fraction_bits) + kept;
  if (rounds_away(mode.rounding, negative, (kept & 1) != 0, lost)) ++magnitude;
  if (magnitude > format.max_finite())
    magnitude = format.max_finite() + (rounds_away(mode.rounding, negative, true, one_half) ? 1 : 0);
  return finish(format, negative, magnitude, mode);
}

}  // namespace stile::numerics
