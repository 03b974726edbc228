// A server sees every M at a fixed N and K, and each new kernel costs it a compilation. So all those products choose
// from one short menu of kernels.
#pragma once

#include <vector>

#include "ops/gemm/candidates.hpp"

namespace stile::ops {

// It does not depend on M, and serves every M.
std::vector<Candidate> menu_for(const GemmTraits& traits);

}  // namespace stile::ops
