#include "sim/scheduler.hpp"

#include <algorithm>
#include <cfenv>
#include <exception>
#include <mutex>

#include "sim/admission.hpp"
#include "sim/cluster.hpp"
#include "sim/idle_time.hpp"
#include "sim/stall_report.hpp"
#include "sim/watchdog.hpp"
#include "sim/workers.hpp"
#include "support/text.hpp"

namespace stile::sim {
namespace {

// Shared among the resident clusters. It bounds the time to notice an interrupt.
constexpr std::uint64_t round_steps = 1 << 20;
// Below this, a round is not worth waking other threads for.
constexpr std::uint64_t light_round_steps = 1 << 13;
constexpr unsigned idle_rounds_before_widening = 4;

// A host that flushes subnormals or rounds another way would change results. New threads inherit this.
class DefaultFloatingPoint {
 public:
  DefaultFloatingPoint() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatingPoint() { std::fesetenv(&saved_); }

 private:
  std::fenv_t saved_{};
};

class StoragePool {
 public:
  Storage take() {
    const std::lock_guard lock(mutex_);
    if (spare_.empty()) return {};
    Storage storage = std::move(spare_.back());
    spare_.pop_back();
    return storage;
  }

  void give(Storage storage) {
    const std::lock_guard lock(mutex_);
    spare_.push_back(std::move(storage));
  }

 private:
  std::mutex mutex_;
  std::vector<Storage> spare_;
};

struct Resident {
  std::uint64_t index;
  std::unique_ptr<ClusterObserver> observer = nullptr;
  std::unique_ptr<Cluster> cluster = nullptr;  // from its first step
  std::exception_ptr error = nullptr;
  std::uint64_t counted_effects = 0;
  bool busy = false;  // it used all its steps
};

struct Round {
  std::uint64_t steps = 0, effects = 0, global_bytes_written = 0, retired = 0;
  bool busy = false;
};

class Scheduler {
 public:
  Scheduler(Launch& launch, LaunchObserver* observer)
      : launch_(launch),
        observer_(observer),
        clusters_(launch.only_cluster ? 1 : volume(divided(launch.config().grid, launch.config().cluster))),
        workers_(launch.options.host_threads) {}

  void run() {
    Admission admission(launch_);
    Watchdog watchdog(launch_);
    while (retired_ < clusters_) {
      while (residents_.size() < admission.window() && admitted_ < clusters_) {
        residents_.push_back({launch_.only_cluster.value_or(0) + admitted_++});
      }
      run_in_parallel(watchdog.wants_proof_of_progress());
      run_in_turn();
      const Round round = settle();
      if (!watchdog.allows(round.steps, round.global_bytes_written, round.retired != 0)) fail_at_step_limit();
      idle_time_.count_round(round.effects == 0 && !round.busy);
      if (round.retired != 0) {
        admission.note_retirement(residents_.empty() && round.steps < round_steps / 4);
      } else if (idle_time_.idle_rounds() == 0) {
        admission.note_work(watchdog.is_impatient() && !round.busy);
      } else {
        resolve_idleness(admission);
      }
      watchdog.keep_in_touch(statistics());
    }
  }

  // For when the launch has failed: the observers of the clusters that led up to it have their say.
  void retire_rest() {
    for (Resident& resident : residents_) {
      if (resident.observer) resident.observer->retire();
      if (resident.error) break;
    }
  }

  SimulatorStatistics statistics() const {
    std::uint64_t instructions = retired_instructions_;
    for (const Resident& resident : residents_) {
      if (resident.cluster) instructions += resident.cluster->warp_instructions;
    }
    return {1, retired_ * volume(launch_.config().cluster), instructions};
  }

 private:
  template <class Work>
  void advance(Resident& resident, Work work) noexcept {
    try {
      work();
      if (resident.cluster->finished()) storage_.give(resident.cluster->take_storage());
    } catch (...) {
      resident.error = std::current_exception();
    }
  }

  void run_quantum(Resident& resident, std::uint64_t steps) {
    if (!resident.cluster) {
      if (observer_ != nullptr)
        resident.observer = observer_->begin_cluster(block_index(launch_.config(), resident.index, 0));
      resident.cluster = std::make_unique<Cluster>(launch_, resident.index, resident.observer.get(), storage_.take());
      resident.cluster->observes_instructions = resident.observer && observer_->watches_instructions();
    }
    Cluster& cluster = *resident.cluster;
    cluster.clock_offset = launch_.time - cluster.warp_instructions;
    cluster.has_turn = clusters_ == 1;
    resident.busy = cluster.run(std::clamp<std::uint64_t>(launch_.options.step_limit, 1, steps));
  }

  void run_in_parallel(bool hurries_first) {
    const auto job = [&](std::size_t i) {
      const std::uint64_t steps = hurries_first && i == 0 ? round_steps : round_steps / residents_.size();
      advance(residents_[i], [&] { run_quantum(residents_[i], steps); });
    };
    if (last_round_was_light_) {
      for (std::size_t i = 0; i < residents_.size(); ++i) job(i);
    } else {
      workers_.run(residents_.size(), job);
    }
    std::uint64_t steps = 0;
    for (const Resident& resident : residents_) {
      if (resident.error) std::rethrow_exception(resident.error);
      steps += resident.cluster->steps;
    }
    last_round_was_light_ = steps < light_round_steps;
  }

