// The one wording for a tensor of the wrong shape.
#pragma once

#include <string_view>

#include "stile/error.hpp"
#include "stile/tensor_view.hpp"
#include "support/text.hpp"

namespace stile {

inline void require_shape(std::string_view op, std::string_view name, const TensorView& view, const Dims& wanted) {
  if (view.shape == wanted) return;
  fail<InvalidArgument>("{}: {} has shape {}; it must have shape {}", op, name, to_string(view.shape),
                        to_string(wanted));
}

}  // namespace stile
