#include "support/staged_files.hpp"

#include <unistd.h>

#include <random>

#include "stile/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace stile {

namespace fs = std::filesystem;

fs::path staging_path(const fs::path& target) {
  const std::string stem = target.filename().string().substr(0, 200);  // a name has at most 255 bytes
  return target.parent_path() / text(".{}.{:08x}.partial", stem, std::random_device()());
}

StagedFiles::~StagedFiles() {
  for (const auto& [staged, target] : files_) unlink(staged.c_str());
}

void StagedFiles::write(const fs::path& name, std::string_view contents) {
  std::error_code absent;
  const fs::file_status old = fs::status(name, absent);
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    fail<InvalidArgument>("{}: it is {}; choose another place", name.string(),
                          fs::is_directory(old) ? "a folder" : "not a plain file");
  }
  const fs::path target = fs::exists(old) ? fs::canonical(name) : name;
  const std::string staged = files_.emplace_back(staging_path(target), target).first;
  try {
    if (fs::exists(old)) {
      write_file(staged, "");
      fs::permissions(staged, old.permissions(), absent);
    }
    write_file(staged, contents);
  } catch (const InvalidArgument& error) {
    // The message starts with the hidden name.
    fail<InvalidArgument>("{}{}", name.string(), std::string_view(error.what()).substr(staged.size()));
  }
}

void StagedFiles::commit() {
  for (; !files_.empty(); files_.pop_back()) {
    const auto& [staged, target] = files_.back();
    std::error_code error;
    fs::rename(staged, target, error);
    if (error) fail<InvalidArgument>("{}: cannot write: {}", target.string(), error.message());
  }
}

void replace_file(const fs::path& target, std::string_view contents) {
  StagedFiles files;
  files.write(target, contents);
  files.commit();
}

}  // namespace stile
