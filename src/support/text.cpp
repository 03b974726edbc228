#include "support/text.hpp"

#include <cerrno>
#include <cstdio>
#include <memory>
#include <system_error>

#include "stile/error.hpp"
#include "support/text_file.hpp"

namespace stile {

std::string vformat_text(fmt::string_view pattern, fmt::format_args arguments) {
  return fmt::vformat(pattern, arguments);
}

std::string read_file(const std::string& path) { return read_at_most(path, std::string::npos); }

void write_file(const std::string& path, std::string_view contents) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "wb"), std::fclose);
  if (!file || (!contents.empty() && std::fwrite(contents.data(), contents.size(), 1, file.get()) != 1) ||
      std::fflush(file.get()) != 0) {
    fail<InvalidArgument>("{}: cannot write: {}", path, std::generic_category().message(errno));
  }
}

}  // namespace stile
