// A launch file with its module, buffers and arguments on a device.
#pragma once

#include <string>
#include <vector>

#include "launch/description.hpp"
#include "stile/error.hpp"
#include "stile/launch_file.hpp"
#include "support/text.hpp"

namespace stile {

struct detail::LoadedLaunch {
  std::string path;
  launch::Description description;  // with the type of every buffer filled in
  Kernel kernel;
  std::vector<Buffer> buffers = {};
  std::vector<std::string> arguments = {};
};

namespace launch {

// Puts the launch file's field in front of a refusal.
template <class Refusal = InvalidArgument, class Action>
auto at_field(const std::string& location, const Action& action) {
  try {
    return action();
  } catch (const Refusal& error) {
    fail<InvalidArgument>("{}: {}", location, error.what());
  }
}

detail::LoadedLaunch load(const std::string& path, Device device);
// Returns when the kernel is done.
void run(const detail::LoadedLaunch& launch, const Stream& stream);

// The bytes of each argument.
std::vector<std::string> pack_arguments(const std::vector<ArgumentDescription>& arguments,
                                        const std::vector<Buffer>& buffers, Device device);

}  // namespace launch
}  // namespace stile
