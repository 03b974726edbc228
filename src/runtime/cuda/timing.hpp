// Times work on a card.
#pragma once

#include <functional>
#include <memory>

#include "runtime/cuda/card.hpp"

namespace stile::cuda {

using Queue = std::function<void()>;  // queues work on the timer's stream

// Keeps a context of the stream's card current for as long as it lives, so use it on one thread.
class Timer {
 public:
  explicit Timer(const Stream& stream);

  // While the stream is captured into a graph, nothing runs and so nothing can be timed.
  bool stream_is_captured() const;

  // Queues `untimed`, then `timed`, and waits for both.
  double milliseconds(const Queue& untimed, const Queue& timed) const;

  // The work as a CUDA graph, whose launches leave no gaps for the host. It must not outlive the timer.
  Queue capture(const Queue& work) const;

  // Overwrites the buffer in stream order, which pushes as much else out of L2.
  void overwrite(const Buffer& buffer) const;

 private:
  Stream stream_;
  SetupScope scope_;  // waiting for an event would otherwise spoil a capture in another thread
  std::shared_ptr<void> start_, end_;
};

}  // namespace stile::cuda
