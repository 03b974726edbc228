// How a bundle tells one source from another.
#pragma once

#include <string>

#include "stile/module.hpp"

namespace stile::detail {

bool holds_ptx(const Source& source);

// What a bundle knows a source by. It leaves out where files lie, which differs from one machine to the next.
std::string source_id(const Source& source);

}  // namespace stile::detail
