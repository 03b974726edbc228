// What works on a real's exponent: scaling, exp, log, powers and the hyperbolic functions.
#include <cmath>
#include <numbers>

#include "tile/language/reals.hpp"

namespace stile::tile::language::reals {
namespace {

using std::numbers::ln2;
using std::numbers::log2e;

int fraction_bits(const Tile& x) { return is_double(x) ? 52 : 23; }
int bias(const Tile& x) { return is_double(x) ? 1023 : 127; }
Tile bits(const Tile& x) { return bitcast(x, integer_of(x.type().bits(), true)); }

// NaN stays.
Tile limited(const Tile& x, double low, double high) { return where(x < low, low, where(x > high, high, x)); }

// In the type of x, for an exponent within its normal range.
Tile power_of_two(const Tile& x, const Tile& exponent) {
  return bitcast(cast(exponent + bias(x), integer_of(x.type().bits(), true)) << fraction_bits(x), x.dtype());
}

// x - count * unit, with the unit in two parts.
Tile less_multiple(const Tile& x, const Tile& count, long double unit) {
  const double high = is_double(x) ? static_cast<double>(unit) : static_cast<float>(unit);
  return fma(count, static_cast<double>(high - unit), fma(count, -high, x));
}

Tile small_expm1(const Tile& x) {
  static const Series ratio([](long double r) { return std::expm1(r) / r; }, -0.35L, 0.35L);
  return x * ratio(x);
}

// base^x = 2^count (1 + excess). `octave` is the logarithm of 2 to the base.
struct Power {
  Tile count, excess;
};

Power split_power(const Tile& x, long double octave) {
  const Tile count = native("rint", x * static_cast<double>(1 / octave));
  const Tile rest = less_multiple(x, count, octave);
  const auto to_natural = static_cast<double>(std::numbers::ln2_v<long double> / octave);
  return {cast(count, DType::int32), small_expm1(to_natural == 1 ? rest : rest * to_natural)};
}

Tile power(const Tile& x, long double octave) {
  const auto reach = static_cast<double>((bias(x) + fraction_bits(x) + 2) * octave);
  const Power parts = split_power(limited(x, -reach, reach), octave);
  const Tile half = parts.count >> 1;
  return (parts.excess + 1) * power_of_two(x, half) * power_of_two(x, parts.count - half);
}

// x = 2^exponent fraction, for a positive x, with the fraction in [least, 2 least).
struct Parts {
  Tile exponent, fraction;
};

Parts split_real(const Tile& x, double least) {
  const Tile subnormal = x < like(x, std::ldexp(1.0, 1 - bias(x)));
  const Tile pattern = bits(where(subnormal, x * 0x1p64, x));
  const Tile exponent = (pattern - bits(like(x, least))) >> fraction_bits(x);
  return {cast(cast(exponent, DType::int32) - where(subnormal, 64, 0), x.dtype()),
          bitcast(pattern - (exponent << fraction_bits(x)), x.dtype())};
}

// `usual` where x is positive and finite.
Tile with_log_limits(const Tile& x, const Tile& usual) {
  // As an unsigned number, whatever is negative, infinite or NaN is at least infinity.
  const DType pattern = integer_of(x.type().bits(), false);
  const Tile is_unusual = bitcast(x, pattern) >= bitcast(like(x, infinity), pattern);
  return where(x == 0, -infinity, where(is_unusual, fma(x, infinity, infinity), usual));
}

Tile logarithm(const Tile& x, bool binary) {
  static const Series ratio([](long double f) { return std::log1p(f) / f; }, -0.293L, 0.415L);
  const Parts parts = split_real(x, std::numbers::sqrt2 / 2);
  const Tile excess = parts.fraction - 1, natural = excess * ratio(excess);
  return with_log_limits(x, binary ? fma(natural, log2e, parts.exponent) : fma(parts.exponent, ln2, natural));
}

// exp(x) / 2, which stays finite a little longer than exp(x).
Tile half_exp(const Tile& x) {
  const Tile root = exp(x * 0.5);
  return root * 0.5 * root;
}

}  // namespace

Tile native(std::string_view function, const Tile& x) {
  return make(Opcode::math, {x}, x.type(), {{"function", std::string(function)}});
}

Tile is_negative(const Tile& x) { return bits(x) < 0; }

Tile copysign(const Tile& size, const Tile& sign) {
  const std::int64_t rest = greatest_of({integer_of(size.type().bits(), true)});
  return bitcast((bits(size) & rest) | (bits(sign) & ~rest), size.dtype());
}

Tile ldexp(const Tile& x, const Tile& exponent) {
  const double reach = 3 * (bias(x) - 3);
  const Tile whole = cast(limited(exponent, -reach, reach), DType::int32), third = quotient(whole, 3);
  return x * power_of_two(x, whole - 2 * third) * power_of_two(x, third) * power_of_two(x, third);
}

Tile logb(const Tile& x) { return with_log_limits(abs(x), split_real(abs(x), 1).exponent); }

Tile nextafter(const Tile& x, const Tile& toward) {
  const Tile step = bitcast(bits(x) + where((toward > x) == (x > 0), 1, -1), x.dtype());
  const Tile least = like(x, std::ldexp(1.0, 1 - bias(x) - fraction_bits(x)));
  const Tile unmoved = where(x == toward, toward, x + toward);
  return where((x < toward) | (x > toward), where(x == 0, copysign(least, toward), step), unmoved);
}

Tile round(const Tile& x) {
  const Tile whole = native("trunc", x);
  return where(abs(x - whole) >= 0.5, whole + copysign(like(x, 1), x), whole);
}

Tile sqrt(const Tile& x) { return native(is_double(x) ? "sqrt" : "sqrt_rn", x); }

Tile cbrt(const Tile& x) {
  const Tile size = abs(x), guess = exp2(log2(size) * (1.0 / 3));
  const Tile root = fma(divide(size, guess * guess, true) - guess, 1.0 / 3, guess);
  return where((size > 0) & (size < infinity), copysign(root, x), x);
}

Tile remainder(const Tile& x, const Tile& y) {
  // Taking out whole pairs of y first keeps the quotient's parity.
  const Tile unit = abs(y), within_two = abs(x) % (unit * 2), within_one = within_two - unit;
  const Tile rest =
      where(within_two * 2 > unit, where(within_one * 2 >= unit, within_one - unit, within_one), within_two);
  return where(is_negative(x), -rest, rest);
}

Tile hypot(const Tile& x, const Tile& y) {
  const Tile large = maximum(abs(x), abs(y)), ratio = divide(minimum(abs(x), abs(y), true), large, true);
  return where(large == infinity, large, where(large == 0, abs(x + y), large * sqrt(fma(ratio, ratio, 1))));
}

Tile fast_exp(const Tile& x) { return is_double(x) ? exp(x) : native("exp", x); }
Tile exp(const Tile& x) { return power(x, std::numbers::ln2_v<long double>); }
Tile exp2(const Tile& x) { return is_double(x) ? power(x, 1) : native("exp2", x); }
Tile exp10(const Tile& x) { return power(x, std::log10(2.0L)); }

Tile expm1(const Tile& x) {
  const Power parts = split_power(limited(x, -60, (bias(x) + 1.25) * ln2), std::numbers::ln2_v<long double>);
  const Tile half = power_of_two(x, parts.count - 1);
  return where(parts.count == 0, copysign(parts.excess, x), fma(half, parts.excess, half - 0.5) * 2);
}

Tile log(const Tile& x) { return logarithm(x, false); }
Tile log2(const Tile& x) { return logarithm(x, true); }

Tile log1p(const Tile& x) {
  const Tile rounded = x + 1, lost = (x - (rounded - 1)) / rounded;
  return where(rounded == 1, x, log(rounded) + where((rounded > 0) & (rounded < 1e30), lost, 0));
}

Tile pow(const Tile& x, const Tile& y) {
  if (const auto* known = std::get_if<double>(y.literal()); known && (*known == 1 || *known == 2 || *known == 3)) {
    return *known == 1 ? x : x * pow(x, like(x, *known - 1));
  }
  // The logarithm's error is multiplied by y, so float32 is not enough for it.
  const Tile size = cast(exp2(cast(y, DType::float64) * log2(cast(abs(x), DType::float64))), x.dtype());
  const Tile whole = native("trunc", y) == y, odd = whole & (native("trunc", y * 0.5) != y * 0.5);
  const Tile usual = where((x < 0) & (x > -infinity) & !whole, not_a_number, where(odd, copysign(size, x), size));
  return where((y == 0) | (x == 1) | ((x == -1) & (abs(y) == infinity)), 1, usual);
}

Tile sinh(const Tile& x) {
  const Tile size = abs(x), excess = expm1(size);
  return copysign(where(size > 20, half_exp(size), (excess + excess / (excess + 1)) * 0.5), x);
}

Tile cosh(const Tile& x) {
  const Tile size = abs(x), growth = exp(size);
  return where(size > 20, half_exp(size), (growth + 1 / growth) * 0.5);
}

Tile tanh(const Tile& x) {
  static const Series ratio([](long double z) { return std::tanh(std::sqrt(z)) / std::sqrt(z); }, 0, 0.36L);
  const Tile size = abs(x);
  const Tile share = is_double(x) ? 1 / (exp(size * 2) + 1) : native("fast_rcp", exp2(size * (2 * log2e)) + 1);
  return where(size < 0.6, x * ratio(x * x), copysign(fma(share, -2, 1), x));
}

Tile asinh(const Tile& x) {
  const Tile size = abs(x), huge = size > 1e9;
  const Tile excess = size + size * size / (1 + sqrt(fma(size, size, 1)));
  return copysign(log1p(where(huge, size, excess)) + where(huge, ln2 - 1 / size, 0), x);
}

Tile acosh(const Tile& x) {
  const Tile rise = x - 1, huge = x > 1e9;
  const Tile usual = log1p(where(huge, rise, rise + sqrt(rise * (x + 1)))) + where(huge, like(x, ln2), 0);
  return where(x < 1, not_a_number, usual);
}

Tile atanh(const Tile& x) { return copysign(0.5 * log1p(divide(2 * abs(x), 1 - abs(x), true)), x); }

}  // namespace stile::tile::language::reals
