#include "sim/check/origins.hpp"

#include <algorithm>
#include <numeric>
#include <span>
#include <utility>

#include "sim/check/operands.hpp"

namespace stile::sim::check {
namespace {

using OperandKind = ptx::Operand::Kind;

// Calls update(instruction, register) for each register written, and again for the readers of one that it has changed.
// A first operand is taken for a result, which can only lose an origin.
template <class Update>
void settle(const ptx::Function& function, const Update& update) {
  std::vector<std::vector<std::size_t>> readers(function.registers.size());
  std::vector<std::size_t> pending(function.body.size());
  std::iota(pending.rbegin(), pending.rend(), 0);
  for (const std::size_t position : pending) {
    for (const ptx::Operand& source : sources_of(function.body[position])) {
      for_each_register(source, [&](std::size_t reg) { readers[reg].push_back(position); });
    }
  }
  while (!pending.empty()) {
    const ptx::Instruction& instruction = function.body[pending.back()];
    pending.pop_back();
    if (instruction.operands.empty()) continue;
    for_each_register(instruction.operands.front(), [&](std::size_t reg) {
      if (update(instruction, reg)) pending.insert(pending.end(), readers[reg].begin(), readers[reg].end());
    });
  }
}

}  // namespace

Origins::Origins(const ptx::Program& program, const ptx::Function& function)
    : program_(program), involves_address_(function.registers.size()), origins_(function.registers.size(), unwritten) {
  settle(function, [&](const ptx::Instruction& instruction, std::size_t reg) {
    const auto involves = [&](const ptx::Operand& source) { return involves_address(source); };
    if (involves_address_[reg] || std::ranges::none_of(sources_of(instruction), involves)) return false;
    involves_address_[reg] = true;
    return true;
  });
  for (const ptx::Operand& parameter : function.parameters) {
    for_each_register(parameter, [&](std::size_t reg) { origins_[reg] = unknown; });
  }
  settle(function, [&](const ptx::Instruction& instruction, std::size_t reg) {
    const Origin origin = common(origins_[reg], origin_of(instruction));
    return std::exchange(origins_[reg], origin) != origin;
  });
}

std::optional<std::size_t> Origins::array_of(const ptx::Operand& address) const {
  const Origin origin = origin_of(address.elements.front());
  return origin < unwritten ? std::optional(origin) : std::nullopt;
}

Origins::Origin Origins::common(Origin a, Origin b) {
  if (a == unwritten || b == unwritten) return a == unwritten ? b : a;
  return a == b ? a : unknown;
}

Origins::Origin Origins::origin_of(const ptx::Operand& operand) const {
  if (operand.kind == OperandKind::reg) return origins_[operand.value];
  if (operand.kind != OperandKind::variable) return unknown;
  const ptx::Variable& variable = program_.variables[operand.value];
  return variable.space == ptx::Space::shared && !variable.external ? operand.value : unknown;
}

Origins::Origin Origins::origin_of(const ptx::Instruction& instruction) const {
  const std::string_view name = instruction.name();
  const std::span<const ptx::Operand> sources = sources_of(instruction);
  if (instruction.operands.front().kind != OperandKind::reg) return unknown;
  if (name == "selp" && sources.size() == 3) return common(origin_of(sources[0]), origin_of(sources[1]));

  const auto involves = [&](const ptx::Operand& source) { return involves_address(source); };
  if (std::ranges::count_if(sources, involves) != 1) return unknown;
  const auto base = std::ranges::find_if(sources, involves);
  const bool is_first = base == sources.begin(), is_last = base + 1 == sources.end();
  // Compilers write `or` for a sum whose terms share no bits.
  const bool keeps_base = name == "mov" || name == "cvt" || name == "cvta" || name == "add" || name == "or" ||
                          (is_first && (name == "sub" || name == "mapa")) || (is_last && name == "mad");
  return keeps_base ? origin_of(*base) : unknown;
}

bool Origins::involves_address(const ptx::Operand& operand) const {
  if (operand.kind == OperandKind::variable) return program_.variables[operand.value].space == ptx::Space::shared;
  bool involves = false;
  for_each_register(operand, [&](std::size_t reg) { involves = involves || involves_address_[reg]; });
  return involves;
}

}  // namespace stile::sim::check
