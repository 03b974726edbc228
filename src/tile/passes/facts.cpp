#include "tile/passes/facts.hpp"

#include <algorithm>
#include <bit>
#include <numeric>

#include "tile/passes/loops.hpp"
#include "tile/passes/passes.hpp"

namespace stile::tile {
namespace {

constexpr std::int64_t most = std::int64_t{1} << 30;  // stands for what divides 0

std::int64_t low_bit(std::int64_t x) {
  return std::int64_t{1} << std::countr_zero(static_cast<std::uint64_t>(x) | most);
}

// What a step of one adds to the number that `divisible` speaks of.
int unit_of(const Type& type) { return type.is_pointer() ? size_of(type.element) : 1; }

// The facts of one operand along one axis.
struct Along : AxisFacts {
  int unit;

  // What divides the elements at multiples of `length`.
  std::int64_t at(int length) const {
    return length % contiguous == 0 ? divisible : std::min(divisible, low_bit(std::gcd(length, contiguous)) * unit);
  }
  // The longest runs of these contiguous numbers in which no multiple of `bound`, a constant, falls but at the start.
  int runs_between(const Along& bound) const {
    return static_cast<int>(std::min({low_bit(contiguous), divisible, low_bit(bound.constant), bound.at(1)}));
  }
};

AxisFacts either(const Along& a, const Along& b, int run) {
  const int contiguous = std::gcd(std::gcd(a.contiguous, b.contiguous), run);
  return {contiguous, std::gcd(std::gcd(a.constant, b.constant), run), std::min(a.at(contiguous), b.at(contiguous))};
}

ValueFacts either(const ValueFacts& a, const ValueFacts& b, const Type& type) {
  ValueFacts both{{}, a.origin == b.origin ? a.origin : nullptr, a.may_be_negative || b.may_be_negative};
  for (std::size_t axis = 0; axis < a.axes.size(); ++axis) {
    both.axes.push_back(either({a.axes[axis], unit_of(type)}, {b.axes[axis], unit_of(type)}, 0));
  }
  return both;
}

bool is_narrow(const Type& type) { return !type.is_pointer() && size_of(type.element) <= 2; }

// Only runs in which no 8-bit number can wrap.
AxisFacts narrowed(const Along& a) {
  const int contiguous = static_cast<int>(std::min<std::int64_t>({low_bit(a.contiguous), a.divisible, 128}));
  return {contiguous, a.constant, a.at(contiguous)};
}

ValueFacts uniform(const Type& type, std::int64_t divisible) {
  ValueFacts facts;
  for (const int extent : type.is_scalar() ? Shape{1} : type.shape) facts.axes.push_back({1, extent, divisible});
  return facts;
}

ValueFacts unknown(const Type& type) {
  return {std::vector<AxisFacts>(std::max(type.rank(), 1), {1, 1, unit_of(type)}), nullptr, type.is_signed()};
}

bool mixes_elements(Opcode code) {
  using enum Opcode;
  return code == join || code == split || code == gather || code == reduce || code == scan;
}

// The rules for one op, from the facts of its operands.
class Inference {
 public:
  Inference(const Facts& facts, const Op& op) : facts_(facts), op_(op), type_(op.result()->type) {}

  ValueFacts infer() const {
    ValueFacts result = unknown(type_);
    switch (op_.code) {
      case Opcode::constant: {
        const std::int64_t value = integer_constant(op_.result()).value_or(1);
        result = uniform(type_, std::max<std::int64_t>(low_bit(value), unit_of(type_)));
        result.may_be_negative = value < 0;
        return result;
      }
      case Opcode::program_id:
      case Opcode::program_count: return {result.axes};
      case Opcode::range: {
        const std::int64_t start = op_.attributes.integer("start");
        return {{{type_.shape[0], 1, low_bit(start)}}, nullptr, start < 0};
      }
      case Opcode::splat:
      case Opcode::expand_dims:
      case Opcode::broadcast:
      case Opcode::reshape:
      case Opcode::transpose:
      case Opcode::pin: return {moved(), operand(0).origin, operand(0).may_be_negative};
      case Opcode::load: break;
      default:
        if (effect_of(op_.code) != Effect::elementwise || op_.code == Opcode::assembly) return result;
    }
    for (int axis = 0; axis < std::ssize(result.axes); ++axis) result.axes[axis] = elementwise(axis);
    if (op_.code == Opcode::load) return result;
    result.may_be_negative = may_be_negative();
    if (type_.is_pointer()) {
      result.origin = op_.code == Opcode::select ? either(operand(1), operand(2), type_).origin : operand(0).origin;
    }
    return result;
  }

