// Only a card can time schedules, so storing is tested here. tests/python/test_tuning_file.py reads through the ops.
#include "ops/gemm/tuning_file.hpp"

#include <gmock/gmock.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

#include "stile/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace stile::ops {
namespace {

class StoredWinners : public ::testing::Test {
 protected:
  StoredWinners() {
    std::filesystem::create_directories(folder_);
    name(folder_ / "first.json");
    traits_.m = traits_.n = traits_.k = 64, traits_.batches = 1;
  }
  ~StoredWinners() override {
    unsetenv("STILE_TUNING_FILE");
    std::filesystem::remove_all(folder_);
  }

  static void name(const std::filesystem::path& path) { setenv("STILE_TUNING_FILE", path.c_str(), 1); }

  const std::filesystem::path folder_ = std::filesystem::temp_directory_path() / text("stile-tuning-{}", getpid());
  const GemmSchedule narrow_{.tile_n = 64}, split_{.splits = 2};
  GemmTraits traits_{};
};

TEST_F(StoredWinners, AreKeptByCardAndProblemInAFileThatCanBeCopied) {
  GemmTraits gated = traits_;
  gated.gated = true;
  store_winner("one", traits_, narrow_);
  store_winner("one", gated, split_);
  name(folder_ / "second.json");
  EXPECT_EQ(load_winner("one", traits_), std::nullopt);
  std::filesystem::copy(folder_ / "first.json", folder_ / "second.json");
  EXPECT_EQ(load_winner("one", traits_), narrow_);
  EXPECT_EQ(load_winner("one", gated), split_);
  EXPECT_EQ(load_winner("other", traits_), std::nullopt);
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder_), {}), 2);
}

TEST_F(StoredWinners, AreAllKeptWhenProcessesStoreAtOnce) {
  constexpr int processes = 4, each = 25;
  std::vector<pid_t> children;
  for (int process = 0; process < processes; ++process) {
    if (children.emplace_back(fork()) != 0) continue;
    for (int i = 0; i < each; ++i) store_winner(std::to_string(process * each + i), traits_, narrow_);
    _exit(0);
  }
  for (const pid_t child : children) waitpid(child, nullptr, 0);
  for (int i = 0; i < processes * each; ++i) ASSERT_EQ(load_winner(std::to_string(i), traits_), narrow_) << i;
}

TEST_F(StoredWinners, GoThroughALink) {
  store_winner("one", traits_, narrow_);
  std::filesystem::create_symlink("first.json", folder_ / "link.json");
  name(folder_ / "link.json");
  store_winner("two", traits_, split_);
  EXPECT_TRUE(std::filesystem::is_symlink(folder_ / "link.json"));
  name(folder_ / "first.json");
  EXPECT_EQ(load_winner("two", traits_), split_);
}

TEST_F(StoredWinners, LeaveAReadOnlyFileAsItIs) {
  store_winner("one", traits_, narrow_);
  const std::string shipped = read_file(folder_ / "first.json");
  std::filesystem::permissions(folder_ / "first.json", std::filesystem::perms::owner_read);
  store_winner("two", traits_, split_);
  EXPECT_EQ(read_file(folder_ / "first.json"), shipped);
  EXPECT_EQ(load_winner("one", traits_), narrow_);
  EXPECT_EQ(load_winner("two", traits_), split_);
}

TEST_F(StoredWinners, NeverReplaceAFileThatDoesNotParse) {
  write_file(folder_ / "first.json", R"({"version": 2})");
  EXPECT_THROW(store_winner("one", traits_, narrow_), InvalidArgument);
  EXPECT_EQ(read_file(folder_ / "first.json"), R"({"version": 2})");
}

TEST_F(StoredWinners, AreNotLostSilentlyToAWrongName) {
  name(folder_ / "missing/first.json");
  EXPECT_THROW(store_winner("one", traits_, narrow_), InvalidArgument);
  EXPECT_EQ(load_winner("one", traits_), std::nullopt);
}

}  // namespace
}  // namespace stile::ops
