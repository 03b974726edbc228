// The order in which diverged lanes run.
#pragma once

#include <cstdint>
#include <vector>
#include "ptx/program.hpp"

namespace stile::sim {

// The positions of the function's instructions, with each after all that can lead to it (but for a loop's way back) and
// a loop's body before its exits. If diverged lanes run in this order, they meet at the first point where they can.
std::vector<std::uint32_t> reconvergence_order(const ptx::Function& function);

}  // namespace stile::sim
