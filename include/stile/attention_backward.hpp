// The gradients of attention's inputs, from those of its results. See docs/attention-backward.md.
#pragma once

#include <optional>

#include "stile/attention.hpp"

namespace stile {

// Each has the shape and type of the tensor that it is named after, and any strides.
struct AttentionGradients {
  TensorView out;                      // read
  std::optional<TensorView> lse = {};  // read; with none, zeros
  TensorView q, k, v;                  // written
};

// Takes the arguments of a finished call of attention(), whose options must have had an `lse`. A score change must also
// define `score_slope`, its derivative by x, with the parameters of `score`. The last bits of gradients.q may differ
// from run to run unless the context is deterministic.
void attention_backward(const TensorView& q, const TensorView& k, const TensorView& v, const TensorView& out,
                        const AttentionGradients& gradients, const AttentionOptions& options,
                        const Context& context = {});

// Likewise for varlen_attention(). Tokens that belong to no sequence get zeros.
void varlen_attention_backward(const TensorView& q, const TensorView& k, const TensorView& v,
                               const TensorView& q_offsets, const TensorView& k_offsets, const TensorView& out,
                               const AttentionGradients& gradients, const AttentionOptions& options,
                               const Context& context = {});

}  // namespace stile
