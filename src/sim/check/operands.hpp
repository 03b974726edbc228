// The registers that an instruction names, for the analyses of a function's text.
#pragma once

#include <span>

#include "ptx/program.hpp"

namespace stile::sim::check {

// Nothing in brackets counts: an instruction neither writes those registers nor gives their values.
template <class Visit>
void for_each_register(const ptx::Operand& operand, const Visit& visit) {
  if (operand.kind == ptx::Operand::Kind::reg) visit(operand.value);
  if (operand.kind == ptx::Operand::Kind::address) return;
  for (const ptx::Operand& element : operand.elements) for_each_register(element, visit);
}

// All but the first operand, which is taken for a result.
inline std::span<const ptx::Operand> sources_of(const ptx::Instruction& instruction) {
  return std::span(instruction.operands).subspan(instruction.operands.empty() ? 0 : 1);
}

}  // namespace stile::sim::check
