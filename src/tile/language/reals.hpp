// Functions of float32 or float64, composed from the few that the card has. Operands have one type.
#pragma once

#include <array>
#include <limits>

#include "tile/language/rules.hpp"

namespace stile::tile::language::reals {

inline constexpr double infinity = std::numeric_limits<double>::infinity();
inline constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

inline bool is_double(const Tile& x) { return x.dtype() == DType::float64; }
// Comparisons, and a `where` of two numbers, would otherwise round to float32.
inline Tile like(const Tile& x, double number) { return {number, x.dtype()}; }
// Opcode::math.
Tile native(std::string_view function, const Tile& x);

// A smooth function on an interval, as a polynomial of the least degree that reaches the precision of its argument.
// It is fitted to the host's extended precision. `function` must have no zero there.
class Series {
 public:
  Series(long double (*function)(long double), long double low, long double high);
  Tile operator()(const Tile& x) const;

 private:
  static constexpr int terms = 32;
  // In powers of (x - origin_), lowest first.
  std::vector<long double> polynomial(long double tolerance) const;

  std::array<long double, terms> chebyshev_{};
  long double centre_, radius_, origin_, at_origin_, least_;
};

Tile is_negative(const Tile& x);  // the sign bit
Tile copysign(const Tile& size, const Tile& sign);
Tile ldexp(const Tile& x, const Tile& exponent);
Tile logb(const Tile& x);
Tile nextafter(const Tile& x, const Tile& toward);
Tile round(const Tile& x);
Tile sqrt(const Tile& x);
Tile cbrt(const Tile& x);
Tile hypot(const Tile& x, const Tile& y);
Tile remainder(const Tile& x, const Tile& y);  // IEEE's: the quotient is rounded to the nearest even

Tile fast_exp(const Tile& x);
Tile exp(const Tile& x);
Tile exp2(const Tile& x);
Tile exp10(const Tile& x);
Tile expm1(const Tile& x);
Tile log(const Tile& x);
Tile log2(const Tile& x);
Tile log1p(const Tile& x);
Tile pow(const Tile& x, const Tile& y);

Tile sinh(const Tile& x);
Tile cosh(const Tile& x);
Tile tanh(const Tile& x);
Tile asinh(const Tile& x);
Tile acosh(const Tile& x);
Tile atanh(const Tile& x);

Tile sin(const Tile& x);
Tile cos(const Tile& x);
Tile tan(const Tile& x);
Tile sinpi(const Tile& x);
Tile cospi(const Tile& x);
Tile atan2(const Tile& y, const Tile& x);

Tile erf(const Tile& x);
Tile erfc(const Tile& x);
Tile erfcx(const Tile& x);
Tile erfinv(const Tile& x);
Tile erfcinv(const Tile& x);
Tile lgamma(const Tile& x);
Tile tgamma(const Tile& x);

// Of order 0 or 1.
Tile bessel_j(int order, const Tile& x);
Tile bessel_y(int order, const Tile& x);
Tile bessel_i(int order, const Tile& x);

}  // namespace stile::tile::language::reals
