#include "audit/wording.hpp"

#include <algorithm>

#include "support/text.hpp"

namespace stile::audit {

using sim::check::counted;

std::string summary_of(const AuditReport& report) {
  const std::string work = counted(report.launches, "launch", "launches");
  const std::size_t failures = std::ranges::count_if(report.findings, &Leak::fails),
                    allowed = report.findings.size() - failures;
  const std::string besides = allowed == 0 ? "" : text(", besides {} that the policy allows", allowed);
  switch (report.verdict()) {
    case Verdict::clean: return text("Clean: no findings in {}{}.", work, besides);
    case Verdict::findings: return text("{} in {}{}.", counted(failures, "finding", "findings"), work, besides);
    case Verdict::none: break;
  }
  std::string result;
  for (const std::string& reason : report.no_verdict)
    result += text("{}No verdict: {}", result.empty() ? "" : "\n", reason);
  return result.empty() ? "No verdict: no kernel ran on the auditor's stream, so nothing was audited." : result;
}

std::string extents_of(const AuditedLaunch& launch) {
  const LaunchConfig& config = launch.config;
  std::string result = text("grid {}, block {}", to_string(config.grid), to_string(config.block));
  if (config.cluster != Dim3{}) result += text(", cluster {}", to_string(config.cluster));
  if (launch.times > 1) result += text(", {} times", launch.times);
  for (const AuditedLaunch::Extent& extent : launch.buffers) {
    result += text("{} {} of {} bytes", &extent == &launch.buffers.front() ? ";" : ",", extent.buffer, extent.bytes);
  }
  return result;
}

std::string sentence_of(const Witness& witness) {
  return text("fill the secrets with {}, and then with {}. Here {}.", witness.first, witness.second,
              witness.difference);
}

std::string_view status_of(const ChecklistLine& line) {
  if (!line.passed) return "not checked";
  return *line.passed ? "pass" : "fail";
}

InliningChain end_lines(const InliningChain& chain) {
  const auto is_building_block = [](const SourceLine& at) {
    return at.file.find("stile/device/") != std::string::npos;
  };
  const auto inner = std::find_if_not(chain.begin(), chain.end() - 1, is_building_block);
  return *inner == chain.back() ? InliningChain{*inner} : InliningChain{*inner, chain.back()};
}

std::string ends_of(const InliningChain& chain) { return sim::check::chain_text(end_lines(chain), " in "); }

}  // namespace stile::audit
