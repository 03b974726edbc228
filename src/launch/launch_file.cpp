#include "stile/launch_file.hpp"

#include <fmt/ranges.h>

#include "launch/loaded.hpp"
#include "stile/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using detail::LoadedLaunch;

constexpr std::size_t max_launch_file_bytes = 4 << 20;

Buffer load_buffer(launch::BufferDescription& description, Device device) {
  if (description.file.empty()) {
    Buffer zeros(device, *description.type.bytes(), description.name);
    zeros.fill(0);
    return zeros;
  }
  const launch::Array array = launch::read_npy(description.file);
  description.type = array.type;
  Buffer buffer(device, array.data.size(), description.name);
  buffer.upload(array.data.data(), array.data.size());
  return buffer;
}

void check_arguments(const LoadedLaunch& launch) {
  const std::span<const std::size_t> sizes = launch.kernel.parameter_bytes();
  if (launch.arguments.size() != sizes.size()) {
    fail<InvalidArgument>("{}: args has {} entries, but {} takes {} parameters, of [{}] bytes; give one for each",
                          launch.path, launch.arguments.size(), launch.description.kernel, sizes.size(),
                          fmt::join(sizes, ", "));
  }
  for (std::size_t index = 0; index < sizes.size(); ++index) {
    if (launch.arguments[index].size() == sizes[index]) continue;
    fail<InvalidArgument>("{} is {} bytes, but that parameter of {} is {}; use a kind of that size",
                          launch.description.arguments[index].location, launch.arguments[index].size(),
                          launch.description.kernel, sizes[index]);
  }
}

}  // namespace

LoadedLaunch launch::load(const std::string& path, Device device) {
  launch::Description description = launch::parse_description(read_at_most(path, max_launch_file_bytes), path);
  const Module module = at_field(path + ": module", [&] { return Module::from_file(device, description.module); });
  const Kernel kernel = at_field(path, [&] { return module.kernel(description.kernel); });
  LoadedLaunch launch{path, std::move(description), kernel};
  for (launch::BufferDescription& buffer : launch.description.buffers) {
    launch.buffers.push_back(at_field<Error>(buffer.location, [&] { return load_buffer(buffer, device); }));
  }
  launch.arguments = pack_arguments(launch.description.arguments, launch.buffers, device);
  check_arguments(launch);
  return launch;
}

LaunchFile::LaunchFile(const std::string& path, Device device)
    : loaded_(std::make_shared<const LoadedLaunch>(launch::load(path, device))) {}

void launch::run(const LoadedLaunch& launch, const Stream& stream) {
  std::vector<Argument> arguments;
  arguments.reserve(launch.arguments.size());
  for (const std::string& bytes : launch.arguments) arguments.push_back({bytes.data(), bytes.size()});
  at_field(launch.path, [&] { launch.kernel.launch_with(stream, launch.description.config, arguments); });
  stream.synchronize();
}

void LaunchFile::run(const Stream& stream) const { launch::run(*loaded_, stream); }

const Buffer& LaunchFile::buffer(std::string_view name) const {
  for (std::size_t index = 0; index < loaded_->buffers.size(); ++index) {
    if (loaded_->description.buffers[index].name == name) return loaded_->buffers[index];
  }
  fail<InvalidArgument>("{}: it has no buffer '{}'", loaded_->path, name);
}

CheckReport check_launch_file(const std::string& path, SimulatorOptions options) {
  const Checker checker(std::move(options));
  try {
    LaunchFile(path, Device::sim()).run(checker.stream());
  } catch (const NoVerdict& error) {
    // An instruction that the simulator lacks may stop the module from loading, before any launch.
    CheckReport report = checker.report();
    if (report.no_verdict.empty()) report.no_verdict.emplace_back(error.what());
    return report;
  } catch (const DeviceError&) {
    if (checker.report().findings.empty()) throw;
  }
  return checker.report();
}

}  // namespace stile
