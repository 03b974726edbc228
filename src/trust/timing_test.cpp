#include "stile/timing_test.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <memory>
#include <random>

#include "runtime/cuda/timing.hpp"
#include "runtime/device_impl.hpp"
#include "stile/error.hpp"
#include "stile/simulator.hpp"
#include "support/overlap.hpp"
#include "support/text.hpp"
#include "trust/welch.hpp"

namespace stile {
namespace {

using Work = std::function<void()>;

constexpr std::int64_t warm_up_samples = 100;

std::size_t bytes_of(const TensorView& view) { return view.elements() * size_of(view.dtype); }

bool has_same_order(const TensorView& a, const TensorView& b) {
  for (int axis = 0; axis < a.rank(); ++axis) {
    if (a.shape[axis] > 1 && a.strides[axis] != b.strides[axis]) return false;
  }
  return true;
}

void check_input(const TimingInput& input, std::size_t index, Device device) {
  const TensorView& tensor = input.tensor;
  if (tensor.device && *tensor.device != device) {
    fail<InvalidArgument>("timing_test: input {} is on {}, but the stream is on {}; use one device", index,
                          tensor.device->name(), device.name());
  }
  if (tensor.elements() == 0 || tensor.data == nullptr || tensor.strides.rank() != tensor.rank() ||
      may_overlap_itself(tensor) || byte_range(tensor).begin != 0 ||
      static_cast<std::size_t>(byte_range(tensor).end) != bytes_of(tensor)) {
    fail<InvalidArgument>("timing_test: input {} has shape {} and strides {}; pass a dense tensor that is not empty",
                          index, to_string(tensor.shape), to_string(tensor.strides));
  }
  for (const auto* values : {&input.first, &input.second}) {
    if (values->empty()) fail<InvalidArgument>("timing_test: input {} has no value for a class; give one", index);
    for (const TensorView& value : *values) {
      if (value.device || value.data == nullptr || value.dtype != tensor.dtype || value.shape != tensor.shape ||
          !has_same_order(value, tensor)) {
        fail<InvalidArgument>("timing_test: each value of input {} must be {} {} with strides {}, in host memory",
                              index, name_of(tensor.dtype), to_string(tensor.shape), to_string(tensor.strides));
      }
      if (!tensor.device && may_overlap(value, tensor)) {
        fail<InvalidArgument>("timing_test: a value of input {} is the input itself; pass a copy", index);
      }
    }
  }
}

// Reads a value of each class whichever is wanted, and sends it from one place, so that neither the host's caches nor
// the card can tell the class by anything but the bytes.
void prepare(const TimingInput& input, std::size_t turn, bool second, std::vector<std::uint8_t>& staging) {
  const auto* a = static_cast<const std::uint8_t*>(input.first[turn % input.first.size()].data);
  const auto* b = static_cast<const std::uint8_t*>(input.second[turn % input.second.size()].data);
  const auto mask = static_cast<std::uint8_t>(-static_cast<int>(second));
  const auto pick = [=](std::size_t i) { return static_cast<std::uint8_t>(a[i] ^ ((a[i] ^ b[i]) & mask)); };
  const std::size_t bytes = bytes_of(input.tensor);
  if (staging.size() < bytes) staging.resize(bytes);
  auto* chosen = input.tensor.device ? staging.data() : static_cast<std::uint8_t*>(input.tensor.data);
  // In blocks of a fixed size, the compiler uses vectors.
  std::size_t i = 0;
  for (std::array<std::uint8_t, 64> block{}; i + block.size() <= bytes; i += block.size()) {
    for (std::size_t j = 0; j < block.size(); ++j) block[j] = pick(i + j);
    std::memcpy(chosen + i, block.data(), block.size());
  }
  for (; i < bytes; ++i) chosen[i] = pick(i);
  if (input.tensor.device) input.tensor.device->impl().upload(input.tensor.data, chosen, bytes);
}

struct Clock {
  std::string unit;
  double tick;
  std::function<double(const Work&)> time;
};

Clock instruction_clock(const Stream& stream) {
  return {"warp instructions", 1, [stream](const Work& work) {
            const SimulatorStatistics before = simulator_statistics(stream);
            work();
            const SimulatorStatistics after = simulator_statistics(stream);
            if (after.launches == before.launches) {
              throw InvalidArgument("timing_test: the work launched no kernel on the test's stream; launch it there");
            }
            return static_cast<double>(after.warp_instructions - before.warp_instructions);
          }};
}

// Overwriting L2 starts each sample alike, and keeps the card busy until the host has queued the work.
Clock card_clock(const Stream& stream) {
  constexpr double event_tick = 0.032;
  const auto timer = std::make_shared<cuda::Timer>(stream);
  const Buffer evictor(stream.device(), 8 * stream.device().info().l2_bytes);
  return {"us", event_tick, [timer, evictor](const Work& work) {
            return 1000 * timer->milliseconds([&] { timer->overwrite(evictor); }, work);
          }};
}

}  // namespace

TimingReport timing_test(const Stream& stream, std::span<const TimingInput> inputs, const Work& work,
                         const TimingOptions& options) {
  if (options.samples < TimingOptions::fewest_samples || options.samples > TimingOptions::most_samples) {
    fail<InvalidArgument>("timing_test: samples is {}; it must be from {} to {}", options.samples,
                          TimingOptions::fewest_samples, TimingOptions::most_samples);
  }
  if (inputs.empty()) throw InvalidArgument("timing_test: there are no inputs, so no classes; pass at least one");
  const Device device = stream.device();
  for (std::size_t index = 0; index < inputs.size(); ++index) check_input(inputs[index], index, device);

  std::vector<trust::TimingSample> samples(options.samples);
  for (std::size_t i = 0; i < samples.size(); ++i) samples[i].second = i % 2 == 1;
  std::ranges::shuffle(samples, std::mt19937_64(options.seed));

  stream.synchronize();
  const Clock clock = device.is_sim() ? instruction_clock(stream) : card_clock(stream);
  std::vector<std::uint8_t> staging;
  const auto take = [&](std::size_t turn) {
    for (const TimingInput& input : inputs) prepare(input, turn, samples[turn].second, staging);
    samples[turn].time = clock.time(work);
  };
  for (std::size_t turn = 0; turn < warm_up_samples; ++turn) take(turn);
  for (std::size_t turn = 0; turn < samples.size(); ++turn) take(turn);

  TimingReport report = trust::compare_classes(std::move(samples), clock.tick);
  report.device = device.info().name;
  report.unit = clock.unit;
  return report;
}

std::string TimingReport::text() const {
  return stile::text(
      "{}: |t| = {:.2f}, against a threshold of {}\n"
      "  {} samples on {}; t is of the fastest {:.1f}%\n"
      "  means of {:.3f} and {:.3f} {}; the smallest effect that it could have seen is {:.3g} {}\n{}",
      differs() ? "The classes DIFFER" : "No difference seen", std::abs(t), threshold, samples, device, 100 * kept,
      first_mean, second_mean, unit, smallest_effect, unit,
      unit == "us" ? ""
                   : "  The clock was the simulator's instruction count, which knows no caches, banks or power.\n");
}

std::string TimingReport::json() const {
  return stile::text(R"({{"version": 1, "differs": {}, "t": {}, "threshold": {}, "kept": {}, "samples": {}, )"
                     R"("first_mean": {}, "second_mean": {}, "smallest_effect": {}, "unit": "{}", "device": "{}"}})"
                     "\n",
                     differs(), t, threshold, kept, samples, first_mean, second_mean, smallest_effect, unit, device);
}

}  // namespace stile
