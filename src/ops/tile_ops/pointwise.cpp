#include "stile/pointwise.hpp"

#include <algorithm>

#include "ops/shapes.hpp"
#include "ops/tile_ops/shipped.hpp"
#include "ops/tile_ops/tile_op.hpp"
#include "ops/tile_ops/walk.hpp"
#include "stile/error.hpp"
#include "support/overlap.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using namespace ops;

Fixed number_of(std::string_view op, Activation activation) {
  if (activation != Activation::swiglu) return {static_cast<int>(activation)};
  fail<InvalidArgument>("{}: activation is 'swiglu'; it must be relu, gelu, gelu_tanh, silu or none", op);
}

OpCall::Option option_of(Activation activation) { return {"activation", std::string(name_of(activation))}; }

// For an optional tensor that the kernel is told not to read.
TensorView absent(DType dtype, const Dims& shape) { return stretched({nullptr, dtype}, shape); }

TensorView along_channels(TensorView vector, const Dims& shape) {
  while (vector.rank() < shape.rank() - 1) vector = with_axis(vector, 1);
  return stretched(vector, shape);
}

void require_broadcast(std::string_view name, const Dims& given, int kept, const Dims& leading) {
  if (broadcast(all_but_last(given, kept), leading) == leading) return;
  fail<InvalidArgument>("rotary: {} has shape {}, which{} must broadcast to x's leading axes, {}", name,
                        to_string(given), kept == 0 ? "" : " but for its last axis", to_string(leading));
}

}  // namespace

void gated_activation(const TensorView& gate, const TensorView& up, const TensorView& out,
                      const GatedActivationOptions& options, const Context& context) {
  const Fixed activation = number_of("gated_activation", options.activation);
  TileOp op("gated_activation");
  const TensorView& gates = op.real("gate", gate, Operand::input_in_place);
  const TensorView& ups = op.like(gates, gate.shape, "up", up, Operand::input_in_place);
  const TensorView& result = op.like(gates, gate.shape, "out", out, Operand::output);
  const auto work = [&](Call& call) {
    walk_elements({result, gates, ups}, gate.rank(), [&](const Views& each) {
      launch_shipped(call, "stile_gated", grid_for(call, each[0], 2048), {each[0], each[1], each[2], activation});
    });
  };
  op.run(context, work, [&] { return Options{option_of(options.activation)}; });
}

void gated_activation_backward(const TensorView& gate, const TensorView& up, const GatedActivationGradients& gradients,
                               const GatedActivationOptions& options, const Context& context) {
  const Fixed activation = number_of("gated_activation_backward", options.activation);
  TileOp op("gated_activation_backward");
  const TensorView& gates = op.real("gate", gate, Operand::input_in_place);
  const TensorView& ups = op.like(gates, gate.shape, "up", up, Operand::input_in_place);
  const TensorView& grad_out = op.like(gates, gate.shape, "grad_out", gradients.out, Operand::input_in_place);
  const TensorView& grad_gate = op.like(gates, gate.shape, "grad_gate", gradients.gate, Operand::output);
  const TensorView& grad_up = op.like(gates, gate.shape, "grad_up", gradients.up, Operand::output);
  const auto work = [&](Call& call) {
    walk_elements({grad_gate, grad_up, gates, ups, grad_out}, gate.rank(), [&](const Views& each) {
      launch_shipped(call, "stile_gated_backward", grid_for(call, each[0], 1024),
                     {each[0], each[1], each[2], each[3], each[4], activation});
    });
  };
  op.run(context, work, [&] { return Options{option_of(options.activation)}; });
}

