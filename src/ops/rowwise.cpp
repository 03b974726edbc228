// The norms and softmax: checks their tensors, and reduces any number of axes to rows and columns.
#include "stile/rowwise.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <span>

#include "ops/rowwise/problem.hpp"
#include "ops/shapes.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using ops::Operand;
using ops::RowwiseProblem;
using Optional = std::optional<TensorView>;

// Gathers the tensors of one call. The first gives the shape.
class Rows {
 public:
  Rows(std::string_view op, RowOp kind, bool backward, std::string_view name, const TensorView& first, int axis = -1)
      : op_(op), problem_{.op = kind, .backward = backward}, axis_(axis < 0 ? axis + first.rank() : axis) {
    if (first.rank() == 0) fail<InvalidArgument>("{}: {} has no axes; give it at least one", op, name);
    if (axis_ < 0 || axis_ >= first.rank()) {
      fail<InvalidArgument>("{}: axis is {} but {} has shape {}; it must be from {} to {}", op, axis, name,
                            to_string(first.shape), -first.rank(), first.rank() - 1);
    }
    problem_.columns = first.shape[axis_];
    add(name, first, problem_.tensors[row_slot::x], Operand::input_in_place);
  }

  void set_eps(float eps) {
    if (!std::isfinite(eps) || eps < 0)
      fail<InvalidArgument>("{}: eps is {}; it must be finite and at least 0", op_, eps);
    problem_.eps = eps;
  }

  void set(row_slot::Slot slot, std::string_view name, const Optional& view) {
    if (!view) return;
    if (slot >= row_slot::weight) return add_vector(name, *view, problem_.tensors[slot], Operand::input);
    require_shape(op_, name, *view, views_[0].shape);
    add(name, *view, problem_.tensors[slot], slot >= row_slot::out ? Operand::output : Operand::input_in_place);
  }

  void set_gradients(const Optional& of_weight, const Optional& of_bias) {
    sums_columns_ = of_weight || of_bias;
    if (of_weight) add_vector("grad_w", *of_weight, problem_.weight_gradient, Operand::output);
    if (of_bias) add_vector("grad_bias", *of_bias, problem_.bias_gradient, Operand::output);
  }

  void run(const Context& context) {
    ops::Call call(op_, std::span(operands_).first(count_), context);
    if (problem_.columns == 0 || (views_[0].elements() == 0 && !sums_columns_)) return;
    problem_.rows = views_[0].elements() / problem_.columns;
    const Dims kept = merge_row_axes();
    for (std::size_t i = 0; i < count_; ++i) {
      const TensorView& view = views_[i];
      const std::int64_t column_stride = view.strides[is_vector_[i] ? 0 : axis_];
      auto& tensor = tensors_[i]->emplace(
          RowwiseProblem::Tensor{view.data, view.dtype, problem_.columns > 1 ? column_stride : 1, {}});
      if (is_vector_[i]) continue;
      for (const std::int64_t axis : kept) tensor.strides.push_back(view.strides[static_cast<int>(axis)]);
      if (kept.rank() == 0) tensor.strides.push_back(0);
    }
    ops::run_rowwise(problem_, call, [&] {
      return problem_.op == RowOp::softmax ? ops::Options{{"axis", axis_}}
                                           : ops::Options{{"eps", double{problem_.eps}}};
    });
  }

 private:
  using Slot = std::optional<RowwiseProblem::Tensor>;
  static constexpr int most_tensors = 6;

  void add(std::string_view name, const TensorView& view, Slot& slot, Operand::Role role) {
    if (!is_usual_float(view.dtype) && problem_.type_refusal.empty()) {
      problem_.type_refusal = text("{} is {}; it must be bfloat16, float16 or float32", name, name_of(view.dtype));
    }
    if (&slot == &problem_.tensors[row_slot::out]) out_ = count_;
    views_.at(count_) = view;
    operands_[count_] = {name, &views_[count_], role};
    tensors_[count_++] = &slot;
  }

  void add_vector(std::string_view name, const TensorView& view, Slot& slot, Operand::Role role) {
    require_shape(op_, name, view, {problem_.columns});
    is_vector_.at(count_) = true;
    add(name, view, slot, role);
  }

