#include "ops/spelling.hpp"

#include <array>

#include "support/text.hpp"

namespace stile::ops {

std::string source_of(DType dtype) { return text("stile::DType::{}", name_of(dtype)); }

std::string element_source(DType dtype) { return "stile::Element<" + source_of(dtype) + ">"; }

std::string source_of(Major major) { return major == Major::row ? "stile::Major::row" : "stile::Major::column"; }

std::string source_of(Grouping grouping) {
  constexpr std::array names{"none", "rows", "depth"};
  return text("stile::Grouping::{}", names[static_cast<int>(grouping)]);
}

std::string source_of(Summation summation) {
  constexpr std::array names{"direct", "promoted", "block_scaled"};
  return text("stile::Summation::{}", names[static_cast<int>(summation)]);
}

}  // namespace stile::ops
