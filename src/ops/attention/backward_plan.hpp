// How the Hopper kernel is to cut up a backward pass. It follows from the shape, the options and the count of SMs.
#pragma once

#include "ops/attention/backward.hpp"
#include "stile/kernels/attention/backward_config.hpp"

namespace stile::ops {

// Its pointers are null until there is a workspace.
struct BackwardPlan {
  AttentionBackwardConfig config;
  unsigned query_entries, key_entries;  // of QuerySums and KeySums
  KeySums key_sums = {};
  KeyOrder order = {};
};

BackwardPlan plan_backward(const AttentionBackwardProblem& problem, const Call& call);

}  // namespace stile::ops
