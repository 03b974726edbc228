// Finding one's way in a function, and adding ops in the middle of it.
#pragma once

#include <functional>
#include <unordered_map>

#include "stile/error.hpp"
#include "tile/passes/loops.hpp"

namespace stile::tile {

// Where each op and value stands. A snapshot: it knows nothing of those made later.
class Outline {
 public:
  explicit Outline(Function& function);

  Block& block_of(const Op& op) const { return *op_blocks_.at(&op); }
  // The op in one of whose blocks this stands. Null in the function's body.
  Op* parent(const Op& op) const { return owners_.at(&block_of(op)); }
  Op* parent(const Value* value) const { return owners_.at(value_blocks_.at(value->id)); }
  bool is_inside(const Value* value, const Op& op) const;
  // The outermost loop around `op` that does not define `value`, or else `op`. `value` may be null.
  Op& outermost_loop(Op& op, const Value* value) const;
  const Op* role_of(const Op& op) const;  // null outside the roles
  // Those of the enclosing role, or else `outside`.
  int warps(const Op& op, int outside) const;

 private:
  void visit(Block& block, Op* owner);

  std::unordered_map<const Op*, Block*> op_blocks_;
  std::unordered_map<const Block*, Op*> owners_;
  std::vector<const Block*> value_blocks_;
};

// A Builder whose ops join a block, at the chosen place, when it goes out of scope.
class Insertion : public Builder {
 public:
  static Insertion before(Function& function, Block& block, const Op& op);
  static Insertion after(Function& function, Block& block, const Op& op);
  Insertion(Function& function, Block& target, std::ptrdiff_t position, const Location* location);
  Insertion(const Insertion&) = delete;
  ~Insertion();

 private:
  Block made_;
  Block& target_;
  std::ptrdiff_t position_;
};

std::vector<Op*> ops_with(const Block& block, Opcode code);  // at any depth
Value* mapped(const ValueMap& map, Value* value);
// Whether every bit of it is known to be 0.
bool is_zero(const Value* value);

// The carried value of which this is the result, or the argument in the body.
Carried<Op> carried_as(Op& loop, const Value* value);

// Arithmetic on operands of one type. A comparison gives bool.
Value* apply(const Builder& builder, Opcode code, Value* a, Value* b);
Value* apply(const Builder& builder, Opcode code, Value* a, std::int64_t b);
Value* select(const Builder& builder, Value* condition, Value* a, Value* b);
Value* converted(const Builder& builder, Value* value, DType dtype);
Value* int32_constant(const Builder& builder, std::int64_t number);
Value* true_constant(const Builder& builder);
void wait_for(const Builder& builder, std::string what, int pending);

// The layout algebra's refusals, as errors at the author's line.
template <class Action>
auto at_line_of(const Op& op, const Action& action) {
  try {
    return action();
  } catch (const InvalidArgument& refusal) {
    fail_at(op.location, refusal.what());
  }
}

// Whether the layout algebra goes along with `action`.
bool is_accepted(const std::function<void()>& action);

}  // namespace stile::tile
