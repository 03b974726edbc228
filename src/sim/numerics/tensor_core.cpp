#include "sim/numerics/tensor_core.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "sim/numerics/fast.hpp"
#include "sim/numerics/vectorize.hpp"

namespace stile::numerics {
namespace {

// Columns of B and D are worked on side by side, in loops of this fixed length, which the compiler vectorises.
constexpr int panel_width = 8;
template <class T>
using PerColumn = std::array<T, panel_width>;

// These exponents keep their meaning in a product: a zero never leads a block, and an infinity or NaN always does.
constexpr int zero_exponent = -1000;
constexpr int special_exponent = 10000;

// How a block's terms are aligned: to its largest exponent, or to `min_exponent` if that is larger.
struct Alignment {
  int min_exponent;
  int kept_bits;
};

// Numbers as significand * 2^exponent. A subnormal is not normalised: its significand is below one.
struct Panel {
  PerColumn<float> significand;
  PerColumn<std::int32_t> exponent;
};

Panel split(Format format, const std::uint32_t* elements) {
  const auto sign_bit = static_cast<std::uint32_t>(format.sign_bit());
  const auto max_finite = static_cast<std::int32_t>(format.max_finite());
  const float last_place = power_of_two(-format.fraction_bits);
  const int bias = format.bias();
  Panel panel;
  for (int i = 0; i < panel_width; ++i) {
    const auto magnitude = static_cast<std::int32_t>(elements[i] & (sign_bit - 1));
    const std::int32_t field = std::max(magnitude >> format.fraction_bits, 1);
    const std::int32_t places = magnitude - ((field - 1) << format.fraction_bits);
    panel.significand[i] =
        static_cast<std::int32_t>(blend((elements[i] & sign_bit) != 0, -places, places)) * last_place;
    panel.exponent[i] =
        blend(magnitude > max_finite, special_exponent, blend(magnitude == 0, zero_exponent, field - bias));
  }
  return panel;
}

// A term, truncated toward zero, in units of 2^unit_exponent.
std::int32_t align(float significand, int exponent, int unit_exponent) {
  constexpr int vanishing_shift = -2;  // every significand is below four
  return static_cast<std::int32_t>(significand * power_of_two(std::max(exponent - unit_exponent, vanishing_shift)));
}

struct Sums {
  PerColumn<std::int32_t> unit_exponent;
  PerColumn<std::int32_t> even, odd;  // kept apart, since together they can pass 32 bits

