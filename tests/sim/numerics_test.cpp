// The laws of the simulator's arithmetic. tests/sim/recorded holds it to an H100's bits.
#include <gtest/gtest.h>

#include <bit>
#include <cfenv>
#include <cmath>
#include <random>
#include <vector>

#include "sim/numerics/arithmetic.hpp"
#include "sim/numerics/fast.hpp"
#include "sim/numerics/tensor_core.hpp"

namespace stile::numerics {
namespace {

Bits bits(float x) { return std::bit_cast<std::uint32_t>(x); }

TEST(Format, EveryNarrowValueSurvivesARoundTrip) {
  for (const Format format : {f16, bf16, e4m3, e5m2}) {
    for (Bits x = 0; x < 2 * format.sign_bit(); ++x)
      ASSERT_EQ(encode(format, decode(format, x)), format.is_nan(x) ? format.canonical_nan() : x);
  }
}

TEST(Format, OverflowFollowsTheRoundingMode) {
  EXPECT_EQ(encode(f16, 65520.0), 0x7c00);
  EXPECT_EQ(encode(f16, 65519.0), 0x7bff);
  EXPECT_EQ(encode(f16, 1e9, {Rounding::toward_zero}), 0x7bff);
  EXPECT_EQ(encode(f16, -1e9, {Rounding::up}), 0xfbff);
  EXPECT_EQ(encode(f16, -1e9, {Rounding::down}), 0xfc00);
  EXPECT_EQ(decode(e4m3, encode(e4m3, HUGE_VAL, {.satfinite = true})), 448);
}

TEST(Arithmetic, AgreesWithTheHostUnderEveryRoundingMode) {
  const std::pair<Rounding, int> modes[] = {{Rounding::nearest_even, FE_TONEAREST},
                                            {Rounding::toward_zero, FE_TOWARDZERO},
                                            {Rounding::down, FE_DOWNWARD},
                                            {Rounding::up, FE_UPWARD}};
  std::mt19937 random(1);
  for (int i = 0; i < 40000; ++i) {
    const auto [rounding, host_rounding] = modes[i % 4];
    const auto next = [&] { return std::bit_cast<float>(static_cast<std::uint32_t>(random())); };
    // Some of the multiply-adds cancel.
    const volatile float a = next(), b = next(), c = i % 3 == 0 ? -a * b : next();
    std::fesetround(host_rounding);
    const volatile float sum = a + b, product = a * b, fused = std::fma(a, b, c), quotient = a / b, root = std::sqrt(a);
    std::fesetround(FE_TONEAREST);
    ASSERT_EQ(add(f32, bits(a), bits(b), {rounding}), canonical(sum));
    ASSERT_EQ(multiply(f32, bits(a), bits(b), {rounding}), canonical(product));
    ASSERT_EQ(multiply_add(f32, bits(a), bits(b), bits(c), {rounding}), canonical(fused));
    ASSERT_EQ(divide(f32, bits(a), bits(b), {rounding}), canonical(quotient));
    ASSERT_EQ(square_root(f32, bits(a), {rounding}), canonical(root));
  }
}

template <const Format& Half>
void expect_fast_conversions_agree() {
  for (std::uint32_t x = 0; x < 0x10000; ++x) {
    ASSERT_EQ(canonical(widen<Half>(x)), convert(f32, Half, x));
    // At, below and above the ties of both formats.
    for (const std::uint32_t low : {0x0000, 0x0fff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xf000})
      ASSERT_EQ(narrow<Half>(std::bit_cast<float>(x << 16 | low)), convert(Half, f32, x << 16 | low));
  }
}

TEST(FastForms, AgreeWithTheGeneralConversions) {
  expect_fast_conversions_agree<f16>();
  expect_fast_conversions_agree<bf16>();
}

// c + a[0] * b[0] + ..., through the tensor core.
double dot(Format format, double c, const std::vector<std::pair<double, double>>& factors) {
  constexpr int n = 8, k = 16;
  std::vector<std::uint32_t> a(k), b(k * n), d(n, encode(f32, c));
  for (std::size_t i = 0; i < factors.size(); ++i) {
    a[i] = encode(format, factors[i].first);
    b[i * n] = encode(format, factors[i].second);
  }
  accumulate_floats({1, n, k, k, a.data(), b.data(), d.data()}, format, format, f32);
  return decode(f32, d[0]);
}

TEST(TensorCore, KeepsTwentyFiveBitsBelowTheLargestExponent) {
  EXPECT_EQ(dot(bf16, 1, {{-1, 1}, {0x1p-25, 1}}), 0x1p-25);
  EXPECT_EQ(dot(bf16, 1, {{-1, 1}, {0x1p-26, 1}}), 0);
  EXPECT_EQ(dot(bf16, 1, {{-1, 1}, {-0x1p-26, 1}}), 0);
}

TEST(TensorCore, KeepsThirteenBitsForFp8) {
  EXPECT_EQ(dot(e4m3, 0x1p13, {{1, 1}}), 0x1p13 + 1);
  EXPECT_EQ(dot(e4m3, 0x1p14, {{1, 1}, {1, 1}}), 0x1p14);
}

TEST(TensorCore, DoesNotNormaliseProducts) {
  EXPECT_EQ(dot(bf16, 0x1p-25, {{1.5, 1.5}, {-1.5, 1.5}}), 0x1p-25);
  EXPECT_EQ(dot(bf16, 0x1p-25, {{2.25, 1}, {-2.25, 1}}), 0);
}

TEST(TensorCore, TruncatesTheSumButOverflowsToInfinity) {
  EXPECT_EQ(dot(bf16, 1, {{0x1p-24, 1.5}}), 1);
  EXPECT_EQ(dot(bf16, 0, {{0x1p100, 0x1p100}}), HUGE_VAL);
}

TEST(TensorCore, ANegativeSumUnderflowsToPositiveZero) {
  EXPECT_FALSE(std::signbit(dot(bf16, -0.0, {{-0x1p-80, 0x1p-75}})));
}

TEST(TensorCore, AZeroProductTakesNoPartInTheAlignment) { EXPECT_EQ(dot(bf16, 0x1p-90, {{0x1p100, 0}}), 0x1p-90); }

TEST(TensorCore, InfinityTimesZeroIsNan) { EXPECT_TRUE(std::isnan(dot(f16, 1, {{HUGE_VAL, 0}}))); }

}  // namespace
}  // namespace stile::numerics
