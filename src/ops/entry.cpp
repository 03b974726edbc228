#include "ops/entry.hpp"

#include "support/text.hpp"

namespace stile::ops {

Source Entry::source() const {
  std::string attributes = bounds.empty() ? "" : text("__launch_bounds__({})", bounds);
  if (cluster > 1) attributes += text(" __cluster_dims__({})", cluster);
  return {text(R"(#include "stile/kernels/{}.hpp"

{}
extern "C" __global__ void {}
{}(const __grid_constant__ stile::{} arguments) {{
  stile::{}(arguments);
}}
)",
               header, definitions, attributes, name, arguments, function),
          text("{}.cu", name.substr(name.find('_') + 1))};
}

KernelRecipe Entry::recipe() const {
  return {name, function + definitions, [entry = *this] { return entry.source(); }};
}

}  // namespace stile::ops
