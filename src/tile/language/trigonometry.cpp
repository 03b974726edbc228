// The circular functions.
#include <cmath>
#include <numbers>

#include "tile/language/reals.hpp"

namespace stile::tile::language::reals {
namespace {

using std::numbers::pi;

// quarters * pi / 2 + rest, with the rest within about pi / 4.
struct Angle {
  Tile quarters, rest;
};

// Adding this leaves a float64's nearest integer in its low bits.
constexpr double rounder = 0x1.8p52;

// In float64, which needs no branch for large angles. Past 2^48 the result is NaN.
Angle from_radians(const Tile& x) {
  constexpr std::array quarter_turn{0x1.921fb54442d18p0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110};
  Tile rest = cast(x, DType::float64);
  const Tile shifted = fma(rest, 2 / pi, rounder), quarters = shifted - rounder;
  for (int part = 0; part < (is_double(x) ? 3 : 2); ++part) rest = fma(quarters, -quarter_turn[part], rest);
  if (is_double(x)) rest = where(x == 0, x, rest);  // the third part is negative, which loses the sign of -0
  return {cast(bitcast(shifted, DType::int64), DType::int32),
          where(abs(x) < 0x1p48, cast(rest, x.dtype()), not_a_number)};
}

Angle from_half_turns(const Tile& x) {
  const Tile within_turn = fma(native("rint", x * 0.5), -2, x), quarters = native("rint", within_turn * 2);
  return {cast(quarters, DType::int32), fma(quarters, -0.5, within_turn) * pi};
}

Tile sine(const Angle& angle, int further_quarters) {
  static const Series sine_ratio([](long double z) { return std::sin(std::sqrt(z)) / std::sqrt(z); }, 0, 0.7L);
  static const Series cosine([](long double z) { return std::cos(std::sqrt(z)); }, 0, 0.7L);
  const Tile quarters = angle.quarters + further_quarters, square = angle.rest * angle.rest;
  const Tile value = where((quarters & 1) == 0, angle.rest * sine_ratio(square), cosine(square));
  return where((quarters & 2) == 0, value, -value);
}

}  // namespace

Tile sin(const Tile& x) { return sine(from_radians(x), 0); }
Tile cos(const Tile& x) { return sine(from_radians(x), 1); }

// Their zeros have the signs that IEEE 754 gives them.
Tile sinpi(const Tile& x) {
  const Tile value = sine(from_half_turns(x), 0);
  return where(value == 0, x * 0, value);
}

Tile cospi(const Tile& x) {
  const Tile value = sine(from_half_turns(x), 1);
  return where(value == 0, 0, value);
}

Tile tan(const Tile& x) {
  const Angle angle = from_radians(x);
  return divide(sine(angle, 0), sine(angle, 1), true);
}

Tile atan2(const Tile& y, const Tile& x) {
  static const Series ratio([](long double z) { return std::atan(std::sqrt(z)) / std::sqrt(z); }, 0, 1);
  const Tile small = minimum(abs(x), abs(y), true), large = maximum(abs(x), abs(y), true);
  const Tile slope = where(large == 0, 0, where(small == infinity, 1, divide(small, large, true)));
  const Tile eighth = slope * ratio(slope * slope);
  const Tile quarter = where(abs(y) > abs(x), pi / 2 - eighth, eighth);
  return copysign(where(is_negative(x), pi - quarter, quarter), y);
}

}  // namespace stile::tile::language::reals
