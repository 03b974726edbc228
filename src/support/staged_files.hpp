// Writing that leaves the old files as they were when the disk is full or the process is killed.
#pragma once

#include <filesystem>
#include <string_view>
#include <utility>
#include <vector>

namespace stile {

// A hidden name beside `target` that no other thread, process or earlier run has used.
std::filesystem::path staging_path(const std::filesystem::path& target);

// Files that appear under their own names only once all have been written. Both functions throw InvalidArgument.
class StagedFiles {
 public:
  StagedFiles() = default;
  StagedFiles(const StagedFiles&) = delete;
  StagedFiles& operator=(const StagedFiles&) = delete;
  ~StagedFiles();

  // A file that is replaced keeps its permissions, and the links that lead to it.
  void write(const std::filesystem::path& name, std::string_view contents);
  void commit();

 private:
  std::vector<std::pair<std::filesystem::path, std::filesystem::path>> files_;  // staged, and target
};

// The same for one file.
void replace_file(const std::filesystem::path& target, std::string_view contents);

}  // namespace stile