 private:
  const ValueFacts& operand(int index) const { return facts_[op_.operands[index]]; }
  Along along(int index, int axis) const { return {operand(index).axes[axis], unit_of(op_.operands[index]->type)}; }

  std::vector<AxisFacts> moved() const {
    const Shape& from = op_.operands[0]->type.shape;
    const std::vector<AxisFacts>& source = operand(0).axes;
    const std::int64_t divisor = facts_.divisor(op_.operands[0]);
    std::vector<AxisFacts> axes = uniform(type_, divisor).axes;
    if (from.empty() || type_.is_scalar()) return axes;
    if (op_.code == Opcode::transpose) {
      for (int axis = 0; axis < type_.rank(); ++axis) axes[axis] = source[op_.attributes.list("order")[axis]];
    } else if (op_.code == Opcode::broadcast || op_.code == Opcode::pin) {
      for (int axis = 0; axis < type_.rank(); ++axis) {
        if (from[axis] > 1) axes[axis] = source[axis];
      }
    } else {
      // Runs survive in the axes that stay whole at the end, and in the next.
      int old = static_cast<int>(from.size()) - 1;
      for (int axis = type_.rank() - 1; axis >= 0; --axis) {
        const int extent = type_.shape[axis];
        axes[axis].constant = 1;
        while (old >= 0 && from[old] == 1) --old;
        if (extent == 1 || old < 0) continue;
        const int contiguous = std::gcd(source[old].contiguous, extent);
        axes[axis] = {contiguous, std::gcd(source[old].constant, extent), along(0, old).at(contiguous)};
        old = from[old] == extent ? old - 1 : -1;
      }
    }
    return axes;
  }

  AxisFacts elementwise(int axis) const {
    int constant = 0;
    for (int i = 0; i < std::ssize(op_.operands); ++i) constant = std::gcd(constant, along(i, axis).constant);
    const AxisFacts plain{1, constant, unit_of(type_)};
    const Type& from = op_.operands.back()->type;
    if (op_.code == Opcode::load) return op_.attributes.flag("volatile") ? AxisFacts{} : plain;
    if (from.is_real() || type_.is_real() || (from.is_pointer() && type_.is_bool())) return plain;
    const Along a = along(0, axis), b = along(static_cast<int>(op_.operands.size()) - 1, axis);
    switch (op_.code) {
      case Opcode::add:
      case Opcode::subtract:
      case Opcode::pointer_add: {
        const int reversed = op_.code == Opcode::subtract ? 1 : std::gcd(b.contiguous, a.constant);
        const int contiguous = std::max(std::gcd(a.contiguous, b.constant), reversed);
        return {contiguous, constant, std::min(a.at(contiguous), b.at(contiguous) * a.unit)};
      }
      case Opcode::multiply: return {1, constant, std::min(a.at(1) * b.at(1), most)};
      case Opcode::negate:
      case Opcode::absolute:
      case Opcode::minimum:
      case Opcode::maximum:
      case Opcode::bit_or:
      case Opcode::bit_xor: return {1, constant, std::min(a.at(1), b.at(1))};
      // Runs are kept short enough that no 8-bit number wraps inside one.
      case Opcode::less: return {1, std::max(constant, std::min(a.runs_between(b), 128)), 1};
      case Opcode::less_equal: return {1, std::max(constant, std::min(b.runs_between(a), 128)), 1};
      case Opcode::select: return either(along(1, axis), b, a.constant);
      case Opcode::convert:
      case Opcode::bitcast:
        if (type_.is_bool() || from.is_bool()) return plain;
        if (a.unit != unit_of(type_)) return {1, constant, std::max<std::int64_t>(a.at(1), unit_of(type_))};
        if (!is_narrow(from) && !is_narrow(type_)) return a;
        return narrowed(a);
      case Opcode::hint: return hinted(a, axis);
      default: return quotient_or_bits(a, b, plain);
    }
  }

