#include "ops/gemm/tuning_file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <filesystem>
#include <map>
#include <mutex>
#include <nlohmann/json.hpp>
#include <sstream>
#include <utility>

#include "runtime/compiler/cache.hpp"
#include "stile/dtype.hpp"
#include "stile/error.hpp"
#include "support/environment.hpp"
#include "support/json_field.hpp"
#include "support/staged_files.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

// Files hold this text, so a problem must keep its spelling. A new trait adds a word, and only where it is set.
std::string problem_text(const GemmTraits& traits) {
  const auto letter = [](Major major) { return major == Major::row ? 'n' : 't'; };
  // b is held as [N, K], and named as [K, N].
  std::string words = text("m={} n={} k={} batches={} a={} b={} out={} layout={}{}{}", traits.m, traits.n, traits.k,
                           traits.batches, name_of(traits.a), name_of(traits.b), name_of(traits.out),
                           letter(traits.a_major), traits.b_major == Major::row ? 't' : 'n', letter(traits.out_major));
  for (const auto& [is_set, word] : {std::pair{traits.summation == Summation::promoted, " promoted"},
                                     {traits.summation == Summation::block_scaled, " block_scaled"},
                                     {traits.grouping == Grouping::rows, " grouped_rows"},
                                     {traits.grouping == Grouping::depth, " grouped_k"},
                                     {!traits.aligned_out, " unaligned_out"},
                                     {traits.gated, " gated"},
                                     {traits.heavy_epilogue, " heavy_epilogue"},
                                     {!traits.splittable, " unsplit"},
                                     {traits.batch_invariant, " batch_invariant"}}) {
    if (is_set) words += word;
  }
  return words;
}

// Names are ASCII, so whatever else an editor left in one, such as a no-break space, counts as a space.
std::string single_spaced(std::string name) {
  std::ranges::replace_if(
      name, [](unsigned char byte) { return byte > '~'; }, ' ');
  std::istringstream words(name);
  std::string result;
  for (std::string word; words >> word;) result += (result.empty() ? "" : " ") + word;
  return result;
}

// Makes writers take turns, where the file system allows. The kernel ends the turn of one that dies.
class FolderLock {
 public:
  explicit FolderLock(const std::filesystem::path& folder) : file_(open(folder.c_str(), O_RDONLY | O_CLOEXEC)) {
    while (flock(file_, LOCK_EX) != 0 && errno == EINTR) {
    }
  }
  FolderLock(const FolderLock&) = delete;
  ~FolderLock() {
    flock(file_, LOCK_UN);  // a child that was forked meanwhile would otherwise hold it
    close(file_);
  }

 private:
  int file_;
};

class TuningFile {
 public:
  using Key = std::pair<std::string, std::string>;  // the card and the problem

  std::optional<GemmSchedule> load(const Key& key) {
    const std::lock_guard lock(mutex_);
    refresh();
    const auto found = winners_.find(key);
    return found == winners_.end() ? std::nullopt : std::optional(found->second);
  }

  void store(const Key& key, const GemmSchedule& schedule) {
    const std::lock_guard lock(mutex_);
    refresh();
    // A file that is shipped read-only still serves, and new winners last as long as the process.
    if (!path_.empty() && !is_read_only()) add_to_file(key, schedule);
    winners_[key] = schedule;
  }

 private:
  using Winners = std::map<Key, GemmSchedule>;
  using Stamp = std::array<std::int64_t, 4>;  // zeros for no file

  static constexpr int format_version = 1;
  static constexpr std::size_t most_bytes = 64 << 20;

  bool is_read_only() const {
    struct stat file {};
    return stat(path_.c_str(), &file) == 0 && (file.st_mode & S_IWUSR) == 0;
  }

  void add_to_file(const Key& key, const GemmSchedule& schedule) {
    std::error_code error;
    const auto target = std::filesystem::weakly_canonical(std::filesystem::absolute(path_), error);  // a link stays one
    const FolderLock turn(target.parent_path());
    // A stamp can miss a write within the same tick of the clock.
    Winners all = read(path_);
    all[key] = schedule;
    try {
      replace_file(target, contents_of(all));
    } catch (const InvalidArgument& cause) {
      // A name that leads nowhere is a mistake.
      if (is_named_ && stamp_ == Stamp{}) fail<InvalidArgument>("STILE_TUNING_FILE is {}: {}", path_, cause.what());
      return;
    }
    winners_ = std::move(all), stamp_ = stamp_of(path_);
  }

  static Stamp stamp_of(const std::string& path) {
    struct stat file {};
    if (stat(path.c_str(), &file) != 0) return {};
    return {static_cast<std::int64_t>(file.st_ino), file.st_size, file.st_mtim.tv_sec, file.st_mtim.tv_nsec};
  }

  // Reads the file only if it is not the one that was read last.
  void refresh() {
    std::string path = environment_variable("STILE_TUNING_FILE");
    is_named_ = !path.empty();
    if (!is_named_) path = cache::path_beside_entries("tuning.json");
    const Stamp stamp = stamp_of(path);
    if (path == path_ && stamp == stamp_) return;
    winners_ = read(path);
    path_ = std::move(path), stamp_ = stamp;
  }

  static Winners read(const std::string& path) {
    if (stamp_of(path)[1] == 0) return {};  // missing or empty
    const JsonField root = JsonField::read(path, most_bytes);
    root["version"].require_version(format_version);
    root.allow_only({"version", "products"});
    Winners winners;
    for (const JsonField& entry : root["products"].elements()) {
      entry.allow_only({"card", "problem", "schedule"});
      const Key key{single_spaced(entry["card"].string()), single_spaced(entry["problem"].string())};
      const std::string schedule = entry["schedule"].string();
      try {
        winners[key] = GemmSchedule::parse(schedule);
      } catch (const InvalidArgument& error) {
        entry["schedule"].refuse(error.what());
      }
    }
    return winners;
  }

  static std::string contents_of(const Winners& winners) {
    auto products = nlohmann::ordered_json::array();
    for (const auto& [key, schedule] : winners) {
      products.push_back({{"card", key.first}, {"problem", key.second}, {"schedule", schedule.to_string()}});
    }
    return nlohmann::ordered_json{{"version", format_version}, {"products", products}}.dump(2) + '\n';
  }

  std::mutex mutex_;
  std::string path_;
  bool is_named_ = false;
  Stamp stamp_{};
  Winners winners_;
};

// Never destroyed: another thread may launch while the process exits.
TuningFile& tuning_file() {
  static TuningFile& file = *new TuningFile;
  return file;
}

}  // namespace

std::optional<GemmSchedule> load_winner(const std::string& card, const GemmTraits& traits) {
  return tuning_file().load({single_spaced(card), problem_text(traits)});
}

void store_winner(const std::string& card, const GemmTraits& traits, const GemmSchedule& schedule) {
  tuning_file().store({single_spaced(card), problem_text(traits)}, schedule);
}

}  // namespace stile::ops
