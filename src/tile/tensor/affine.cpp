#include "tile/tensor/affine.hpp"

#include <algorithm>

#include "support/text.hpp"
#include "tile/ir/kinds.hpp"
#include "tile/passes/passes.hpp"
#include "tile/tensor/shared_types.hpp"

namespace stile::tile {
namespace {

constexpr std::size_t most_terms = 32, most_factors = 16;
constexpr int deepest = 200;  // of recursion, along a chain of ops

// So that coefficients wrap, where a signed product would be undefined.
std::uint64_t bits(std::int64_t number) { return static_cast<std::uint64_t>(number); }

std::optional<Affine> sum(Affine a, const Affine& b, int sign) {
  if (b.base) return std::nullopt;
  a.first = a.first + b.first * sign;
  for (std::size_t axis = 0; axis < a.strides.size(); ++axis)
    a.strides[axis] = a.strides[axis] + b.strides[axis] * sign;
  return a;
}

Affine scaled(Affine a, const Polynomial& factor) {
  a.first = a.first * factor;
  for (Polynomial& stride : a.strides) stride = stride * factor;
  return a;
}

// Through an op that only moves elements. Along an extent of 1 the stride is always 0.
std::optional<Affine> moved(Affine form, const Op& op) {
  const Shape &from = op.operands[0]->type.shape, &to = op.result()->type.shape;
  const std::vector<Polynomial> strides = form.strides;
  switch (op.code) {
    case Opcode::hint:
    case Opcode::pin:
    case Opcode::broadcast: return form;
    case Opcode::splat: form.strides.resize(to.size()); return form;
    case Opcode::transpose:
      for (std::size_t axis = 0; axis < to.size(); ++axis)
        form.strides[axis] = strides[op.attributes.list("order")[axis]];
      return form;
    case Opcode::expand_dims:
    case Opcode::reshape:
      if (without_ones(from) != without_ones(to)) return std::nullopt;
      form.strides.assign(to.size(), 0);
      for (std::size_t axis = 0, source = 0; axis < to.size(); ++axis) {
        if (to[axis] == 1) continue;
        while (from[source] == 1) ++source;
        form.strides[axis] = strides[source++];
      }
      return form;
    default: return std::nullopt;
  }
}

}  // namespace

bool Polynomial::ById::operator()(const Values& a, const Values& b) const {
  return std::ranges::lexicographical_compare(a, b, {}, &Value::id, &Value::id);
}

void Polynomial::add(Values factors, std::int64_t coefficient) {
  std::ranges::sort(factors, {}, &Value::id);
  std::int64_t& total = terms_[factors];
  total = static_cast<std::int64_t>(bits(total) + bits(coefficient));
  if (total == 0) terms_.erase(factors);
}

Polynomial operator+(Polynomial a, const Polynomial& b) {
  for (const auto& [factors, coefficient] : b.terms_) a.add(factors, coefficient);
  return a;
}

Polynomial operator*(const Polynomial& a, const Polynomial& b) {
  Polynomial product;
  for (const auto& [left, left_coefficient] : a.terms_) {
    for (const auto& [right, right_coefficient] : b.terms_) {
      Values factors = left;
      factors.insert(factors.end(), right.begin(), right.end());
      product.add(std::move(factors), static_cast<std::int64_t>(bits(left_coefficient) * bits(right_coefficient)));
    }
  }
  return product;
}

Value* Polynomial::compute(const Builder& builder) const {
  Value* total = int32_constant(builder, 0);
  for (const auto& [factors, coefficient] : terms_) {
    Value* term = int32_constant(builder, static_cast<std::int32_t>(coefficient));
    for (Value* factor : factors)
      term = apply(builder, Opcode::multiply, term, converted(builder, factor, DType::int32));
    total = apply(builder, Opcode::add, total, term);
  }
  return total;
}

std::string to_string(const Polynomial& polynomial) {
  std::string words;
  for (const auto& [factors, coefficient] : polynomial.terms()) {
    words += text("{}{}", words.empty() ? "" : " + ", coefficient);
    for (const Value* factor : factors) words += factor->name.empty() ? text("*%{}", factor->id) : "*" + factor->name;
  }
  return words.empty() ? "0" : words;
}

bool Affine::is_uniform() const {
  return std::ranges::all_of(strides, [](const Polynomial& stride) { return stride == 0; });
}

bool is_known_at_launch(const Value* value) {
  int budget = 64;
  const std::function<bool(const Value*)> known = [&](const Value* part) {
    if (--budget < 0 || !part->type.is_integer() || !part->type.is_scalar()) return false;
    const Op* op = part->definition;
    if (!op) return !part->name.empty();
    switch (op->code) {
      case Opcode::constant:
      case Opcode::hint:
      case Opcode::convert:
      case Opcode::add:
      case Opcode::subtract:
      case Opcode::multiply:
      case Opcode::divide:
      case Opcode::remainder:
      case Opcode::minimum:
      case Opcode::maximum:
      case Opcode::shift_right: return is_offset(part->type) && std::ranges::all_of(op->operands, known);
      default: return false;
    }
  };
  return known(value);
}

std::pair<Polynomial, Polynomial> split_at_launch(const Polynomial& polynomial) {
  Polynomial known;
  for (const auto& [factors, coefficient] : polynomial.terms()) {
    if (std::ranges::all_of(factors, is_known_at_launch)) known = known + Polynomial(factors, coefficient);
  }
  return {known, polynomial - known};
}

const std::optional<Affine>& AffineAnalysis::of(Value* value) {
  if (const auto found = forms_.find(value); found != forms_.end()) return found->second;
  const Type& type = value->type;
  // Stands in meanwhile, where a carried value's step depends on that value.
  if (type.is_integer() && type.is_scalar()) forms_[value] = Affine{.first = Polynomial({value}, 1)};
  forms_.try_emplace(value);
  if ((type.is_pointer() || is_offset(type)) && depth_ < deepest) {
    ++depth_;
    std::optional<Affine> form = value->definition ? of_result(*value->definition) : of_argument(value);
    --depth_;
    const auto is_short = [](const Polynomial& polynomial) {
      return polynomial.terms().size() <= most_terms && std::ranges::all_of(polynomial.terms(), [](const auto& term) {
               return term.first.size() <= most_factors;
             });
    };
    if (form && is_short(form->first) && std::ranges::all_of(form->strides, is_short)) forms_[value] = std::move(form);
  }
  return forms_[value];
}

std::optional<Affine> AffineAnalysis::of_result(const Op& op) {
  const Type& type = op.result()->type;
  if (op.code == Opcode::constant && !type.is_pointer()) {
    return Affine{nullptr, integer_constant(op.result()).value(), std::vector<Polynomial>(type.rank())};
  }
  if (op.code == Opcode::range) return Affine{nullptr, op.attributes.integer("start"), {type.shape[0] > 1 ? 1 : 0}};
  if (op.operands.empty() || !op.blocks.empty()) return std::nullopt;
  const std::optional<Affine> a = of(op.operands[0]);
  if (!a) return std::nullopt;
  if (op.code == Opcode::convert) return is_offset(op.operands[0]->type) ? a : std::nullopt;
  if (op.code == Opcode::negate) return scaled(*a, -1);
  if (op.operands.size() == 1) return moved(*a, op);

  const std::optional<Affine> b = of(op.operands[1]);
  if (!b) return std::nullopt;
  if (op.code == Opcode::add || op.code == Opcode::pointer_add) return sum(*a, *b, 1);
  if (op.code == Opcode::subtract) return sum(*a, *b, -1);
  if (op.code == Opcode::multiply && b->is_uniform()) return scaled(*a, b->first);
  if (op.code == Opcode::multiply && a->is_uniform()) return scaled(*b, a->first);
  const std::int64_t shift = op.code == Opcode::shift_left ? integer_constant(op.operands[1]).value_or(-1) : -1;
  if (shift >= 0 && shift < 31) return scaled(*a, std::int64_t{1} << shift);
  return std::nullopt;
}

// What moves by the same step in each iteration is written by their count, so that a pointer and its mask agree.
std::optional<Affine> AffineAnalysis::of_argument(Value* argument) {
  Op* loop = outline_.parent(argument);
  if (!loop) return argument->type.is_pointer() ? std::optional(Affine{argument}) : std::nullopt;
  if (loop->code != Opcode::for_loop) return std::nullopt;
  Value *initial = loop->operands[0], *step = loop->operands[2];
  if (argument != loop->blocks[0].arguments[0]) {
    const Carried<Op> carried = carried_as(*loop, argument);
    const Op* update = carried.next()->definition;
    if (!update || (update->code != Opcode::add && update->code != Opcode::pointer_add)) return std::nullopt;
    if (update->operands[0] != argument && update->operands[1] != argument) return std::nullopt;
    initial = carried.initial();
    step = update->operands[update->operands[0] == argument ? 1 : 0];
  }
  if (outline_.is_inside(step, *loop)) return std::nullopt;
  const std::optional<Affine> start = of(initial), stride = of(step);
  if (!start || !stride || !stride->is_uniform()) return std::nullopt;
  return sum(*start, scaled(*stride, iterations_before(*loop)), 1);
}

Polynomial AffineAnalysis::iterations_before(Op& loop) {
  if (integer_constant(loop.operands[0]) == 0 && integer_constant(loop.operands[2]) == 1) {
    return {{loop.blocks[0].arguments[0]}, 1};
  }
  Value*& counter = counters_[&loop];
  if (!counter) {
    Value* zero = Insertion::before(function_, outline_.block_of(loop), loop).constant(loop.operands[0]->type, 0);
    const auto count = add_carried(function_, loop, zero);
    counter = count.argument();
    count.next() = apply({&function_, loop.blocks.data(), loop.location}, Opcode::add, counter, 1);
    is_counter_.insert(counter);
  }
  return {{counter}, 1};
}

std::optional<std::vector<Affine>> AffineAnalysis::bounds_of(Value* mask, int depth) {
  const Op* op = mask->definition;
  if (integer_constant(mask).value_or(0) != 0) return std::vector<Affine>{};
  if (!op || op->operands.empty() || !op->blocks.empty() || depth > deepest) return std::nullopt;
  if (op->code == Opcode::less || op->code == Opcode::less_equal) {
    const std::optional<Affine> a = of(op->operands[0]), b = of(op->operands[1]);
    std::optional<Affine> excess = a && b ? sum(*a, *b, -1) : std::nullopt;
    if (!excess) return std::nullopt;
    if (op->code == Opcode::less_equal) excess->first = excess->first - 1;
    return std::vector{*excess};
  }
  if (!op->operands[0]->type.is_bool()) return std::nullopt;
  std::optional<std::vector<Affine>> bounds = bounds_of(op->operands[0], depth + 1);
  if (!bounds || bounds->size() > most_terms) return std::nullopt;
  if (op->code == Opcode::bit_and) {
    const std::optional<std::vector<Affine>> more = bounds_of(op->operands[1], depth + 1);
    if (!more) return std::nullopt;
    bounds->insert(bounds->end(), more->begin(), more->end());
    return bounds;
  }
  if (op->operands.size() != 1 || bounds->empty()) return std::nullopt;
  for (Affine& bound : *bounds) {
    const std::optional<Affine> placed = moved(bound, *op);
    if (!placed) return std::nullopt;
    bound = *placed;
  }
  return bounds;
}

// Adds values such that, if none of them is negative, `value` is not.
bool AffineAnalysis::add_sign_sources(Value* value, Values& sources) const {
  if (is_counter_.contains(value)) return true;
  Op* op = value->definition ? value->definition : outline_.parent(value);
  const auto place = std::ranges::find(op->results, value) - op->results.begin();
  switch (op->code) {
    case Opcode::program_id:
    case Opcode::program_count: return true;
    case Opcode::convert: sources.push_back(op->operands[0]); return is_offset(op->operands[0]->type);
    case Opcode::hint:
    case Opcode::remainder:
    case Opcode::shift_left:
    case Opcode::shift_right: sources.push_back(op->operands[0]); return true;
    case Opcode::maximum:
    case Opcode::bit_and: sources.push_back(op->operands[1]); return true;
    case Opcode::add:
    case Opcode::multiply:
    case Opcode::divide:
    case Opcode::minimum:
    case Opcode::select: sources.insert(sources.end(), op->operands.end() - 2, op->operands.end()); return true;
    case Opcode::branch:
      for (const Block& arm : op->blocks) sources.push_back(arm.results[place]);
      return true;
    case Opcode::for_loop:
      if (value == op->blocks[0].arguments[0]) {
        sources.insert(sources.end(), {op->operands[0], op->operands[2]});
      } else {
        const Carried<Op> carried = carried_as(*op, value);
        sources.insert(sources.end(), {carried.initial(), carried.next()});
      }
      return true;
    default: return false;
  }
}

bool AffineAnalysis::is_never_negative(const Polynomial& polynomial, std::vector<Polynomial>& assumed) const {
  Values open;
  for (const auto& [factors, coefficient] : polynomial.terms()) {
    if (coefficient < 0) return false;
    open.insert(open.end(), factors.begin(), factors.end());
  }
  for (std::unordered_set<const Value*> seen; !open.empty();) {
    Value* value = open.back();
    open.pop_back();
    if (!seen.insert(value).second) continue;
    if (const std::optional<std::int64_t> number = integer_constant(value)) {
      if (*number < 0) return false;
    } else if (is_known_at_launch(value)) {
      assumed.emplace_back(Values{value}, 1);
    } else if (!is_offset(value->type) || !add_sign_sources(value, open)) {
      return false;
    }
  }
  return true;
}

}  // namespace stile::tile