  AxisFacts quotient_or_bits(const Along& a, const Along& b, const AxisFacts& plain) const {
    const std::optional<std::int64_t> right = integer_constant(op_.operands.back());
    const std::int64_t power = right && *right >= 0 && *right < 30 ? std::int64_t{1} << *right : 0;
    const auto runs_between = [&](std::int64_t bound) { return std::min(a.runs_between({{1, 0, bound}, 1}), 128); };
    // Rounding toward zero shifts the runs of negative numbers by one.
    const int run = operand(0).may_be_negative ? 1 : std::min(a.runs_between(b), 128);
    switch (op_.code) {
      case Opcode::divide: {
        const bool is_exact = right && *right > 0 && a.at(1) % *right == 0;
        return {1, std::max(plain.constant, run), is_exact ? a.at(1) / *right : 1};
      }
      case Opcode::remainder: return {run, plain.constant, std::min(a.at(run), b.at(1))};
      case Opcode::shift_left: return {1, plain.constant, std::min(a.at(1) * std::max<std::int64_t>(power, 1), most)};
      case Opcode::shift_right:
        if (power == 0) return plain;
        return {1, std::max(plain.constant, runs_between(power)), std::max<std::int64_t>(a.at(1) / power, 1)};
      case Opcode::bit_and: {
        const int kept = right && !type_.is_bool() ? runs_between(low_bit(~*right)) : 1;
        return {kept, plain.constant, std::max(a.at(kept), b.at(1))};
      }
      default: return plain;
    }
  }

  AxisFacts hinted(AxisFacts known, int axis) const {
    const int extent = type_.is_scalar() ? 1 : type_.shape[axis];
    const auto promise = [&](std::string_view name) {
      return op_.attributes.find(name) ? op_.attributes.list(name).at(axis) : 1;
    };
    return {std::max(known.contiguous, std::gcd(promise("contiguous"), extent)),
            std::max(known.constant, std::gcd(promise("constant"), extent)),
            std::max(known.divisible, low_bit(promise("multiple_of")))};
  }

  // A scalar that divides is trusted, since it counts the tiles of a grid. Triton trusts every value.
  bool may_be_negative() const {
    if (!type_.is_signed()) return false;
    if (is_narrow(type_)) return true;
    const auto is_suspect = [&](const Value* value) { return facts_[value].may_be_negative || value->type.is_real(); };
    switch (op_.code) {
      case Opcode::subtract:
      case Opcode::negate:
      case Opcode::bitcast: return true;
      case Opcode::absolute: return false;
      case Opcode::convert: {
        const Type& from = op_.operands[0]->type;
        const int from_bytes = size_of(from.element), bytes = size_of(type_.element);
        return is_suspect(op_.operands[0]) || (!from.is_signed() && from_bytes >= bytes);
      }
      case Opcode::divide:
        if (!type_.is_scalar() || integer_constant(op_.operands[1]))
          return std::ranges::any_of(op_.operands, is_suspect);
        [[fallthrough]];
      case Opcode::remainder: return is_suspect(op_.operands[0]);
      case Opcode::maximum:
      case Opcode::bit_and: return std::ranges::all_of(op_.operands, is_suspect);
      default: return std::ranges::any_of(op_.operands, is_suspect);
    }
  }

  const Facts& facts_;
  const Op& op_;
  const Type& type_;
};

}  // namespace

Facts::Facts(const Compilation& unit) : facts_(unit.function.value_count()) {
  const Values& parameters = unit.function.body().arguments;
  const std::vector<Fact>& seen = unit.specialization.facts;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    ValueFacts& facts = facts_[parameters[i]->id] = unknown(parameters[i]->type);
    if (i < seen.size() && seen[i] == Fact::multiple_of_16) facts = uniform(parameters[i]->type, 16);
    if (parameters[i]->type.is_pointer()) facts.origin = parameters[i];
  }
  for (const Overlap& overlap : unit.specialization.overlaps) {
    unite(parameters.at(overlap.first), parameters.at(overlap.second));
  }
  visit(unit.function.body());
}

void Facts::unite(const Value* a, const Value* b) {
  const Value *kept = (*this)[a].origin, *merged = (*this)[b].origin;
  if (!kept || !merged || kept == merged) return;
  if (size_of(merged->type.element) > size_of(kept->type.element)) std::swap(kept, merged);
  for (ValueFacts& facts : facts_) {
    if (facts.origin == merged) facts.origin = kept;
  }
}

