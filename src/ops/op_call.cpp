// What a registered backend asks of the call that it is given.
#include <fmt/ranges.h>

#include <algorithm>

#include "stile/backend.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

template <class Named>
const Named& find_named(const std::vector<Named>& all, std::string_view name, std::string_view op,
                        std::string_view kind) {
  const auto found = std::ranges::find(all, name, &Named::name);
  if (found != all.end()) return *found;
  std::vector<std::string_view> names(all.size());
  std::ranges::transform(all, names.begin(), &Named::name);
  fail<InvalidArgument>("{}: this call has no {} '{}'; it has [{}]", op, kind, name, fmt::join(names, ", "));
}

}  // namespace

bool OpCall::has(std::string_view name) const {
  return std::ranges::count(tensors, name, &Tensor::name) + std::ranges::count(options, name, &Option::name) > 0;
}

const OpCall::Tensor& OpCall::tensor(std::string_view name) const { return find_named(tensors, name, op, "tensor"); }

const OpCall::Option& OpCall::find_option(std::string_view name) const {
  return find_named(options, name, op, "option");
}

}  // namespace stile
