#include <cstdio>

#include "cli/simulation.hpp"
#include "stile/launch_file.hpp"

namespace stile::cli {
namespace {

class Check final : public Command {
 public:
  std::vector<Option> options() override {
    return simulation_.options_after({
        {"LAUNCH", &path_, "A launch file", true},
        {"--json", &json_, "Print the report as JSON"},
    });
  }

  Status run() override {
    SimulatorOptions options = simulation_.start();
    options.print = [](std::string_view printed) { std::fwrite(printed.data(), 1, printed.size(), stderr); };
    const CheckReport report = check_launch_file(path_, options);
    print(json_ ? report.json() : report.text());
    if (report.verdict() != Verdict::none) return report.verdict() == Verdict::clean ? Status::fine : Status::findings;
    if (json_) std::fprintf(stderr, "error: %s\n", report.no_verdict.front().c_str());
    return Status::no_verdict;
  }

 private:
  std::string path_;
  bool json_ = false;
  Simulation simulation_;
};

const Registration<Check> check_command("check",
                                        "Find races, async hazards and other faults in a launch file's kernel");

}  // namespace
}  // namespace stile::cli
