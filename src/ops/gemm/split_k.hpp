// Splitting a product along K: the parts go to the workspace, and a second kernel adds them in a fixed order.
#pragma once

#include <cstddef>

#include "ops/gemm/problem.hpp"

namespace stile::ops {

// The splits take the outer batch axis, and the second kernel cannot pair a gate's halves.
bool can_split(const GemmProblem& problem);

constexpr DType dtype_of_parts(DType operands) { return operands == DType::int8 ? DType::int32 : DType::float32; }

// The workspace for `splits` parts; none for 1.
std::size_t split_bytes(const GemmShape& shape, int splits);

// The product that writes the parts, each `split_depth` of K, to `workspace`.
GemmProblem partial_products(const GemmProblem& problem, int split_depth, void* workspace);

void add_parts(const GemmProblem& problem, const GemmProblem& parts, Call& call);

}  // namespace stile::ops
