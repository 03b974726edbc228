#include "stile/rowwise.hpp"

#include "arrays.hpp"

namespace stile::python {
namespace {

// A result that is there only if the tensor that it takes after is.
struct Extra {
  nb::object array = nb::none();
  std::optional<TensorView> view = {};
};

Extra extra_like(ArrayCall& call, std::string_view name, nb::handle given, const std::optional<TensorView>& like) {
  if (!like) return given.is_none() ? Extra{} : Extra{nb::borrow(given), call.output(name, given)};
  auto [array, view] = call.result_named(name, given, like->shape, like->dtype);
  return {std::move(array), view};
}

nb::object rms_norm_arrays(nb::handle x, nb::handle w, float eps, nb::handle residual, nb::handle out_dtype,
                           nb::handle out, nb::handle sum) {
  ArrayCall call("rms_norm");
  const TensorView rows = call.input("x", x);
  const auto weight = call.optional_input("w", w), added = call.optional_input("residual", residual);
  const auto result = call.result(out, rows.shape, out_dtype, rows.dtype);
  const Extra total = extra_like(call, "sum", sum, added);
  call.run([&](const Context& context) { rms_norm(rows, weight, result.view, {eps, added, total.view}, context); });
  return added ? nb::make_tuple(result.array, total.array) : result.array;
}

nb::object layer_norm_arrays(nb::handle x, nb::handle w, nb::handle bias, float eps, nb::handle out_dtype,
                             nb::handle out) {
  ArrayCall call("layer_norm");
  const TensorView rows = call.input("x", x);
  const auto weight = call.optional_input("w", w), shift = call.optional_input("bias", bias);
  const auto result = call.result(out, rows.shape, out_dtype, rows.dtype);
  call.run([&](const Context& context) { layer_norm(rows, weight, result.view, {shift, eps}, context); });
  return result.array;
}

nb::object softmax_arrays(nb::handle x, int axis, nb::handle out_dtype, nb::handle out) {
  ArrayCall call("softmax");
  const TensorView rows = call.input("x", x);
  const auto result = call.result(out, rows.shape, out_dtype, rows.dtype);
  call.run([&](const Context& context) { softmax(rows, result.view, {axis}, context); });
  return result.array;
}

nb::tuple rms_norm_gradients(nb::handle x, nb::handle w, nb::handle grad_out, float eps, nb::handle grad_sum,
                             nb::handle grad_x, nb::handle grad_w) {
  ArrayCall call("rms_norm_backward");
  const TensorView rows = call.input("x", x);
  const auto weight = call.optional_input("w", w);
  const auto of_x = call.result_named("grad_x", grad_x, rows.shape, rows.dtype);
  const Extra of_w = extra_like(call, "grad_w", grad_w, weight);
  const RmsNormGradients gradients{call.input("grad_out", grad_out), call.optional_input("grad_sum", grad_sum),
                                   of_x.view, of_w.view};
  call.run([&](const Context& context) { rms_norm_backward(rows, weight, gradients, {.eps = eps}, context); });
  return nb::make_tuple(of_x.array, of_w.array);
}

nb::tuple layer_norm_gradients(nb::handle x, nb::handle w, nb::handle bias, nb::handle grad_out, float eps,
                               nb::handle grad_x, nb::handle grad_w, nb::handle grad_bias) {
  ArrayCall call("layer_norm_backward");
  const TensorView rows = call.input("x", x);
  const auto weight = call.optional_input("w", w), shift = call.optional_input("bias", bias);
  const auto of_x = call.result_named("grad_x", grad_x, rows.shape, rows.dtype);
  const Extra of_w = extra_like(call, "grad_w", grad_w, weight);
  const Extra of_bias = extra_like(call, "grad_bias", grad_bias, shift);
  const LayerNormGradients gradients{call.input("grad_out", grad_out), of_x.view, of_w.view, of_bias.view};
  call.run([&](const Context& context) { layer_norm_backward(rows, weight, gradients, {shift, eps}, context); });
  return nb::make_tuple(of_x.array, of_w.array, of_bias.array);
}

nb::object softmax_gradient(nb::handle out, nb::handle grad_out, int axis, nb::handle grad_x) {
  ArrayCall call("softmax_backward");
  const TensorView rows = call.input("out", out), of_out = call.input("grad_out", grad_out);
  const auto of_x = call.result_named("grad_x", grad_x, rows.shape, rows.dtype);
  call.run([&](const Context& context) { softmax_backward(rows, of_out, of_x.view, {axis}, context); });
  return of_x.array;
}

}  // namespace

void bind_rowwise(nb::module_& module) {
  const auto none = nb::none();
  module.def(
      "rms_norm", rms_norm_arrays, "x"_a.none(), "w"_a = none, nb::kw_only(), "eps"_a = 1e-6, "residual"_a = none,
      "out_dtype"_a = none, "out"_a = none, "sum"_a = none,
      nb::sig("def rms_norm(x: typing.Any, w: typing.Any = None, *, eps: float = 1e-6, "
              "residual: typing.Any = None, out_dtype: typing.Any = None, out: typing.Any = None, "
              "sum: typing.Any = None) -> typing.Any"),
      "x / sqrt(mean(x ** 2) + eps) * w, over the last axis.\n\n"
      "With a residual, x + residual is rounded to the residual's type and takes the place of x, and the result\n"
      "is (out, that sum). `sum` may be the residual itself.");
  module.def("layer_norm", layer_norm_arrays, "x"_a.none(), "w"_a = none, "bias"_a = none, nb::kw_only(),
             "eps"_a = 1e-5, "out_dtype"_a = none, "out"_a = none,
             nb::sig("def layer_norm(x: typing.Any, w: typing.Any = None, bias: typing.Any = None, *, "
                     "eps: float = 1e-5, out_dtype: typing.Any = None, out: typing.Any = None) -> typing.Any"),
             "(x - mean(x)) / sqrt(variance(x) + eps) * w + bias, over the last axis.");
  module.def(
      "softmax", softmax_arrays, "x"_a.none(), nb::kw_only(), "axis"_a = -1, "out_dtype"_a = none, "out"_a = none,
      nb::sig("def softmax(x: typing.Any, *, axis: int = -1, out_dtype: typing.Any = None, "
              "out: typing.Any = None) -> typing.Any"),
      "exp(x) / sum(exp(x)) along an axis. -inf gives exactly 0, unless the whole row is -inf, which gives NaN.");
  module.def("rms_norm_backward", rms_norm_gradients, "x"_a.none(), "w"_a.none(), "grad_out"_a.none(), nb::kw_only(),
             "eps"_a = 1e-6, "grad_sum"_a = none, "grad_x"_a = none, "grad_w"_a = none,
             nb::sig("def rms_norm_backward(x: typing.Any, w: typing.Any, grad_out: typing.Any, *, eps: float = 1e-6, "
                     "grad_sum: typing.Any = None, grad_x: typing.Any = None, grad_w: typing.Any = None) "
                     "-> tuple[typing.Any, typing.Any]"),
             "The gradients (grad_x, grad_w) for a call of `rms_norm`. With no w, grad_w is None.\n\n"
             "After a call with a residual, pass its sum as x and that sum's gradient as grad_sum. grad_x is then the\n"
             "residual's gradient too.");
  module.def("layer_norm_backward", layer_norm_gradients, "x"_a.none(), "w"_a.none(), "bias"_a.none(),
             "grad_out"_a.none(), nb::kw_only(), "eps"_a = 1e-5, "grad_x"_a = none, "grad_w"_a = none,
             "grad_bias"_a = none,
             nb::sig("def layer_norm_backward(x: typing.Any, w: typing.Any, bias: typing.Any, grad_out: typing.Any, *, "
                     "eps: float = 1e-5, grad_x: typing.Any = None, grad_w: typing.Any = None, "
                     "grad_bias: typing.Any = None) -> tuple[typing.Any, typing.Any, typing.Any]"),
             "The gradients (grad_x, grad_w, grad_bias) for a call of `layer_norm`. That of a missing tensor is None.");
  module.def("softmax_backward", softmax_gradient, "out"_a.none(), "grad_out"_a.none(), nb::kw_only(), "axis"_a = -1,
             "grad_x"_a = none,
             nb::sig("def softmax_backward(out: typing.Any, grad_out: typing.Any, *, axis: int = -1, "
                     "grad_x: typing.Any = None) -> typing.Any"),
             "The gradient of x for a call of `softmax` that returned out.");
}

}  // namespace stile::python
