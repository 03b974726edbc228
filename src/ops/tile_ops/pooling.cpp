#include "stile/pooling.hpp"

#include <algorithm>
#include <cstdlib>

#include "ops/shapes.hpp"
#include "ops/tile_ops/shipped.hpp"
#include "ops/tile_ops/tile_op.hpp"
#include "ops/tile_ops/walk.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using namespace ops;
using Pair = Pool2dOptions::Pair;

enum class Kind { maximum, mean, mean_with_padding };  // as kernels/pooling.py counts

constexpr std::int64_t largest_option = 1 << 30;
constexpr std::int64_t most_compiled_in = 8;  // larger windows share a kernel

void check_image(std::string_view op, const Dims& x) {
  if (x.rank() == 4 && x[2] > 0 && x[3] > 0) return;
  fail<InvalidArgument>("{}: x has shape {}; it must be (N, C, H, W), with at least one pixel", op, to_string(x));
}

Dims shape_of(std::string_view op, const Dims& x, const Pool2dOptions& options) {
  check_image(op, x);
  const auto check = [&](std::string_view name, const Pair& pair, std::int64_t least, const Pair& most) {
    if (std::ranges::min(pair) >= least && pair[0] <= most[0] && pair[1] <= most[1]) return;
    fail<InvalidArgument>("{}: {} is {}; it must be from ({}, {}) to {}", op, name, to_string(Dims(pair)), least, least,
                          to_string(Dims(most)));
  };
  const Pair taps = options.kernel_size, stride = options.stride.value_or(taps), large{largest_option, largest_option};
  check("kernel_size", taps, 1, large);
  check("stride", stride, 1, large);
  check("dilation", options.dilation, 1, large);
  check("padding", options.padding, 0, {taps[0] / 2, taps[1] / 2});
  Dims shape{x[0], x[1]};
  for (int axis = 0; axis < 2; ++axis) {
    const std::int64_t size = x[2 + axis], padding = options.padding[axis], step = stride[axis];
    const std::int64_t reach = (taps[axis] - 1) * options.dilation[axis] + 1;
    const std::int64_t room = size + 2 * padding - reach + (options.ceil_mode ? step - 1 : 0);
    if (room < 0) {
      fail<InvalidArgument>("{}: along {} a window spans {}, and the padded image has {}; use a smaller kernel_size",
                            op, axis == 0 ? "H" : "W", reach, size + 2 * padding);
    }
    // No window starts in the padding at the end.
    const bool last_is_outside = options.ceil_mode && room / step * step >= size + padding;
    shape.push_back(room / step + (last_is_outside ? 0 : 1));
  }
  return shape;
}

bool is_channels_last(const TensorView& x) {
  return x.shape[1] > 1 && (x.shape[3] == 1 || std::abs(x.strides[1]) < std::abs(x.strides[3]));
}

// If each output is the mean of a plane whose pixels are evenly spaced.
bool launch_plane_means(const Call& call, const TensorView& x, const TensorView& out) {
  const std::int64_t height = x.shape[2], width = x.shape[3];
  if (call.general() || (height > 1 && width > 1 && x.strides[2] != width * x.strides[3])) return false;
  TensorView planes = permuted(x, {0, 1, width > 1 ? 3 : 2});
  planes.shape[2] = height * width;
  TileGrid grid = grid_for(call, 1, height * width, 2048);
  // Tall tiles follow contiguous channels, and spare small planes most of the sum across threads.
  if (x.strides[1] == 1 || height * width < 256) grid = {64, x.strides[1] == 1 ? 32 : 16, 0};
  grid.programs = x.shape[0] * ceil_div(x.shape[1], grid.rows);
  launch_shipped(call, "stile_plane_means", grid, {out, planes});
  return true;
}

void launch_pool(const Call& call, const TensorView& x, const TensorView& out, const Pool2dOptions& options, Kind kind,
                 bool adaptive) {
  const Pair taps = options.kernel_size, stride = options.stride.value_or(taps);
  const bool is_global = out.shape[2] * out.shape[3] == 1 && taps == Pair{x.shape[2], x.shape[3]};
  if (kind != Kind::maximum && is_global && options.padding == Pair{} && launch_plane_means(call, x, out)) return;

  const bool channels_last = call.general() || is_channels_last(x);
  const Dims order = channels_last ? Dims{0, 2, 3, 1} : Dims{0, 1, 2, 3};
  const TensorView result = permuted(out, order);
  const auto small = [&](std::int64_t value) { return value <= most_compiled_in ? fitted(call, value) : value; };
  launch_shipped(call, channels_last ? "stile_pool_nhwc" : "stile_pool_nchw", grid_for(call, result, 1024, 256),
                 {result, permuted(x, order), small(taps[0]), small(stride[0]), small(options.padding[0]),
                  small(options.dilation[0]), small(taps[1]), small(stride[1]), small(options.padding[1]),
                  small(options.dilation[1]), Fixed{static_cast<int>(kind)}, Fixed{adaptive}});
}

void pool(std::string_view name, const TensorView& given, const TensorView& result, const Pool2dOptions& options,
          Kind kind, const Context& context) {
  TileOp op(name);
  const TensorView& x = op.real("x", given);
  const TensorView& out = op.like(x, shape_of(name, x.shape, options), "out", result, Operand::output);
  op.run(
      context, [&](Call& call) { launch_pool(call, x, out, options, kind, false); },
      [&] {
        return Options{{"kernel_size", Dims(options.kernel_size)},
                       {"stride", Dims(options.stride.value_or(options.kernel_size))},
                       {"padding", Dims(options.padding)},
                       {"ceil_mode", options.ceil_mode},
                       kind == Kind::maximum ? OpCall::Option{"dilation", Dims(options.dilation)}
                                             : OpCall::Option{"count_include_pad", options.count_include_pad}};
      });
}

}  // namespace

Dims max_pool2d_shape(const Dims& x, const Pool2dOptions& options) { return shape_of("max_pool2d", x, options); }
Dims avg_pool2d_shape(const Dims& x, const Pool2dOptions& options) { return shape_of("avg_pool2d", x, options); }

void max_pool2d(const TensorView& x, const TensorView& out, const Pool2dOptions& options, const Context& context) {
  pool("max_pool2d", x, out, options, Kind::maximum, context);
}

void avg_pool2d(const TensorView& x, const TensorView& out, const Pool2dOptions& options, const Context& context) {
  if (options.dilation != Pair{1, 1}) {
    fail<InvalidArgument>("avg_pool2d: dilation is {}; only max_pool2d has one", to_string(Dims(options.dilation)));
  }
  pool("avg_pool2d", x, out, options, options.count_include_pad ? Kind::mean_with_padding : Kind::mean, context);
}

void adaptive_avg_pool2d(const TensorView& x, const TensorView& out, const Context& context) {
  TileOp op("adaptive_avg_pool2d");
  const TensorView& image = op.real("x", x);
  check_image("adaptive_avg_pool2d", x.shape);
  const Dims shape{x.shape[0], x.shape[1], out.shape[2], out.shape[3]};
  const TensorView& result = op.like(image, shape, "out", out, Operand::output);
  op.run(context, [&](Call& call) {
    const auto most_taps = [&](int axis) {
      return ceil_div(x.shape[axis], shape[axis]) + (x.shape[axis] % shape[axis] == 0 ? 0 : 1);
    };
    launch_pool(call, image, result, {.kernel_size = {most_taps(2), most_taps(3)}}, Kind::mean, true);
  });
}

}  // namespace stile
