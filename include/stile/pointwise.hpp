// Ops that read each element once, work in float32 and round once. An output may be an input of the same shape and
// strides. See docs/small-ops.md.
#pragma once

#include <optional>

#include "stile/matmul.hpp"

namespace stile {

struct GatedActivationOptions {
  Activation activation = Activation::silu;  // any but swiglu
};

// out = activation(gate) * up.
void gated_activation(const TensorView& gate, const TensorView& up, const TensorView& out,
                      const GatedActivationOptions& options = {}, const Context& context = {});

struct GatedActivationGradients {
  TensorView out;       // read
  TensorView gate, up;  // written
};

void gated_activation_backward(const TensorView& gate, const TensorView& up, const GatedActivationGradients& gradients,
                               const GatedActivationOptions& options = {}, const Context& context = {});

struct BatchNormOptions {
  std::optional<TensorView> w = {}, bias = {};  // like mean
  float eps = 1e-5F;
  Activation activation = Activation::none;  // any but swiglu
  std::optional<TensorView> residual = {};   // like x
  bool residual_first = false;               // adds it before the activation, as a ResNet does
};

// out = activation((x - mean) / sqrt(var + eps) * w + bias) + residual, for x of [N, C, ...] and mean and var of [C].
void batch_norm(const TensorView& x, const TensorView& mean, const TensorView& var, const TensorView& out,
                const BatchNormOptions& options = {}, const Context& context = {});

struct RotaryOptions {
  std::optional<TensorView> positions = {};  // rows of cos and sin, broadcast to x's leading axes
  bool interleaved = false;                  // pair i is columns 2i and 2i + 1, and not i and pairs + i
  bool inverse = false;                      // turns the other way, which gives the gradient
};

// Turns pairs of the first 2 * pairs columns of x of [..., D], and copies the rest. cos and sin are [..., pairs],
// broadcast to x's leading axes, or with positions [P, pairs]. For a position out of range both count as 0.
void rotary(const TensorView& x, const TensorView& cos, const TensorView& sin, const TensorView& out,
            const RotaryOptions& options = {}, const Context& context = {});

}  // namespace stile
