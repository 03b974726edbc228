// Each value that leads to an address gets a 64-bit twin. Other uses keep the original, which wraps.
#include <algorithm>
#include <unordered_set>

#include "tile/ir/kinds.hpp"
#include "tile/passes/facts.hpp"
#include "tile/passes/loops.hpp"
#include "tile/passes/passes.hpp"

namespace stile::tile {
namespace {

// Whether the op's twin is the same op on twins. The twin of any other result is that result, extended.
bool is_redone(const Op& op) {
  using enum Opcode;
  constexpr Opcode codes[] = {constant, range,    splat,    expand_dims, broadcast,  reshape,    transpose,
                              add,      subtract, multiply, divide,      remainder,  minimum,    maximum,
                              negate,   select,   hint,     bit_and,     shift_left, shift_right};
  return std::ranges::count(codes, op.code) > 0;
}

// Whether it extends an int32, which may have wrapped already.
bool extends(const Op& op) {
  return op.code == Opcode::convert && op.operands[0]->type.element == DType::int32 &&
         op.result()->type.element == DType::int64;
}

class Widener {
 public:
  explicit Widener(Compilation& unit) : function_(unit.function) {
    const Facts facts(unit);
    // All at first, since a carried value is made from ops that come after its uses.
    walk(function_.body(), [&](const Op& op) { link(op); });
    walk(function_.body(), [&](Op& op) {
      const std::vector<std::size_t> offsets = offsets_of(op);
      if (offsets.empty()) return;
      // Pointers that were cast to smaller elements count further than their array does.
      const Value* origin = facts[op.operands[0]].origin;
      if (!unit.specialization.wide && origin &&
          size_of(origin->type.element) <= size_of(op.operands[0]->type.element)) {
        return;
      }
      widened_[&op] = offsets;
      for (const std::size_t index : offsets) mark(op.operands[index]);
    });
    if (!widened_.empty()) mark_comparisons();
  }

  void run() {
    if (!widened_.empty()) rewrite(function_.body());
  }

 private:
  static std::vector<std::size_t> offsets_of(const Op& op) {
    std::vector<std::size_t> offsets;
    const bool is_box = op.code == Opcode::load_tile || op.code == Opcode::store_tile;
    if (op.code != Opcode::pointer_add && !is_box) return offsets;
    for (std::size_t i = 1; i < op.operands.size() - (op.code == Opcode::store_tile ? 1 : 0); ++i) {
      if (is_offset(op.operands[i]->type)) offsets.push_back(i);
    }
    return offsets;
  }

  void link(const Op& op) {
    if (is_loop(op)) {
      for (const auto carried : carried_by(op)) {
        sources_[carried.result()] = {carried.initial(), carried.next()};
        for (const Block& block : op.blocks) sources_[carried.argument_of(block)] = {carried.result()};
      }
      if (op.code == Opcode::for_loop)
        sources_[op.blocks[0].arguments[0]] = {op.operands.begin(), op.operands.begin() + 3};
    } else if (op.code == Opcode::branch) {
      for (std::size_t i = 0; i < op.results.size(); ++i) {
        sources_[op.results[i]] = {op.blocks[0].results[i], op.blocks[1].results[i]};
      }
    } else if (is_redone(op) || extends(op)) {
      sources_[op.result()] = op.operands;
    }
  }

  void mark(Value* root) {
    for (Values work{root}; !work.empty();) {
      const Value* value = work.back();
      work.pop_back();
      if (!is_offset(value->type) || !marked_.insert(value).second || !sources_.contains(value)) continue;
      work.insert(work.end(), sources_[value].begin(), sources_[value].end());
    }
  }

  // A comparison or a loop goes with the addresses if it is made from a sum or a product that they are made from.
  void mark_comparisons() {
    std::unordered_set<const Value*> related;
    const auto is_related = [&](const Value* value) { return related.contains(value); };
    Values wanted;
    walk(function_.body(), [&](Op& op) {
      for (const Block& block : op.blocks) {
        for (const Value* argument : block.arguments) {
          if (marked_.contains(argument)) related.insert(argument);
        }
      }
      const bool follows = std::ranges::any_of(op.operands, is_related);
      const bool may_wrap = op.code == Opcode::add || op.code == Opcode::multiply || op.code == Opcode::shift_left;
      for (const Value* result : op.results) {
        if (!is_offset(result->type) || !sources_.contains(result)) continue;
        if (follows || (marked_.contains(result) && (may_wrap || is_loop(op)))) related.insert(result);
      }
      if (!follows || !is_comparison(op.code)) return;
      widened_[&op] = {0, 1};
      wanted.insert(wanted.end(), op.operands.begin(), op.operands.end());
    });
    for (Value* value : wanted) mark(value);
  }

