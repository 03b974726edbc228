// Branch-free forms of the commonest f32, f16 and bf16 operations, for loops that vectorise.
// They round to nearest even, and give the same bits as the general functions.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>

#include "support/float_format.hpp"

namespace stile::numerics {

// The bits of a result, with the one NaN that f32 arithmetic gives.
inline std::uint32_t canonical(float x) { return x != x ? f32.canonical_nan() : std::bit_cast<std::uint32_t>(x); }

inline float power_of_two(int exponent) { return std::bit_cast<float>((exponent + f32.bias()) << f32.fraction_bits); }

// `a` where `condition` holds, else `b`. Unlike `?:`, it lets the compiler vectorise float arithmetic in either.
inline std::uint32_t blend(bool condition, std::uint32_t a, std::uint32_t b) {
  const std::uint32_t mask = condition ? ~0U : 0U;
  return (a & mask) | (b & ~mask);
}

// `minimum` or `maximum`.
template <bool Max>
std::uint32_t extreme(float a, float b) {
  const auto rank = [](float x) {
    const auto bits = std::bit_cast<std::int32_t>(x);
    return bits ^ (bits >> 31 & INT32_MAX);
  };
  const bool prefers_a = (b != b) | ((a == a) & ((rank(a) > rank(b)) == Max));
  return blend(prefers_a, canonical(a), std::bit_cast<std::uint32_t>(b));
}

// Reads the low 16 bits.
template <const Format& Half>
float widen(std::uint32_t x) {
  if constexpr (Half == bf16) return std::bit_cast<float>(x << 16);
  constexpr int shift = f32.fraction_bits - Half.fraction_bits;
  const std::uint32_t magnitude = (x & std::uint32_t{Half.canonical_nan()}) << shift;
  const float finite = std::bit_cast<float>(magnitude) * power_of_two(f32.bias() - Half.bias());
  const std::uint32_t special = magnitude >= std::uint32_t{Half.infinity() << shift} ? f32.infinity() : 0;
  return std::bit_cast<float>((x >> 15 << 31) | std::bit_cast<std::uint32_t>(finite) | special);
}

template <const Format& Half>
std::uint32_t narrow(float x) {
  constexpr int shift = f32.fraction_bits - Half.fraction_bits;
  constexpr std::uint32_t rebias = (f32.bias() - Half.bias()) << f32.fraction_bits;
  const auto bits = std::bit_cast<std::uint32_t>(x);
  const std::uint32_t magnitude = bits & std::uint32_t{f32.canonical_nan()};
  std::uint32_t rounded = (magnitude - rebias + (1U << (shift - 1)) - 1 + (magnitude >> shift & 1)) >> shift;
  if constexpr (rebias != 0) {
    // Adding a number whose last place is the smallest subnormal makes the host round there.
    const float anchor = power_of_two(Half.min_exponent() + shift);
    const std::uint32_t subnormal =
        std::bit_cast<std::uint32_t>(std::bit_cast<float>(magnitude) + anchor) - std::bit_cast<std::uint32_t>(anchor);
    rounded = blend(magnitude < rebias + std::uint32_t{f32.min_normal()}, subnormal,
                    std::min(rounded, std::uint32_t{Half.infinity()}));
  }
  return blend(magnitude > std::uint32_t{f32.infinity()}, Half.canonical_nan(), bits >> 31 << 15 | rounded);
}

}  // namespace stile::numerics