  bool is_special(int i) const { return unit_exponent[i] > special_exponent / 2; }
  double exact(int i) const {
    const Bits unit = static_cast<Bits>(static_cast<std::uint32_t>(unit_exponent[i] + f64.bias())) << f64.fraction_bits;
    return (static_cast<double>(even[i]) + odd[i]) * std::bit_cast<double>(unit);
  }
};

// One row of A against the panels that b_at(step) gives, with their accumulators.
template <class PanelAt>
Sums sum_block(int k, const float* a_significand, const std::int32_t* a_exponent, PanelAt b_at, const Panel& c,
               Alignment alignment) {
  PerColumn<std::int32_t> unit, even, odd{};
  for (int i = 0; i < panel_width; ++i) unit[i] = std::max(c.exponent[i], alignment.min_exponent);
  for (int step = 0; step < k; ++step) {
    const Panel& b = b_at(step);
    for (int i = 0; i < panel_width; ++i) unit[i] = std::max(unit[i], a_exponent[step] + b.exponent[i]);
  }
  for (int i = 0; i < panel_width; ++i) unit[i] -= alignment.kept_bits;

  const auto add_products = [&](PerColumn<std::int32_t>& sum, int step) {
    const Panel& b = b_at(step);
    for (int i = 0; i < panel_width; ++i)
      sum[i] += align(a_significand[step] * b.significand[i], a_exponent[step] + b.exponent[i], unit[i]);
  };
  for (int i = 0; i < panel_width; ++i) even[i] = align(c.significand[i], c.exponent[i], unit[i]);
  for (int step = 0; step < k; step += 2) {
    add_products(even, step);
    add_products(odd, step + 1);
  }
  return {unit, even, odd};
}

double truncate(double x, int fraction_bits) {
  return std::bit_cast<double>(std::bit_cast<Bits>(x) & ~Bits{0} << (f64.fraction_bits - fraction_bits));
}

// f32 results are truncated to `fraction_bits`, but overflow to infinity. f16 results are rounded to nearest.
// A zero is always positive.
std::uint32_t round_sum(Format format, double sum, int fraction_bits) {
  const Mode mode{std::abs(sum) >= 0x1p128 ? Rounding::nearest_even : Rounding::toward_zero};
  const Bits rounded = format == f32 ? encode(f32, truncate(sum, fraction_bits), mode) : encode(format, sum);
  return format.magnitude(rounded) == 0 ? 0 : rounded;
}

// The same for a whole panel of f32 sums. It declines if one is subnormal or not finite.
bool round_ordinary_sums(const Sums& sums, int fraction_bits, std::uint32_t* results) {
  PerColumn<float> rounded;
  for (int i = 0; i < panel_width; ++i) rounded[i] = static_cast<float>(truncate(sums.exact(i), fraction_bits));
  std::int32_t unusual = 0;
  for (int i = 0; i < panel_width; ++i)
    unusual |= sums.is_special(i) | ((sums.unit_exponent[i] < f32.min_exponent()) & (sums.even[i] != -sums.odd[i]));
  if (unusual != 0) return false;
  for (int i = 0; i < panel_width; ++i) results[i] = std::bit_cast<std::uint32_t>(rounded[i]);
  return true;
}

// With an infinity or a NaN among the terms, the finite ones do not matter.
std::uint32_t special_sum(const MatrixProduct& product, Format a, Format b, Format d, int row, int column) {
  double sum = decode(d, product.d[row * product.n + column]);
  for (int step = 0; step < product.k && !std::isnan(sum); ++step)
    sum += decode(a, product.a[row * product.k + step]) *
           decode(b, product.b[product.b_row(row, step) * product.n + column]);
  return encode(d, sum);
}

}  // namespace

STILE_VECTORIZED void accumulate_floats(const MatrixProduct& product, Format a, Format b, Format d) {
  const Alignment alignment{.min_exponent = d == f32 ? -133 : -21, .kept_bits = a.width() == 8 ? 13 : 25};
  const int result_bits = std::min(alignment.kept_bits, f32.fraction_bits);
  std::array<float, MatrixProduct::max_m * MatrixProduct::max_k> a_significands;
  std::array<std::int32_t, a_significands.size()> a_exponents;
  for (int i = 0; i < product.m * product.k; i += panel_width) {
    const Panel part = split(a, product.a + i);
    std::copy_n(part.significand.begin(), panel_width, &a_significands[i]);
    std::copy_n(part.exponent.begin(), panel_width, &a_exponents[i]);
  }

  std::array<Panel, 2 * MatrixProduct::max_k> b_panels;
  for (int column = 0; column < product.n; column += panel_width) {
    for (int i = 0; i < product.b_height; ++i) b_panels[i] = split(b, product.b + i * product.n + column);
    for (int row = 0; row < product.m; ++row) {
      std::uint32_t* results = product.d + row * product.n + column;
      const auto b_at = [&](int step) -> const Panel& { return b_panels[product.b_row(row, step)]; };
      const Sums sums = sum_block(product.k, &a_significands[row * product.k], &a_exponents[row * product.k], b_at,
                                  split(d, results), alignment);
      if (d == f32 && round_ordinary_sums(sums, result_bits, results)) continue;
      for (int i = 0; i < panel_width; ++i)
        results[i] = sums.is_special(i) ? special_sum(product, a, b, d, row, column + i)
                                        : round_sum(d, sums.exact(i), result_bits);
    }
  }
}

STILE_VECTORIZED void accumulate_integers(const MatrixProduct& product, IntegerProduct kind) {
  using Limits = std::numeric_limits<std::int32_t>;
  for (int row = 0; row < product.m; ++row) {
    for (int column = 0; column < product.n; column += panel_width) {
      PerColumn<std::uint32_t> sums{};
      for (int step = 0; step < product.k; ++step) {
        const std::uint32_t a = product.a[row * product.k + step];
        const std::uint32_t* b = product.b + product.b_row(row, step) * product.n + column;
        for (int i = 0; i < panel_width; ++i)
          sums[i] += blend(kind == IntegerProduct::exclusive_or, a ^ b[i], a * b[i]);
      }
      std::uint32_t* d = product.d + row * product.n + column;
      for (int i = 0; i < panel_width; ++i) {
        const std::int64_t total = std::int64_t{static_cast<std::int32_t>(d[i])} + static_cast<std::int32_t>(sums[i]);
        d[i] =
            kind == IntegerProduct::saturating ? std::clamp<std::int64_t>(total, Limits::min(), Limits::max()) : total;
      }
    }
  }
}

}  // namespace stile::numerics
