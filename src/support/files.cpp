#include "support/files.hpp"

#include <array>
#include <cerrno>
#include <cstdio>
#include <fstream>
#include <memory>
#include <system_error>

#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile {

std::string read_at_most(const std::string& path, std::size_t most_bytes) {
  std::ifstream file(path, std::ios::binary);
  std::string contents;
  std::array<char, 1 << 16> chunk;
  while (file && contents.size() <= most_bytes) {
    contents.append(chunk.data(), file.read(chunk.data(), chunk.size()).gcount());
  }
  if (contents.size() > most_bytes) fail<InvalidArgument>("{}: it is longer than {} bytes", path, most_bytes);
  if (!file.eof()) fail<InvalidArgument>("{}: cannot read: {}", path, std::generic_category().message(errno));
  return contents;
}

void write_file(const std::string& path, std::string_view contents) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "wb"), std::fclose);
  if (!file || (!contents.empty() && std::fwrite(contents.data(), contents.size(), 1, file.get()) != 1) ||
      std::fflush(file.get()) != 0) {
    fail<InvalidArgument>("{}: cannot write: {}", path, std::generic_category().message(errno));
  }
}

}  // namespace stile
