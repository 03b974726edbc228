// An image of a few channels would leave most of each block of K empty. Folding makes the pixels under one row of the
// filter the channels of one wide pixel, which overlaps its neighbours in memory.
#pragma once

#include <string>

#include "ops/conv/problem.hpp"

namespace stile::ops {

bool needs_folding(const ConvProblem& problem);
std::string folding_refusal(const ConvProblem& problem);

// The same sums, by a filter that is one tap wide, over copies of x and w in the workspace.
ConvProblem folded(ConvProblem problem, Call& call);

}  // namespace stile::ops
