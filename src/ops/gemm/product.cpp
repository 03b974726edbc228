#include "ops/gemm/product.hpp"

#include <algorithm>
#include <span>
#include <utility>

#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

// Kernels count rows and columns in an int, and step a few tiles past the end.
constexpr std::int64_t longest_axis = (std::int64_t{1} << 31) - 4096;

bool is_float(DType dtype) { return is_usual_float(dtype) || is_fp8(dtype); }

std::string_view epilogue_operand_name(std::size_t index) {
  static const auto names = [] {
    std::array<std::string, 2 * EpilogueSteps::slots + 1> all;
    for (std::size_t i = 0; i < all.size(); ++i) all[i] = text("the epilogue's operand {}", i);
    return all;
  }();
  return names.at(index);
}

Dims inserted(const Dims& dims, int later, std::int64_t value) {
  Dims result;
  for (int axis = 0; axis <= dims.rank(); ++axis) {
    if (axis == dims.rank() - later) result.push_back(value);
    if (axis < dims.rank()) result.push_back(dims[axis]);
  }
  return result;
}

}  // namespace

Axes Axes::with_unit_axis(int later) const {
  return later > shape.rank() ? *this : Axes{inserted(shape, later, 1), inserted(strides, later, 0)};
}

Axes Axes::transposed() const {
  const TensorView view = TensorView{.shape = shape, .strides = strides}.transposed();
  return of(view);
}

Options with_epilogue(Options options, const std::optional<Epilogue>& custom) {
  if (custom) options.push_back({"epilogue", custom->source});
  return options;
}

Product::Product(std::string_view op, const TensorView& out, const Axes& out_axes) : op_(op) {
  terms_.reserve(3);
  add("out", out, out_axes, &problem_.out, Operand::output);
}

void Product::add(std::string_view name, const TensorView& view, const Axes& axes, Matrix* matrix, Operand::Role role) {
  terms_.push_back({name, view, axes, matrix, role});
}

void Product::set_operands(std::array<std::string_view, 2> names, const TensorView& a, const Axes& a_axes,
                           const TensorView& b, const Axes& b_axes) {
  add(names[0], a, a_axes, &problem_.a);
  add(names[1], b, b_axes, &problem_.b);
  if (is_fp8(a.dtype)) problem_.summation = Summation::promoted;
}

void Product::set_block_scales(const TensorView& of_a, const Axes& a_axes, const TensorView& of_b, const Axes& b_axes) {
  add("scale_a", of_a, a_axes, &problem_.a_scales);
  add("scale_b", of_b, b_axes, &problem_.b_scales);
  problem_.summation = Summation::block_scaled;
}

void Product::set_groups(Grouping grouping, const TensorView& ends) {
  add("ends", ends, Axes::of(ends).with_unit_axis(0).with_unit_axis(0), nullptr);
  problem_.grouping = grouping;
}

EpilogueSteps::Operand Product::tensor(std::string_view name, const TensorView& view, const Axes& axes) {
  const bool wide = view.dtype == DType::float64 && terms_[1].view.dtype == DType::float64;
  if (!is_float(view.dtype) && view.dtype != DType::int8 && view.dtype != DType::int32 && !wide) {
    fail<InvalidArgument>("{}: {} is {}; convert it to float32, a narrower float, int32 or int8", op_, name,
                          name_of(view.dtype));
  }
  const EpilogueSteps::Operand operand = epilogue().tensor();
  add(name, view, axes, &epilogue().tensors().back());
  return operand;
}

EpilogueSteps::Operand Product::like_result(std::string_view name, const TensorView& view) {
  require_broadcast(op_, name, view, terms_.front().view.shape);
  Axes axes = Axes::of(view);
  if (dropped_[1]) axes = axes.with_unit_axis(0);
  if (dropped_[0]) axes = axes.with_unit_axis(1);
  const EpilogueSteps::Operand operand = tensor(name, view, axes);
  terms_.back().role = Operand::input_in_place;
  return operand;
}