  void run_in_turn() {
    for (Resident& resident : residents_) {
      if (!resident.cluster->wants_turn()) continue;
      advance(resident, [&] { resident.cluster->run_turn(); });
      if (resident.error) std::rethrow_exception(resident.error);
    }
  }

  // Adds up the round, and retires the clusters that finished in it.
  Round settle() {
    Round round;
    for (Resident& resident : residents_) {
      Cluster& cluster = *resident.cluster;
      round.steps += std::exchange(cluster.steps, 0);
      round.global_bytes_written += std::exchange(cluster.global_bytes_written, 0);
      round.effects += cluster.effects - std::exchange(resident.counted_effects, cluster.effects);
      round.busy |= resident.busy;
      if (!launch_.time_stands_still) {
        launch_.time = std::max(launch_.time, cluster.clock_offset + cluster.warp_instructions);
      }
      if (!cluster.finished()) continue;
      ++round.retired;
      retired_instructions_ += cluster.warp_instructions;
      if (const auto observer = std::move(resident.observer)) observer->retire();
      resident.cluster = nullptr;
    }
    std::erase_if(residents_, [](const Resident& resident) { return !resident.cluster; });
    retired_ += round.retired;
    if (round.effects != 0) ++launch_.epoch;
    return round;
  }

  void resolve_idleness(Admission& admission) {
    const auto all = [&](bool (Cluster::*holds)() const) {
      return std::all_of(residents_.begin(), residents_.end(),
                         [&](const Resident& each) { return (*each.cluster.*holds)(); });
    };
    const bool stuck = all(&Cluster::stuck);
    const bool more_may_help = admitted_ < clusters_ && all(&Cluster::may_wait_for_others);
    const bool widens = more_may_help && (stuck || idle_time_.idle_rounds() % idle_rounds_before_widening == 0);
    if (widens && admission.make_room(residents_.size())) return;
    if (!stuck) return idle_time_.keep_waiting();
    if (idle_time_.try_later(resident_clusters())) return;
    fail_for_deadlock(more_may_help, residents_.size() >= admission.clusters_an_h100_holds());
  }

  std::vector<const Cluster*> resident_clusters() const {
    std::vector<const Cluster*> clusters;
    clusters.reserve(residents_.size());
    for (const Resident& resident : residents_) clusters.push_back(resident.cluster.get());
    return clusters;
  }

  [[noreturn]] void fail_at_step_limit() const {
    fail<NoVerdict>("{}: reached the step limit of {} with no progress; if no loop is endless, raise the limit{}",
                    launch_.kernel_name(), launch_.options.step_limit, report_stall(resident_clusters()).message);
  }

  [[noreturn]] void fail_for_deadlock(bool more_may_help, bool card_is_full) const {
    const Stall stalled = report_stall(resident_clusters());
    const std::string& kernel = launch_.kernel_name();
    if (stalled.has_endless_loop) {
      fail<NoVerdict>("{}: an endless loop would pass any step limit{}", kernel, stalled.message);
    }
    if (more_may_help && !card_is_full) {
      fail<NoVerdict>("{}: blocks wait for more blocks than fit the simulator's {} bytes{}", kernel,
                      Admission::most_bytes, stalled.message);
    }
    std::string message = "no thread can go on";
    if (more_may_help) {
      message += text("; an H100 has no room to start the other {} blocks",
                      (clusters_ - admitted_) * volume(launch_.config().cluster));
    }
    throw KernelFault(kernel + ": deadlock", {event::Fault::Kind::deadlock, message + stalled.message, stalled.where});
  }

  Launch& launch_;
  LaunchObserver* const observer_;
  const std::uint64_t clusters_;
  Workers workers_;
  StoragePool storage_;

  std::vector<Resident> residents_;  // in the order of their numbers
  std::uint64_t admitted_ = 0, retired_ = 0, retired_instructions_ = 0;
  IdleTime idle_time_{launch_};
  bool last_round_was_light_ = false;
};

}  // namespace

SimulatorStatistics run(Launch& launch, Observer* observer) {
  const DefaultFloatingPoint floating_point;
  const std::unique_ptr<LaunchObserver> watcher = observer != nullptr ? observer->begin_launch(launch) : nullptr;
  Scheduler scheduler(launch, watcher.get());
  const auto end = [&](const event::Fault* fault, const std::string& no_verdict) {
    if (!watcher) return;
    scheduler.retire_rest();
    if (fault != nullptr) watcher->fault(*fault);
    watcher->end(scheduler.statistics().warp_instructions, no_verdict);
  };
  try {
    scheduler.run();
  } catch (const KernelFault& error) {
    end(&error.fault, {});
    throw DeviceError(error.what());
  } catch (const std::exception& error) {
    end(nullptr, error.what());
    throw;
  }
  end(nullptr, {});
  return scheduler.statistics();
}

}  // namespace stile::sim
