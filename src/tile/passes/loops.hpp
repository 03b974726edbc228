// One view of what `for` and `while` loops carry, and of the way that a `for` loop counts.
#pragma once

#include "stile/tile/ir.hpp"

namespace stile::tile {

inline bool is_loop(const Op& op) { return op.code == Opcode::for_loop || op.code == Opcode::while_loop; }

// As the usual steps are, which are made of constants and program_count. It looks `depth` ops back.
bool is_plainly_not_negative(const Value* number, int depth = 6);

// Of a for_loop. `either` is where only the run knows the sign of the step.
enum class Direction : std::uint8_t { up, down, either };
Direction direction_of(const Op& loop);

// The places of a loop's carried value. `Loop` is Op or const Op.
template <class Loop>
struct Carried {
  Loop& loop;
  std::size_t index;

  bool counts() const { return loop.code == Opcode::for_loop; }
  auto& initial() const { return loop.operands[index + (counts() ? 3 : 0)]; }
  // In the body. A `while` loop has another in its test.
  auto& argument() const { return argument_of(loop.blocks.back()); }
  auto& argument_of(auto& block) const { return block.arguments[index + (counts() ? 1 : 0)]; }
  auto& next() const { return loop.blocks.back().results[index]; }
  auto& result() const { return loop.results[index]; }
};

template <class Loop>
std::vector<Carried<Loop>> carried_by(Loop& loop) {
  std::vector<Carried<Loop>> all;
  all.reserve(loop.results.size());
  for (std::size_t i = 0; i < loop.results.size(); ++i) all.push_back({loop, i});
  return all;
}

// Adds a value that starts as `initial`. The caller sets its `next`.
inline Carried<Op> add_carried(Function& function, Op& loop, Value* initial) {
  loop.operands.push_back(initial);
  for (Block& block : loop.blocks) block.arguments.push_back(function.new_value(initial->type));
  loop.blocks.back().results.push_back(initial);
  loop.results.emplace_back(function.new_value(initial->type))->definition = &loop;
  return {loop, loop.results.size() - 1};
}

}  // namespace stile::tile
