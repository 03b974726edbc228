// scaled_matmul and grouped_matmul, which take the same kinds of scales.
#include "ops/gemm/product.hpp"
#include "stile/error.hpp"
#include "stile/matmul.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using ops::Axes;

std::int64_t blocks_of(std::int64_t extent) { return ceil_div(extent, GemmConfig::scale_block); }

void require_scalable(std::string_view op, const TensorView& a, const TensorView& scale_a, const TensorView& scale_b) {
  if (!is_fp8(a.dtype) && a.dtype != DType::int8) {
    fail<InvalidArgument>("{}: a is {}; scales go with FP8 or int8 operands", op, name_of(a.dtype));
  }
  if (scale_a.dtype != DType::float32 || scale_b.dtype != DType::float32) {
    fail<InvalidArgument>("{}: scale_a is {} and scale_b is {}; convert them to float32", op, name_of(scale_a.dtype),
                          name_of(scale_b.dtype));
  }
}

// Scales that do not change along K can wait for the epilogue.
void scale_result(ops::Product& product, const TensorView& scale_a, const Axes& a_axes, const TensorView& scale_b,
                  const Axes& b_axes) {
  product.epilogue().add("Multiply", {product.tensor("scale_a", scale_a, a_axes)});
  product.epilogue().add("Multiply", {product.tensor("scale_b", scale_b, b_axes)});
}

void scale_groups(ops::Product& product, const TensorView& a, const TensorView& b, std::int64_t groups,
                  const TensorView& scale_a, const TensorView& scale_b) {
  require_scalable("grouped_matmul", a, scale_a, scale_b);
  const std::int64_t m = a.shape[0], k = a.shape[1], n = b.shape[b.rank() - 1];
  const bool by_rows = b.rank() == 3;
  const Dims per_row = by_rows ? Dims{m} : Dims{groups, m}, per_column{groups, n};
  const Dims a_blocks{m, blocks_of(k)}, b_blocks{groups, blocks_of(k), blocks_of(n)};
  const bool takes_blocks = by_rows && is_fp8(a.dtype);
  if (scale_a.shape == per_row && scale_b.shape == per_column) {
    scale_result(product, scale_a, Axes::of(scale_a).with_unit_axis(0), scale_b, Axes::of(scale_b).with_unit_axis(1));
  } else if (takes_blocks && scale_a.shape == a_blocks && scale_b.shape == b_blocks) {
    product.set_block_scales(scale_a, Axes::of(scale_a), scale_b, Axes::of(scale_b).transposed());
  } else {
    fail<InvalidArgument>(
        "grouped_matmul: scale_a has shape {} and scale_b {}; they must be {} and {}{}", to_string(scale_a.shape),
        to_string(scale_b.shape), to_string(per_row), to_string(per_column),
        takes_blocks ? text(", or in blocks {} and {}", to_string(a_blocks), to_string(b_blocks)) : "");
  }
}

}  // namespace

Dims scaled_matmul_shape(const Dims& a, const Dims& b) {
  if (a.rank() != 2 || b.rank() != 2 || a[1] != b[0]) {
    fail<InvalidArgument>("scaled_matmul: a has shape {} and b has shape {}; they must be (M, K) and (K, N)",
                          to_string(a), to_string(b));
  }
  return {a[0], b[1]};
}

void scaled_matmul(const TensorView& a, const TensorView& b, const TensorView& scale_a, const TensorView& scale_b,
                   const TensorView& out, const ScaledMatmulOptions& options, const Context& context) {
  require_shape("scaled_matmul", "out", out, scaled_matmul_shape(a.shape, b.shape));
  const std::int64_t m = a.shape[0], k = a.shape[1], n = b.shape[1];
  require_scalable("scaled_matmul", a, scale_a, scale_b);
  ops::Product product("scaled_matmul", out, Axes::of(out));
  product.set_operands({"a", "b"}, a, Axes::of(a), b, Axes::of(b).transposed());
  if (options.fast_accumulation) product.problem().summation = Summation::direct;

  const Dims per_row{m, 1}, per_column{1, n}, a_blocks{m, blocks_of(k)}, b_blocks{blocks_of(k), blocks_of(n)};
  const auto fits = [](const TensorView& scale, const Dims& shape) {
    return scale.elements() == 1 || scale.shape == shape;
  };
  if (fits(scale_a, per_row) && fits(scale_b, per_column)) {
    scale_result(product, scale_a, Axes::of(scale_a), scale_b, Axes::of(scale_b));
  } else if (is_fp8(a.dtype) && scale_a.shape == a_blocks && scale_b.shape == b_blocks) {
    product.set_block_scales(scale_a, Axes::of(scale_a), scale_b, Axes::of(scale_b).transposed());
  } else {
    fail<InvalidArgument>(
        "scaled_matmul: scale_a has shape {} and scale_b {}; they must be single numbers, or {} and {}, or for FP8 "
        "blocks {} and {}",
        to_string(scale_a.shape), to_string(scale_b.shape), to_string(per_row), to_string(per_column),
        to_string(a_blocks), to_string(b_blocks));
  }
  if (options.bias) {
    require_shape("scaled_matmul", "bias", *options.bias, {n});
    product.epilogue().add("Add", {product.tensor("bias", *options.bias, Axes::of(*options.bias))});
  }
  product.add_custom(options.epilogue);
  product.run(context, [&] {
    return ops::with_epilogue({{"fast_accumulation", options.fast_accumulation}}, options.epilogue);
  });
}

Dims grouped_matmul_shape(const Dims& a, const Dims& b, const Dims& ends) {
  const bool by_rows = b.rank() == 3;
  if (a.rank() != 2 || (b.rank() != 2 && !by_rows) || a[1] != b[b.rank() - 2] || ends.rank() != 1 ||
      (by_rows && ends[0] != b[0])) {
    fail<InvalidArgument>(
        "grouped_matmul: a has shape {}, b {} and ends {}; they must be (M, K), (G, K, N) or (K, N), and (G,)",
        to_string(a), to_string(b), to_string(ends));
  }
  if (by_rows && ends[0] == 0 && a[0] != 0) {
    fail<InvalidArgument>("grouped_matmul: a has {} rows but there are no groups; pass at least one", a[0]);
  }
  return by_rows ? Dims{a[0], b[2]} : Dims{ends[0], a[0], b[1]};
}

void grouped_matmul(const TensorView& a, const TensorView& b, const TensorView& ends, const TensorView& out,
                    const GroupedMatmulOptions& options, const Context& context) {
  require_shape("grouped_matmul", "out", out, grouped_matmul_shape(a.shape, b.shape, ends.shape));
  if (ends.dtype != DType::int32 || (ends.shape[0] > 1 && ends.strides[0] != 1)) {
    fail<InvalidArgument>("grouped_matmul: ends is {} with strides {}; it must be contiguous int32",
                          name_of(ends.dtype), to_string(ends.strides));
  }
  if (options.scale_a.has_value() != options.scale_b.has_value()) {
    fail<InvalidArgument>("grouped_matmul: only {} is given; pass both scales or neither",
                          options.scale_a ? "scale_a" : "scale_b");
  }
  ops::Product product("grouped_matmul", out, Axes::of(out));
  product.set_operands({"a", "b"}, a, Axes::of(a), b, Axes::of(b).transposed());
  product.set_groups(b.rank() == 3 ? Grouping::rows : Grouping::depth, ends);
  if (options.scale_a) scale_groups(product, a, b, ends.shape[0], *options.scale_a, *options.scale_b);
  product.run(context);
}

}  // namespace stile
