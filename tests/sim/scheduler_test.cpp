// Determinism, progress between blocks, and the ways in which a long launch ends.
#include <cfenv>
#include <set>
#include <stdexcept>
#include <thread>

#include "sim/snippet.hpp"

namespace stile::testing {
namespace {

// Counts r0 down to zero.
const std::string delay = "{ L: sub.u32 r0, r0, 1; setp.gt.s32 q, r0, 0; @q bra L; }";
const std::string endless = "L: add.u64 a0, a0, 2; setp.ne.u64 p, a0, 1; @p bra L;";

TEST(Scheduler, TheOrderOfAtomicsDoesNotDependOnTheHostsThreads) {
  // Each warp works for a while of its own, takes a ticket, and records who it is and when.
  const Kernel kernel = kernel_of(
      "mad.lo.u32 r1, b, 64, t; shr.u32 r0, r1, 5; mul.lo.u32 r0, r0, 7919;"
      "rem.u32 r0, r0, 1500;" +
      delay +
      "atom.add.u32 r2, [data], 1; mad.wide.u32 a0, r2, 8, data; mov.u32 r3, %clock;"
      "st.v2.u32 [a0 + 8], {r1, r3};");
  const auto tickets = [&](unsigned threads) {
    return run(kernel, {.grid = {100}, .block = {64}}, {.host_threads = threads}, 2 + 2 * 6400);
  };
  const std::vector<std::uint32_t> alone = tickets(1);
  std::set<std::uint32_t> holders;
  for (std::size_t i = 2; i < alone.size(); i += 2) holders.insert(alone[i]);
  EXPECT_EQ(holders.size(), 6400);
  for (const unsigned threads : {2, 3, 16}) EXPECT_EQ(tickets(threads), alone) << threads << " threads";
}

TEST(Scheduler, TheFirstFaultIsTheSameWithAnyThreads) {
  const Kernel kernel = kernel_of("sub.u32 r0, 2000, b;" + delay + "setp.ge.u32 p, b, 40; @p trap;");
  for (const unsigned threads : {1, 8}) {
    EXPECT_REFUSED(run(kernel, {.grid = {200}}, {.host_threads = threads}), DeviceError, "of block (40, 0, 0)");
  }
}

TEST(Scheduler, ABlockMayWaitForALaterOneWithWeakLoads) {
  const Kernel kernel = kernel_of(
      "setp.eq.u32 p, b, 99; @p st.u32 [data], 1; L: ld.cg.u32 r0, [data]; setp.eq.u32 p, r0, 0; @p bra L;"
      "red.add.u32 [data + 4], 1;");
  EXPECT_EQ(run(kernel, {.grid = {100}}, {.host_threads = 1})[1], 100);
}

TEST(Scheduler, AGridBarrierDeadlocksOnlyIfAnH100CouldNotHoldTheGrid) {
  const Kernel kernel = kernel_of(
      "red.add.u32 [data], 1; mov.u32 r1, %nctaid.x; L: ld.acquire.gpu.u32 r0, [data]; setp.lt.u32 p, r0, r1; @p bra "
      "L;");
  EXPECT_EQ(run(kernel, {.grid = {132}, .shared_bytes = 120000})[0], 132);
  EXPECT_REFUSED(run(kernel, {.grid = {135}, .shared_bytes = 120000}), DeviceError,
                 "no room to start the other 3 blocks");
}

TEST(Scheduler, LargeBlocksMayWaitForLaterOnesInALoopThatStores) {
  const Kernel kernel = kernel_of(
      ".local .b8 frame[100000]; red.add.u32 [data], 1;"
      "L: ld.acquire.gpu.u32 r0, [data]; st.local.u32 [frame], r0; setp.lt.u32 p, r0, 5 * 1024; @p bra L;");
  EXPECT_EQ(run(kernel, {.grid = {5}, .block = {1024}}, {.step_limit = 1'000'000})[0], 5 * 1024);
}

TEST(Scheduler, WorkIsLinearInTheGridWhenEveryBlockTakesALock) {
  const Kernel kernel = kernel_of("L: atom.cas.b32 r0, [data], 0, 1; setp.ne.u32 p, r0, 0; @p bra L; mov.u32 r0, 200;" +
                                  delay + "atom.exch.b32 r0, [data], 0;");
  const auto instructions_per_block = [&](unsigned blocks) {
    const Stream stream = simulator_stream({});
    const Buffer lock(Device::sim(), 4);
    kernel.launch(stream, {.grid = {blocks}}, lock.data());
    return simulator_statistics(stream).warp_instructions / blocks;
  };
  EXPECT_LT(instructions_per_block(2000), instructions_per_block(200) * 5 / 4);
}

TEST(Scheduler, WaitsWithTimeLimitsAreNoDeadlockHoweverManyAndLong) {
  const auto waits = [](const std::string& type, const std::string& clock, const std::string& limit) {
    return kernel_of(".reg ." + type + " start, now; AGAIN: mov." + type + " start, " + clock +
                     "; L: ld.volatile.u32 r0, [data];" + "mov." + type + " now, " + clock + "; sub." + type +
                     " now, now, start; setp.lt." + type + " p, now, " + limit +
                     "; setp.eq.and.u32 p, r0, 0, p; @p bra L;"
                     "add.u32 r1, r1, 1; setp.lt.u32 p, r1, 50; @p bra AGAIN; st.u32 [data + 4], r1;");
  };
  EXPECT_EQ(run(waits("u64", "%globaltimer", "60000000000"), {.grid = {2}})[1], 50);
  EXPECT_EQ(run(waits("u32", "%clock", "2000000000"))[1], 50);
}

TEST(StepLimit, EndsAnEndlessLoopAndSaysWhere) {
  const SimulatorOptions limit{.step_limit = 100'000};
  EXPECT_REFUSED(run(kernel_of(endless), {.grid = {1000}}, limit), NoVerdict, "step limit of 100000");
  EXPECT_REFUSED(run(kernel_of(endless), {}, limit), NoVerdict, "warp 0 at k.ptx:2");
  EXPECT_REFUSED(run(kernel_of("L: st.u32 [data], t; bra L;"), {.block = {32}}, limit), NoVerdict, "step limit");
  EXPECT_REFUSED(run(kernel_of("L: atom.add.u32 r0, [data], 1; bra L;"), {.grid = {2}}, limit), NoVerdict,
                 "step limit");
}

TEST(StepLimit, ALoopThatProvablyRepeatsEndsAtOnce) {
  EXPECT_REFUSED(run(kernel_of("L: add.u32 r0, r0, 1; bra L;"), {.grid = {50}}, {.step_limit = UINT64_MAX}), NoVerdict,
                 "an endless loop");
}

TEST(StepLimit, SparesALargeGridAndABlockThatKeepsWriting) {
  const SimulatorOptions limit{.step_limit = 10'000};
  EXPECT_EQ(run(kernel_of("mov.u32 r0, 100;" + delay + "red.add.u32 [data], 1;"), {.grid = {1000}}, limit)[0], 1000);
  const Kernel fill = kernel_of(
      "L: mad.wide.u32 a0, t, 4, data; st.u32 [a0], t; add.u32 t, t, 32; setp.lt.u32 p, t, 1 << 20; @p bra L;");
  EXPECT_EQ(run(fill, {.block = {32}}, limit, 1 << 20).back(), (1 << 20) - 1);
}

TEST(StepLimit, SparesBlocksThatOnlyTogetherPassIt) {
  const Kernel kernel = kernel_of("mov.u32 r0, 150000;" + delay + "red.add.u32 [data], 1;");
  EXPECT_EQ(run(kernel, {.grid = {32}}, {.step_limit = 6'000'000})[0], 32);
}

TEST(LongLaunch, ReportsProgressAndStopsWhenInterrupted) {
  const std::thread::id launcher = std::this_thread::get_id();
  std::uint64_t reported = 0;
  const SimulatorOptions options{.step_limit = UINT64_MAX,
                                 .progress =
                                     [&](const SimulatorProgress& progress) {
                                       EXPECT_EQ(std::this_thread::get_id(), launcher);
                                       EXPECT_EQ(progress.kernel, "k");
                                       EXPECT_EQ(progress.blocks, 4);
                                       reported = progress.warp_instructions;
                                     },
                                 .interrupted = [&] { return reported > 0; }};
  EXPECT_REFUSED(run(kernel_of(endless), {.grid = {4}}, options), NoVerdict, "interrupted after 0 of 4 blocks");
}

TEST(LongLaunch, PrintsProgressOnlyAfterTheQuietTime) {
  ::testing::internal::CaptureStderr();
  progress_on_standard_error(5)({"brief", 4, 4, 0, 2});
  const auto show = progress_on_standard_error(5);
  for (const unsigned blocks : {1, 6, 7, 8}) show({"k", blocks, 8, 3'000'000, 1.0 * blocks});
  EXPECT_EQ(::testing::internal::GetCapturedStderr(),
            "k: 6 of 8 blocks, 3 million warp instructions, 6 s\nk: 8 of 8 blocks, 3 million warp instructions, 8 s\n");
}

TEST(LongLaunch, LetsTheCallersExceptionThrough) {
  const SimulatorOptions options{.interrupted = []() -> bool { throw std::domain_error("stop"); }};
  EXPECT_THROW(run(kernel_of(endless), {}, options), std::domain_error);
}

// Under ThreadSanitizer, this also shows that the host's threads do not race.
TEST(Clusters, MayAllStoreTheSameValues) {
  const Kernel kernel = kernel_of(R"(.shared .align 16 .b32 tile[4];
      mov.u32 r0, 0;
      again: add.u32 r0, r0, 1; setp.lt.u32 p, r0, 1000; @p bra again;
      st.global.u32 [data], r0;
      st.shared.v4.u32 [tile], {r0, 2, 3, 4};
      cp.async.bulk.global.shared::cta.bulk_group [data + 16], [tile], 16;)");
  EXPECT_THAT(run(kernel, {.grid = {128}}, {.host_threads = 4}, 8),
              ::testing::ElementsAre(1000, 0, 0, 0, 1000, 2, 3, 4));
}

TEST(Streams, CountTheirOwnWork) {
  const Stream stream = simulator_stream({});
  for (int launch = 0; launch < 2; ++launch) kernel_of("").launch(stream, {.grid = {3}, .block = {33}}, nullptr);
  const SimulatorStatistics statistics = simulator_statistics(stream);
  EXPECT_EQ(statistics.launches, 2);
  EXPECT_EQ(statistics.blocks, 6);
  EXPECT_EQ(statistics.warp_instructions, 6 * 2 * 4);
}

TEST(Streams, IgnoreAndRestoreTheHostsRounding) {
  const Kernel kernel = kernel_of("add.f32 r0, 1.0, 1e-10; st.u32 [data], r0;");
  std::fesetround(FE_UPWARD);
  EXPECT_EQ(run(kernel)[0], 0x3F800000);
  EXPECT_EQ(std::fegetround(), FE_UPWARD);
  std::fesetround(FE_TONEAREST);
}

}  // namespace
}  // namespace stile::testing
