// Chooses the Hopper GEMM's schedule from a problem's traits alone, with no GPU.
#pragma once

#include <vector>

#include "ops/gemm/candidates.hpp"

namespace stile::ops {

struct RankedSchedule {
  GemmSchedule schedule;
  double microseconds;
};

// Every way in which the candidates can run the problem, fastest first.
std::vector<RankedSchedule> rank_schedules(const std::vector<Candidate>& candidates, const GemmTraits& traits);

// `reuse` is for a product whose a is made from that many times fewer elements than it has, as a convolution's is.
double estimate_microseconds(const GemmTraits& traits, const GemmSchedule& schedule, double reuse = 1);

}  // namespace stile::ops
