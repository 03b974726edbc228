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

Reach Sites::reach_of(SiteId id) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = reaches_.try_emplace(id);
  if (!is_new) return entry->second;
  for (const ptx::Function& function : program_.functions) {
    for (const ptx::Instruction& load : function.body) {
      if (!load.operands.empty() && load.opcode == sites_[id]->opcode &&
          chain_of(program_, load) == sites_[id]->where) {
        uses_in(function).follow(load, entry->second);
      }
    }
  }
  return entry->second;
}

InstructionFacts Sites::study(const ptx::Instruction& instruction) {
  const auto [entry, is_new] =
      ids_.try_emplace(Site{chain_of(program_, instruction), instruction.opcode}, sites_.size());
  if (is_new) sites_.push_back(&entry->first);

  InstructionFacts facts{.site = entry->second};
  facts.initializes = instruction.has("exch") || instruction.has("and");
  facts.swaps = instruction.has("cas");
  facts.is_classic_atomic = instruction.name() == "atom" && !instruction.has("relaxed") &&
                            !instruction.has("release") && !instruction.has("acquire") && !instruction.has("acq_rel");
  facts.is_volatile = instruction.has("volatile");
  const ptx::Function& around = function_around(instruction);
  const FunctionFacts& function = facts_of(around);
  auto array = facts.arrays.begin();
  for (const ptx::Operand& operand : instruction.operands) {
    if (operand.kind != ptx::Operand::Kind::address || array == facts.arrays.end()) continue;
    const std::optional<std::size_t> variable = function.origins.array_of(operand);
    *array++ = variable ? launch_.shared_array(*variable) : nullptr;
  }
  if (instruction.name() != "ld" && instruction.name() != "atom") return facts;

  const ptx::Operand& destination = instruction.operands.front();
  const auto results = destination.elements.empty() ? std::span(&destination, 1) : std::span(destination.elements);
  facts.results = results.size();
  for (unsigned index = 0; index < results.size(); ++index) {
    const bool used = results[index].kind == ptx::Operand::Kind::reg && function.mentions[results[index].value] > 1;
    if (!used) facts.unused_results |= 1U << index;
  }
  if (facts.is_volatile && facts.has_used_result()) {
    Reach reach;
    uses_in(around).follow(instruction, reach);
    facts.reads_data = !reach.steers;
    facts.folds = facts.reads_data && reach.stored_volatile;
  }
  return facts;
}

const ptx::Function& Sites::function_around(const ptx::Instruction& instruction) const {
  return *std::find_if(program_.functions.begin(), program_.functions.end(), [&](const auto& candidate) {
    return std::less_equal()(candidate.body.data(), &instruction) &&
           std::less()(&instruction, candidate.body.data() + candidate.body.size());
  });
}

Sites::FunctionFacts& Sites::facts_of(const ptx::Function& function) {
  return functions_.try_emplace(&function, program_, function).first->second;
}

const Uses& Sites::uses_in(const ptx::Function& function) {
  std::optional<Uses>& uses = facts_of(function).uses;
  return uses ? *uses : uses.emplace(function);
}

Sites::FunctionFacts::FunctionFacts(const ptx::Program& program, const ptx::Function& function)
    : mentions(function.registers.size()), origins(program, function) {
  for (const ptx::Operand& result : function.results) count_mentions(result, mentions);
  for (const ptx::Instruction& instruction : function.body) {
    for (const ptx::Operand& operand : instruction.operands) count_mentions(operand, mentions);
  }
}

}  // namespace stile::sim::check
