// An entry is named "KEY.stile". It holds the SHA-256 of its key and contents, and then the contents.
#include "runtime/compiler/cache.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <utility>
#include <vector>

#include "stile/cache.hpp"
#include "stile/error.hpp"
#include "stile/policy.hpp"
#include "support/environment.hpp"
#include "support/files.hpp"
#include "support/sha256.hpp"
#include "support/text.hpp"

namespace stile {
namespace cache {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t digest_length = 64;
constexpr std::string_view extension = ".stile";

// Empty for a user with no home, and in production, where nothing unsigned may choose what runs.
fs::path directory() {
  if (in_production()) return {};
  if (fs::path own = environment_variable("STILE_CACHE_DIR"); !own.empty()) return own;
  if (const fs::path base = environment_variable("XDG_CACHE_HOME"); base.is_absolute()) return base / "stile";
  if (const fs::path home = environment_variable("HOME"); !home.empty()) return home / ".cache/stile";
  return {};
}

std::int64_t limit_bytes() {
  const std::string value = environment_variable("STILE_CACHE_LIMIT_MB");
  std::uint32_t megabytes = 1024;
  const char* end = value.data() + value.size();
  const auto parsed = std::from_chars(value.data(), end, megabytes);
  if (!value.empty() && (parsed.ec != std::errc{} || parsed.ptr != end)) {
    fail<InvalidArgument>("STILE_CACHE_LIMIT_MB is '{}'; set it to a whole number of megabytes", value);
  }
  return std::int64_t{megabytes} << 20;
}

// Whoever can write to the folder chooses the code that runs, so a new one is private.
bool prepare(const fs::path& folder) {
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  return fs::is_directory(folder, error) && access(folder.c_str(), W_OK) == 0;
}

std::string entry_path(const fs::path& folder, const std::string& digest) {
  return folder / (digest + std::string(extension));
}

std::string seal(const std::string& digest, std::string_view contents) {
  return Key().add(digest).add(contents).digest();
}

struct Entry {
  fs::file_time_type used;
  std::int64_t bytes;
  fs::path path;
};

// The folder may hold other people's files. Ours include the temporaries of writers that died.
std::vector<Entry> list_entries(const fs::path& folder) {
  std::vector<Entry> entries;
  std::error_code error;
  for (fs::directory_iterator file(folder, error); file != fs::directory_iterator(); file.increment(error)) {
    if (file->path().filename().native().find(extension) != digest_length) continue;
    const auto bytes = static_cast<std::int64_t>(file->file_size(error));
    if (!error) entries.push_back({file->last_write_time(error), bytes, file->path()});
  }
  return entries;
}

void evict(const fs::path& folder, std::int64_t limit) {
  std::vector<Entry> entries = list_entries(folder);
  std::sort(entries.begin(), entries.end(), [](const Entry& a, const Entry& b) { return a.used > b.used; });
  std::int64_t bytes = 0;
  for (const Entry& entry : entries) {
    bytes += entry.bytes;
    if (bytes > limit) unlink(entry.path.c_str());
  }
}

}  // namespace

Key& Key::add(std::string_view part) {
  parts_.append(std::to_string(part.size())).append(":").append(part);
  return *this;
}

std::string Key::digest() const { return sha256(parts_); }

std::optional<std::string> load(const std::string& digest) {
  const fs::path folder = directory();
  if (folder.empty()) return {};
  const std::string path = entry_path(folder, digest);
  std::string entry;
  try {
    entry = read_file(path);
  } catch (const InvalidArgument&) {
    return {};
  }
  if (entry.size() < digest_length) return {};
  std::string contents = entry.substr(digest_length);
  if (!entry.starts_with(seal(digest, contents))) return {};
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);  // marks it as used, for eviction
  return contents;
}

void store(const std::string& digest, std::string_view contents) {
  const std::int64_t limit = limit_bytes();
  const fs::path folder = directory();
  // An entry that cannot fit would push out all others, and then go too.
  if (std::cmp_greater(digest_length + contents.size(), limit) || !prepare(folder)) return;
  const std::string path = entry_path(folder, digest);
  std::string temporary = path + ".XXXXXX";
  const int file = mkostemp(temporary.data(), O_CLOEXEC);
  if (file < 0) return;
  const std::string entry = seal(digest, contents).append(contents);
  // The folder's permissions decide who reads it, so that one user can fill a cache for another.
  const bool written = write(file, entry.data(), entry.size()) == std::ssize(entry) && fchmod(file, 0644) == 0;
  if (close(file) != 0 || !written || rename(temporary.c_str(), path.c_str()) != 0) unlink(temporary.c_str());
  evict(folder, limit);
}

std::string path_beside_entries(std::string_view name) {
  const fs::path folder = directory();
  prepare(folder);
  return folder.empty() ? folder : folder / name;
}

}  // namespace cache

CacheStatus cache_status() {
  const auto folder = cache::directory();
  CacheStatus status{.directory = folder, .writable = cache::prepare(folder), .limit_bytes = cache::limit_bytes()};
  for (const cache::Entry& entry : cache::list_entries(folder)) {
    ++status.entries;
    status.bytes += entry.bytes;
  }
  return status;
}

}  // namespace stile
