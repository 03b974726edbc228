// What the cost model and the workspace rules promise, checked by dry runs.
#include <gtest/gtest.h>

#include <cmath>
#include <random>
#include <set>

#include "ops/gemm/cost_model.hpp"
#include "ops/gemm/menu.hpp"
#include "stile/matmul.hpp"

namespace stile {
namespace {

TensorView matrix(std::int64_t rows, std::int64_t columns, char order = 'n', DType dtype = DType::bfloat16) {
  return order == 'n' ? TensorView::of_host(nullptr, dtype, {rows, columns})
                      : TensorView::of_host(nullptr, dtype, {columns, rows}).transposed();
}

Plan plan_of(std::int64_t m, std::int64_t n, std::int64_t k, std::string_view layout = "nt") {
  Plan plan;
  matmul(matrix(m, k, layout[0]), matrix(k, n, layout[1]), matrix(m, n), {}, {.dry_run = &plan});
  return plan;
}

int log_uniform(std::mt19937& random, double most_bits) {
  return static_cast<int>(std::exp2(std::uniform_real_distribution<>(0, most_bits)(random)));
}

TEST(CostModel, EveryMUpTo8192CompilesAtMost24Kernels) {
  std::mt19937 random(1);
  std::vector<std::pair<int, int>> sizes{{4096, 4096}, {6144, 4096}, {28672, 4096}, {4096, 14336}, {50257, 768}};
  for (int i = 0; i < 12; ++i) sizes.emplace_back(8 * log_uniform(random, 12), 8 * log_uniform(random, 13));
  for (std::size_t i = 0; i < sizes.size(); ++i) {
    const auto [n, k] = sizes[i];
    std::set<std::string> sources;
    for (int m = 1; m <= 8192; m += m < 136 ? 1 : 31) {
      for (const Plan::Launch& launch : plan_of(m, n, k, i % 3 == 2 ? "nn" : "nt").launches)
        sources.insert(launch.source.text);
    }
    EXPECT_LE(sources.size(), 24) << "N = " << n << ", K = " << k;
  }
}

TEST(CostModel, EveryCandidateCanRun) {
  std::mt19937 random(2);
  const auto pick = [&](auto... options) { return std::array{options...}[random() % sizeof...(options)]; };
  for (int i = 0; i < 400; ++i) {
    ops::GemmTraits traits{};
    traits.m = log_uniform(random, 15), traits.n = log_uniform(random, 15), traits.k = log_uniform(random, 16) - 1;
    traits.batches = pick(1, 1, 7), traits.sm_count = pick(132, 114, 16);
    traits.a = traits.b = pick(DType::bfloat16, DType::float8_e4m3fn, DType::int8, DType::float32);
    traits.out = pick(DType::bfloat16, DType::float32, DType::float8_e4m3fn);
    traits.aligned_out = pick(true, false), traits.gated = pick(true, false, false),
    traits.out_major = pick(Major::row, Major::column);
    if (traits.a == DType::bfloat16)
      traits.a_major = pick(Major::row, Major::column), traits.b_major = pick(Major::row, Major::column);
    if (traits.gated) traits.b_major = Major::row;
    if (!traits.gated) traits.grouping = pick(Grouping::none, Grouping::none, Grouping::rows, Grouping::depth);
    if (traits.a == DType::float8_e4m3fn)
      traits.summation = pick(Summation::direct, Summation::promoted, Summation::block_scaled);
    traits.splittable = traits.k > 0 && !traits.gated && traits.grouping == Grouping::none;

    const std::vector<ops::RankedSchedule> ranked = ops::rank_schedules(ops::candidates_for(traits), traits);
    ASSERT_FALSE(ops::schedules_of(ops::menu_for(traits), traits).empty());
    for (const auto& [schedule, microseconds] : ranked) {
      const GemmConfig config = ops::hopper_config(traits, schedule);
      ASSERT_NO_THROW({
        config.validate();
        tma_boxes(config.a_tile(), size_of(config.a), config.cluster_n);
        tma_boxes(config.b_part(), size_of(config.b), config.cluster_m);
        tma_boxes(config.out_piece(), size_of(config.out));
      }) << schedule.to_string();
      ASSERT_TRUE(std::isfinite(microseconds));
      ASSERT_EQ(GemmSchedule::parse(schedule.to_string()), schedule);
    }
  }
}

TEST(CostModel, FillsTheCard) {
  for (const auto [m, n, k] : {std::array{1, 2048, 16384}, {300, 300, 100000}, {640, 5000, 4096}, {9000, 9000, 128}}) {
    EXPECT_GE(plan_of(m, n, k).launches.front().config.grid.x, 60) << m << " x " << n << " x " << k;
  }
}

GemmSchedule schedule_of(const Plan& plan) { return GemmSchedule::parse(plan.choices.front().config); }

TEST(CostModel, WaitsToBePlacedOnlyWhereL2IsTheLimit) {
  for (const auto [m, n, k] : {std::array{1024, 1024, 8192}, {1280, 1024, 16384}}) {
    const Plan plan = plan_of(m, n, k);
    EXPECT_TRUE(schedule_of(plan).placed) << m;
    EXPECT_FALSE(plan.launches.front().config.dependent_launch);
  }
  for (const auto [m, n, k] : {std::array{8, 4096, 4096}, {512, 512, 256}, {6000, 6000, 4096}}) {
    const Plan plan = plan_of(m, n, k);
    EXPECT_FALSE(schedule_of(plan).placed) << m;
    EXPECT_TRUE(plan.launches.front().config.dependent_launch);
  }
}

TEST(CostModel, MulticastsAnOperandWhoseLinesAreMisaligned) {
  for (const int m : {72, 200, 328}) {
    const GemmSchedule schedule = schedule_of(plan_of(m, 4096, 4096, "tn"));
    EXPECT_EQ(schedule.swap ? schedule.cluster_m : schedule.cluster_n, 2) << schedule.to_string();
  }
}

TEST(Workspace, PadsCopiedLinesToCacheLines) {
  EXPECT_EQ(plan_of(1024, 2048, 1025).workspace_bytes, (1024 + 2048) * 1088 * 2);
}

TEST(Workspace, PadsLessBeforeItRefuses) {
  const Plan plan = plan_of(2'100'000, 6000, 257);
  EXPECT_EQ(plan.choices.front().backend, "hopper");
  EXPECT_EQ(plan.workspace_bytes, (2'100'000 + 6000) * 264 * 2);
}

TEST(Workspace, IsAtMostTheOperandsPlus64MB) {
  std::mt19937 random(3);
  for (int i = 0; i < 500; ++i) {
    const std::int64_t m = log_uniform(random, 22), n = log_uniform(random, 17), k = log_uniform(random, 20);
    const Plan plan = plan_of(m, n, k, std::array{"nn", "nt", "tn", "tt"}[i % 4]);
    EXPECT_LE(plan.workspace_bytes, 2 * (m + n) * k + 64'000'000) << m << " x " << n << " x " << k;
  }
}

}  // namespace
}  // namespace stile
