#include "runtime/cuda/timing.hpp"

namespace stile::cuda {
namespace {

struct TimingApi {
  const SharedLibrary& library = driver().library;
  STILE_IMPORT(create_event, cuEventCreate, Result(Handle*, unsigned));
  STILE_IMPORT(destroy_event, cuEventDestroy_v2, Result(Handle));
  STILE_IMPORT(record, cuEventRecord, Result(Handle, Handle));
  STILE_IMPORT(wait, cuEventSynchronize, Result(Handle));
  STILE_IMPORT(elapsed, cuEventElapsedTime_v2, Result(float*, Handle, Handle));
  STILE_IMPORT(is_capturing, cuStreamIsCapturing, Result(Handle, int*));
  STILE_IMPORT(begin_capture, cuStreamBeginCapture_v2, Result(Handle, CaptureMode));
  STILE_IMPORT(end_capture, cuStreamEndCapture, Result(Handle, Handle*));
  STILE_IMPORT(destroy_graph, cuGraphDestroy, Result(Handle));
  STILE_IMPORT(instantiate, cuGraphInstantiateWithFlags, Result(Handle*, Handle, unsigned long long));
  STILE_IMPORT(launch_instance, cuGraphLaunch, Result(Handle, Handle));
  STILE_IMPORT(destroy_instance, cuGraphExecDestroy, Result(Handle));
};

const TimingApi& api() {
  static const TimingApi functions;
  return functions;
}

std::shared_ptr<void> create_event() {
  Handle event = nullptr;
  check(api().create_event(&event, 0), "creating an event");
  return {event, api().destroy_event};
}

}  // namespace

Timer::Timer(const Stream& stream)
    : stream_(stream), scope_(card_of(stream.device())), start_(create_event()), end_(create_event()) {}

bool Timer::stream_is_captured() const {
  int status = 0;
  check(api().is_capturing(stream_.native(), &status), "asking whether a stream is captured");
  return status != 0;
}

double Timer::milliseconds(const Queue& untimed, const Queue& timed) const {
  untimed();
  check(api().record(start_.get(), stream_.native()), "timing");
  timed();
  check(api().record(end_.get(), stream_.native()), "timing");
  check(api().wait(end_.get()), "timing");
  float elapsed = 0;
  check(api().elapsed(&elapsed, start_.get(), end_.get()), "timing");
  return elapsed;
}

Queue Timer::capture(const Queue& work) const {
  check(api().begin_capture(stream_.native(), CaptureMode::relaxed), "capturing a graph");
  Handle graph = nullptr, instance = nullptr;
  try {
    work();
  } catch (...) {
    if (api().end_capture(stream_.native(), &graph) == Result::success) api().destroy_graph(graph);
    throw;
  }
  check(api().end_capture(stream_.native(), &graph), "capturing a graph");
  const std::shared_ptr<void> captured(graph, api().destroy_graph);
  check(api().instantiate(&instance, graph, 0), "instantiating a graph");
  return [this, owned = std::shared_ptr<void>(instance, api().destroy_instance)] {
    check(api().launch_instance(owned.get(), stream_.native()), "launching a graph");
  };
}

void Timer::overwrite(const Buffer& buffer) const {
  check(driver().fill_on(buffer.data(), 0, buffer.bytes(), stream_.native()), "overwriting a buffer");
}

}  // namespace stile::cuda
