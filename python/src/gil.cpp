#include "gil.hpp"

#include <pthread.h>
#include <unistd.h>
#include <unwind.h>

#include <atomic>
#include <chrono>
#include <thread>

namespace stile::python {
namespace {

using namespace std::chrono_literals;

// Enough for a compilation. A thread that takes longer is waiting for something that may never come.
constexpr auto longest_wait = 10s;

std::atomic<int> all_releases;  // that are in force
thread_local int own_releases;

void count_releases(int change) {
  own_releases += change;
  all_releases += change;
}

}  // namespace

// Before Python 3.14, a thread that asks an ending interpreter for the lock is unwound by pthread_exit, here or in any
// Python function that we call. That aborts in a destructor and frees objects without the lock elsewhere. The linker
// sends the unwinding of every frame of this module through `unwind_or_stop`, so the thread stops at the first.
using Personality = _Unwind_Reason_Code(int, _Unwind_Action, _Unwind_Exception_Class, _Unwind_Exception*,
                                        _Unwind_Context*);
Personality unwind asm("__real___gxx_personality_v0");
Personality unwind_or_stop asm("__wrap___gxx_personality_v0");

_Unwind_Reason_Code unwind_or_stop(int version, _Unwind_Action actions, _Unwind_Exception_Class kind,
                                   _Unwind_Exception* exception, _Unwind_Context* frame) {
  if ((actions & _UA_FORCE_UNWIND) == 0) return unwind(version, actions, kind, exception, frame);
  count_releases(-own_releases);
  while (true) pause();
}

ReleaseGil::ReleaseGil() {
  count_releases(1);
  state_ = PyEval_SaveThread();
}

ReleaseGil::~ReleaseGil() {
  count_releases(-1);
  PyEval_RestoreThread(state_);
}

AcquireGil::AcquireGil() {
  const int releases = own_releases;
  count_releases(-releases);
  state_ = PyGILState_Ensure();
  count_releases(releases);
}

void make_exit_wait_for_calls() {
  pthread_atfork(nullptr, nullptr, [] { all_releases = own_releases; });
  Py_AtExit([] {
    const auto deadline = std::chrono::steady_clock::now() + longest_wait;
    while (all_releases > own_releases && std::chrono::steady_clock::now() < deadline) std::this_thread::sleep_for(1ms);
  });
}

}  // namespace stile::python