const Value* Facts::common_origin(const Values& values) {
  const Value* first = nullptr;
  for (const Value* value : values) {
    if (!value->type.is_pointer()) continue;
    if (!(*this)[value].origin) return nullptr;
    if (first) unite(first, value);
    first = value;
  }
  return first ? (*this)[first].origin : nullptr;
}

// For an op that rearranges or combines elements: a pointer that it gives is one that it was given.
void Facts::visit_mixing(const Op& op) {
  const auto define = [&](const Values& values, const Value* origin) {
    for (const Value* value : values) {
      ValueFacts& facts = facts_[value->id] = unknown(value->type);
      if (value->type.is_pointer()) facts.origin = origin;
    }
  };
  Values sources = op.operands;
  for (const Block& combiner : op.blocks) {
    define(combiner.arguments, common_origin(sources));
    visit(combiner);
    sources.insert(sources.end(), combiner.results.begin(), combiner.results.end());
  }
  define(op.results, common_origin(sources));
}

void Facts::visit(const Block& block) {
  for (const Op* op : block.ops) {
    if (is_loop(*op)) {
      visit_loop(*op);
      continue;
    }
    if (mixes_elements(op->code)) {
      visit_mixing(*op);
      continue;
    }
    for (const Block& inner : op->blocks) {
      for (const Value* argument : inner.arguments) facts_[argument->id] = unknown(argument->type);
      visit(inner);
    }
    if (op->code == Opcode::select) unite(op->operands[1], op->operands[2]);
    for (std::size_t i = 0; i < op->results.size(); ++i) {
      const Value* result = op->results[i];
      if (op->code == Opcode::branch) {
        unite(op->blocks[0].results[i], op->blocks[1].results[i]);
        facts_[result->id] = either((*this)[op->blocks[0].results[i]], (*this)[op->blocks[1].results[i]], result->type);
      } else {
        facts_[result->id] = op->results.size() == 1 ? Inference(*this, *op).infer() : unknown(result->type);
      }
    }
  }
}

void Facts::visit_loop(const Op& loop) {
  if (loop.code == Opcode::for_loop) {
    const Value* index = loop.blocks[0].arguments[0];
    ValueFacts& facts = facts_[index->id] = either((*this)[loop.operands[0]], (*this)[loop.operands[2]], index->type);
    if (direction_of(loop) == Direction::down && integer_constant(loop.operands[1]) >= -1)
      facts.may_be_negative = false;
  }
  for (const auto carried : carried_by(loop)) facts_[carried.result()->id] = (*this)[carried.initial()];
  for (bool changed = true; changed;) {
    for (const Block& block : loop.blocks) {
      for (const auto carried : carried_by(loop)) facts_[carried.argument_of(block)->id] = (*this)[carried.result()];
      visit(block);
    }
    changed = false;
    for (const auto carried : carried_by(loop)) {
      unite(carried.result(), carried.next());
      ValueFacts& known = facts_[carried.result()->id];
      const ValueFacts weaker = either(known, (*this)[carried.next()], carried.result()->type);
      changed = changed || weaker != known;
      known = weaker;
    }
  }
}

std::int64_t Facts::divisor(const Value* value) const {
  std::int64_t divisor = most;
  for (const AxisFacts& axis : (*this)[value].axes)
    divisor = std::min(divisor, Along{axis, unit_of(value->type)}.at(1));
  return divisor;
}

int Facts::vector_length(const Value* pointers, const Value* mask, int axis) const {
  const AxisFacts& facts = (*this)[pointers].axes[axis];
  const int bytes = size_of(pointers->type.element);
  const std::int64_t masked = mask ? low_bit((*this)[mask].axes[axis].constant) : most;
  const std::int64_t aligned = std::clamp<std::int64_t>(facts.divisible, bytes, 16) / bytes;
  return static_cast<int>(std::min({low_bit(facts.contiguous), aligned, masked}));
}

int Facts::contiguous_axis(const Value* pointers) const {
  int best = -1, longest = 1;
  for (int axis = pointers->type.rank() - 1; axis >= 0; --axis) {
    const int run = (*this)[pointers].axes[axis].contiguous;
    if (run > longest) best = axis;
    longest = std::max(longest, run);
  }
  return best;
}

}  // namespace stile::tile
