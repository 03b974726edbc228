// The timing test of a launch file.
#include <algorithm>

#include "launch/loaded.hpp"
#include "stile/error.hpp"
#include "stile/timing_test.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using detail::LoadedLaunch;

// The bytes of every buffer and every argument.
struct Values {
  std::vector<std::string> buffers, arguments;
};

Values values_of(const LoadedLaunch& launch) {
  Values values{{}, launch.arguments};
  for (const Buffer& buffer : launch.buffers) {
    buffer.download(values.buffers.emplace_back(buffer.bytes(), '\0').data(), buffer.bytes());
  }
  return values;
}

Values with_zero_secrets(const LoadedLaunch& launch, const Values& first) {
  const launch::Description zeroed =
      launch::with_secrets_changed(launch.description, [](std::uint64_t) { return std::uint64_t{0}; });
  Values second{first.buffers, launch::pack_arguments(zeroed.arguments, launch.buffers, launch.kernel.device())};
  for (std::size_t index = 0; index < zeroed.buffers.size(); ++index) {
    if (zeroed.buffers[index].secret) std::ranges::fill(second.buffers[index], '\0');
  }
  if (second.buffers == first.buffers && second.arguments == first.arguments) {
    fail<InvalidArgument>(
        "{}: nothing is marked secret, or its secrets are all zero as the second class's are; put \"secret\": true on "
        "a value that is not zero, or name a second launch file",
        launch.path);
  }
  return second;
}

// The other's arguments are made to point into this launch's buffers, so that addresses are the same in both classes.
Values from_other(const LoadedLaunch& launch, const LoadedLaunch& other) {
  const launch::Description &a = launch.description, &b = other.description;
  const auto same_buffer = [](const auto& x, const auto& y) { return x.name == y.name && x.type == y.type; };
  if (read_file(a.module) != read_file(b.module) || a.kernel != b.kernel || a.config.grid != b.config.grid ||
      a.config.block != b.config.block || a.config.cluster != b.config.cluster ||
      a.config.shared_bytes != b.config.shared_bytes || !std::ranges::equal(a.buffers, b.buffers, same_buffer)) {
    fail<InvalidArgument>("{}: it must launch the same kernel as {} in the same way, and list the same buffers",
                          other.path, launch.path);
  }
  return {values_of(other).buffers, launch::pack_arguments(b.arguments, launch.buffers, launch.kernel.device())};
}

TensorView view_of(std::string& bytes) { return TensorView::of_host(bytes.data(), DType::uint8, {std::ssize(bytes)}); }

}  // namespace

TimingReport time_launch_file(const std::string& path, const std::string& other, Device device,
                              const TimingOptions& options) {
  const LoadedLaunch launch = launch::load(path, device);
  Values first = values_of(launch);
  Values second = other.empty() ? with_zero_secrets(launch, first) : from_other(launch, launch::load(other, device));

  // Public buffers are written too, since the kernel may have changed them.
  std::vector<TimingInput> inputs;
  for (std::size_t i = 0; i < launch.buffers.size(); ++i) {
    if (first.buffers[i].empty()) continue;
    const TensorView whole = TensorView::of(launch.buffers[i], DType::uint8, {std::ssize(first.buffers[i])});
    inputs.push_back({whole, {view_of(first.buffers[i])}, {view_of(second.buffers[i])}});
  }
  std::vector<std::string> passed = launch.arguments;
  std::vector<Argument> arguments;
  for (std::size_t i = 0; i < passed.size(); ++i) {
    inputs.push_back({view_of(passed[i]), {view_of(first.arguments[i])}, {view_of(second.arguments[i])}});
    arguments.push_back({passed[i].data(), passed[i].size()});
  }
  const Stream stream = Stream::create(device);
  const auto work = [&] { launch.kernel.launch_with(stream, launch.description.config, arguments); };
  try {
    return timing_test(stream, inputs, work, options);
  } catch (const DeviceError& error) {
    if (!other.empty()) throw;
    fail<DeviceError>(
        "{}\nOne class has zeros for its secrets. If the kernel cannot take those, name a second launch file.",
        error.what());
  }
}

}  // namespace stile
