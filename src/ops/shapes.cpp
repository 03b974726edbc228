#include "ops/shapes.hpp"

#include <algorithm>

#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::ops {

std::int64_t extent_at(const Dims& shape, int later) {
  return later < shape.rank() ? shape[shape.rank() - 1 - later] : 1;
}

std::int64_t stride_at(const Dims& shape, const Dims& strides, int later) {
  return extent_at(shape, later) == 1 ? 0 : strides[shape.rank() - 1 - later];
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

void require_broadcast(std::string_view op, std::string_view name, const TensorView& view, const Dims& result) {
  if (broadcast(view.shape, result) == result) return;
  fail<InvalidArgument>("{}: {} has shape {}, which does not broadcast to the result's, {}", op, name,
                        to_string(view.shape), to_string(result));
}

}  // namespace stile::ops
