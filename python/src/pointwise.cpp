#include "stile/pointwise.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string_view.h>

#include "images.hpp"

namespace stile::python {
namespace {

using OptionalName = std::optional<std::string_view>;

nb::object batch_norm_arrays(nb::handle x, nb::handle mean, nb::handle var, nb::handle w, nb::handle bias, float eps,
                             OptionalName activation, nb::handle residual, bool residual_first, nb::handle out) {
  ArrayCall call("batch_norm");
  const TensorView image = call.input("x", x), means = call.input("mean", mean), vars = call.input("var", var);
  const BatchNormOptions options{.w = call.optional_input("w", w),
                                 .bias = call.optional_input("bias", bias),
                                 .eps = eps,
                                 .activation = parse_activation(activation.value_or("none")),
                                 .residual = call.optional_input("residual", residual),
                                 .residual_first = residual_first};
  const auto result = result_for(call, x, image, image.shape, nb::none(), out);
  call.run([&](const Context& context) { batch_norm(image, means, vars, result.view, options, context); });
  return result.array;
}

nb::object gated_arrays(nb::handle gate, nb::handle up, OptionalName activation, nb::handle out) {
  ArrayCall call("gated_activation");
  const GatedActivationOptions options{parse_activation(activation.value_or("none"))};
  const TensorView gates = call.input("gate", gate), ups = call.input("up", up);
  const auto result = call.result_named("out", out, gates.shape, gates.dtype);
  call.run([&](const Context& context) { gated_activation(gates, ups, result.view, options, context); });
  return result.array;
}

nb::tuple gated_gradients(nb::handle gate, nb::handle up, nb::handle grad_out, OptionalName activation,
                          nb::handle grad_gate, nb::handle grad_up) {
  ArrayCall call("gated_activation_backward");
  const GatedActivationOptions options{parse_activation(activation.value_or("none"))};
  const TensorView gates = call.input("gate", gate), ups = call.input("up", up);
  const auto of_gate = call.result_named("grad_gate", grad_gate, gates.shape, gates.dtype);
  const auto of_up = call.result_named("grad_up", grad_up, gates.shape, gates.dtype);
  const GatedActivationGradients gradients{call.input("grad_out", grad_out), of_gate.view, of_up.view};
  call.run([&](const Context& context) { gated_activation_backward(gates, ups, gradients, options, context); });
  return nb::make_tuple(of_gate.array, of_up.array);
}

nb::object rotary_arrays(nb::handle x, nb::handle cos, nb::handle sin, nb::handle positions, bool interleaved,
                         bool inverse, nb::handle out) {
  ArrayCall call("rotary");
  const TensorView rows = call.input("x", x), cosines = call.input("cos", cos), sines = call.input("sin", sin);
  const RotaryOptions options{call.optional_input("positions", positions), interleaved, inverse};
  const auto result = call.result_named("out", out, rows.shape, rows.dtype);
  call.run([&](const Context& context) { rotary(rows, cosines, sines, result.view, options, context); });
  return result.array;
}

}  // namespace

void bind_pointwise(nb::module_& module) {
  const auto none = nb::none();
  module.def(
      "batch_norm", batch_norm_arrays, "x"_a.none(), "mean"_a.none(), "var"_a.none(), "w"_a = none, "bias"_a = none,
      nb::kw_only(), "eps"_a = 1e-5, "activation"_a = none, "residual"_a = none, "residual_first"_a = false,
      "out"_a = none,
      nb::sig("def batch_norm(x: typing.Any, mean: typing.Any, var: typing.Any, w: typing.Any"
              " = None, bias: typing.Any = None, *, eps: float = 1e-5, activation: str | None = None, "
              "residual: typing.Any = None, residual_first: bool = False, out: typing.Any = None) -> typing.Any"),
      "activation((x - mean) / sqrt(var + eps) * w + bias) + residual, for x of [N, C, ...] and the rest of [C].\n\n"
      "With residual_first, the residual is added before the activation.");
  module.def("gated_activation", gated_arrays, "gate"_a.none(), "up"_a.none(), nb::kw_only(),
             "activation"_a.none() = "silu", "out"_a = none,
             nb::sig("def gated_activation(gate: typing.Any, up: typing.Any"
                     ", *, activation: str | None = 'silu', out: typing.Any = None) -> typing.Any"),
             "activation(gate) * up, by silu, gelu, gelu_tanh or relu.");
  module.def("gated_activation_backward", gated_gradients, "gate"_a.none(), "up"_a.none(), "grad_out"_a.none(),
             nb::kw_only(), "activation"_a.none() = "silu", "grad_gate"_a = none, "grad_up"_a = none,
             nb::sig("def gated_activation_backward(gate: typing.Any, up: typing.Any, grad_out: typing.Any"
                     ", *, activation: str | None = 'silu', grad_gate: typing.Any = None, grad_up: typing.Any"
                     " = None) -> tuple[typing.Any, typing.Any]"),
             "The gradients of gate and up.");
  module.def(
      "rotary", rotary_arrays, "x"_a.none(), "cos"_a.none(), "sin"_a.none(), nb::kw_only(), "positions"_a = none,
      "interleaved"_a = false, "inverse"_a = false, "out"_a = none,
      nb::sig("def rotary(x: typing.Any, cos: typing.Any, sin: typing.Any, *, positions: typing.Any"
              " = None, interleaved: bool = False, inverse: bool = False, out: typing.Any = None) -> typing.Any"),
      "Turns pairs of the first 2 * pairs columns of x of [..., D], and copies the rest. out may be x.\n\n"
      "cos and sin are [..., pairs], broadcast to x's leading axes. With positions, which are broadcast\n"
      "likewise, they are [P, pairs]. inverse turns the other way, which gives the gradient.");
}

}  // namespace stile::python
