// One kernel and the functions that it can reach, decoded and laid out.
#pragma once

#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>
#include <unordered_map>
#include <vector>

#include "sim/instruction.hpp"
#include "sim/module.hpp"
#include "sim/special_registers.hpp"

namespace stile::sim {

// Kernel parameters have addresses from here up. Lower .param addresses are a function's, which are in local memory.
inline constexpr std::uint32_t kernel_parameter_base = 1 << 24;

// An argument or result of a call: bytes of a frame in local memory, or else a register.
struct CallSlot {
  bool in_frame = false;
  Register reg;  // if in a frame, the register that holds the frame's address
  std::uint32_t offset = 0;
  std::uint32_t bytes = 0;
};

// Every function has its own rows of the register file. A recursive call saves the lane's words of them.
struct Routine {
  const ptx::Function* function = nullptr;
  std::uint32_t entry = 0;
  Row first_row = 0, end_row = 0;
  Register frame;  // the address of its .local and .param variables
  std::uint32_t frame_bytes = 0, frame_alignment = 1;
  std::vector<CallSlot> parameters, results;
};

// A register that is filled when a warp starts, and never written.
struct Preset {
  Register to;
  std::uint64_t value = 0;            // the immediate, or the argument of `special`
  SpecialRegister special = nullptr;  // null for an immediate
};

struct Executable {
  std::shared_ptr<const LoadedModule> module;
  const Routine* kernel = nullptr;
  std::vector<std::unique_ptr<Routine>> routines;  // by function; null where it cannot be reached
  std::vector<Instruction> code;                   // the kernel's comes first
  std::pmr::monotonic_buffer_resource closures;

  Row rows = 0;
  std::vector<Preset> presets;
  std::vector<Row> steering_rows;  // all that can affect which instructions run

  std::vector<Placed> parameters, shared_variables;
  std::unordered_map<std::size_t, std::size_t> static_shared_indices;  // in shared_variables, by variable
  std::uint32_t shared_begin = 0, dynamic_shared_begin = 0;
  std::uint64_t static_stack_bytes = 0;  // of all frames together
  bool uses_stack = false;

  // What the driver gives a cooperative launch for its grid barrier. Null unless the kernel asks for it.
  static constexpr std::size_t grid_workspace_bytes = 8;
  std::shared_ptr<void> grid_workspace;
};

}  // namespace stile::sim
