// Text files as people save them.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace stile {

// Refuses a longer file once it has read that much.
std::string read_at_most(const std::string& path, std::size_t most_bytes);

// Without a byte-order mark or a terminator. Refuses, by `name`, what is not UTF-8 text in lines.
std::string_view plain_text(std::string_view contents, std::string_view name);

}  // namespace stile
