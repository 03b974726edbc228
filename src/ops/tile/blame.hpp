#pragma once

#include <string_view>

#include "stile/tile/ir.hpp"

namespace stile::ops {

// If ptxas or the simulator has refused a line of a tile kernel's PTX, as inline assembly can cause, throws
// CompileError at the line of the kernel that it came from.
void blame_source_line(const tile::Function& function, std::string_view ptx, std::string_view refusal);

}  // namespace stile::ops
