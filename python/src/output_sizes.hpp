// Checks for the ops that in C++ take their sizes from an output, and in Python from numbers.
#pragma once

#include "stile/error.hpp"
#include "support/required_shape.hpp"
#include "support/text.hpp"

namespace stile::python {

inline void require_count(std::string_view op, std::string_view name, std::int64_t count) {
  if (count < 0) fail<InvalidArgument>("{}: {} is {}; it must be 0 or more", op, name, count);
}

}  // namespace stile::python
