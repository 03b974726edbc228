// Running out of device memory is an exception, after which everything still works.
#include "stile/error.hpp"
#include "stress/jobs.hpp"
#include "support/devices.hpp"
#include "support/text.hpp"

namespace stile::testing {
namespace {

std::vector<Buffer> take_all_memory(Device device) {
  std::vector<Buffer> taken;
  for (std::size_t bytes = std::size_t{1} << 40; bytes >= 1 << 16;) {
    try {
      taken.emplace_back(device, bytes);
    } catch (const DeviceError&) {
      bytes /= 2;
    }
  }
  return taken;
}

void expect_every_job_to_work(const Stream& stream) {
  for (const Job& job : make_jobs(stream.device(), 0)) {
    const CheckedOutput output(stream.device(), job);
    job.run(job.rows, output.buffer(), {.stream = stream});
    output.check(stream, job.rows);
    EXPECT_EQ(output.tally().wrong_elements, 0) << job.name;
  }
}

// In a new process, whose pool of scratch memory is still empty and which has loaded no kernel.
TEST(FullCard, RefusesBuffersWorkspacesAndModulesAndThenWorks) {
  SKIP_WITHOUT_GPU();
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto run = [] {
    const Device card = Device::cuda();
    const Stream stream = Stream::create(card);
    const std::vector<Job> jobs = make_jobs(card, 0);
    const Buffer out(card, 1 << 20);
    const Source large{R"(__device__ int table[1 << 24];
                          extern "C" __global__ void touch(int* out) { *out = table[*out & 1023] += 7; })"};
    const auto touch = [&] { Module::compile(card, large).kernel("touch").launch(stream, {}, out.data()); };
    {
      const std::vector<Buffer> taken = take_all_memory(card);
      EXPECT_REFUSED(Buffer(card, 1 << 26), DeviceError, "out of memory");
      EXPECT_REFUSED(Buffer::private_scratch(stream, 1 << 26), DeviceError, "out of memory");
      EXPECT_REFUSED(touch(), DeviceError, "out of memory");
      for (const Job& job : jobs) {
        try {
          job.run(job.rows, out, {.stream = stream, .tenant = "ada"});
          EXPECT_FALSE(job.takes_workspace) << job.name;
        } catch (const DeviceError& error) {
          EXPECT_THAT(error.what(), ::testing::HasSubstr("out of memory")) << job.name;
        }
      }
      stream.synchronize();
    }
    touch();
    EXPECT_EQ(contents_of<int>(out).front(), 7);
    expect_every_job_to_work(stream);
    const ::testing::TestResult& result = *::testing::UnitTest::GetInstance()->current_test_info()->result();
    for (int i = 0; i < result.total_part_count(); ++i) std::cerr << result.GetTestPartResult(i);
    std::exit(result.Failed());
  };
  EXPECT_EXIT(run(), ::testing::ExitedWithCode(0), "");
}

ON_EACH_DEVICE(Workspaces);

TEST_P(Workspaces, ThatCannotBeHadLeaveTheOutputAndTheLibraryAsTheyWere) {
  const Stream stream = Stream::create(device());
  const Context starved{.stream = stream, .workspace = [](std::size_t) -> Workspace { throw std::bad_alloc(); }};
  for (const Job& job : make_jobs(device(), 0)) {
    if (!job.takes_workspace) continue;
    const CheckedOutput output(device(), job);
    EXPECT_THROW(job.run(job.rows, output.buffer(), starved), std::bad_alloc) << job.name;
    output.check(stream, 0);
    EXPECT_EQ(output.tally().wrong_elements, 0) << job.name;
  }
  expect_every_job_to_work(stream);
}

}  // namespace
}  // namespace stile::testing
