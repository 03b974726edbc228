#include "ops/tile/trial.hpp"

#include <algorithm>

#include "runtime/cuda/timing.hpp"
#include "runtime/device_impl.hpp"
#include "stile/simulator.hpp"
#include "support/overlap.hpp"
#include "support/statistics.hpp"

namespace stile::ops {
namespace {

constexpr double budget_milliseconds = 20;
constexpr std::size_t fewest_samples = 3, most_samples = 25;

// The memory that a launch may write, and what it held.
class Snapshot {
 public:
  Snapshot(const TileKernel& kernel, std::span<const tile::Argument> arguments, const Stream& stream)
      : stream_(stream) {
    for (std::size_t i = 0; i < arguments.size(); ++i) {
      const auto* view = std::get_if<TensorView>(&arguments[i]);
      if (!view || !kernel.writes(i) || view->elements() == 0) continue;
      const ByteRange range = byte_range(*view);
      const auto& [place, copy] = saved_.emplace_back(static_cast<char*>(view->data) + range.begin,
                                                      Buffer::private_scratch(stream, range.end - range.begin));
      stream.device().impl().copy(stream, copy.data(), place, copy.bytes());
    }
  }

  void restore() const {
    for (const auto& [place, copy] : saved_) stream_.device().impl().copy(stream_, place, copy.data(), copy.bytes());
  }

  // Also when a launch throws, so that the caller's memory is whole.
  template <class Work>
  double around(const Work& work) const {
    const auto finish = [&] {
      restore();
      stream_.synchronize();
    };
    try {
      const double result = work();
      finish();
      return result;
    } catch (...) {
      finish();
      throw;
    }
  }

 private:
  const Stream& stream_;
  std::vector<std::pair<void*, Buffer>> saved_;
};

}  // namespace

std::optional<double> cost_of_launch(const TileKernel& kernel, Dim3 grid, std::span<const tile::Argument> arguments,
                                     const Call& call) {
  const Stream& stream = call.stream();
  const auto launch = [&] { kernel.launch(grid, arguments, call); };
  const auto only_compile = [&] {
    kernel.launch({0}, arguments, call);
    return std::optional<double>();
  };
  if (call.context().dry_run) {
    launch();
    return 0;
  }
  // Time depends on the data, so a winner that was timed on secrets would depend on them.
  if (call.context().private_mode) return only_compile();
  if (stream.device().is_sim()) {
    // Trials there are slow, and say little of a card.
    if (!call.context().tune) return only_compile();
    return Snapshot(kernel, arguments, stream).around([&] {
      const std::uint64_t before = simulator_statistics(stream).warp_instructions;
      launch();
      return static_cast<double>(simulator_statistics(stream).warp_instructions - before);
    });
  }

  const cuda::Timer timer(stream);
  if (timer.stream_is_captured()) return only_compile();
  const Snapshot snapshot(kernel, arguments, stream);
  // Overwriting it also keeps the card busy while the host queues the launch.
  const Buffer evictor(stream.device(), 4 * call.card().l2_bytes);
  return snapshot.around([&] {
    launch();
    std::vector<double> samples;
    for (double spent = 0; samples.size() < (spent < budget_milliseconds ? most_samples : fewest_samples);) {
      spent += samples.emplace_back(timer.milliseconds([&] { snapshot.restore(), timer.overwrite(evictor); }, launch));
    }
    return median(samples);
  });
}

}  // namespace stile::ops
