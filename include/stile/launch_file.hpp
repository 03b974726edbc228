// Launch files: a kernel, its configuration, its buffers and its arguments in JSON. See docs/launch-files.md.
#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "stile/check.hpp"
#include "stile/device.hpp"

namespace stile {

namespace detail {
struct LoadedLaunch;
}  // namespace detail

// A launch file with its module, buffers and arguments on a device. Copies share the buffers.
class LaunchFile {
 public:
  // Throws InvalidArgument, naming the file and the field, for whatever is wrong with it or with the files it names.
  LaunchFile(const std::string& path, Device device);

  // Returns when the kernel is done. A second run starts from what the first left in the buffers.
  void run(const Stream& stream) const;

  const Buffer& buffer(std::string_view name) const;
  // Writes each buffer as FOLDER/NAME.npy, or else none of them.
  void save(const std::string& folder) const;

 private:
  std::shared_ptr<const detail::LoadedLaunch> loaded_;
};

// Runs a launch file on the simulator under the checks. Faults and a missing verdict are in the report, not thrown.
CheckReport check_launch_file(const std::string& path, SimulatorOptions options = default_simulator_options());

}  // namespace stile
