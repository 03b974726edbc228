// Shapes and types, as every op checks them.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "stile/tensor_view.hpp"
#include "support/dtype_kinds.hpp"
#include "support/required_shape.hpp"
#include "support/rounding.hpp"

namespace stile::ops {

// Of the axis that has `later` axes after it. Missing axes have extent 1.
std::int64_t extent_at(const Dims& shape, int later);
// Of the same axis. One of extent 1 repeats, and so has stride 0.
std::int64_t stride_at(const Dims& shape, const Dims& strides, int later);

// The shape that both broadcast to, if there is one.
std::optional<Dims> broadcast(const Dims& first, const Dims& second);

// Refuses a tensor that does not broadcast to `result`.
void require_broadcast(std::string_view op, std::string_view name, const TensorView& view, const Dims& result);

}  // namespace stile::ops
