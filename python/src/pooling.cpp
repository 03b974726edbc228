#include "stile/pooling.hpp"

#include "images.hpp"
#include "output_sizes.hpp"

namespace stile::python {
namespace {

Pool2dOptions window_of(std::string_view op, nb::handle size, nb::handle stride, nb::handle padding, bool ceil_mode) {
  return {.kernel_size = pair_of(op, "kernel_size", size),
          .stride = pair_of(op, "stride", stride.is_none() ? size : stride),
          .padding = pair_of(op, "padding", padding),
          .ceil_mode = ceil_mode};
}

nb::object max_pool_arrays(nb::handle x, nb::handle size, nb::handle stride, nb::handle padding, nb::handle dilation,
                           bool ceil_mode, nb::handle out) {
  ArrayCall call("max_pool2d");
  Pool2dOptions options = window_of("max_pool2d", size, stride, padding, ceil_mode);
  options.dilation = pair_of("max_pool2d", "dilation", dilation);
  const TensorView image = call.input("x", x);
  const auto result = result_for(call, x, image, max_pool2d_shape(image.shape, options), nb::none(), out);
  call.run([&](const Context& context) { max_pool2d(image, result.view, options, context); });
  return result.array;
}

nb::object avg_pool_arrays(nb::handle x, nb::handle size, nb::handle stride, nb::handle padding, bool ceil_mode,
                           bool count_include_pad, nb::handle out) {
  ArrayCall call("avg_pool2d");
  Pool2dOptions options = window_of("avg_pool2d", size, stride, padding, ceil_mode);
  options.count_include_pad = count_include_pad;
  const TensorView image = call.input("x", x);
  const auto result = result_for(call, x, image, avg_pool2d_shape(image.shape, options), nb::none(), out);
  call.run([&](const Context& context) { avg_pool2d(image, result.view, options, context); });
  return result.array;
}

nb::object adaptive_pool_arrays(nb::handle x, nb::handle output_size, nb::handle out) {
  ArrayCall call("adaptive_avg_pool2d");
  const auto [height, width] = pair_of("adaptive_avg_pool2d", "output_size", output_size);
  require_count("adaptive_avg_pool2d", "output_size", std::min(height, width));
  const TensorView image = call.input("x", x);
  const Dims shape{image.shape[0], image.shape[1], height, width};
  const auto result = result_for(call, x, image, shape, nb::none(), out);
  require_shape("adaptive_avg_pool2d", "out", result.view, shape);
  call.run([&](const Context& context) { adaptive_avg_pool2d(image, result.view, context); });
  return result.array;
}

}  // namespace

void bind_pooling(nb::module_& module) {
  const auto none = nb::none();
  module.def("max_pool2d", max_pool_arrays, "x"_a.none(), "kernel_size"_a.none(), nb::kw_only(), "stride"_a = none,
             "padding"_a.none() = 0, "dilation"_a.none() = 1, "ceil_mode"_a = false, "out"_a = none,
             nb::sig("def max_pool2d(x: typing.Any, kernel_size: int | typing.Sequence[int], *, stride: int | "
                     "typing.Sequence[int] | None = None, "
                     "padding: int | typing.Sequence[int] = 0, dilation: int | typing.Sequence[int] = 1, ceil_mode: "
                     "bool = False, out: typing.Any = None) -> typing.Any"),
             "The maximum of each window of x of [N, C, H, W], as PyTorch's. A new result is channels-last if x is.");
  module.def("avg_pool2d", avg_pool_arrays, "x"_a.none(), "kernel_size"_a.none(), nb::kw_only(), "stride"_a = none,
             "padding"_a.none() = 0, "ceil_mode"_a = false, "count_include_pad"_a = true, "out"_a = none,
             nb::sig("def avg_pool2d(x: typing.Any, kernel_size: int | typing.Sequence[int], *, stride: int | "
                     "typing.Sequence[int] | None = None, "
                     "padding: int | typing.Sequence[int] = 0, ceil_mode: bool = False, count_include_pad: bool = "
                     "True, out: typing.Any = None) -> typing.Any"),
             "The mean of each window of x of [N, C, H, W], as PyTorch's. A new result is channels-last if x is.");
  module.def("adaptive_avg_pool2d", adaptive_pool_arrays, "x"_a.none(), "output_size"_a.none(), nb::kw_only(),
             "out"_a = none,
             nb::sig("def adaptive_avg_pool2d(x: typing.Any, output_size: int | typing.Sequence[int], *, out: "
                     "typing.Any = None) -> typing.Any"),
             "Means over windows that cut each image into output_size parts, as PyTorch's. 1 gives the global mean.");
}

}  // namespace stile::python
