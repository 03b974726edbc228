// The passes that know nothing of threads. compile.cpp lists them in order.
#pragma once

#include <optional>

#include "tile/compilation.hpp"

namespace stile::tile {

// Replaces the arguments that are known to be 1, or to be the same address as an earlier one.
void specialize(Compilation& unit);

// Folds constants, applies identities, merges equal ops, hoists from loops and removes what is dead. Afterwards a
// constant operand of a commutative op is on the right, and arithmetic on splats is done on their scalars.
void simplify(Compilation& unit);
void remove_dead_code(Function& function);

// Redoes in 64 bits the 32-bit arithmetic that leads to an address, where an array may be too large for it.
void widen_offsets(Compilation& unit);

// Writes tiles of pointers as pointer_add(splat(base), offsets) where it can, and has loops carry only the base.
void split_pointers(Compilation& unit);

// Turns load_tile and store_tile into masked accesses through pointers.
void lower_tile_accesses(Compilation& unit);
// The pointers of one such op, and its mask, which is null if no axis is checked.
std::pair<Value*, Value*> tile_pointers(const Builder& builder, const Op& access);

// A product of reals whose only use is a sum becomes part of an fma.
void fuse_multiply_add(Compilation& unit);

// The number in every element of an integer or bool constant.
std::optional<std::int64_t> integer_constant(const Value* value);
// The op that defines `value`, if it has this code.
inline Op* defined_by(const Value* value, Opcode code) {
  return value->definition && value->definition->code == code ? value->definition : nullptr;
}
inline bool is_uniform(const Value* value) {
  return defined_by(value, Opcode::constant) || defined_by(value, Opcode::splat);
}
// How often each value, by its id, is an operand or the result of a block.
std::vector<int> count_uses(const Function& function);

}  // namespace stile::tile
