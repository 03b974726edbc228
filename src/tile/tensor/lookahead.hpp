// Computes now what a later iteration of a loop will.
#pragma once

#include <optional>
#include <unordered_set>

#include "tile/passes/facts.hpp"
#include "tile/passes/rewriting.hpp"

namespace stile::tile {

// What a block does to global memory, as far as it limits the moving of loads and stores.
class MemoryEffects {
 public:
  MemoryEffects(const Function& function, const Facts& facts, const Block& block);

  bool may_write(const Value* pointers) const { return touches(written_, pointers); }
  // Or touch it by any other op than store and store_tile.
  bool may_read(const Value* pointers) const { return touches(read_, pointers); }
  // It has a barrier, an early exit, or something by which it may wait for another program.
  bool has_order() const { return has_order_; }
  // It may tell another program that its stores are done.
  bool may_signal() const { return may_signal_; }

 private:
  using Origins = std::unordered_set<const Value*>;  // null for any
  bool touches(const Origins& origins, const Value* pointers) const;

  const Facts& facts_;
  Origins written_, read_;
  bool has_order_ = false, may_signal_ = false;
};

// The part of a for_loop's body that leads to some of its values, and to the carried values that those need.
class Lookahead {
 public:
  Lookahead(Op& loop, const Outline& outline, const MemoryEffects& effects);

  // False, and nothing changes, if they depend on something that must not run early.
  bool include(const Values& wanted);
  bool includes(const Op& op) const { return ops_.contains(&op); }
  // What it uses from outside the loop, with the loop's bounds.
  Values inputs() const;

  // An iteration that is computed early. It may lie past the end, and then loads nothing.
  struct Iteration {
    ValueMap values;
    Value* exists;
  };
  // `outside` replaces the inputs, in this and in `compute`.
  Values initial_state(const ValueMap& outside) const;
  // Computes the iteration `distance` after that of `index`, if `condition` holds. `state` has that iteration's carried
  // values, and gets those of the next.
  Iteration compute(const Builder& builder, ValueMap outside, Value* index, int distance, Value* condition,
                    Values& state) const;

 private:
  bool add(Value* value, Values& open);
  void clone(const Builder& builder, const Block& block, Iteration& iteration) const;
  void clone_branch(const Builder& builder, const Op& branch, Iteration& iteration) const;

  Op* loop_;
  const Outline* outline_;
  const MemoryEffects* effects_;
  std::unordered_set<const Value*> values_;
  std::unordered_set<const Op*> ops_;
  std::vector<Carried<Op>> carried_;
  Values inputs_;
};

}  // namespace stile::tile
