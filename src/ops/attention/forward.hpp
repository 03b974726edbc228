// The backends of the forward pass, and the two kernels that they choose from.
#pragma once

#include <cstddef>
#include <functional>

#include "ops/attention/problem.hpp"

namespace stile::ops {

// The output is not empty.
void run_hopper_attention(const AttentionProblem& problem, Call& call);
void run_portable_attention(const AttentionProblem& problem, Call& call);

// A kernel that has been chosen, and waits for its workspace and for inputs that it can read.
struct ForwardKernel {
  unsigned tile_rows, query_rows;  // as tile_in_slot() takes them
  std::size_t workspace_bytes;
  std::function<void(const AttentionProblem&, void* workspace)> launch;
};

// Nothing in the first's config that changes a row's bits depends on the row's neighbours. The second's tiles suit
// sequences of `queries`, and with `batch_invariant` nothing else that changes bits depends on them either.
ForwardKernel hopper_kernel(const AttentionProblem& problem, const Call& call);
ForwardKernel portable_kernel(const AttentionProblem& problem, int queries, const Call& call);

inline char out_vector(const AttentionProblem& problem, const Call& call) {
  return problem.out.has_vectors(Major::row, 16) && !call.any_layout() ? 8 : 1;
}

}  // namespace stile::ops
