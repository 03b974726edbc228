// conv2d: checks the tensors and options, and dispatches.
#include "stile/conv.hpp"

#include <algorithm>
#include <array>
#include <span>

#include "ops/conv/problem.hpp"
#include "ops/shapes.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using ops::Matrix;
using ops::Operand;

// Kernels count in an int, and step a patch past each edge.
constexpr std::int64_t longest_axis = 1 << 30, largest_option = 1 << 16, most_rows = (std::int64_t{1} << 31) - 4096;

void check_pair(std::string_view name, const Conv2dOptions::Pair& pair, int least) {
  if (std::ranges::min(pair) >= least && std::ranges::max(pair) <= largest_option) return;
  fail<InvalidArgument>("conv2d: {} is {}; each must be from {} to {}", name, to_string(Dims(pair)), least,
                        largest_option);
}

void check_types(std::span<const Operand> operands) {
  for (const Operand& operand : operands) {
    const DType dtype = operand.view->dtype;
    if (!is_usual_float(dtype) && dtype != DType::float64) {
      fail<InvalidArgument>("conv2d: {} is {}; convert it to bfloat16, float16 or float32", operand.name,
                            name_of(dtype));
    }
  }
  const DType x = operands[0].view->dtype, w = operands[1].view->dtype;
  if (x != w)
    fail<InvalidArgument>("conv2d: x is {} but w is {}; convert one to the other's type", name_of(x), name_of(w));
}

void check_sizes(const Dims& w, const Dims& out) {
  const auto product = [](auto... extents) { return (static_cast<double>(extents) * ...); };
  if (product(out[0], out[2], out[3]) > most_rows) {
    fail<InvalidArgument>("conv2d: out has shape {}; a call can have fewer than 2^31 pixels, so split the batch",
                          to_string(out));
  }
  if (product(round_up(w[1], 64), w[2], w[3]) > longest_axis) {
    fail<InvalidArgument>("conv2d: w has shape {}; a filter can have at most 2^30 weights", to_string(w));
  }
}

// Of one of four axes, counting those that a broadcast tensor lacks.
std::int64_t stride_of(const TensorView& view, int axis) { return ops::stride_at(view.shape, view.strides, 3 - axis); }

Matrix image_of(const TensorView& view, std::int64_t width, std::int64_t channels) {
  return {{view.data, stride_of(view, 3), stride_of(view, 1), stride_of(view, 2), stride_of(view, 0)},
          view.dtype,
          static_cast<int>(width),
          static_cast<int>(channels)};
}

ops::ConvProblem problem_of(const TensorView& x, const TensorView& w, const TensorView& out,
                            const Conv2dOptions& options) {
  const auto narrow = [](std::int64_t value) { return static_cast<int>(value); };
  const auto along = [&](int axis) {
    return ConvAxis{narrow(x.shape[2 + axis]), narrow(w.shape[2 + axis]), narrow(options.stride[axis]),
                    narrow(options.padding[axis]), narrow(options.dilation[axis])};
  };
  const int filters = narrow(w.shape[0] / options.groups);
  ops::ConvProblem problem{.along_x = along(1),
                           .along_y = along(0),
                           .ends = {narrow(out.shape[3]), narrow(out.shape[2]), narrow(out.shape[0])},
                           .groups = narrow(options.groups),
                           .channels = narrow(w.shape[1]),
                           .filters = filters,
                           .x = image_of(x, x.shape[3], x.shape[1]),
                           .w = {{w.data, stride_of(w, 0), stride_of(w, 1), stride_of(w, 3), stride_of(w, 2)},
                                 w.dtype,
                                 narrow(w.shape[0]),
                                 narrow(w.shape[1])},
                           .out = image_of(out, out.shape[3], filters),
                           .bias = {},
                           .residual = {},
                           .activation = options.activation,
                           .residual_first = options.residual_first};
  if (options.residual) problem.residual = image_of(*options.residual, out.shape[3], filters);
  if (options.bias) {
    const std::int64_t stride = stride_of(*options.bias, 3);
    problem.bias = {{options.bias->data, 0, stride, options.groups > 1 ? filters * stride : 0},
                    options.bias->dtype,
                    narrow(problem.pixels()),
                    filters};
  }
  return problem;
}

}  // namespace

