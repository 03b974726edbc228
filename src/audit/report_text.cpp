// The report as text.
#include <algorithm>

#include "audit/wording.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

constexpr std::size_t findings_shown = 40, extents_shown = 20;

std::string leak_text(const Leak& leak) {
  std::string result = (leak.fails ? "" : "Allowed by the policy: ") + sim::check::finding_text(leak);
  if (!leak.secret.empty())
    result += text("  The path from '{}'{}\n", leak.secret, leak.path.empty() ? " is direct." : ":");
  for (const Finding::Party& step : leak.path)
    result += text("    {} at {}\n", step.opcode, audit::ends_of(step.where));
  if (leak.witness) result += text("  Witness: {}\n", audit::sentence_of(*leak.witness));
  return result + "\n";
}

}  // namespace

std::string AuditReport::text() const {
  using stile::text;
  std::string result;
  for (std::size_t index = 0; index < std::min(findings.size(), findings_shown); ++index)
    result += leak_text(findings[index]);
  if (findings.size() > findings_shown)
    result += text("The JSON report has {} more.\n\n", findings.size() - findings_shown);
  for (const Declassification& line : declassified) {
    result += text("Declassified: a value made from '{}', in {} at {}\n", line.secret, line.kernel,
                   audit::ends_of(line.where));
  }
  for (const std::string& note : notes) result += text("Note: {}\n", note);
  if (!declassified.empty() || !notes.empty()) result += "\n";

  result += "Audited at these extents:\n";
  for (const std::string& secret : secrets) result += text("  secret {}\n", secret);
  for (std::size_t index = 0; index < std::min(extents.size(), extents_shown); ++index) {
    result += text("  {}: {}\n", extents[index].kernel, audit::extents_of(extents[index]));
  }
  if (extents.size() > extents_shown)
    result += text("  The JSON report has {} more.\n", extents.size() - extents_shown);
  result += text("\n{}\n\nChecklist:\n", audit::summary_of(*this));
  for (const ChecklistLine& line : checklist())
    result += text("  {:<12} {} ({})\n", audit::status_of(line), line.question, line.detail);
  return result;
}

}  // namespace stile
