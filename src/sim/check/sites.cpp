#include "sim/check/sites.hpp"

#include <algorithm>
#include <functional>
#include <span>

#include "sim/check/report_parts.hpp"

namespace stile::sim::check {
namespace {

void count_mentions(const ptx::Operand& operand, std::vector<unsigned>& mentions) {
  if (operand.kind == ptx::Operand::Kind::reg) ++mentions[operand.value];
  for (const ptx::Operand& element : operand.elements) count_mentions(element, mentions);
}

}  // namespace

InstructionFacts Sites::facts_of(const ptx::Instruction& instruction) {
  const std::lock_guard lock(mutex_);
  const auto found = facts_.find(&instruction);
  return found != facts_.end() ? found->second : facts_[&instruction] = study(instruction);
}

const Site& Sites::operator[](SiteId id) const {
  const std::lock_guard lock(mutex_);
  return *sites_[id];
}

InstructionFacts Sites::study(const ptx::Instruction& instruction) {
  const auto [entry, is_new] =
      ids_.try_emplace(Site{chain_of(program_, instruction), instruction.opcode}, sites_.size());
  if (is_new) sites_.push_back(&entry->first);

  const std::string& opcode = instruction.opcode;
  InstructionFacts facts{.site = entry->second};
  facts.initializes = opcode.find(".exch") != std::string::npos || opcode.find(".and") != std::string::npos;
  const FunctionFacts& function = facts_around(instruction);
  auto array = facts.arrays.begin();
  for (const ptx::Operand& operand : instruction.operands) {
    if (operand.kind != ptx::Operand::Kind::address || array == facts.arrays.end()) continue;
    const std::optional<std::size_t> variable = function.origins.array_of(operand);
    *array++ = variable ? launch_.shared_array(*variable) : nullptr;
  }
  if (!opcode.starts_with("ld.") && !opcode.starts_with("atom.")) return facts;

  const ptx::Operand& destination = instruction.operands.front();
  const auto results = destination.elements.empty() ? std::span(&destination, 1) : std::span(destination.elements);
  facts.results = results.size();
  for (unsigned index = 0; index < results.size(); ++index) {
    const bool used = results[index].kind == ptx::Operand::Kind::reg && function.mentions[results[index].value] > 1;
    if (!used) facts.unused_results |= 1U << index;
  }
  return facts;
}

const Sites::FunctionFacts& Sites::facts_around(const ptx::Instruction& instruction) {
  const auto& function =
      *std::find_if(program_.functions.begin(), program_.functions.end(), [&](const auto& candidate) {
        return std::less_equal()(candidate.body.data(), &instruction) &&
               std::less()(&instruction, candidate.body.data() + candidate.body.size());
      });
  return functions_.try_emplace(&function, program_, function).first->second;
}

Sites::FunctionFacts::FunctionFacts(const ptx::Program& program, const ptx::Function& function)
    : mentions(function.registers.size()), origins(program, function) {
  for (const ptx::Operand& result : function.results) count_mentions(result, mentions);
  for (const ptx::Instruction& instruction : function.body) {
    for (const ptx::Operand& operand : instruction.operands) count_mentions(operand, mentions);
  }
}

}  // namespace stile::sim::check