void Product::add_custom(const std::optional<Epilogue>& custom) {
  if (!custom) return;
  std::vector<EpilogueSteps::Operand> operands;
  for (const auto& operand : custom->operands) {
    const float* number = std::get_if<float>(&operand);
    operands.push_back(number ? epilogue().scalar(*number)
                              : like_result(epilogue_operand_name(operands.size()), std::get<TensorView>(operand)));
  }
  epilogue().add_custom(custom->source, std::move(operands));
}

void Product::check_types() const {
  const Term &a = terms_[1], &b = terms_[2];
  const DType dtype = a.view.dtype, out = terms_[0].view.dtype;
  if (dtype != b.view.dtype && !(is_fp8(dtype) && is_fp8(b.view.dtype))) {
    fail<InvalidArgument>("{}: {} is {} but {} is {}; convert one to the other's type", op_, a.name, name_of(dtype),
                          b.name, name_of(b.view.dtype));
  }
  const bool wide = dtype == DType::float64;
  if (!is_float(dtype) && dtype != DType::int8 && !wide) {
    fail<InvalidArgument>("{}: {} is {}; convert it to bfloat16, float16, float32, FP8 or int8", op_, a.name,
                          name_of(dtype));
  }
  const bool exact_integers = dtype == DType::int8 && problem_.epilogue.empty();
  if (!is_float(out) && !(exact_integers && out == DType::int32) && !(wide && out == dtype)) {
    fail<InvalidArgument>(
        "{}: out is {}; make it (with out_dtype, in Python) float32 or a narrower float, or int32 for a plain product "
        "of int8",
        op_, name_of(out));
  }
}

// Leaves each term's strides as those of the merged batch axes, innermost first, and returns their extents.
Dims Product::merge_batch_axes() {
  int rank = 0;
  for (const Term& term : terms_) rank = std::max(rank, term.axes.shape.rank());
  Dims extents, kept;  // `kept` says which axis each merged one starts with
  for (int later = 2; later < rank; ++later) {
    std::int64_t extent = 1;
    for (const Term& term : terms_) extent = std::max(extent, extent_at(term.axes.shape, later));
    if (extent == 1) continue;
    const int last = extents.rank() - 1;
    const bool continues =
        last >= 0 && extents[last] * extent <= longest_axis && std::ranges::all_of(terms_, [&](const Term& term) {
          return term.axes.stride(later) == term.axes.stride(static_cast<int>(kept[last])) * extents[last];
        });
    if (continues) {
      extents[last] *= extent;
    } else {
      extents.push_back(extent);
      kept.push_back(later);
    }
  }
  for (Term& term : terms_) {
    Dims strides;
    for (const std::int64_t later : kept) strides.push_back(term.axes.stride(static_cast<int>(later)));
    term.axes.strides = strides;
  }
  return extents;
}

// With one b for all of a batch axis whose matrices follow on from each other, the product is one taller matrix.
void Product::fold_batch_into_rows(Dims& batches) {
  const int m = problem_.out.rows;
  if (batches.rank() == 0 || problem_.grouping != Grouping::none || batches[0] * m > longest_axis) return;
  const bool foldable = std::ranges::all_of(terms_, [&](const Term& term) {
    const std::int64_t stride = term.axes.strides[0];
    return term.matrix == &problem_.b ? stride == 0 : m == 1 || stride == term.matrix->row_stride * m;
  });
  if (!foldable) return;
  const auto without_first = [](const Dims& dims) { return Dims(std::span(dims.begin() + 1, dims.end())); };
  for (Term& term : terms_) {
    if (term.matrix != &problem_.b) {
      if (m == 1) term.matrix->row_stride = term.axes.strides[0];
      term.matrix->rows = static_cast<int>(batches[0]) * m;
    }
    term.axes.strides = without_first(term.axes.strides);
  }
  batches = without_first(batches);
}

