// Many threads, each on its own stream, make calls of every kind at once.
#include <algorithm>
#include <chrono>
#include <future>
#include <latch>
#include <random>
#include <set>

#include "stile/matmul.hpp"
#include "stress/jobs.hpp"
#include "stress/memory.hpp"
#include "support/devices.hpp"
#include "support/text.hpp"

namespace stile::testing {
namespace {

constexpr int threads = 8;
constexpr std::int64_t mebibyte = 1 << 20;

class Client {
 public:
  Client(Device device, int number)
      : number_(number), stream_(Stream::create(device)), jobs_(make_jobs(device, number, !device.is_sim())) {
    for (const Job& job : jobs_) outputs_.emplace_back(device, job);
  }

  // A step makes one call of each job, with no check between two of them, since that would keep them from overlapping.
  // Every round has the same shapes, so that only the first compiles.
  void run_round(int steps, Plan* dry_run = nullptr) {
    std::minstd_rand random(number_ + 1);
    std::vector<std::pair<std::size_t, int>> calls(jobs_.size());  // (job, rows)
    for (int step = 0; step < steps; ++step) {
      for (std::size_t job = 0; job < jobs_.size(); ++job) calls[job] = {job, 1 + random() % jobs_[job].rows};
      std::ranges::shuffle(calls, random);
      for (const auto& [job, rows] : calls) {
        jobs_[job].run(rows, outputs_[job].buffer(), context(jobs_[job], step, dry_run));
      }
      if (dry_run) continue;
      for (const auto& [job, rows] : calls) outputs_[job].check(stream_, rows);
    }
    stream_.synchronize();
  }

  // Returns the number of calls that were checked.
  int expect_right_results() const {
    int checks = 0;
    for (std::size_t job = 0; job < jobs_.size(); ++job) {
      const CheckedOutput::Tally tally = outputs_[job].tally();
      EXPECT_EQ(tally.wrong_elements, 0) << jobs_[job].name << " in thread " << number_;
      checks += tally.checks;
    }
    return checks;
  }

 private:
  Context context(const Job& job, int step, Plan* dry_run) const {
    const int turn = (number_ + step) % 4;
    return {.stream = stream_,
            .dry_run = dry_run,
            .tenant = turn < 2 ? "" : text("tenant {}", number_),
            .private_mode = turn == 3 && job.takes_workspace};
  }

  int number_;
  Stream stream_;
  std::vector<Job> jobs_;
  std::vector<CheckedOutput> outputs_;
};

template <class Work>
void on_every_thread(const Work& work) {
  std::latch start(threads);
  std::array<std::future<void>, threads> done;
  for (int number = 0; number < threads; ++number) {
    done[number] = std::async(std::launch::async, [&, number] {
      start.arrive_and_wait();
      work(number);
    });
  }
  for (std::future<void>& thread : done) thread.get();
}

struct Mix {
  std::set<std::string> shapes, kernels, private_kernels;
};

Mix mix_of(std::span<std::optional<Client>> clients, int steps) {
  Mix mix;
  for (std::optional<Client>& client : clients) {
    Plan plan;
    client->run_round(steps, &plan);
    for (const Plan::Choice& choice : plan.choices) mix.shapes.insert(choice.op + choice.operands);
    for (const Plan::Launch& launch : plan.launches) {
      mix.kernels.insert(launch.kernel + launch.key);
      if (launch.source.scrub) mix.private_kernels.insert(launch.kernel + launch.key);
    }
  }
  return mix;
}

struct Usage {
  std::int64_t heap, resident, card;
};

ON_EACH_DEVICE(Threads);

TEST_P(Threads, MakeMixedCallsWithRightResultsInFlatMemory) {
  const int rounds = device().is_sim() ? 3 : 10, steps = device().is_sim() ? 1 : 180;
  const auto start = std::chrono::steady_clock::now();
  std::array<std::optional<Client>, threads> clients;
  on_every_thread([&](int number) { clients[number].emplace(device(), number); });

  const Mix mix = mix_of(clients, steps);
  std::puts(text("{} shapes, {} kernels, {} of them private", mix.shapes.size(), mix.kernels.size(),
                 mix.private_kernels.size())
                .c_str());
  EXPECT_GE(mix.shapes.size(), device().is_sim() ? 20 : 1000);
  EXPECT_GE(mix.kernels.size(), device().is_sim() ? 10 : 16);
  EXPECT_GE(mix.private_kernels.size(), 4);

  std::vector<Usage> usage;
  usage.reserve(rounds);
  for (int round = 1; round <= rounds; ++round) {
    on_every_thread([&](int number) { clients[number]->run_round(steps); });
    const auto [heap, resident, card] = usage.emplace_back(heap_bytes(), resident_bytes(), card_bytes(device()));
    std::puts(text("round {:2}: {:5.2f} s, in KiB: heap {}, resident {}, card {}", round,
                   std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(), heap >> 10,
                   resident >> 10, card >> 10)
                  .c_str());
  }

  int calls = 0;
  for (const auto& client : clients) calls += client->expect_right_results();
  std::puts(text("{} calls were checked", calls).c_str());
  EXPECT_EQ(calls, device().is_sim() ? 168 : 100'800);
  // The first round fills the caches. The driver's pool of scratch memory grows in steps of 32 MiB.
  EXPECT_LE(usage.back().heap - usage[1].heap, device().is_sim() ? mebibyte / 16 : mebibyte);
  EXPECT_LE(usage.back().card - usage[1].card, 32 * mebibyte);
}

TEST(Jobs, TakeAWorkspaceIfTheySaySo) {
  for (const Job& job : make_jobs(Device::sim(), 0)) {
    Plan plan;
    job.run(job.rows, CheckedOutput(Device::sim(), job).buffer(), {.dry_run = &plan});
    EXPECT_EQ(plan.workspace_bytes > 0, job.takes_workspace) << job.name;
  }
}

TEST(Jobs, FailTheirCheckWhenRowsAreMissingOrExtra) {
  const Job job = make_jobs(Device::sim(), 0).back();
  for (const int rows : {1, 3}) {
    const CheckedOutput output(Device::sim(), job);
    job.run(rows, output.buffer(), {});
    output.check(Stream(Device::sim()), 2);
    EXPECT_EQ(output.tally().wrong_elements, job.expected.size() / job.rows);
  }
}

}  // namespace
}  // namespace stile::testing
