// matmul and linear.
#include "stile/matmul.hpp"

#include <algorithm>
#include <span>

#include "ops/gemm/product.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using ops::Axes;

Dims without_last(const Dims& shape, int count) {
  return Dims(std::span(shape.begin(), shape.end() - std::min(count, shape.rank())));
}

}  // namespace

Dims matmul_shape(const Dims& a, const Dims& b) {
  if (a.rank() == 0 || b.rank() == 0) {
    fail<InvalidArgument>("matmul: a has shape {} and b has shape {}; each needs at least one axis", to_string(a),
                          to_string(b));
  }
  const std::int64_t a_depth = a[a.rank() - 1], b_depth = b[std::max(b.rank() - 2, 0)];
  if (a_depth != b_depth) {
    fail<InvalidArgument>("matmul: a has shape {} and b has shape {}; a's {} columns must match b's {} rows",
                          to_string(a), to_string(b), a_depth, b_depth);
  }
  std::optional<Dims> shape = ops::broadcast(without_last(a, 2), without_last(b, 2));
  if (!shape) {
    fail<InvalidArgument>("matmul: a has shape {} and b has shape {}; their batch axes must be equal or 1",
                          to_string(a), to_string(b));
  }
  if (a.rank() > 1) shape->push_back(a[a.rank() - 2]);
  if (b.rank() > 1) shape->push_back(b[b.rank() - 1]);
  return *shape;
}

DType matmul_dtype(DType operands) { return operands == DType::int8 ? DType::int32 : operands; }

void matmul(const TensorView& a, const TensorView& b, const TensorView& out, const MatmulOptions& options,
            const Context& context) {
  require_shape("matmul", "out", out, matmul_shape(a.shape, b.shape));
  if (options.beta != 0 && !options.c) {
    fail<InvalidArgument>("matmul: beta is {} but there is no c; pass c, or leave beta at 0", options.beta);
  }
  const bool a_is_vector = a.rank() == 1, b_is_vector = b.rank() == 1;
  Axes out_axes = Axes::of(out);
  if (b_is_vector) out_axes = out_axes.with_unit_axis(0);
  if (a_is_vector) out_axes = out_axes.with_unit_axis(1);

  ops::Product product("matmul", out, out_axes);
  product.set_operands({"a", "b"}, a, Axes::of(a), b, b_is_vector ? Axes::of(b) : Axes::of(b).transposed());
  product.drop_from_result(a_is_vector, b_is_vector);
  product.problem().tf32 = options.tf32;
  ops::EpilogueSteps& epilogue = product.epilogue();
  ops::BlasEpilogue blas{options.alpha, options.beta};
  if (options.alpha != 1) epilogue.add("Multiply", {epilogue.scalar(static_cast<float>(options.alpha))});
  if (options.beta != 0) {
    const ops::EpilogueSteps::Operand c = product.like_result("c", *options.c);
    epilogue.add("AddProduct", {epilogue.scalar(static_cast<float>(options.beta)), c});
    blas.c = c.slot;
  }
  product.add_custom(options.epilogue);
  if (!options.epilogue) product.problem().blas = blas;
  product.run(context, [&] {
    return ops::with_epilogue({{"alpha", options.alpha}, {"beta", options.beta}, {"tf32", options.tf32}},
                              options.epilogue);
  });
}

Dims linear_shape(const Dims& x, const Dims& w, Activation activation) {
  if (x.rank() == 0 || w.rank() != 2 || x[x.rank() - 1] != w[1]) {
    fail<InvalidArgument>("linear: x has shape {} and w has shape {}; they must be (..., K) and (N, K)", to_string(x),
                          to_string(w));
  }
  const bool gated = activation == Activation::swiglu;
  if (gated && w[0] % 2 != 0) fail<InvalidArgument>("linear: w has {} rows; swiglu needs an even number", w[0]);
  Dims shape = without_last(x, 1);
  shape.push_back(gated ? w[0] / 2 : w[0]);
  return shape;
}

void linear(const TensorView& x, const TensorView& w, const TensorView& out, const LinearOptions& options,
            const Context& context) {
  require_shape("linear", "out", out, linear_shape(x.shape, w.shape, options.activation));
  ops::Product product("linear", out, Axes::of(out));
  product.set_operands({"x", "w"}, x, Axes::of(x), w, Axes::of(w));
  product.problem().tf32 = options.tf32;
  ops::EpilogueSteps& epilogue = product.epilogue();
  ops::BlasEpilogue blas;
  if (options.bias) {
    require_shape("linear", "bias", *options.bias, {w.shape[0]});
    const ops::EpilogueSteps::Operand bias = product.tensor("bias", *options.bias, Axes::of(*options.bias));
    epilogue.add("Add", {bias});
    blas.bias = bias.slot;
  }
  const std::string_view function = ops::function_of(options.activation);
  if (options.activation == Activation::swiglu) {
    epilogue.gate(function);
  } else if (options.activation != Activation::none) {
    epilogue.add(function);
  }
  if (options.residual) {
    const ops::EpilogueSteps::Operand residual = product.like_result("residual", *options.residual);
    epilogue.add("Add", {residual});
    blas.beta = 1, blas.c = residual.slot;
  }
  product.add_custom(options.epilogue);
  if (!options.epilogue && options.activation == Activation::none) product.problem().blas = blas;
  product.run(context, [&] {
    return ops::with_epilogue({{"activation", std::string(name_of(options.activation))}, {"tf32", options.tf32}},
                              options.epilogue);
  });
}

}  // namespace stile
