// What reports say, beyond the kinds and lines of their findings.
#include <gmock/gmock.h>

#include "stile/check.hpp"
#include "stile/error.hpp"
#include "stile/module.hpp"

namespace stile {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr const char* source = R"(
static __device__ __forceinline__ void put(float* to, float value) { *to = value; }
extern "C" __global__ void reverse(float* data, int synchronize) {
  __shared__ float tile[64];
  put(&tile[threadIdx.x], data[threadIdx.x]);
  if (synchronize) __syncthreads();
  if (threadIdx.x == 33) data[64] = tile[5];
}
extern "C" __global__ void strided(float* data, int stride) {
  __shared__ __align__(16) float tile[32 * 64];
  const float value = data[threadIdx.x * stride];
  tile[threadIdx.x * stride] = value;
  __syncthreads();
  data[2048 + threadIdx.x] = tile[0];
}
extern "C" __global__ void wide(float4* data, int stride) {
  __shared__ float4 tile[32 * 8];
  tile[threadIdx.x * stride] = data[threadIdx.x];
  __syncthreads();
  data[512 + threadIdx.x] = tile[0];
}
extern "C" __global__ void starved(float* data, int bytes) {
  __shared__ unsigned long long full;
  const unsigned address = __cvta_generic_to_shared(&full);
  if (threadIdx.x == 0) asm volatile("mbarrier.init.shared.b64 [%0], 3;" ::"r"(address));
  if (threadIdx.x == 0) asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address), "r"(bytes));
  __syncthreads();
  asm volatile("{ .reg .pred p; L: mbarrier.try_wait.parity.shared.b64 p, [%0], 0; @!p bra L; }" ::"r"(address));
}
extern "C" __global__ void shifted(float* data, int by) {
  __shared__ float left[32], right[32];
  left[threadIdx.x] = right[threadIdx.x] = data[threadIdx.x];
  __syncthreads();
  data[threadIdx.x] = left[threadIdx.x + by] + right[0];
}
extern "C" __global__ void in_lockstep(float* data, int by) {
  __shared__ volatile float sums[32];
  sums[threadIdx.x] = data[threadIdx.x];
  data[threadIdx.x] = sums[threadIdx.x ^ by];
}
extern "C" __global__ void last_block(int* data, int fences) {
  data[8 + blockIdx.x] = 1;
  __threadfence();
  if (atomicInc(reinterpret_cast<unsigned*>(data), 1) == 0) return;
  fences ? __threadfence() : __syncthreads();
  data[16] = data[9 - blockIdx.x];
}
)";

class Reports : public ::testing::Test {
 protected:
  void launch(const char* kernel, unsigned threads, int argument, unsigned blocks = 1) const {
    static const Module module = Module::compile(Device::sim(), {source});
    module.kernel(kernel).launch(checker.stream(), {.grid = {blocks}, .block = {threads}}, data.data(), argument);
  }

  static Traffic traffic_at(const CheckReport& report, int line) {
    Traffic total;
    for (const LineTraffic& entry : report.lines) {
      if (entry.where.back().line == line) total += entry.traffic;
    }
    return total;
  }

  Checker checker;
  Buffer data{Device::sim(), 16384, "data"};
};

TEST_F(Reports, NothingRunIsNotClean) {
  EXPECT_EQ(checker.report().verdict(), Verdict::none);
  EXPECT_THAT(checker.report().text(), HasSubstr("nothing was checked"));
  EXPECT_THROW(checker.report().require_clean(), NoVerdict);
  launch("reverse", 64, 1);
  EXPECT_NO_THROW(checker.report().require_clean());
}

TEST_F(Reports, ALaunchThatIsCutShortSpoilsTheVerdict) {
  checker = Checker({.step_limit = 3});
  EXPECT_THROW(launch("reverse", 64, 1), NoVerdict);
  EXPECT_EQ(checker.report().verdict(), Verdict::none);
}

