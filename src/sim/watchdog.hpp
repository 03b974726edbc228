// Looks after a long launch between its rounds: the step limit, progress reports and interrupts.
#pragma once

#include <chrono>
#include <cstdint>

#include "sim/launch.hpp"

namespace stile::sim {

class Watchdog {
 public:
  explicit Watchdog(const Launch& launch) : launch_(launch), output_bytes_left_(launch.memory.total_bytes()) {}

  // Counts a round's steps. False if they pass the step limit.
  bool allows(std::uint64_t steps, std::uint64_t global_bytes_written, bool blocks_finished);
  // Whether one cluster should get more steps than the rest, to show that it can finish before the limit.
  bool wants_proof_of_progress() const { return fruitless_steps_ > launch_.options.step_limit / 4; }
  // Whether so long has passed with no result that more memory is a fair price for one.
  bool is_impatient() const { return fruitless_steps_ > launch_.options.step_limit / 16; }
  // Runs the options' callbacks if they are due. Throws NoVerdict for an interrupt.
  void keep_in_touch(const SimulatorStatistics& done);

 private:
  const Launch& launch_;
  std::uint64_t fruitless_steps_ = 0;
  std::uint64_t recent_output_bytes_ = 0, output_bytes_left_;

  const std::chrono::steady_clock::time_point began_ = std::chrono::steady_clock::now();
  double last_poll_ = 0, last_report_ = 0;  // in seconds since then
};

}  // namespace stile::sim
