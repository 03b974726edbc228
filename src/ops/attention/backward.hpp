// Attention's backward pass, in the form that its backends take.
#pragma once

#include "ops/attention/problem.hpp"

namespace stile::ops {

struct AttentionBackwardProblem : AttentionProblem {
  Heads grad_out;
  Heads grad_lse;  // with null data if there is none
  Heads grad_q, grad_k, grad_v;

  // Over all heads and sequences. Each has a gradient in memory, so the count cannot overflow.
  std::int64_t all_queries() const {
    return std::int64_t{shape.queries} * shape.heads * (q.packed ? 1 : shape.sequences);
  }
  // With queries and keys exchanged, so that its slots number the tiles of keys.
  AttentionProblem mirrored() const;
  // As Promise::vector, for the gradients.
  int out_vector(const Call& call) const;
};

// With few queries in all, a few roundings make the largest error, and the fast kernels' could be the unlucky ones.
bool needs_precision(const AttentionBackwardProblem& problem, const Call& call);

void run_hopper_backward(const AttentionBackwardProblem& original, Call& call);
void run_portable_backward(const AttentionBackwardProblem& original, Call& call);

}  // namespace stile::ops
