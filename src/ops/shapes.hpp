// Shapes and types, as every op checks them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "stile/tensor_view.hpp"

namespace stile::ops {

constexpr bool is_fp8(DType dtype) { return dtype == DType::float8_e4m3fn || dtype == DType::float8_e5m2; }

// The types that kernels widen to float32, and round results to.
constexpr bool is_usual_float(DType dtype) {
  return dtype == DType::bfloat16 || dtype == DType::float16 || dtype == DType::float32;
}

constexpr std::int64_t ceil_div(std::int64_t length, std::int64_t step) { return (length + step - 1) / step; }
constexpr std::int64_t round_up(std::int64_t length, std::int64_t step) { return ceil_div(length, step) * step; }

// Of the axis that has `later` axes after it. Missing axes have extent 1.
std::int64_t extent_at(const Dims& shape, int later);

// The shape that both broadcast to, if there is one.
std::optional<Dims> broadcast(const Dims& first, const Dims& second);

// Refuses a tensor whose shape is not `wanted`.
void require_shape(std::string_view op, std::string_view name, const TensorView& view, const Dims& wanted);

}  // namespace stile::ops
