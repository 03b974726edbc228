#include "sim/check/uses.hpp"

#include <algorithm>
#include <initializer_list>

#include "sim/check/operands.hpp"

namespace stile::sim::check {
namespace {

bool is_among(const ptx::Instruction& instruction, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, instruction.name()) != names.end();
}

void note_reader(const ptx::Instruction& reader, Reach& reach) {
  if (!is_among(reader, {"st", "atom", "red"})) {
    reach.crosses_lanes |= is_among(reader, {"shfl", "vote", "match", "redux", "mma", "wmma", "wgmma", "movmatrix"});
  } else if (reader.has("global")) {
    reach.global_writes.push_back(&reader);
  } else {
    (reader.has("volatile") ? reach.stored_volatile : reach.steers) = true;
  }
}

}  // namespace

Uses::Uses(const ptx::Function& function) : readers_(function.registers.size()), steers_(function.registers.size()) {
  const auto steer = [&](const ptx::Operand& operand) {
    for_each_register(operand, [&](std::size_t reg) { steers_[reg] = true; });
  };
  std::ranges::for_each(function.results, steer);
  for (const ptx::Instruction& instruction : function.body) {
    if (instruction.guard) steer(*instruction.guard);
    const bool escapes = instruction.has("store") || is_among(instruction, {"call", "brx", "bar", "barrier", "mbarrier",
                                                                            "cp", "stmatrix", "tensormap", "alloca"});
    for (const ptx::Operand& operand : instruction.operands) {
      if (escapes) steer(operand);
      if (operand.kind == ptx::Operand::Kind::address) std::ranges::for_each(operand.elements, steer);
    }
    for (const ptx::Operand& source : sources_of(instruction)) {
      for_each_register(source, [&](std::size_t reg) { readers_[reg].push_back(&instruction); });
    }
  }
}

void Uses::follow(const ptx::Instruction& load, Reach& reach) const {
  std::vector<bool> reached(readers_.size());
  for (std::vector pending{&load}; !pending.empty() && !reach.steers;) {
    const ptx::Instruction& writer = *pending.back();
    pending.pop_back();
    for_each_register(writer.operands.front(), [&](std::size_t reg) {
      if (reached[reg]) return;
      reached[reg] = true;
      reach.steers |= steers_[reg];
      for (const ptx::Instruction* reader : readers_[reg]) {
        note_reader(*reader, reach);
        pending.push_back(reader);
      }
    });
  }
}

}  // namespace stile::sim::check
