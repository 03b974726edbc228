// Whole files. Each function throws InvalidArgument with the path and the system's reason.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace stile {

// Refuses a longer file once it has read that much.
std::string read_at_most(const std::string& path, std::size_t most_bytes);
inline std::string read_file(const std::string& path) { return read_at_most(path, std::string::npos); }

void write_file(const std::string& path, std::string_view contents);

}  // namespace stile
