// Real numbers as the bits of an element type.
#pragma once

#include <bit>
#include <cstdint>

#include "stile/dtype.hpp"
#include "support/float_format.hpp"

namespace stile::tile {

inline numerics::Format format_of(DType dtype) {
  switch (dtype) {
    case DType::float8_e4m3fn: return numerics::e4m3;
    case DType::float8_e5m2: return numerics::e5m2;
    case DType::float16: return numerics::f16;
    case DType::bfloat16: return numerics::bf16;
    case DType::float32: return numerics::f32;
    default: return numerics::f64;
  }
}

// Rounds once, to nearest.
inline std::uint64_t real_bits(double value, DType dtype) {
  if (dtype == DType::float64) return std::bit_cast<std::uint64_t>(value);
  if (dtype == DType::float32) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return numerics::encode(format_of(dtype), value, {.satfinite = size_of(dtype) == 1});
}

}  // namespace stile::tile
