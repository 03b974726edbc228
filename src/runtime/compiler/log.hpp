// Makes the compiler's messages readable.
#pragma once

#include <string>
#include <string_view>

namespace stile::detail {

// NVRTC prints a layout in a template's arguments member by member, in 2 KB. This writes it as "(4,8):(8,1)".
std::string with_layouts_in_short(std::string_view log);

}  // namespace stile::detail
