#include "tile/passes/loops.hpp"

#include <algorithm>

#include "tile/ir/kinds.hpp"
#include "tile/passes/passes.hpp"

namespace stile::tile {

bool is_plainly_not_negative(const Value* number, int depth) {
  if (!number->type.is_signed()) return is_whole(number->type);
  const Op* op = number->definition;
  if (!op || depth == 0) return false;
  const auto is_plain = [&](const Value* operand) { return is_plainly_not_negative(operand, depth - 1); };
  switch (op->code) {
    case Opcode::program_id:
    case Opcode::program_count: return true;
    case Opcode::constant: return integer_constant(number) >= 0;
    case Opcode::convert: return op->operands[0]->type.bits() < number->type.bits() && is_plain(op->operands[0]);
    case Opcode::add:
    case Opcode::multiply:
    case Opcode::divide: return is_offset(number->type) && std::ranges::all_of(op->operands, is_plain);
    default: return false;
  }
}

Direction direction_of(const Op& loop) {
  const Value* step = loop.operands[2];
  return is_plainly_not_negative(step) ? Direction::up : integer_constant(step) ? Direction::down : Direction::either;
}

}  // namespace stile::tile
