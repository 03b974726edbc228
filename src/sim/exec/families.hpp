// The instruction families, one to a file. Each lists the instruction names that it decodes.
#pragma once

#include <array>
#include <string_view>
#include <vector>

namespace stile::sim {

class Decoder;

struct Opcode {
  // Such as "add" or "wgmma.fence": a name, and any modifiers that must follow it directly. Those are taken already.
  // The longest match wins.
  std::string_view name;
  void (*decode)(Decoder&);
  // For a name that several families share, such as "add": whether this entry is for the instruction's last type.
  enum class Types { any, integer, floating } types = Types::any;
};

using Opcodes = std::vector<Opcode>;

Opcodes approximate_opcodes();
Opcodes async_copy_opcodes();
Opcodes atomic_opcodes();
Opcodes barrier_opcodes();
Opcodes bit_opcodes();
Opcodes call_opcodes();
Opcodes collective_opcodes();
Opcodes compare_opcodes();
Opcodes control_opcodes();
Opcodes convert_opcodes();
Opcodes fence_opcodes();
Opcodes floating_opcodes();
Opcodes integer_opcodes();
Opcodes load_store_opcodes();
Opcodes matrix_move_opcodes();
Opcodes mbarrier_opcodes();
Opcodes mma_opcodes();
Opcodes move_opcodes();
Opcodes register_pool_opcodes();
Opcodes tensor_copy_opcodes();
Opcodes video_opcodes();
Opcodes wgmma_opcodes();
Opcodes wmma_opcodes();

inline constexpr std::array families{
    approximate_opcodes,   async_copy_opcodes,  atomic_opcodes,      barrier_opcodes,  bit_opcodes,   call_opcodes,
    collective_opcodes,    compare_opcodes,     control_opcodes,     convert_opcodes,  fence_opcodes, floating_opcodes,
    integer_opcodes,       load_store_opcodes,  matrix_move_opcodes, mbarrier_opcodes, mma_opcodes,   move_opcodes,
    register_pool_opcodes, tensor_copy_opcodes, video_opcodes,       wgmma_opcodes,    wmma_opcodes};

}  // namespace stile::sim
