#include "stile/warmup.hpp"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <exception>
#include <mutex>
#include <set>
#include <thread>
#include <tuple>
#include <vector>

#include "ops/kernel_cache.hpp"
#include "runtime/compiler/compiler.hpp"
#include "stile/error.hpp"
#include "support/cores.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using Launch = Plan::Launch;

std::vector<const Launch*> distinct_kernels(const Plan& plan) {
  std::set<std::tuple<const void*, std::string_view, std::string_view, std::string_view, bool>> seen;
  std::vector<const Launch*> kernels;
  for (const Launch& launch : plan.launches) {
    const void* device = launch.device ? &launch.device->impl() : nullptr;
    if (seen.emplace(device, launch.kernel, launch.key, launch.source.text, launch.source.scrub).second) {
      kernels.push_back(&launch);
    }
  }
  return kernels;
}

void prepare(const Launch& launch, const std::optional<DeviceInfo>& card) {
  if (card) {
    const std::string target = detail::target_for(card->compute_capability);
    assemble(compile_to_ptx(launch.source, target), target, launch.source.name);
  } else {
    ops::cached_kernel(launch.device.value_or(Device::best()),
                       {launch.kernel, launch.key, [&] { return launch.source; }});
  }
}

// The kernels that workers have finished with, in that order.
class Finished {
 public:
  void add(const Launch* launch, const std::exception_ptr& error) {
    const std::lock_guard lock(mutex_);
    entries_.emplace_back(launch, error);
    grown_.notify_one();
  }

  // Waits for that entry, and throws its error if it has one.
  const Launch& at(std::size_t index) {
    std::unique_lock lock(mutex_);
    grown_.wait(lock, [&] { return index < entries_.size(); });
    if (entries_[index].second) std::rethrow_exception(entries_[index].second);
    return *entries_[index].first;
  }

 private:
  std::mutex mutex_;
  std::condition_variable grown_;
  std::vector<std::pair<const Launch*, std::exception_ptr>> entries_;
};

}  // namespace

int warmup(const Plan& plan, const WarmupOptions& options) {
  if (options.threads < 0) {
    fail<InvalidArgument>("warmup: threads is {}; pass a count, or 0 for one for each core", options.threads);
  }
  const std::vector<const Launch*> kernels = distinct_kernels(plan);
  const int total = static_cast<int>(kernels.size());
  const int cores = static_cast<int>(usable_cores());
  std::atomic<int> next = 0;
  Finished finished;
  const auto work = [&]() {
    for (int index = 0; (index = next++) < total;) {
      try {
        prepare(*kernels[index], plan.card);
        finished.add(kernels[index], nullptr);
      } catch (...) {
        finished.add(kernels[index], std::current_exception());
      }
    }
  };
  std::vector<std::jthread> workers(std::min(options.threads != 0 ? options.threads : cores, total));
  for (std::jthread& worker : workers) worker = std::jthread(work);
  try {
    for (int done = 0; done < total; ++done) {
      const Launch& launch = finished.at(done);
      if (options.progress) options.progress(done + 1, total, launch.kernel);
    }
  } catch (...) {
    next = total;
    throw;
  }
  return total;
}

}  // namespace stile
