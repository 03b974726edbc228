// The schedules that the cost model chooses among.
#pragma once

#include <vector>

#include "ops/gemm/hopper_config.hpp"

namespace stile::ops {

// One kernel, however many rows it is given.
struct Candidate {
  GemmSchedule tile;
  int split_over = 0;  // SMs, which splitting K is to fill; 0 for no split
};

// They do not depend on M. All are valid, and those with no split, of which there is always one, serve every M.
std::vector<Candidate> candidates_for(const GemmTraits& traits);

// Adds the ways in which the candidate can run this problem, if any.
void add_schedules(const Candidate& candidate, const GemmTraits& traits, std::vector<GemmSchedule>& schedules);

std::vector<GemmSchedule> schedules_of(const std::vector<Candidate>& candidates, const GemmTraits& traits);

}  // namespace stile::ops
