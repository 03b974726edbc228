#include "ops/tile_ops/tile_op.hpp"

#include <algorithm>

#include "ops/card_refusal.hpp"
#include "ops/shapes.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

struct Problem {
  const std::string& refusal;
  const Work& work;
};

std::string refusal_of(const Problem& problem, const DeviceInfo& card) {
  const std::string reason = portable_card_refusal(card);
  return reason.empty() ? problem.refusal : reason;
}

}  // namespace

const TensorView& TileOp::any(std::string_view name, const TensorView& view, Operand::Role role) {
  TensorView& kept = views_.at(count_) = view;
  operands_[count_++] = {name, &kept, role};
  return kept;
}

const TensorView& TileOp::real(std::string_view name, const TensorView& view, Operand::Role role) {
  if (!is_usual_float(view.dtype)) {
    refusal_ = text("{} is {}; convert it to bfloat16, float16 or float32", name, name_of(view.dtype));
  }
  return any(name, view, role);
}

const TensorView& TileOp::ids(std::string_view name, const TensorView& view) {
  if (view.dtype != DType::int32 && view.dtype != DType::int64) {
    fail<InvalidArgument>("{}: {} is {}; convert it to int32 or int64", name_, name, name_of(view.dtype));
  }
  return any(name, view);
}

const TensorView& TileOp::like(const TensorView& model, const Dims& shape, std::string_view name,
                               const TensorView& view, Operand::Role role) {
  require_shape(name_, name, view, shape);
  if (view.dtype != model.dtype) {
    fail<InvalidArgument>("{}: {} is {} but {} is {}; convert one to the other's type", name_, name,
                          name_of(view.dtype), name_given_to(model), name_of(model.dtype));
  }
  return any(name, view, role);
}

void TileOp::require_rank(const TensorView& given, int least, int most, std::string_view axes) const {
  if (given.rank() >= least && given.rank() <= most) return;
  fail<InvalidArgument>("{}: {} has shape {}; it must be {}", name_, name_given_to(given), to_string(given.shape),
                        axes);
}

std::string_view TileOp::name_given_to(const TensorView& view) const { return operands_[&view - views_.data()].name; }

void TileOp::run(const Context& context, const Work& work, LazyOptions options) {
  const auto operands = std::span(operands_).first(count_);
  Call call(name_, operands, context);
  const auto is_written = [](const Operand& each) { return each.role == Operand::output && each.view->elements() > 0; };
  if (std::ranges::none_of(operands, is_written)) return;
  static constexpr std::array backends{
      Backend<Problem>{"tile", refusal_of, [](const Problem& problem, Call& on) { problem.work(on); }}};
  dispatch<Problem>(backends, {refusal_, work}, call, options);
}

}  // namespace stile::ops
