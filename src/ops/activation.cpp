// The activations' names, for users and in generated source.
#include <algorithm>
#include <array>

#include "ops/gemm/epilogue.hpp"
#include "stile/error.hpp"
#include "stile/matmul.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

struct ActivationName {
  std::string_view name;
  std::string_view function;  // in kernels/gemm/epilogue.hpp
};

// In the order of the enum.
constexpr std::array<ActivationName, 6> activations{{{"none", ""},
                                                     {"relu", "Relu"},
                                                     {"gelu", "Gelu"},
                                                     {"gelu_tanh", "GeluTanh"},
                                                     {"silu", "Silu"},
                                                     {"swiglu", "Silu"}}};

}  // namespace

Activation parse_activation(std::string_view name) {
  const auto* found = std::ranges::find(activations, name, &ActivationName::name);
  if (found == activations.end()) {
    fail<InvalidArgument>("activation is '{}'; it must be relu, gelu, gelu_tanh, silu, swiglu or none", name);
  }
  return static_cast<Activation>(found - activations.begin());
}

std::string_view name_of(Activation activation) { return activations.at(static_cast<std::size_t>(activation)).name; }

std::string_view ops::function_of(Activation activation) {
  return activations.at(static_cast<std::size_t>(activation)).function;
}

}  // namespace stile
