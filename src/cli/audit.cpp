#include "stile/audit.hpp"

#include <cstdio>

#include "cli/simulation.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace stile::cli {
namespace {

class Audit final : public Command {
 public:
  std::vector<Option> options() override {
    return simulation_.options_after({
        {"LAUNCH", &path_, "A launch file that marks something secret", true},
        {"--policy", &policy_, "A policy file, whose threat model says which findings fail; with none, all do"},
        {"--json", &json_, "Print the report as JSON"},
        {"--sarif", &sarif_, "Also write the report to this file as SARIF"},
        {"--html", &html_, "Also write the report to this file as a page with pictures"},
    });
  }

  Status run() override {
    const AuditReport report =
        audit_launch_file(path_, policy_.empty() ? active_policy() : Policy::load(policy_), simulation_.start());
    print(json_ ? report.json() : report.text());
    if (!sarif_.empty()) write_file(sarif_, report.sarif());
    if (!html_.empty()) write_file(html_, report.html());
    if (report.verdict() != Verdict::none) return report.verdict() == Verdict::clean ? Status::fine : Status::findings;
    if (json_) std::fprintf(stderr, "error: %s\n", report.no_verdict.front().c_str());
    return Status::no_verdict;
  }

 private:
  std::string path_, policy_, sarif_, html_;
  bool json_ = false;
  Simulation simulation_;
};

const Registration<Audit> audit_command("audit", "Find what a launch file's kernel leaks of its secret inputs");

}  // namespace
}  // namespace stile::cli
