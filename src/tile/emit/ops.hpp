// The emitters of the ops, by family.
#pragma once

#include "tile/emit/emitter.hpp"

namespace stile::tile {

// One list of elements for each operand or result of an op.
using Tiles = std::vector<Operands>;

// An elementwise op on any number of elements.
Tiles apply_elementwise(Emitter& emitter, const Op& op, const Tiles& operands, int count);
Tiles apply_assembly(Emitter& emitter, const Op& op, const Tiles& operands, int count);
// The results of an op that is elementwise, makes a tile from nothing, or only moves elements.
Tiles evaluate(Emitter& emitter, const Op& op, const Distribution& wanted);

void emit_load(Emitter& emitter, const Op& op);
void emit_store(Emitter& emitter, const Op& op);
void emit_atomic(Emitter& emitter, const Op& op);
void emit_reduce(Emitter& emitter, const Op& op);
void emit_scan(Emitter& emitter, const Op& op);
void emit_for_loop(Emitter& emitter, const Op& op);
void emit_while_loop(Emitter& emitter, const Op& op);
void emit_branch(Emitter& emitter, const Op& op);
void emit_print(Emitter& emitter, const Op& op);
void emit_require(Emitter& emitter, const Op& op);

// Exchanges between threads.

// As "shfl.sync.bfly" with `mode` "bfly".
Operands shuffle(Ptx& ptx, std::string_view mode, const Operands& elements, const Type& type, Operand lane);
// Through shared memory, with one barrier for all the tiles. Of replicas, only the owner's elements are read. If the
// shapes differ, elements keep their row-major order.
Tiles exchange(Emitter& emitter, const Tiles& tiles, std::span<const Type> types, const Distribution& from,
               const Distribution& to);
Operands gather(Emitter& emitter, const Op& op, const Distribution& wanted);
Operands histogram(Emitter& emitter, const Op& op, const Distribution& wanted);

// One instruction that moves neighbouring elements of `bytes` each. `opcode` is as "ld.global", and gains the type.
// Where `guard` is false, a load gives `otherwise`.
Operands load_vector(Ptx& ptx, std::string_view opcode, Operand address, const Operands& otherwise, int bytes,
                     Operand guard);
void store_vector(Ptx& ptx, std::string_view opcode, Operand address, const Operands& elements, int bytes,
                  Operand guard);

// Bool as bytes of 0 and 1, and back. Other types pass through.
Operands to_stored(Ptx& ptx, Operands elements, const Type& type);
Operands from_stored(Ptx& ptx, Operands elements, const Type& type);

inline Operands pick(const Operands& elements, std::span<const int> indices) {
  Operands picked;
  for (const int index : indices) picked.push_back(elements[index]);
  return picked;
}

}  // namespace stile::tile
