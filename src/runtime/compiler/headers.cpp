// NVRTC does not say which files it read, so the cache key follows the includes itself. It errs towards too many: it
// ignores #if, and takes a name from every folder that has it.
#include "runtime/compiler/headers.hpp"

#include <algorithm>
#include <filesystem>
#include <set>
#include <vector>

#include "runtime/compiler/toolkit.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace stile::detail {
namespace {

namespace fs = std::filesystem;

std::string_view skip(std::string_view text, std::string_view characters) {
  return text.substr(std::min(text.find_first_not_of(characters), text.size()));
}

// The values of one option, in each form that NVRTC takes: "-Ix", "-I x", "-I=x", "--include-path=x", or two entries.
std::vector<std::string> values_of(const std::vector<std::string>& options, std::string_view brief,
                                   std::string_view full) {
  std::vector<std::string> values;
  for (std::size_t i = 0; i < options.size(); ++i) {
    const std::string_view option = skip(options[i], " ");
    if (!option.starts_with(brief) && !option.starts_with(full)) continue;
    const std::string_view value = skip(option.substr(option.starts_with(full) ? full.size() : brief.size()), " =");
    values.emplace_back(value.empty() && i + 1 < options.size() ? options[++i] : value);
  }
  return values;
}

class IncludeWalk {
 public:
  IncludeWalk(cache::Key& key, std::vector<std::string> folders) : key_(key), folders_(std::move(folders)) {}

  bool complete() const { return complete_; }
  const std::set<std::string>& files() const { return seen_; }

  void scan(std::string_view code, const fs::path& own_folder) {
    constexpr std::string_view word = "include";
    for (std::size_t at = code.find(word); at != std::string_view::npos; at = code.find(word, at + 1)) {
      const std::string_view before = code.substr(0, code.substr(0, at).find_last_not_of(" \t") + 1);
      if (!before.ends_with('#') && !before.ends_with("__has_")) continue;
      std::string_view operand = code.substr(at + word.size());
      if (constexpr std::string_view next = "_next"; operand.starts_with(next)) operand.remove_prefix(next.size());
      operand = skip(operand, " \t(");
      if (operand.starts_with('"') || operand.starts_with('<')) {
        follow(operand.substr(1, operand.find_first_of("\">\n", 1) - 1), own_folder);
      } else if (before.substr(before.rfind('\n') + 1).find("//") == std::string_view::npos) {
        complete_ = false;
      }
    }
  }

  void follow(const fs::path& name, const fs::path& own_folder) {
    add_file(own_folder / name);
    for (const std::string& folder : folders_) add_file(folder / name);
    // Nobody edits the toolkit, so the size and date of what is included from it stand for the files behind it.
    for (const std::string& folder : toolkit::include_folders()) {
      std::error_code error;
      const auto bytes = fs::file_size(folder / name, error);
      if (!error) key_.add(text("{} {}", bytes, fs::last_write_time(folder / name, error).time_since_epoch().count()));
    }
  }

 private:
  void add_file(const fs::path& path) {
    std::error_code error;
    if (!fs::is_regular_file(path, error)) return;
    key_.add(path.native());
    if (!seen_.insert(fs::canonical(path.parent_path() / ".", error) / path.filename()).second) return;
    const std::string code = read_file(path);
    key_.add(code);
    scan(code, path.parent_path());
  }

  cache::Key& key_;
  std::vector<std::string> folders_;
  std::set<std::string> seen_;
  bool complete_ = true;
};

IncludeWalk walk_includes(cache::Key& key, const Source& source) {
  const fs::path own_folder = fs::path(source.name).parent_path();
  std::vector<std::string> folders = values_of(source.options, "-I", "--include-path");
  folders.push_back(own_folder);
  IncludeWalk walk(key, std::move(folders));
  for (const std::string& name : values_of(source.options, "-include", "--pre-include")) walk.follow(name, ".");
  walk.scan(source.text, own_folder);
  return walk;
}

}  // namespace

bool add_included_files(cache::Key& key, const Source& source) { return walk_includes(key, source).complete(); }

std::set<std::string> included_files(const Source& source) {
  cache::Key unused;
  return walk_includes(unused, source).files();
}

}  // namespace stile::detail
