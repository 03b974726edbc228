#include "tile/passes/rewriting.hpp"

#include <algorithm>
#include <cmath>

#include "tile/ir/kinds.hpp"
#include "tile/passes/passes.hpp"

namespace stile::tile {

Outline::Outline(Function& function) : value_blocks_(function.value_count()) { visit(function.body(), nullptr); }

void Outline::visit(Block& block, Op* owner) {
  owners_[&block] = owner;
  for (const Value* argument : block.arguments) value_blocks_[argument->id] = &block;
  for (Op* op : block.ops) {
    op_blocks_[op] = &block;
    for (const Value* result : op->results) value_blocks_[result->id] = &block;
    for (Block& inner : op->blocks) visit(inner, op);
  }
}

bool Outline::is_inside(const Value* value, const Op& op) const {
  const Op* around = parent(value);
  while (around && around != &op) around = parent(*around);
  return around != nullptr;
}

Op& Outline::outermost_loop(Op& op, const Value* value) const {
  Op* found = &op;
  for (Op* around = parent(op); around && !(value && is_inside(value, *around)); around = parent(*around)) {
    if (is_loop(*around)) found = around;
  }
  return *found;
}

const Op* Outline::role_of(const Op& op) const {
  const Op* around = parent(op);
  while (around && around->code != Opcode::role) around = parent(*around);
  return around;
}

int Outline::warps(const Op& op, int outside) const {
  const Op* role = role_of(op);
  return role ? static_cast<int>(role->attributes.integer("warps")) : outside;
}

Insertion::Insertion(Function& function, Block& target, std::ptrdiff_t position, const Location* location)
    : Builder{&function, &made_, location}, target_(target), position_(position) {}

Insertion Insertion::before(Function& function, Block& block, const Op& op) {
  return {function, block, std::ranges::find(block.ops, &op) - block.ops.begin(), op.location};
}

Insertion Insertion::after(Function& function, Block& block, const Op& op) {
  return {function, block, std::ranges::find(block.ops, &op) - block.ops.begin() + 1, op.location};
}

Insertion::~Insertion() { target_.ops.insert(target_.ops.begin() + position_, made_.ops.begin(), made_.ops.end()); }

std::vector<Op*> ops_with(const Block& block, Opcode code) {
  std::vector<Op*> found;
  walk(block, [&](Op& op) {
    if (op.code == code) found.push_back(&op);
  });
  return found;
}

Value* mapped(const ValueMap& map, Value* value) {
  const auto found = map.find(value);
  return found == map.end() ? value : found->second;
}

bool is_zero(const Value* value) {
  const Op* constant = defined_by(value, Opcode::constant);
  if (!constant) return false;
  const double number = constant->attributes.real("value");
  return number == 0 && !std::signbit(number);
}

Carried<Op> carried_as(Op& loop, const Value* value) {
  Carried<Op> carried{loop, 0};
  while (carried.result() != value && carried.argument() != value) ++carried.index;
  return carried;
}

Value* apply(const Builder& builder, Opcode code, Value* a, Value* b) {
  return builder.value(code, {a, b}, is_comparison(code) ? a->type.with_element(DType::boolean) : a->type);
}

Value* apply(const Builder& builder, Opcode code, Value* a, std::int64_t b) {
  return apply(builder, code, a, builder.constant(a->type, b));
}

Value* select(const Builder& builder, Value* condition, Value* a, Value* b) {
  return builder.value(Opcode::select, {condition, a, b}, a->type);
}

Value* converted(const Builder& builder, Value* value, DType dtype) {
  if (value->type.element == dtype) return value;
  return builder.value(Opcode::convert, {value}, value->type.with_element(dtype));
}

Value* int32_constant(const Builder& builder, std::int64_t number) { return builder.constant({DType::int32}, number); }

Value* true_constant(const Builder& builder) { return builder.constant({DType::boolean}, 1); }

void wait_for(const Builder& builder, std::string what, int pending) {
  builder.op(Opcode::wait, {}, {}, {{"for", std::move(what)}, {"pending", pending}});
}

bool is_accepted(const std::function<void()>& action) {
  try {
    action();
    return true;
  } catch (const InvalidArgument&) {
    return false;
  }
}

}  // namespace stile::tile
