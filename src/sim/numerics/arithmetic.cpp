// Formats up to f32 are computed in double, in a way that makes the second rounding harmless.
// f64 is computed by the host in the rounding mode asked for.
#include "sim/numerics/arithmetic.hpp"

#include <bit>
#include <cfenv>
#include <cmath>
#include <initializer_list>

namespace stile::numerics {
namespace {

constexpr Bits f64_quiet_bit = f64.min_normal() >> 1;
constexpr Bits f64_invalid = f64.sign_bit() | f64.infinity() | f64_quiet_bit;

// An inexact sum gets an odd last bit, so that it never looks like a tie or an exact value of a narrower format.
double add_rounding_to_odd(double a, double b, Rounding rounding) {
  const double sum = a + b;
  if (sum == 0 && rounding == Rounding::down) return -(-a - b);
  if (!std::isfinite(sum)) return sum;
  const double b_part = sum - a;
  const double error = (a - (sum - b_part)) + (b - b_part);
  if (error == 0) return sum;
  const Bits truncated = std::bit_cast<Bits>(sum) - ((error < 0) != (sum < 0) ? 1 : 0);
  return std::bit_cast<double>(truncated | 1);
}

int host_rounding(Rounding rounding) {
  if (rounding == Rounding::toward_zero) return FE_TOWARDZERO;
  return rounding == Rounding::down ? FE_DOWNWARD : FE_UPWARD;
}

// Only f64 arithmetic keeps the payload of a NaN operand: that of the first among `by_priority`.
Bits f64_nan(std::initializer_list<Bits> by_priority) {
  for (const Bits x : by_priority)
    if (f64.is_nan(x)) return x | f64_quiet_bit;
  return f64_invalid;
}

// Among NaN operands, the second wins, then the third.
Bits compute_f64(double (*operation)(double, double, double), Bits a, Bits b, Bits c, Rounding rounding) {
  // `volatile` keeps the arithmetic between the two changes of mode.
  const volatile double x = decode(f64, a), y = decode(f64, b), z = decode(f64, c);
  const bool directed = rounding != Rounding::nearest_even;
  if (directed) std::fesetround(host_rounding(rounding));
  const volatile double result = operation(x, y, z);
  if (directed) std::fesetround(FE_TONEAREST);
  return std::isnan(result) ? f64_nan({b, c, a}) : std::bit_cast<Bits>(double{result});
}

// Orders numbers as unsigned integers.
Bits rank(Format format, Bits x) {
  return format.is_negative(x) ? format.canonical_nan() - format.magnitude(x) : format.sign_bit() + x;
}

Bits select(Format format, Bits a, Bits b, bool prefer_a) {
  if (format.is_nan(a) && format.is_nan(b)) return format == f64 ? f64_nan({b}) : format.canonical_nan();
  return format.is_nan(b) || (prefer_a && !format.is_nan(a)) ? a : b;
}

// To or from f64, a NaN keeps its sign and the top of its payload.
Bits convert_nan(Format to, Format from, Bits x) {
  const Bits payload = x & (from.min_normal() - 1);
  const int growth = to.fraction_bits - from.fraction_bits;
  return (from.is_negative(x) ? to.sign_bit() : 0) | to.infinity() | to.min_normal() >> 1 |
         (growth >= 0 ? payload << growth : payload >> -growth);
}

}  // namespace

Bits add(Format format, Bits a, Bits b, Mode mode) {
  if (format == f64) return compute_f64([](double x, double y, double) { return x + y; }, a, b, 0, mode.rounding);
  return encode(format, add_rounding_to_odd(decode(format, a, mode.ftz), decode(format, b, mode.ftz), mode.rounding),
                mode);
}

Bits subtract(Format format, Bits a, Bits b, Mode mode) {
  return add(format, a, format.is_nan(b) ? b : b ^ format.sign_bit(), mode);
}

Bits multiply(Format format, Bits a, Bits b, Mode mode) {
  if (format == f64) return compute_f64([](double x, double y, double) { return x * y; }, a, b, 0, mode.rounding);
  return encode(format, decode(format, a, mode.ftz) * decode(format, b, mode.ftz), mode);
}

Bits multiply_add(Format format, Bits a, Bits b, Bits c, Mode mode) {
  if (format == f64)
    return compute_f64([](double x, double y, double z) { return std::fma(x, y, z); }, a, b, c, mode.rounding);
  const double product = decode(format, a, mode.ftz) * decode(format, b, mode.ftz);
  return encode(format, add_rounding_to_odd(product, decode(format, c, mode.ftz), mode.rounding), mode);
}

// An inexact quotient or root of 24-bit numbers lies too far from every 25-bit number for a double to confuse them.
Bits divide(Format format, Bits a, Bits b, Mode mode) {
  if (format == f64) return compute_f64([](double y, double x, double) { return x / y; }, b, a, 0, mode.rounding);
  return encode(format, decode(format, a, mode.ftz) / decode(format, b, mode.ftz), mode);
}

Bits square_root(Format format, Bits a, Mode mode) {
  if (format == f64) return compute_f64([](double x, double, double) { return std::sqrt(x); }, a, 0, 0, mode.rounding);
  return encode(format, std::sqrt(decode(format, a, mode.ftz)), mode);
}

Bits minimum(Format format, Bits a, Bits b) { return select(format, a, b, rank(format, a) < rank(format, b)); }

Bits maximum(Format format, Bits a, Bits b) { return select(format, a, b, rank(format, a) > rank(format, b)); }

Bits convert(Format to, Format from, Bits x, Mode mode) {
  if (from.is_nan(x) && !mode.sat && (to == f64 || from == f64)) return convert_nan(to, from, x);
  return encode(to, decode(from, x), mode);
}

double round_to_integral(double value, Rounding rounding) {
  switch (rounding) {
    case Rounding::toward_zero: return std::trunc(value);
    case Rounding::down: return std::floor(value);
    case Rounding::up: return std::ceil(value);
    default: return std::nearbyint(value);
  }
}

}  // namespace stile::numerics
