// Releasing and taking Python's lock, in a way that lets the interpreter end while a daemon thread is inside Stile.
#pragma once

#include <nanobind/nanobind.h>

namespace stile::python {

class ReleaseGil {
 public:
  ReleaseGil();
  ~ReleaseGil();
  ReleaseGil(const ReleaseGil&) = delete;

 private:
  PyThreadState* state_;
};

class AcquireGil {
 public:
  AcquireGil();
  ~AcquireGil() { PyGILState_Release(state_); }
  AcquireGil(const AcquireGil&) = delete;

 private:
  PyGILState_STATE state_;
};

// Exit destroys the static objects of Stile and of NVRTC, so it must first wait for the threads that are using them.
void make_exit_wait_for_calls();

}  // namespace stile::python
