#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <tuple>

#include "sim/check/observers.hpp"
#include "sim/stream.hpp"
#include "stile/check.hpp"

namespace stile {

// Adds up the reports of single launches.
class Checker::Collector final : public sim::Observer {
 public:
  std::unique_ptr<sim::LaunchObserver> begin_launch(const sim::LaunchView& launch) override {
    return sim::check::check_launch(launch, [this](CheckReport report) { add(std::move(report)); });
  }

  CheckReport report() const {
    const std::lock_guard lock(mutex_);
    CheckReport report = total_;
    for (const auto& [line, traffic] : traffic_) {
      report.lines.push_back({line.first, {line.second.rbegin(), line.second.rend()}, traffic});
    }
    return report;
  }

 private:
  void add(CheckReport launch) {
    const std::lock_guard lock(mutex_);
    for (Finding& finding : launch.findings) {
      std::set<InliningChain> lines;
      for (const Finding::Party& party : finding.parties) lines.insert(party.where);
      if (seen_.emplace(finding.kernel, finding.kind, lines).second) total_.findings.push_back(std::move(finding));
    }
    for (const LineTraffic& line : launch.lines) {
      traffic_[{line.kernel, {line.where.rbegin(), line.where.rend()}}] += line.traffic;
    }
    total_.no_verdict.insert(total_.no_verdict.end(), launch.no_verdict.begin(), launch.no_verdict.end());
    for (std::string& note : launch.notes) {
      if (std::ranges::find(total_.notes, note) == total_.notes.end()) total_.notes.push_back(std::move(note));
    }
    total_.launches += launch.launches;
    total_.warp_instructions += launch.warp_instructions;
  }

  mutable std::mutex mutex_;
  CheckReport total_;
  std::set<std::tuple<std::string, FindingKind, std::set<InliningChain>>> seen_;
  // The chains are outermost first here, so that lines come in the order of the kernel's own source.
  std::map<std::pair<std::string, InliningChain>, Traffic> traffic_;
};

Checker::Checker(SimulatorOptions options)
    : collector_(std::make_shared<Collector>()), stream_(sim::observed_stream(std::move(options), collector_)) {}

CheckReport Checker::report() const { return collector_->report(); }

}  // namespace stile
