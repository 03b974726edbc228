#include "cli/command.hpp"
#include "stile/timing_test.hpp"

namespace stile::cli {
namespace {

class Timing final : public Command {
 public:
  std::vector<Option> options() override {
    return {
        {"LAUNCH", &path_, "A launch file, whose values are the first class", true},
        {"OTHER", &other_, "A launch file with the second class's values; by default the secrets are zeros"},
        {"--device", &device_, "sim, cuda or cuda:N; by default the first card, or else the simulator"},
        {"--samples", &samples_, "Of both classes together"},
        {"--seed", &seed_, "Of the order of the classes"},
        {"--json", &json_, "Print the report as JSON"},
    };
  }

  Status run() override {
    const TimingReport report =
        time_launch_file(path_, other_, device_.empty() ? Device::best() : Device::parse(device_),
                         {samples_, static_cast<std::uint64_t>(seed_)});
    print(json_ ? report.json() : report.text());
    return report.differs() ? Status::findings : Status::fine;
  }

 private:
  std::string path_, other_, device_;
  std::int64_t samples_ = TimingOptions::fewest_samples, seed_ = 1;
  bool json_ = false;
};

const Registration<Timing> timing_command("timing", "Test whether a launch file's time depends on its secrets");

}  // namespace
}  // namespace stile::cli
