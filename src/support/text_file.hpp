// Text files as people save them.
#pragma once

#include <string_view>

namespace stile {

// Without a byte-order mark or a terminator. Refuses, by `name`, what is not UTF-8 text in lines.
std::string_view plain_text(std::string_view contents, std::string_view name);

}  // namespace stile
