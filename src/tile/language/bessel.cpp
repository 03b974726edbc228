// Bessel functions of orders 0 and 1, worked out in float64.
#include <cmath>
#include <complex>
#include <numbers>

#include "tile/language/reals.hpp"

namespace stile::tile::language::reals {
namespace {

using std::numbers::pi;

// Where the power series give way: that of J and Y loses digits further out, and I's asymptotic one needs e^-2x small.
constexpr double waves_begin = 5, growth_begins = 20;

// The sum over k of weight(k) quarter_square^k / (k! (k + order)!).
template <class Weight>
Tile power_series(int order, const Tile& quarter_square, int terms, const Weight& weight) {
  Tile sum = like(quarter_square, 0);
  for (int k = terms - 1; k >= 0; --k) {
    sum = fma(sum, quarter_square,
              static_cast<double>(weight(k) / (std::tgamma(k + 1.0L) * std::tgamma(k + order + 1.0L))));
  }
  return sum;
}

Tile times_half_power(int order, const Tile& x, const Tile& factor) { return order == 0 ? factor : x * 0.5 * factor; }

Tile small_j(int order, const Tile& x) {
  return times_half_power(order, x, power_series(order, x * x * -0.25, 20, [](int) { return 1; }));
}

// The digamma function at k + 1.
long double digamma(int k) { return k == 0 ? -std::numbers::egamma_v<long double> : digamma(k - 1) + 1.0L / k; }

Tile small_y(int order, const Tile& x) {
  const Tile regular =
      power_series(order, x * x * -0.25, 20, [order](int k) { return digamma(k) + digamma(k + order); });
  const Tile sum = 2 * (log(x) - std::numbers::ln2) * small_j(order, x) - times_half_power(order, x, regular);
  return order == 0 ? sum * (1 / pi) : sum * (1 / pi) - divide(2 / pi, x, true);
}

// Hankel's P + iQ at x = waves_begin / sqrt(nearness), from its integral by the trapezoid rule.
std::complex<long double> amplitudes(int order, long double nearness) {
  constexpr long double step = 0.125L;
  std::complex<long double> sum;
  for (int node = -64; node <= 64; ++node) {
    const long double u = (node * step) * (node * step);
    const std::complex<long double> base(1, u * std::sqrt(nearness) / (2 * waves_begin));
    sum += std::exp(-u) * (order == 0 ? 1.0L / std::sqrt(base) : u * std::sqrt(base));
  }
  return sum * step / std::tgamma(order + 0.5L);
}

// J and Y, past waves_begin.
template <int Order>
std::pair<Tile, Tile> waves(const Tile& x) {
  static const Series in_phase([](long double t) { return amplitudes(Order, t).real(); }, 0, 1);
  static const Series out_of_phase([](long double t) { return amplitudes(Order, t).imag() / std::sqrt(t); }, 0, 1);
  const Tile ratio = divide(waves_begin, x, true), p = in_phase(ratio * ratio), q = ratio * out_of_phase(ratio * ratio);
  // The cosine and sine of x - (2 Order + 1) pi / 4, times sqrt(2), with no rounding of the angle.
  const Tile sine_of_x = sin(x), cosine_of_x = cos(x), sum = sine_of_x + cosine_of_x,
             difference = sine_of_x - cosine_of_x;
  const Tile cosine = Order == 0 ? sum : difference, sine = Order == 0 ? difference : -sum;
  const Tile height = sqrt(ratio * (1 / (pi * waves_begin))), at_infinity = x == infinity;
  return {where(at_infinity, 0, height * (p * cosine - q * sine)),
          where(at_infinity, 0, height * (p * sine + q * cosine))};
}

std::pair<Tile, Tile> waves(int order, const Tile& x) { return order == 0 ? waves<0>(x) : waves<1>(x); }

Tile large_i(int order, const Tile& x) {
  const Tile inverse = divide(1, x, true), root = exp(x * 0.5);
  Tile sum = like(x, 1);
  for (int k = 25; k > 0; --k) sum = fma(sum, inverse * (((2.0 * k - 1) * (2 * k - 1) - 4 * order) / (8 * k)), 1);
  return where(x == infinity, x, root * sum * sqrt(inverse * (0.5 / pi)) * root);
}

// Order 1 is odd.
Tile mirrored(int order, const Tile& x, const Tile& of_size) {
  return cast(order == 0 ? of_size : where(is_negative(x), -of_size, of_size), x.dtype());
}

}  // namespace

Tile bessel_j(int order, const Tile& x) {
  const Tile size = abs(cast(x, DType::float64));
  return mirrored(order, x, where(size < waves_begin, small_j(order, size), waves(order, size).first));
}

Tile bessel_y(int order, const Tile& x) {
  const Tile wide = cast(x, DType::float64);
  const Tile usual = where(wide < waves_begin, small_y(order, wide), waves(order, wide).second);
  return cast(where(wide == 0, -infinity, usual), x.dtype());
}

Tile bessel_i(int order, const Tile& x) {
  const Tile size = abs(cast(x, DType::float64));
  const Tile small = times_half_power(order, size, power_series(order, size * size * 0.25, 36, [](int) { return 1; }));
  return mirrored(order, x, where(size < growth_begins, small, large_i(order, size)));
}

}  // namespace stile::tile::language::reals
