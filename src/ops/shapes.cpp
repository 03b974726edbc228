#include "ops/shapes.hpp"

#include <algorithm>

#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::ops {

std::int64_t extent_at(const Dims& shape, int later) {
  return later < shape.rank() ? shape[shape.rank() - 1 - later] : 1;
}

std::optional<Dims> broadcast(const Dims& first, const Dims& second) {
  Dims result;
  for (int later = std::max(first.rank(), second.rank()) - 1; later >= 0; --later) {
    const std::int64_t x = extent_at(first, later), y = extent_at(second, later);
    if (x != y && x != 1 && y != 1) return std::nullopt;
    result.push_back(x == 1 ? y : x);
  }
  return result;
}

void require_shape(std::string_view op, std::string_view name, const TensorView& view, const Dims& wanted) {
  if (view.shape == wanted) return;
  fail<InvalidArgument>("{}: {} has shape {}; it must have shape {}", op, name, to_string(view.shape),
                        to_string(wanted));
}

}  // namespace stile::ops
