// Checks for the ops that in C++ take their sizes from an output, and in Python from numbers.
#pragma once

#include "stile/error.hpp"
#include "stile/tensor_view.hpp"
#include "support/text.hpp"

namespace stile::python {

inline void require_shape(std::string_view op, std::string_view name, const TensorView& output, const Dims& shape) {
  if (output.shape == shape) return;
  fail<InvalidArgument>("{}: {} has shape {}; it must be {}", op, name, to_string(output.shape), to_string(shape));
}

inline void require_count(std::string_view op, std::string_view name, std::int64_t count) {
  if (count < 0) fail<InvalidArgument>("{}: {} is {}; it must be 0 or more", op, name, count);
}

}  // namespace stile::python
