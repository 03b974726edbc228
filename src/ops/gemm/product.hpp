// What the public products have in common: gathers their tensors, broadcasts them, and reduces any number of batch
// axes to the two that kernels take.
#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "ops/gemm/problem.hpp"
#include "stile/matmul.hpp"

namespace stile::ops {

// A tensor's shape and strides read as [batches..., rows, columns]. An extent of 1 repeats.
struct Axes {
  Dims shape, strides;

  static Axes of(const TensorView& view) { return {view.shape, view.strides}; }
  std::int64_t stride(int later) const { return stride_at(shape, strides, later); }
  // With a new axis of extent 1 that has `later` axes after it.
  Axes with_unit_axis(int later) const;
  Axes transposed() const;
};

class Product {
 public:
  // a is [..., M, K], b is [..., N, K] and out is [..., M, N]. Their shapes have been checked, and types are here.
  Product(std::string_view op, const TensorView& out, const Axes& out_axes);
  void set_operands(std::array<std::string_view, 2> names, const TensorView& a, const Axes& a_axes, const TensorView& b,
                    const Axes& b_axes);
  void set_block_scales(const TensorView& of_a, const Axes& a_axes, const TensorView& of_b, const Axes& b_axes);
  void set_groups(Grouping grouping, const TensorView& ends);

  GemmProblem& problem() { return problem_; }
  EpilogueSteps& epilogue() { return problem_.epilogue; }

  // An operand for a step of the epilogue.
  EpilogueSteps::Operand tensor(std::string_view name, const TensorView& view, const Axes& axes);
  // The same for a tensor that must broadcast to the result, and may be the result itself.
  EpilogueSteps::Operand like_result(std::string_view name, const TensorView& view);
  // The result has no axis for the rows, or none for the columns, because that operand was a vector.
  void drop_from_result(bool rows, bool columns) { dropped_ = {rows, columns}; }
  void add_custom(const std::optional<Epilogue>& custom);

  void run(const Context& context, LazyOptions options = {});

 private:
  struct Term {
    std::string_view name;
    TensorView view;
    Axes axes;
    Matrix* matrix;  // in the problem; none for the groups' ends
    Operand::Role role;
  };

  void add(std::string_view name, const TensorView& view, const Axes& axes, Matrix* matrix,
           Operand::Role role = Operand::input);
  void check_types() const;
  Dims merge_batch_axes();
  void fold_batch_into_rows(Dims& batches);
  void run_batches(const Dims& batches, Call& call, LazyOptions options);

  std::string_view op_;
  GemmProblem problem_;
  std::vector<Term> terms_;  // out, a, b, and then the others
  std::array<bool, 2> dropped_{};
};

// Adds the source of the caller's epilogue, if there is one.
Options with_epilogue(Options options, const std::optional<Epilogue>& custom);

}  // namespace stile::ops
