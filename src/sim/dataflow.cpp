#include "sim/dataflow.hpp"

#include <utility>

namespace stile::sim {

std::vector<Row> find_steering_rows(std::span<const Instruction> code, Row rows) {
  std::vector<std::vector<std::uint32_t>> writers(rows);
  std::vector<Row> pending;
  for (std::uint32_t pc = 0; pc < code.size(); ++pc) {
    for (const Row row : code[pc].writes) writers[row].push_back(pc);
    if (code[pc].guarded) pending.push_back(code[pc].guard.low);
    if (code[pc].steers) pending.insert(pending.end(), code[pc].reads.begin(), code[pc].reads.end());
  }
  std::vector<Row> steering;
  while (!pending.empty()) {
    const Row row = pending.back();
    pending.pop_back();
    if (writers[row].empty()) continue;  // it never changes, or has been seen
    steering.push_back(row);
    for (const std::uint32_t pc : std::exchange(writers[row], {})) {
      pending.insert(pending.end(), code[pc].reads.begin(), code[pc].reads.end());
    }
  }
  return steering;
}

bool is_clock(const ptx::Operand& operand) {
  return operand.kind == ptx::Operand::Kind::special &&
         (operand.name.starts_with("%clock") || operand.name.starts_with("%globaltimer"));
}

std::vector<bool> find_timed_rows(std::span<const Instruction> code, Row rows) {
  std::vector<std::vector<std::uint32_t>> readers(rows);
  std::vector<std::uint32_t> pending;
  for (std::uint32_t pc = 0; pc < code.size(); ++pc) {
    const std::vector<ptx::Operand>& operands = code[pc].source->operands;
    if (!operands.empty() && is_clock(operands.back())) pending.push_back(pc);
    for (const Row row : code[pc].reads) readers[row].push_back(pc);
  }
  std::vector<bool> timed(rows);
  while (!pending.empty()) {
    const std::uint32_t pc = pending.back();
    pending.pop_back();
    for (const Row row : code[pc].writes) {
      if (!timed[row]) pending.insert(pending.end(), readers[row].begin(), readers[row].end());
      timed[row] = true;
    }
  }
  return timed;
}

}  // namespace stile::sim
