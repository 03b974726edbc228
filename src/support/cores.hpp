// How many threads can run at once.
#pragma once

#include <sched.h>

#include <thread>

namespace stile {

// Unlike hardware_concurrency, this respects taskset and container limits on which cores may be used.
inline unsigned usable_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : std::thread::hardware_concurrency();
}

}  // namespace stile
