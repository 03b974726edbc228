#include "tile/tensor/lookahead.hpp"

#include <algorithm>

#include "tile/ir/kinds.hpp"
#include "tile/passes/passes.hpp"

namespace stile::tile {
namespace {

Value* stepped(const Builder& builder, Value* index, Value* step, int distance) {
  return apply(builder, Opcode::add, index, apply(builder, Opcode::multiply, step, distance));
}

// Whether a loop has an iteration `distance` after the one at `index`. An index past the end must not wrap around.
Value* runs_later(const Builder& builder, Direction direction, Value* index, Value* end, Value* step, int distance) {
  if (direction == Direction::either) {
    Value* down = runs_later(builder, Direction::down, index, end, step, distance);
    Value* up = runs_later(builder, Direction::up, index, end, step, distance);
    return select(builder, apply(builder, Opcode::less, step, std::int64_t{0}), down, up);
  }
  const bool is_up = direction == Direction::up;
  if (index->type.bits() < 64) {
    end = converted(builder, end, DType::int64);
    step = converted(builder, step, DType::int64);
    index = stepped(builder, converted(builder, index, DType::int64), step, distance);
  } else {
    // With no wider type, the end comes nearer instead, and stops at the type's limit.
    Value* nearest = apply(builder, Opcode::add, step, is_up ? least_of(step->type) : greatest_of(step->type));
    for (int i = 0; i < distance; ++i) {
      end = apply(builder, is_up ? Opcode::maximum : Opcode::minimum, end, nearest);
      end = apply(builder, Opcode::subtract, end, step);
    }
  }
  return is_up ? apply(builder, Opcode::less, index, end) : apply(builder, Opcode::less, end, index);
}

}  // namespace

MemoryEffects::MemoryEffects(const Function& function, const Facts& facts, const Block& block) : facts_(facts) {
  const std::vector<int> uses = count_uses(function);
  walk(block, [&](const Op& op) {
    const auto origin = [&](int operand) { return facts[op.operands[operand]].origin; };
    switch (op.code) {
      case Opcode::load:
      case Opcode::load_tile:
        read_.insert(origin(0));
        has_order_ = has_order_ || op.attributes.flag("volatile");
        return;
      case Opcode::store:
      case Opcode::store_tile: written_.insert(origin(0)); return;
      case Opcode::atomic:
      case Opcode::compare_and_swap:
        written_.insert(origin(0));
        read_.insert(origin(0));
        may_signal_ = true;
        has_order_ = has_order_ || uses[op.result()->id] > 0;
        return;
      case Opcode::copy_async: read_.insert(origin(2)); break;
      case Opcode::tma_load:
        if (!op.attributes.find("map")) read_.insert(origin(3));
        break;
      case Opcode::tma_store:
        if (op.attributes.find("map")) break;
        written_.insert(origin(2));
        read_.insert(origin(2));
        break;
      case Opcode::print:
      case Opcode::require: return;
      default: may_signal_ = may_signal_ || op.attributes.flag("impure");
    }
    has_order_ = has_order_ || effect_of(op.code) == Effect::writes || op.attributes.flag("impure");
  });
}

bool MemoryEffects::touches(const Origins& origins, const Value* pointers) const {
  const Value* origin = facts_[pointers].origin;
  return origin ? origins.contains(origin) || origins.contains(nullptr) : !origins.empty();
}

Lookahead::Lookahead(Op& loop, const Outline& outline, const MemoryEffects& effects)
    : loop_(&loop), outline_(&outline), effects_(&effects) {}

bool Lookahead::include(const Values& wanted) {
  Lookahead grown = *this;
  for (Values open = wanted; !open.empty();) {
    Value* value = open.back();
    open.pop_back();
    if (grown.values_.insert(value).second && !grown.add(value, open)) return false;
  }
  *this = std::move(grown);
  return true;
}

bool Lookahead::add(Value* value, Values& open) {
  const Op* op = value->definition;
  if (!outline_->is_inside(value, *loop_)) {
    inputs_.push_back(value);
  } else if (!op) {
    if (value == loop_->blocks[0].arguments[0]) return true;
    const Carried<Op> carried = carried_.emplace_back(carried_as(*loop_, value));
    open.insert(open.end(), {carried.initial(), carried.next()});
  } else {
    const Effect effect = effect_of(op->code);
    if (op->code == Opcode::branch) {
      const auto place = std::ranges::find(op->results, value) - op->results.begin();
      for (const Block& arm : op->blocks) open.push_back(arm.results[place]);
    } else if (op->code == Opcode::load) {
      if (effects_->may_write(op->operands[0])) return false;
    } else if ((effect != Effect::pure && effect != Effect::elementwise) || op->code == Opcode::dot ||
               !op->blocks.empty()) {
      return false;
    }
    ops_.insert(op);
    open.insert(open.end(), op->operands.begin(), op->operands.end());
  }
  return true;
}

Values Lookahead::inputs() const {
  Values all = inputs_;
  all.insert(all.end(), loop_->operands.begin(), loop_->operands.begin() + 3);
  return all;
}

Values Lookahead::initial_state(const ValueMap& outside) const {
  Values state;
  for (const Carried<Op>& carried : carried_) state.push_back(mapped(outside, carried.initial()));
  return state;
}

Lookahead::Iteration Lookahead::compute(const Builder& builder, ValueMap outside, Value* index, int distance,
                                        Value* condition, Values& state) const {
  Value *end = mapped(outside, loop_->operands[1]), *step = mapped(outside, loop_->operands[2]);
  Value* exists = runs_later(builder, direction_of(*loop_), index, end, step, distance);
  Iteration iteration{std::move(outside), apply(builder, Opcode::bit_and, exists, condition)};
  iteration.values[loop_->blocks[0].arguments[0]] = stepped(builder, index, step, distance);
  for (std::size_t i = 0; i < state.size(); ++i) iteration.values[carried_[i].argument()] = state[i];
  clone(builder, loop_->blocks[0], iteration);
  for (std::size_t i = 0; i < state.size(); ++i) state[i] = mapped(iteration.values, carried_[i].next());
  return iteration;
}

void Lookahead::clone(const Builder& builder, const Block& block, Iteration& iteration) const {
  for (const Op* op : block.ops) {
    if (!includes(*op)) continue;
    if (op->code == Opcode::branch) {
      clone_branch(builder, *op, iteration);
    } else if (op->code == Opcode::load) {
      const Type bools = op->result()->type.with_element(DType::boolean);
      Value* mask = bools.is_scalar() ? iteration.exists : builder.value(Opcode::splat, {iteration.exists}, bools);
      if (op->operands.size() > 1)
        mask = apply(builder, Opcode::bit_and, mapped(iteration.values, op->operands[1]), mask);
      Values& operands = builder.clone(*op, iteration.values)->operands;
      operands.resize(std::max<std::size_t>(operands.size(), 2));
      operands[1] = mask;
    } else {
      builder.clone(*op, iteration.values);
    }
  }
}

// With only the results that are needed, since an arm may also store.
void Lookahead::clone_branch(const Builder& builder, const Op& branch, Iteration& iteration) const {
  std::vector<std::size_t> places;
  std::vector<Type> types;
  for (std::size_t i = 0; i < branch.results.size(); ++i) {
    if (!values_.contains(branch.results[i])) continue;
    places.push_back(i);
    types.push_back(branch.results[i]->type);
  }
  Op* twin = builder.op(Opcode::branch, {mapped(iteration.values, branch.operands[0])}, types);
  twin->blocks.resize(2);
  for (const int arm : {0, 1}) {
    clone(builder.inside(twin->blocks[arm]), branch.blocks[arm], iteration);
    for (const std::size_t i : places) {
      twin->blocks[arm].results.push_back(mapped(iteration.values, branch.blocks[arm].results[i]));
    }
  }
  for (std::size_t i = 0; i < places.size(); ++i) iteration.values[branch.results[places[i]]] = twin->results[i];
}

}  // namespace stile::tile
