// Attention's backward pass, in the form that its backends take.
#pragma once

#include "ops/attention/problem.hpp"

namespace stile::ops {

struct AttentionBackwardProblem : AttentionProblem {
  Heads grad_out;
  Heads grad_lse;  // with null data if there is none
  Heads grad_q, grad_k, grad_v;
};

void run_hopper_backward(const AttentionBackwardProblem& original, Call& call);

}  // namespace stile::ops
