// The schedules that the cost model chooses among.
//
// A server sees every M at a fixed N and K, and each new config costs it a compilation. So a short M counts as one of
// 10 or 14 lengths, for which any tile width may be chosen, and a long one chooses among 14 or 11 configs.
#pragma once

#include <vector>

#include "ops/gemm/hopper_config.hpp"

namespace stile::ops {

int representative_rows(const GemmTraits& traits);

// Never empty, and all valid.
std::vector<GemmSchedule> candidate_schedules(const GemmTraits& traits);

}  // namespace stile::ops