// Kernels take the two innermost batch axes, and any others are looped over here.
void Product::run_batches(const Dims& batches, Call& call, LazyOptions options) {
  const auto at = [](const Dims& dims, int axis, std::int64_t otherwise) {
    return axis < dims.rank() ? dims[axis] : otherwise;
  };
  GemmShape& shape = problem_.shape;
  shape.m = problem_.out.rows, shape.n = problem_.out.columns, shape.k = problem_.a.columns;
  shape.batches = static_cast<int>(at(batches, 0, 1)), shape.outer_batches = static_cast<int>(at(batches, 1, 1));
  std::int64_t launches = 1;
  for (int axis = 2; axis < batches.rank(); ++axis) launches *= batches[axis];
  for (std::int64_t launch = 0; launch < launches; ++launch) {
    for (const Term& term : terms_) {
      if (term.matrix == nullptr) continue;
      std::int64_t offset = 0, rest = launch;
      for (int axis = 2; axis < batches.rank(); rest /= batches[axis++])
        offset += rest % batches[axis] * term.axes.strides[axis];
      term.matrix->data = static_cast<char*>(term.view.data) + offset * size_of(term.view.dtype);
      term.matrix->batch_stride = at(term.axes.strides, 0, 0);
      term.matrix->outer_batch_stride = at(term.axes.strides, 1, 0);
    }
    run_gemm(problem_, call, options);
  }
}

void Product::run(const Context& context, LazyOptions options) {
  check_types();
  std::array<Operand, 6 + EpilogueSteps::slots> operands;
  // The output comes last, so that messages about devices start from a.
  for (std::size_t i = 0; i < terms_.size(); ++i) {
    Term& term = terms_[(i + 1) % terms_.size()];
    operands[i] = {term.name, &term.view, term.role};
  }
  Call call(op_, std::span(operands).first(terms_.size()), context);
  if (terms_.front().view.elements() == 0) return;

  for (const Term& term : terms_) {
    if (std::ranges::any_of(term.view.shape, [](std::int64_t extent) { return extent > longest_axis; })) {
      fail<InvalidArgument>("{}: {} has shape {}; an axis can have at most {} elements", op_, term.name,
                            to_string(term.view.shape), longest_axis);
    }
    if (term.matrix == nullptr) {
      problem_.shape.ends = static_cast<const int*>(term.view.data);
      continue;
    }
    *term.matrix = {{nullptr, term.axes.stride(1), term.axes.stride(0)},
                    term.view.dtype,
                    static_cast<int>(extent_at(term.axes.shape, 1)),
                    static_cast<int>(extent_at(term.axes.shape, 0))};
  }
  // Groups along K share its terms out among the batches.
  const std::int64_t sums = problem_.grouping == Grouping::depth
                                ? std::int64_t{problem_.out.rows} * problem_.out.columns
                                : terms_.front().view.elements();
  call.count_flops((epilogue().gated() ? 4.0 : 2.0) * static_cast<double>(sums) * problem_.a.columns, problem_.a.dtype);
  Dims batches = merge_batch_axes();
  fold_batch_into_rows(batches);
  // A gate's operands are twice as wide as this, but the same reasoning about vectors holds for each half.
  for (Matrix& tensor : epilogue().tensors()) tensor.rows = problem_.out.rows, tensor.columns = problem_.out.columns;
  if (batches.rank() > 2 && !context.dry_run) {
    // Several launches: take the workspace first, so that none is refused after others have written.
    Plan plan;
    Context planning = context;
    planning.stream = call.stream(), planning.dry_run = &plan;
    Call dry(op_, call.operands(), planning);
    run_batches(batches, dry, options);
    call.workspace(std::array{plan.workspace_bytes});
  }
  run_batches(batches, call, options);
}

}  // namespace stile::ops