  // Sets the problem's extents, and returns the axis that each starts with.
  Dims merge_row_axes() {
    const TensorView& out = views_[out_];
    std::array<int, 2 * Dims::max_rank> all{};  // g++ 12 warns of std::sort on fewer than 16
    const std::span order = std::span(all).first(out.rank());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {}, [&](int axis) { return std::abs(out.strides[axis]); });
    Dims& extents = problem_.extents;
    Dims kept;
    for (const int axis : order) {
      if (axis == axis_ || out.shape[axis] <= 1) continue;
      const int last = kept.rank() - 1;
      bool continues = last >= 0;
      for (std::size_t i = 0; i < count_ && continues; ++i) {
        const Dims& strides = views_[i].strides;
        continues = is_vector_[i] || strides[axis] == strides[static_cast<int>(kept[last])] * extents[last];
      }
      if (continues) {
        extents[last] *= out.shape[axis];
      } else {
        extents.push_back(out.shape[axis]);
        kept.push_back(axis);
      }
    }
    if (extents.rank() == 0) extents.push_back(1);
    return kept;
  }

  std::string_view op_;
  RowwiseProblem problem_;
  int axis_;
  bool sums_columns_ = false;
  std::size_t count_ = 0, out_ = 0;
  std::array<TensorView, most_tensors> views_;
  std::array<Operand, most_tensors> operands_{};
  std::array<Slot*, most_tensors> tensors_{};  // in the problem
  std::array<bool, most_tensors> is_vector_{};
};

}  // namespace

void rms_norm(const TensorView& x, const Optional& w, const TensorView& out, const RmsNormOptions& options,
              const Context& context) {
  if (options.residual.has_value() != options.sum.has_value()) {
    fail<InvalidArgument>("rms_norm: there is {}; pass both or neither",
                          options.sum ? "a sum but no residual" : "a residual but no sum");
  }
  Rows rows("rms_norm", RowOp::rms_norm, false, "x", x);
  rows.set_eps(options.eps);
  rows.set(row_slot::weight, "w", w);
  rows.set(row_slot::residual, "residual", options.residual);
  rows.set(row_slot::out, "out", out);
  rows.set(row_slot::sum, "sum", options.sum);
  rows.run(context);
}

void layer_norm(const TensorView& x, const Optional& w, const TensorView& out, const LayerNormOptions& options,
                const Context& context) {
  Rows rows("layer_norm", RowOp::layer_norm, false, "x", x);
  rows.set_eps(options.eps);
  rows.set(row_slot::weight, "w", w);
  rows.set(row_slot::bias, "bias", options.bias);
  rows.set(row_slot::out, "out", out);
  rows.run(context);
}

void softmax(const TensorView& x, const TensorView& out, const SoftmaxOptions& options, const Context& context) {
  Rows rows("softmax", RowOp::softmax, false, "x", x, options.axis);
  rows.set(row_slot::out, "out", out);
  rows.run(context);
}

void rms_norm_backward(const TensorView& x, const Optional& w, const RmsNormGradients& gradients,
                       const RmsNormOptions& options, const Context& context) {
  Rows rows("rms_norm_backward", RowOp::rms_norm, true, "x", x);
  rows.set_eps(options.eps);
  rows.set(row_slot::weight, "w", w);
  rows.set(row_slot::grad, "grad_out", gradients.out);
  rows.set(row_slot::addend, "grad_sum", gradients.sum);
  rows.set(row_slot::out, "grad_x", gradients.x);
  rows.set_gradients(gradients.w, {});
  rows.run(context);
}

void layer_norm_backward(const TensorView& x, const Optional& w, const LayerNormGradients& gradients,
                         const LayerNormOptions& options, const Context& context) {
  Rows rows("layer_norm_backward", RowOp::layer_norm, true, "x", x);
  rows.set_eps(options.eps);
  rows.set(row_slot::weight, "w", w);
  rows.set(row_slot::grad, "grad_out", gradients.out);
  rows.set(row_slot::out, "grad_x", gradients.x);
  rows.set_gradients(gradients.w, gradients.bias);
  rows.run(context);
}

void softmax_backward(const TensorView& out, const TensorView& grad_out, const TensorView& grad_x,
                      const SoftmaxOptions& options, const Context& context) {
  Rows rows("softmax_backward", RowOp::softmax, true, "out", out, options.axis);
  rows.set(row_slot::grad, "grad_out", grad_out);
  rows.set(row_slot::out, "grad_x", grad_x);
  rows.run(context);
}

}  // namespace stile
