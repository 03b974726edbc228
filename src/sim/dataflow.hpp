// Which registers can affect which, whatever path a program takes.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ptx/program.hpp"
#include "sim/instruction.hpp"

namespace stile::sim {

// The rows that can affect a guard, a jump or whether memory changes. A loop that repeats with these and memory
// unchanged repeats for ever, whatever it counts in other registers.
std::vector<Row> find_steering_rows(std::span<const Instruction> code, Row rows);

bool is_clock(const ptx::Operand& operand);
// By row, whether its value can be computed from a clock's.
std::vector<bool> find_timed_rows(std::span<const Instruction> code, Row rows);

}  // namespace stile::sim
