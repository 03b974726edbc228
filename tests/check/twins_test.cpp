// Runs each kernel in kernels/ as it is and with its bug planted. kernels/common.cuh gives the notation.
#include <gmock/gmock.h>

#include <array>
#include <cstdio>
#include <map>
#include <numeric>
#include <sstream>

#include "check/findings.hpp"
#include "stile/error.hpp"
#include "stile/module.hpp"
#include "support/files.hpp"
#include "support/paths.hpp"
#include "support/text.hpp"

namespace stile::testing {
namespace {

struct Twins {
  std::string file, kernel, kind;
  LaunchConfig config;
  std::vector<int> lines;
};

void PrintTo(const Twins& twins, std::ostream* out) { *out << twins.file; }

std::string path_of(const std::string& file) { return source_path("tests/check/kernels/" + file); }

std::vector<Twins> all_twins() {
  std::vector<Twins> all;
  for (const std::string file :
       {"block.cu", "grid.cu", "copies.cu", "cluster.cu", "wgmma.cu", "volatile.cu", "harmless.cu"}) {
    std::istringstream source(read_file(path_of(file)));
    std::string line, previous;
    for (int number = 1; std::getline(source, line); ++number, previous = line) {
      if (line.ends_with("// here")) all.back().lines.push_back(number);
      if (!line.starts_with("KERNEL(")) continue;
      std::array<char, 32> kind{};
      LaunchConfig config;
      // NOLINTNEXTLINE(bugprone-unchecked-string-to-number-conversion): what is left out stays 1
      std::sscanf(previous.c_str(), "// %31[^:]: grid %u, block %u, cluster %u", kind.data(), &config.grid.x,
                  &config.block.x, &config.cluster.x);
      all.push_back({file, line.substr(7, line.find(')') - 7), kind.data(), config, {}});
    }
  }
  return all;
}

CheckReport check(const Twins& twins, bool broken, unsigned host_threads) {
  static std::map<std::pair<std::string, bool>, Module> modules;
  if (!modules.contains({twins.file, broken})) {
    const Source source{
        read_file(path_of(twins.file)), twins.file, {text("-DBROKEN={:d}", broken), "-I" + path_of("")}};
    modules.emplace(std::pair(twins.file, broken), Module::compile(Device::sim(), source));
  }
  std::vector<int> words(65536);
  std::iota(words.begin(), words.end(), 0);
  const Buffer data(Device::sim(), words.size() * sizeof(int), "data");
  data.upload(words.data(), data.bytes());

  const Checker checker({.step_limit = 1'000'000, .host_threads = host_threads});
  try {
    modules.at({twins.file, broken}).kernel(twins.kernel).launch(checker.stream(), twins.config, data.data());
  } catch (const DeviceError&) {
    EXPECT_EQ(checker.report().verdict(), Verdict::findings);
  }
  return checker.report();
}

class TwinKernels : public ::testing::TestWithParam<Twins> {};

TEST_P(TwinKernels, OnlyTheBrokenOneHasItsFinding) {
  const Twins& twins = GetParam();
  const CheckReport correct = check(twins, false, 3);
  EXPECT_EQ(correct.verdict(), Verdict::clean) << correct.text();
  if (twins.kind == "none") return;

  const CheckReport broken = check(twins, true, 3);
  ASSERT_FALSE(twins.lines.empty());
  EXPECT_THAT(kinds_in(broken), ::testing::ElementsAre(twins.kind)) << broken.text();
  EXPECT_TRUE(has_finding(broken, twins.kind, twins.file, twins.lines)) << broken.text();
  EXPECT_EQ(check(twins, true, 1).json(), broken.json()) << "the report depends on the number of host threads";
}

INSTANTIATE_TEST_SUITE_P(All, TwinKernels, ::testing::ValuesIn(all_twins()),
                         [](const auto& twins) { return twins.param.kernel; });

}  // namespace
}  // namespace stile::testing
