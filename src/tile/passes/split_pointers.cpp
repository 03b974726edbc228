// Sees a tile as a scalar plus a tile, and keeps the part that changes in a loop in the scalar. The tile is then
// invariant, and can be computed in any distribution.
#include "tile/passes/passes.hpp"
#include "tile/passes/rewriting.hpp"

namespace stile::tile {
namespace {

// At most one of the two is a pointer. The tile may be null.
struct Parts {
  Value* scalar;
  Value* tile;
  bool is_hinted = false;  // so the value stays as it is written, and only a loop's step is read off its parts
};

// For an op that moves a tile of pointers or integers by a scalar: which operand is the tile, or else -1.
int moved_operand(const Op& op) {
  const bool adds = op.code == Opcode::add || op.code == Opcode::subtract;
  if (op.code != Opcode::pointer_add && !(adds && op.result()->type.is_integer())) return -1;
  return is_uniform(op.operands[1]) ? 0 : op.code == Opcode::add && is_uniform(op.operands[0]) ? 1 : -1;
}

// Whether `value` is `start` moved by scalars. Hints may come first, since they are given again in each turn.
bool follows(const Value* value, const Value* start) {
  bool may_hint = true;
  while (value != start) {
    const Op* op = value->definition;
    if (!op) return false;
    if (is_loop(*op)) {
      std::size_t index = 0;
      while (op->results[index] != value) ++index;
      const Carried<const Op> carried{*op, index};
      if (!follows(carried.next(), carried.argument())) return false;
      value = carried.initial();
      may_hint = false;
    } else if (may_hint && op->code == Opcode::hint) {
      value = op->operands[0];
      if (value != start && !defined_by(value, Opcode::hint)) return false;
    } else if (const int moved = moved_operand(*op); moved >= 0) {
      value = op->operands[moved];
    } else {
      return false;
    }
  }
  return true;
}

class Splitter {
 public:
  explicit Splitter(Function& function) : function_(function) {}

  void run() {
    rewrite(function_.body(), {});
    replace_uses(function_.body(), joined_);
  }

 private:
  static Value* sum(const Builder& builder, Value* a, Value* b) {
    const bool both_int32 = a->type.element == DType::int32 && b->type.element == DType::int32;
    const DType element = both_int32 ? DType::int32 : DType::int64;
    return apply(builder, Opcode::add, converted(builder, a, element), converted(builder, b, element));
  }

  void define(const Builder& builder, const Value* value, Parts parts) {
    parts_[value] = parts;
    Value* whole = builder.value(Opcode::splat, {parts.scalar}, parts.scalar->type.with_shape(value->type.shape));
    if (parts.tile) {
      const Values operands = whole->type.is_pointer() ? Values{whole, parts.tile} : Values{parts.tile, whole};
      whole = builder.value(value->type.is_pointer() ? Opcode::pointer_add : Opcode::add, operands, value->type);
    }
    joined_[value] = whole;
  }

  void split(const Builder& builder, const Op& op) {
    const Type& type = op.result()->type;
    if (op.code == Opcode::splat && type.is_pointer()) parts_[op.result()] = {op.operands[0], nullptr};
    const int moved = moved_operand(op);
    const auto found = parts_.find(op.operands[std::max(moved, 0)]);
    if (found == parts_.end()) return;
    auto [scalar, tile, is_hinted] = found->second;
    const bool has_base = scalar->type.is_pointer() && !is_hinted;
    if (op.code == Opcode::hint) {
      is_hinted = true;
    } else if (moved >= 0) {
      const Value* by = op.operands[1 - moved];
      const auto constant = integer_constant(by);
      Value* step = constant ? builder.constant(by->type.with_shape({}), *constant) : by->definition->operands[0];
      scalar = scalar->type.is_pointer() || !type.is_pointer() ? builder.value(op.code, {scalar, step}, scalar->type)
                                                               : sum(builder, scalar, step);
    } else if (has_base && op.code == Opcode::pointer_add) {
      tile = tile ? sum(builder, tile, op.operands[1]) : op.operands[1];
    } else if (has_base && op.code >= Opcode::expand_dims && op.code <= Opcode::transpose && !type.is_scalar()) {
      if (tile) tile = builder.value(op.code, {tile}, tile->type.with_shape(type.shape), op.attributes);
    } else {
      return;
    }
    if (is_hinted) parts_[op.result()] = {scalar, tile, true};
    if (!is_hinted) define(builder, op.result(), {scalar, tile});
  }

  void rewrite(Block& block, const std::vector<std::pair<Value*, Parts>>& arguments) {
    const std::vector<Op*> ops = std::exchange(block.ops, {});
    for (const auto& [argument, parts] : arguments) {
      define({&function_, &block, ops.empty() ? nullptr : ops.front()->location}, argument, parts);
    }
    for (Op* op : ops) {
      const Builder builder{&function_, &block, op->location};
      if (is_loop(*op)) {
        rewrite_loop(builder, *op);
        continue;
      }
      for (Block& inner : op->blocks) rewrite(inner, {});
      block.ops.push_back(op);
      if (op->results.size() == 1 && !op->operands.empty() && !op->result()->type.is_scalar()) split(builder, *op);
    }
  }

  // The tiles that were carried are left dead.
  void rewrite_loop(const Builder& builder, Op& loop) {
    struct Induction {
      Carried<Op> whole, scalar;
      Value* tile;
    };
    std::vector<Induction> inductions;
    for (const auto carried : carried_by(loop)) {
      const Type& type = carried.result()->type;
      if (type.is_scalar() || !(type.is_pointer() || type.is_integer())) continue;
      if (!follows(carried.next(), carried.argument())) continue;
      const auto found = parts_.find(carried.initial());
      const Type count{type.is_pointer() ? DType::int64 : type.element};
      const Parts parts = found != parts_.end() && !found->second.is_hinted
                              ? found->second
                              : Parts{builder.constant(count, std::int64_t{0}), carried.initial()};
      inductions.push_back({carried, add_carried(function_, loop, parts.scalar), parts.tile});
    }
    for (Block& block : loop.blocks) {
      std::vector<std::pair<Value*, Parts>> arguments;
      arguments.reserve(inductions.size());
      for (const auto& [whole, scalar, tile] : inductions) {
        arguments.emplace_back(whole.argument_of(block), Parts{scalar.argument_of(block), tile});
      }
      rewrite(block, arguments);
    }
    builder.block->ops.push_back(&loop);
    for (const auto& [whole, scalar, tile] : inductions) {
      scalar.next() = parts_.at(whole.next()).scalar;
      define(builder, whole.result(), {scalar.result(), tile});
    }
  }

  Function& function_;
  std::unordered_map<const Value*, Parts> parts_;
  ValueMap joined_;
};

}  // namespace

void split_pointers(Compilation& unit) { Splitter(unit.function).run(); }

}  // namespace stile::tile
