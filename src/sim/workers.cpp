#include "sim/workers.hpp"

#include <algorithm>

#include "support/cores.hpp"

namespace stile::sim {

Workers::Workers(unsigned threads) : wanted_(threads != 0 ? threads : usable_cores()) {}

Workers::~Workers() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  started_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

void Workers::run(std::size_t count, const std::function<void(std::size_t)>& job) {
  std::unique_lock lock(mutex_);
  while (threads_.size() + 1 < std::min<std::size_t>(wanted_, count)) {
    threads_.emplace_back([this, round = round_] { serve(round); });
  }
  job_ = &job;
  count_ = count;
  next_ = 0;
  ++round_;
  open_ = true;
  lock.unlock();
  started_.notify_all();

  drain();
  // A thread that wakes only now finds the round closed, so a busy host does not hold it up.
  lock.lock();
  open_ = false;
  finished_.wait(lock, [this] { return busy_ == 0; });
}

void Workers::serve(std::uint64_t round) {
  std::unique_lock lock(mutex_);
  while (true) {
    started_.wait(lock, [&] { return stopping_ || (open_ && round_ != round); });
    if (stopping_) return;
    round = round_;
    ++busy_;
    lock.unlock();
    drain();
    lock.lock();
    if (--busy_ == 0) finished_.notify_one();
  }
}

void Workers::drain() {
  for (std::size_t i = next_++; i < count_; i = next_++) (*job_)(i);
}

}  // namespace stile::sim
