#include "stile/bundle.hpp"

#include "cli/command.hpp"

namespace stile::cli {
namespace {

class Bundle final : public Command {
 public:
  std::vector<Option> options() override {
    return {
        {"WORKLOAD", &workloads_, "Files that a recording saved", true},
        {"-o,--out", &folder_, "A new folder for the bundle", true},
        {"--key", &options_.key, "An Ed25519 private key in PEM", true},
        {"--bundle-version", &options_.version, "The number that a policy's lowest_bundle_version is held against"},
        {"--target", &options_.targets, "Such as sm_90a, once for each; by default those that were recorded"},
        {"--audit", &options_.audits, "A report of `stile audit --json` to bind, once for each"},
    };
  }

  Status run() override {
    const BundleSummary summary = make_bundle(workloads_, folder_, options_);
    print(summary.text());
    return summary.stale() ? Status::findings : Status::fine;
  }

 private:
  std::vector<std::string> workloads_;
  std::string folder_;
  BundleOptions options_;
};

const Registration<Bundle> bundle_command("bundle", "Compile a recorded workload ahead of time, and sign it");

}  // namespace
}  // namespace stile::cli
