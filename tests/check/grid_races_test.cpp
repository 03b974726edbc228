// What is kept of other clusters' accesses, with and without room to keep them all.
#include "sim/check/grid_races.hpp"

#include <gmock/gmock.h>

namespace stile::sim::check {
namespace {

class OneLoadKernel final : public LaunchView {
 public:
  const ptx::Program& program() const override { return program_; }
  const std::string& kernel_name() const override { return program_.functions.front().name; }
  const LaunchConfig& config() const override { return config_; }
  std::span<const Argument> arguments() const override { return {}; }
  std::uint32_t shared_end() const override { return 0; }
  std::string describe(event::Space /*space*/, std::uint64_t address) const override { return std::to_string(address); }
  const Placed* shared_array(std::size_t /*variable*/) const override { return nullptr; }

 private:
  ptx::Program program_ = ptx::parse(".version 8.0\n.target sm_90\n.address_size 64\n.entry k() { ret; }", "k.ptx");
  LaunchConfig config_{.grid = {100}, .block = {32}};
};

class GridHistory : public ::testing::Test {
 protected:
  // `cluster` comes after the accesses of all the clusters below `known`.
  void touch(GridRaces& races, std::uint32_t cluster, Operation operation, unsigned byte, bool is_last,
             std::uint32_t known = 0) {
    Touch touch{.bytes = 1U << byte, .lanes = 1, .topic = {Fact::accesses_visible, 0}, .time = 1, .site = site};
    touch.operation = operation;
    Clock clock;
    clock.add({touch.topic, touch.time, touch.lanes});
    Foreign view;
    for (std::uint32_t other = 0; other < known; ++other) view.seen.join({other, clock});
    const SectorValues values{};
    races.take({cluster, {&view, 1}, is_last}, 0, {&touch, 1}, &values, findings);
  }

  std::string text() {
    CheckReport report;
    std::move(findings).move_into(report);
    return report.findings.empty() ? "" : report.findings.front().message;
  }

  OneLoadKernel launch;
  Geometry geometry{launch.config()};
  Sites sites{launch};
  SiteId site = sites.facts_of(launch.program().functions.front().body.front()).site;
  Findings findings{launch, geometry, sites};
};

TEST_F(GridHistory, KeepsEveryReaderThatSynchronises) {
  GridRaces races;
  for (std::uint32_t cluster = 0; cluster < 50; ++cluster) touch(races, cluster, Operation::read, 0, false);
  touch(races, 50, Operation::write, 0, true, 49);
  EXPECT_THAT(text(), ::testing::HasSubstr("block (49,0,0) reads"));
  EXPECT_FALSE(races.has_forgotten());
}

TEST_F(GridHistory, SaysWhenItHasNoRoomForThem) {
  GridRaces races(0);
  for (std::uint32_t cluster = 0; cluster < 50; ++cluster) touch(races, cluster, Operation::read, 0, false);
  EXPECT_TRUE(races.has_forgotten());
}

TEST_F(GridHistory, LosesNoRaceWithReadersThatNeverSynchronise) {
  GridRaces races(0);
  for (std::uint32_t cluster = 0; cluster < 50; ++cluster) {
    for (unsigned byte = 0; byte < sector_bytes; ++byte) touch(races, cluster, Operation::read, byte, true);
  }
  touch(races, 50, Operation::write, 31, true);
  EXPECT_THAT(text(), ::testing::StartsWith("a thread of block (0,0,0) reads 31"));
  EXPECT_FALSE(races.has_forgotten());
}

}  // namespace
}  // namespace stile::sim::check
