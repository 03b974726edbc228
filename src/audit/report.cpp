// The verdict and the checklist.
#include <algorithm>

#include "audit/wording.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using sim::check::counted;

// Whether every launch ran to its end.
bool is_complete(const AuditReport& report) {
  const auto is_fault = [](const Leak& leak) { return leak.kind < FindingKind::secret_address; };
  return report.verdict() != Verdict::none && std::none_of(report.findings.begin(), report.findings.end(), is_fault);
}

ChecklistLine line_about(const AuditReport& report, FindingKind kind, std::string question) {
  const auto is_of_kind = [&](const Leak& leak) { return leak.kind == kind; };
  const auto first = std::find_if(report.findings.begin(), report.findings.end(), is_of_kind);
  const std::string found = text("{} {}", name_of(kind), "finding");
  const std::string count = counted(std::count_if(first, report.findings.end(), is_of_kind), found, found + "s");
  if (first != report.findings.end() && first->fails) return {std::move(question), false, count};
  if (!is_complete(report))
    return {std::move(question), {}, report.verdict() == Verdict::none ? "there is no verdict" : "a launch faulted"};
  if (first != report.findings.end()) return {std::move(question), true, count + ", which the threat model allows"};
  const auto is_branch = [](const Leak& leak) { return leak.kind == FindingKind::secret_branch; };
  if (std::ranges::any_of(report.findings, is_branch))
    return {std::move(question), {}, "a secret branch may hide some"};
  return {std::move(question), true, text("no {}", found)};
}

}  // namespace

Verdict AuditReport::verdict() const {
  if (launches == 0 || !no_verdict.empty()) return Verdict::none;
  return std::ranges::none_of(findings, &Leak::fails) ? Verdict::clean : Verdict::findings;
}

void AuditReport::require_clean() const {
  if (verdict() == Verdict::findings) throw DeviceError(text());
  if (verdict() == Verdict::none) throw NoVerdict(text());
}

std::vector<ChecklistLine> AuditReport::checklist() const {
  std::vector<ChecklistLine> lines = checklist_of(policy);
  lines.insert(lines.begin() + 1,
               {line_about(*this, FindingKind::secret_address, "Are addresses independent of secrets?"),
                line_about(*this, FindingKind::secret_branch, "Are branches independent of secrets?"),
                line_about(*this, FindingKind::residue, "Is shared memory left without secrets?"),
                line_about(*this, FindingKind::secret_in_workspace, "Are workspaces left without secrets?"),
                line_about(*this, FindingKind::secret_printed, "Is no secret printed?"),
                {"Is the timing alike across inputs?", {}, "run 'stile timing' on the card"}});
  return lines;
}

}  // namespace stile
