// For the tools that take an op by name.
#pragma once

#include <string>

#include "stile/explain.hpp"

namespace stile::detail {

// "matmul M N K, linear M N K, ...".
std::string sample_usage();

// Adds the call to the context's dry run. Returns false if there is no op of that name.
bool plan_sample(const SampleCall& call, const Context& context);

}  // namespace stile::detail
