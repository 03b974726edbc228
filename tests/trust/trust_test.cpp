// The timing test's statistics, the driver's parameters, and a bundle from C++. The rest is in tests/python.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <random>

#include "stile/bundle.hpp"
#include "stile/error.hpp"
#include "stile/module.hpp"
#include "support/devices.hpp"
#include "support/files.hpp"
#include "support/text.hpp"
#include "trust/sharing.hpp"
#include "trust/welch.hpp"

namespace stile::trust {
namespace {

// Times of 100 with a deviation of 1. A part `interrupted` of them take far longer.
TimingReport compare(unsigned seed, double effect, double interrupted = 0) {
  std::mt19937 random(seed);
  std::normal_distribution<double> time(100, 1);
  std::bernoulli_distribution is_interrupted(interrupted);
  std::vector<TimingSample> samples(10'000);
  for (std::size_t i = 0; i < samples.size(); ++i) {
    samples[i] = {time(random) + (i % 2 == 0 ? effect : 0) + (is_interrupted(random) ? 5000 : 0), i % 2 == 1};
  }
  return compare_classes(std::move(samples), 0);
}

TEST(Welch, MatchesTheFormula) {
  // 100 times of 9 and 11 in turn, and 100 of 4 and 8: variances of 100/99 and 400/99.
  std::vector<TimingSample> samples;
  for (int i = 0; i < 50; ++i) samples.insert(samples.end(), {{9, false}, {11, false}, {4, true}, {8, true}});
  const TimingReport report = compare_classes(samples, 0);
  EXPECT_NEAR(report.t, 4 / std::sqrt(5.0 / 99), 1e-9);
  EXPECT_NEAR(report.first_mean - report.second_mean, 4, 1e-9);
  EXPECT_EQ(report.kept, 1);
}

TEST(Welch, IdenticalClassesPass) {
  for (unsigned seed = 0; seed < 20; ++seed) EXPECT_LT(std::abs(compare(seed, 0, 0.01).t), 4.5);
}

TEST(Welch, TheSmallestEffectIsSeenAndHalfOfItIsNot) {
  const double smallest = compare(0, 0).smallest_effect;
  int seen = 0;
  for (unsigned seed = 0; seed < 20; ++seed) {
    seen += compare(seed, smallest).differs() ? 1 : 0;
    EXPECT_FALSE(compare(seed, smallest / 2).differs());
  }
  EXPECT_GE(seen, 18);
}

TEST(Welch, CroppingSeesWhatInterruptionsHide) {
  const TimingReport report = compare(0, -0.5, 0.01);
  EXPECT_GT(report.smallest_effect, 50);
  EXPECT_LT(report.t, -10);
  EXPECT_LT(report.kept, 1);
}

TEST(Welch, ConstantTimesGiveAFiniteT) {
  std::vector<TimingSample> samples(10'000);
  for (std::size_t i = 0; i < samples.size(); ++i) samples[i] = {1e12, i % 2 == 1};
  EXPECT_EQ(compare_classes(samples, 1).t, 0);
  for (TimingSample& sample : samples) sample.time += sample.second ? 1 : 0;
  const TimingReport report = compare_classes(samples, 1);
  EXPECT_TRUE(report.differs() && std::isfinite(report.t));
}

std::string new_folder() {
  std::string folder = ::testing::TempDir() + "stile-trust-XXXXXX";
  return mkdtemp(folder.data());
}

TEST(Sharing, ReadsWhoMayProfile) {
  const std::string folder = new_folder(), parameters = folder + "/params";
  EXPECT_EQ(profiling(parameters).open, std::nullopt);
  write_file(parameters, "ResmanDebugLevel: 4294967295\nRmProfilingAdminOnly: 1\nEnableMSI: 0\n");
  EXPECT_EQ(profiling(parameters).open, false);
  write_file(parameters, "EnableMSI: 1\nRmProfilingAdminOnly: 0\n");
  EXPECT_EQ(profiling(parameters).open, true);
  std::filesystem::remove_all(folder);
}

TEST(Bundles, AScopeRecordsASourceAndItsScrubbedTwin) {
  const std::string folder = new_folder();
  // NOLINTNEXTLINE(bugprone-command-processor): the keys are made as the manual says
  if (std::system(
          text("cd '{}' && openssl genpkey -algorithm ed25519 -out key && openssl pkey -in key -pubout -out pub",
               folder)
              .c_str()) != 0) {
    GTEST_SKIP() << "there is no openssl command";
  }
  {
    const Recording recording;
    for (const bool scrub : {false, true}) {
      Module::compile(Device::sim(),
                      {.text = R"(extern "C" __global__ void fill(int* p) { *p = 7; })", .scrub = scrub});
    }
    recording.save(folder + "/workload.json");
  }
  make_bundle({folder + "/workload.json"}, folder + "/kernels", {.key = folder + "/key", .version = 2});
  Policy policy{.path = {}, .production = true, .signers = {Signer::load(folder + "/pub")}};
  EXPECT_EQ(verify_bundle(folder + "/kernels", policy).modules.size(), 2);
  policy.lowest_bundle_version = 3;
  EXPECT_REFUSED(verify_bundle(folder + "/kernels", policy), InvalidArgument, "older than the lowest allowed, 3");
  std::filesystem::remove_all(folder);
}

TEST(Checklist, FollowsThePolicy) {
  const auto marks = [](const std::optional<Policy>& policy) {
    std::string result;
    for (const ChecklistLine& line : checklist_of(policy)) result += !line.passed ? '?' : *line.passed ? 'y' : 'n';
    return result;
  };
  EXPECT_EQ(marks(std::nullopt), "???");
  EXPECT_EQ(marks(Policy{}), "ynn");
  EXPECT_EQ(marks(Policy{.path = {}, .production = true}), "yyy");
}

}  // namespace
}  // namespace stile::trust