void batch_norm(const TensorView& x, const TensorView& mean, const TensorView& var, const TensorView& out,
                const BatchNormOptions& options, const Context& context) {
  const Fixed activation = number_of("batch_norm", options.activation);
  if (!(options.eps >= 0)) fail<InvalidArgument>("batch_norm: eps is {}; it must be 0 or more", options.eps);
  TileOp op("batch_norm");
  const TensorView& input = op.real("x", x, Operand::input_in_place);
  op.require_rank(input, 2, Dims::max_rank, "(N, C, ...)");
  const Dims channels{x.shape[1]};
  require_shape("batch_norm", "mean", mean, channels);
  const TensorView& means = op.real("mean", mean);
  const TensorView& vars = op.like(means, channels, "var", var);
  const TensorView no_vector = absent(mean.dtype, channels), no_residual = absent(x.dtype, x.shape);
  const TensorView& w = options.w ? op.like(means, channels, "w", *options.w) : no_vector;
  const TensorView& bias = options.bias ? op.like(means, channels, "bias", *options.bias) : no_vector;
  const TensorView& residual =
      options.residual ? op.like(input, x.shape, "residual", *options.residual, Operand::input_in_place) : no_residual;
  const TensorView& result = op.like(input, x.shape, "out", out, Operand::output);

  const auto work = [&](Call& call) {
    Views views{result, input, residual};
    for (const TensorView* vector : {&means, &vars, &w, &bias}) views.push_back(along_channels(*vector, x.shape));
    walk_elements(views, x.rank(), [&](const Views& each) {
      const bool by_column = std::any_of(&each[3], &each[6] + 1, [](const auto& view) { return view.strides[3] != 0; });
      // A tall tile spreads the cost of a column's four parameters.
      const TileGrid grid = grid_for(call, each[0], 2048, by_column ? 64 : 2048);
      launch_shipped(
          call, "stile_batch_norm", grid,
          {each[0], each[1], each[2], each[3], each[4], each[5], each[6], options.eps, Fixed{options.w.has_value()},
           Fixed{options.bias.has_value()}, Fixed{options.residual.has_value()}, Fixed{options.residual_first},
           activation, fitted(call, by_column)});
    });
  };
  op.run(context, work, [&] {
    return Options{{"eps", options.eps}, option_of(options.activation), {"residual_first", options.residual_first}};
  });
}

void rotary(const TensorView& x, const TensorView& cos, const TensorView& sin, const TensorView& out,
            const RotaryOptions& options, const Context& context) {
  TileOp op("rotary");
  const TensorView& input = op.real("x", x, Operand::input_in_place);
  const TensorView& cosines = op.real("cos", cos);
  const TensorView& sines = op.like(cosines, cos.shape, "sin", sin);
  op.require_rank(input, 1, Dims::max_rank - 1, "(..., D), with at most 7 axes");
  const Dims leading = all_but_last(x.shape);
  const TensorView no_positions = absent(DType::int32, {});
  const TensorView& positions = options.positions ? op.ids("positions", *options.positions) : no_positions;
  if (options.positions) {
    op.require_rank(cosines, 2, 2, "(P, pairs) when there are positions");
    require_broadcast("positions", positions.shape, 0, leading);
  } else {
    op.require_rank(cosines, 1, Dims::max_rank, "(..., pairs)");
    require_broadcast("cos", cos.shape, 1, leading);
  }
  const std::int64_t pairs = cos.shape[cos.rank() - 1], width = x.shape[leading.rank()];
  if (pairs > width / 2) {
    fail<InvalidArgument>("rotary: cos has shape {} and x has {} columns; give one angle for each pair, so at most {}",
                          to_string(cos.shape), width, width / 2);
  }
  const TensorView& result = op.like(input, x.shape, "out", out, Operand::output);

  const auto work = [&](Call& call) {
    const auto table = [&](const TensorView& angles) {
      return stretched(options.positions ? angles : with_axis(angles, angles.rank() - 1), leading, 2);
    };
    const Views views{result, input, table(cosines), table(sines), stretched(positions, leading)};
    const std::int64_t copy_until = same_elements(input, result) ? 2 * pairs : width;
    walk_rows(views, leading.rank(), [&](const Views& each) {
      const TileGrid grid = grid_for(call, each[0].elements() / width, std::max<std::int64_t>(pairs, 1), 1024);
      launch_shipped(call, "stile_rotary", grid,
                     {each[0], each[1], each[2], each[3], each[4], fitted(call, pairs), fitted(call, copy_until),
                      options.inverse ? -1.0 : 1.0, Fixed{options.positions.has_value()}, Fixed{options.interleaved}});
    });
  };
  op.run(context, work, [&] { return Options{{"interleaved", options.interleaved}, {"inverse", options.inverse}}; });
}

}  // namespace stile