Dims conv2d_shape(const Dims& x, const Dims& w, const Conv2dOptions& options) {
  const auto fits = [](std::int64_t extent) { return extent >= 0 && extent <= longest_axis; };
  if (x.rank() != 4 || w.rank() != 4 || !std::ranges::all_of(x, fits) || !std::ranges::all_of(w, fits)) {
    fail<InvalidArgument>(
        "conv2d: x has shape {} and w has shape {}; they must be (N, C, H, W) and (K, C / groups, R, S), with at most "
        "2^30 along each axis",
        to_string(x), to_string(w));
  }
  check_pair("stride", options.stride, 1);
  check_pair("padding", options.padding, 0);
  check_pair("dilation", options.dilation, 1);
  const std::int64_t groups = options.groups;
  if (groups < 1 || groups > longest_axis || x[1] % groups != 0 || w[0] % groups != 0) {
    fail<InvalidArgument>("conv2d: groups is {}; it must divide x's {} channels and w's {} filters", groups, x[1],
                          w[0]);
  }
  if (w[1] != x[1] / groups) {
    fail<InvalidArgument>("conv2d: x has shape {} and w has shape {}; with groups = {}, w must have {} channels",
                          to_string(x), to_string(w), groups, x[1] / groups);
  }
  Dims shape{x[0], w[0]};
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t padded = x[2 + axis] + 2 * options.padding[axis];
    const std::int64_t reach = (w[2 + axis] - 1) * options.dilation[axis] + 1;
    if (w[2 + axis] == 0 || reach > padded) {
      fail<InvalidArgument>(
          "conv2d: along {} the filter has {} taps, which span {}, and the padded image has {}; the filter needs at "
          "least one tap and must fit",
          axis == 0 ? "H" : "W", w[2 + axis], std::max<std::int64_t>(reach, 0), padded);
    }
    shape.push_back((padded - reach) / options.stride[axis] + 1);
  }
  return shape;
}

void conv2d(const TensorView& x, const TensorView& w, const TensorView& out, const Conv2dOptions& given,
            const Context& context) {
  require_shape("conv2d", "out", out, conv2d_shape(x.shape, w.shape, given));
  if (given.activation == Activation::swiglu) {
    fail<InvalidArgument>("conv2d: activation is 'swiglu'; it must be relu, gelu, gelu_tanh, silu or none");
  }
  if (given.bias) require_shape("conv2d", "bias", *given.bias, {w.shape[0]});
  if (given.residual) ops::require_broadcast("conv2d", "residual", *given.residual, out.shape);

  std::array views{x, w, out};
  Conv2dOptions options = given;
  std::array<Operand, 5> all{{{"x", views.data()}, {"w", &views[1]}, {"out", &views[2], Operand::output}}};
  std::size_t count = 3;
  if (options.bias) all[count++] = {"bias", &*options.bias};
  if (options.residual) all[count++] = {"residual", &*options.residual, Operand::input_in_place};
  const auto operands = std::span(all).first(count);
  check_types(operands);
  check_sizes(w.shape, out.shape);
  ops::Call call("conv2d", operands, context);
  if (out.elements() == 0) return;

  static constexpr std::array backends{
      ops::Backend<ops::ConvProblem>{"hopper", ops::hopper_conv_refusal, ops::run_hopper_conv},
      ops::Backend<ops::ConvProblem>{"portable", ops::portable_conv_refusal, ops::run_portable_conv},
      ops::Backend<ops::ConvProblem>{"vendor", ops::vendor_conv_refusal, ops::run_vendor_conv},
  };
  const ops::ConvProblem problem = problem_of(views[0], views[1], views[2], options);
  call.count_flops(2.0 * static_cast<double>(out.elements()) * problem.taps() * problem.channels, x.dtype);
  ops::dispatch<ops::ConvProblem>(backends, problem, call, [&] {
    return ops::Options{{"stride", Dims(options.stride)},
                        {"padding", Dims(options.padding)},
                        {"dilation", Dims(options.dilation)},
                        {"groups", options.groups},
                        {"activation", std::string(name_of(options.activation))},
                        {"residual_first", options.residual_first}};
  });
}

}  // namespace stile
