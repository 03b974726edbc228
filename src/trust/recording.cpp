// The recordings under way. They are the process's, since a framework may call ops from threads of its own.
#include <atomic>
#include <mutex>
#include <vector>

#include "runtime/trust.hpp"
#include "stile/bundle.hpp"
#include "stile/error.hpp"
#include "stile/stile.h"
#include "support/text.hpp"
#include "trust/workload.hpp"

namespace stile {
namespace {

struct Recordings {
  std::mutex mutex;
  std::vector<std::shared_ptr<detail::Workload>> workloads;
};

std::atomic<bool> any_recording;

// Never destroyed: another thread may launch while the process exits.
Recordings& recordings() {
  static Recordings& all = *new Recordings;
  return all;
}

void add_to_all(const Source& source, std::string_view target, int written_by) {
  if (!detail::is_recording()) return;
  const std::lock_guard lock(recordings().mutex);
  for (const auto& workload : recordings().workloads) workload->add(source, target, written_by);
}

}  // namespace

bool detail::is_recording() { return any_recording.load(std::memory_order_relaxed); }

void detail::record(const Source& source, std::string_view target) { add_to_all(source, target, 0); }

void detail::record_generated(const Source& source, std::string_view target) {
  add_to_all(source, target, STILE_VERSION_NUMBER);
}

Recording::Recording() : workload_(std::make_shared<detail::Workload>()) {
  detail::refuse_in_production("recording a workload");
  const std::lock_guard lock(recordings().mutex);
  recordings().workloads.push_back(workload_);
  any_recording = true;
}

Recording::~Recording() { stop(); }

void Recording::stop() {
  const std::lock_guard lock(recordings().mutex);
  std::erase(recordings().workloads, workload_);
  any_recording = !recordings().workloads.empty();
}

std::size_t Recording::modules() const { return workload_->entries().size(); }

void Recording::save(const std::string& path) const {
  if (modules() == 0) fail<InvalidArgument>("{}: nothing was recorded; call an op or load a module first", path);
  workload_->save(path);
}

}  // namespace stile