TEST_F(Reports, AnOverrunNamesTheArrayThatItLeaves) {
  launch("shifted", 32, 1);
  EXPECT_THAT(checker.report().text(), HasSubstr("thread (31,0,0) of block (0,0,0) reads left+128 in shared memory, "
                                                 "and 4 bytes there go outside the 128 bytes of left"));
}

TEST_F(Reports, SayOnceThatVolatileSharedMemoryIsCheckedInPart) {
  launch("reverse", 64, 1);
  EXPECT_THAT(checker.report().notes, ::testing::IsEmpty());
  launch("in_lockstep", 32, 1);
  launch("in_lockstep", 32, 2);
  EXPECT_EQ(checker.report().verdict(), Verdict::clean);
  EXPECT_THAT(checker.report().notes, ::testing::ElementsAre(AllOf(HasSubstr("volatile"), HasSubstr(":39"))));
}

TEST_F(Reports, SayWhereAnAtomicHasNoFenceBehindIt) {
  launch("last_block", 1, 1, 2);
  EXPECT_THAT(checker.report().notes, ::testing::IsEmpty());
  launch("last_block", 1, 0, 2);
  EXPECT_EQ(checker.report().verdict(), Verdict::clean);
  EXPECT_THAT(checker.report().notes, ::testing::ElementsAre(AllOf(HasSubstr("__threadfence()"), HasSubstr(":46"))));
}

TEST_F(Reports, ARaceNamesThreadsAddressLinesAndRemedy) {
  launch("reverse", 64, 0);
  launch("reverse", 64, 0);
  const CheckReport report = checker.report();
  ASSERT_EQ(report.findings.size(), 1) << report.text();
  EXPECT_EQ(report.launches, 2);
  EXPECT_THAT(report.text(), AllOf(HasSubstr("thread (5,0,0) of block (0,0,0) writes"), HasSubstr("tile+20"),
                                   HasSubstr("thread (33,0,0) of block (0,0,0) reads"), HasSubstr("__syncthreads()"),
                                   HasSubstr("at kernel.cu:2\n    inlined at kernel.cu:5"), HasSubstr("kernel.cu:7")));
  EXPECT_THROW(report.require_clean(), DeviceError);
}

TEST_F(Reports, ADeadlockGivesEachWarpAndItsBarrier) {
  EXPECT_THROW(launch("starved", 64, 4096), DeviceError);
  const CheckReport report = checker.report();
  ASSERT_EQ(report.verdict(), Verdict::findings);
  EXPECT_THAT(report.findings.front().message, AllOf(HasSubstr("full"), HasSubstr("phase 0"), HasSubstr("4096")));
}

TEST_F(Reports, CountsBankConflictsAndSectors) {
  for (const auto& [stride, wavefronts, sectors] :
       {std::tuple(0, 1, 1), {1, 1, 4}, {2, 2, 8}, {3, 1, 12}, {32, 32, 32}, {33, 1, 32}}) {
    SCOPED_TRACE(stride);
    checker = Checker();
    launch("strided", 32, stride);
    const CheckReport report = checker.report();
    EXPECT_EQ(report.verdict(), Verdict::clean);
    EXPECT_EQ(traffic_at(report, 11).sectors_fetched, sectors);
    EXPECT_EQ(traffic_at(report, 11).global_bytes_used, stride == 0 ? 4 : 128);
    EXPECT_EQ(traffic_at(report, 12).shared_wavefronts, wavefronts);
    EXPECT_EQ(traffic_at(report, 12).bank_conflicts, wavefronts - 1);
    EXPECT_EQ(report.text().find("Wasted") != std::string::npos, stride > 1);
  }
}

TEST_F(Reports, WideAccessesConflictWithinAQuarterWarp) {
  launch("wide", 32, 1);
  EXPECT_EQ(traffic_at(checker.report(), 18).shared_wavefronts, 4);
  EXPECT_EQ(traffic_at(checker.report(), 18).bank_conflicts, 0);
  launch("wide", 32, 8);
  EXPECT_EQ(traffic_at(checker.report(), 18).bank_conflicts, 28);
}

}  // namespace
}  // namespace stile