  void extend(const Builder& builder, Value* value) {
    twins_[value] = builder.value(Opcode::convert, {value}, value->type.with_element(DType::int64));
  }

  void rewrite(Block& block) {
    const std::vector<Op*> ops = std::exchange(block.ops, {});
    for (Value* argument : block.arguments) {
      if (marked_.contains(argument) && !twins_.contains(argument)) extend({&function_, &block}, argument);
    }
    for (Op* op : ops) {
      const Builder builder{&function_, &block, op->location};
      if (const auto found = widened_.find(op); found != widened_.end()) {
        for (const std::size_t index : found->second) op->operands[index] = twins_.at(op->operands[index]);
      }
      block.ops.push_back(op);
      if (is_loop(*op)) {
        rewrite_loop(*op);
        continue;
      }
      for (Block& inner : op->blocks) rewrite(inner);
      for (std::size_t i = 0, count = op->results.size(); i < count; ++i) {
        if (marked_.contains(op->results[i])) make_twin(builder, *op, i);
      }
    }
  }

  void make_twin(const Builder& builder, Op& op, std::size_t index) {
    Value* result = op.results[index];
    const Type wide = result->type.with_element(DType::int64);
    if (op.code == Opcode::branch) {
      for (Block& arm : op.blocks) arm.results.push_back(twins_.at(arm.results[index]));
      (twins_[result] = op.results.emplace_back(function_.new_value(wide)))->definition = &op;
    } else if (extends(op)) {
      twins_[result] = twins_.at(op.operands[0]);
    } else if (op.code == Opcode::constant) {
      twins_[result] = builder.constant(wide, integer_constant(result).value_or(0));
    } else if (is_redone(op)) {
      Values operands = op.operands;
      for (Value*& operand : operands) operand = operand->type.is_bool() ? operand : twins_.at(operand);
      twins_[result] = builder.value(op.code, operands, wide, op.attributes);
    } else {
      extend(builder, result);
    }
  }

  void rewrite_loop(Op& loop) {
    std::vector<std::pair<Carried<Op>, Carried<Op>>> pairs;
    for (const auto carried : carried_by(loop)) {
      if (!marked_.contains(carried.result())) continue;
      const auto twin = add_carried(function_, loop, twins_.at(carried.initial()));
      for (Block& block : loop.blocks) twins_[carried.argument_of(block)] = twin.argument_of(block);
      twins_[carried.result()] = twin.result();
      pairs.emplace_back(carried, twin);
    }
    Block& body = loop.blocks.back();
    Value* index = loop.code == Opcode::for_loop && marked_.contains(body.arguments[0]) ? body.arguments[0] : nullptr;
    if (index) {
      for (int i = 0; i < 3; ++i) loop.operands[i] = twins_.at(loop.operands[i]);
      twins_[index] = body.arguments[0] = function_.new_value({DType::int64});
    }
    for (Block& block : loop.blocks) rewrite(block);
    for (const auto& [carried, twin] : pairs) twin.next() = twins_.at(carried.next());
    if (!index) return;
    Block start;
    replace_uses(
        body,
        {{index, Builder{&function_, &start, loop.location}.value(Opcode::convert, {twins_[index]}, index->type)}});
    body.ops.insert(body.ops.begin(), start.ops.front());
  }

  Function& function_;
  std::unordered_map<const Value*, Values> sources_;  // whose twins a value's twin is made from
  std::unordered_set<const Value*> marked_;
  std::unordered_map<const Op*, std::vector<std::size_t>> widened_;  // the operands that twins replace
  ValueMap twins_;
};

}  // namespace

void widen_offsets(Compilation& unit) { Widener(unit).run(); }

}  // namespace stile::tile
