// A quick, repeatable run of the fuzz targets that needs no libFuzzer: random edits of the seeds.
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <random>
#include <set>

#include "fuzz/targets.hpp"
#include "support/files.hpp"
#include "support/paths.hpp"

namespace stile::fuzz {
namespace {

// Changes a byte, or deletes, replaces or inserts a stretch.
void mutate(std::string& input, const std::string& donor, std::mt19937& random) {
  const std::vector<std::string> numbers{"0", "-1", "3", "255", "65536", "4294967296", "18446744073709551615", "1e999"};
  const std::size_t at = random() % input.size(), length = 1 + random() % 12;
  const auto line_around = [](const std::string& lines, std::size_t place) {
    const std::size_t first = lines.rfind('\n', place) + 1;
    return std::pair(first, lines.find('\n', first) - first);
  };
  switch (random() % 6) {
    case 0: input[at] = static_cast<char>(random()); break;
    case 1: input.erase(at, length); break;
    case 2: input.insert(at, donor.substr(random() % donor.size(), length)); break;
    case 3: input.erase(line_around(input, at).first, line_around(input, at).second); break;
    case 4: {
      const auto [first, count] = line_around(donor, random() % donor.size());
      input.insert(line_around(input, at).first, donor.substr(first, count) + "\n");
      break;
    }
    default:
      const std::size_t digit = std::min(input.find_first_of("0123456789", at), input.size());
      input.replace(digit, input.find_first_not_of("0123456789", digit) - digit, numbers[random() % numbers.size()]);
  }
}

void run(bool (*target)(std::string_view), const std::string& folder, int rounds) {
  const std::filesystem::directory_iterator files(testing::source_path("tests/fuzz/seeds/" + folder));
  std::mt19937 random(1);
  int accepted = 0, refused = 0;
  for (const std::filesystem::path& file : std::set<std::filesystem::path>(begin(files), end(files))) {
    const std::string seed = read_file(file);
    ASSERT_TRUE(target(seed)) << file;
    for (int round = 0; round < rounds; ++round) {
      std::string input = seed;
      for (unsigned edits = 1 + random() % 2; edits > 0 && !input.empty(); --edits) mutate(input, seed, random);
      ASSERT_NO_THROW(++(target(input) ? accepted : refused)) << input;
    }
  }
  // Otherwise the edits reach only one side of the parser.
  EXPECT_GT(accepted, rounds / 100);
  EXPECT_GT(refused, rounds / 100);
}

TEST(SeededFuzz, Ptx) { run(ptx, "ptx", 1000); }
TEST(SeededFuzz, LaunchFiles) { run(launch, "launch", 5000); }
TEST(SeededFuzz, Npy) { run(npy, "npy", 5000); }

}  // namespace
}  // namespace stile::fuzz
