// Families of element types.
#pragma once

#include "stile/dtype.hpp"

namespace stile {

constexpr bool is_fp8(DType dtype) { return dtype == DType::float8_e4m3fn || dtype == DType::float8_e5m2; }
constexpr bool is_half(DType dtype) { return dtype == DType::float16 || dtype == DType::bfloat16; }
// The types that kernels widen to float32, and round results to.
constexpr bool is_usual_float(DType dtype) { return is_half(dtype) || dtype == DType::float32; }

}  // namespace stile
