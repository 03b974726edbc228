#include <cstdio>

#include "cli/simulation.hpp"
#include "stile/error.hpp"
#include "stile/launch_file.hpp"

namespace stile::cli {
namespace {

class Run final : public Command {
 public:
  std::vector<Option> options() override {
    return simulation_.options_after({
        {"LAUNCH", &path_, "A launch file", true},
        {"--device", &device_, "sim, cuda or cuda:N; by default the first card, or else the simulator"},
        {"-o,--out", &folder_, "The folder that gets every buffer as NAME.npy; without it, nothing is saved"},
    });
  }

  Status run() override {
    const Device device = device_.empty() ? Device::best() : Device::parse(device_);
    if (device_.empty() && device.is_sim()) std::fputs("There is no GPU, so this runs on the simulator.\n", stderr);
    const LaunchFile launch(path_, device);
    try {
      launch.run(device.is_sim() ? simulator_stream(simulation_.start()) : Stream(device));
    } catch (const DeviceError& fault) {
      std::fprintf(stderr, "error: %s\n", fault.what());
      return Status::findings;
    }
    if (!folder_.empty()) launch.save(folder_);
    return Status::fine;
  }

 private:
  std::string path_, device_, folder_;
  Simulation simulation_;
};

const Registration<Run> run_command("run", "Run a launch file on a GPU or the simulator, and save its buffers");

}  // namespace
}  // namespace stile::cli
