#include <array>
#include <nlohmann/json.hpp>

#include "sim/check/report_parts.hpp"
#include "stile/check.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using sim::check::chain_json, sim::check::chain_text, sim::check::counted, sim::check::dumped, sim::check::finding_json,
    sim::check::finding_text, sim::check::Json;

constexpr int format_version = 1;
constexpr std::size_t findings_shown = 40;
constexpr std::uint64_t sector_bytes = 32;

// Empty for a line that wastes nothing.
std::string waste_text(const LineTraffic& line) {
  const Traffic& traffic = line.traffic;
  const SourceLine &inner = line.where.front(), &outer = line.where.back();
  const std::string where = chain_text(inner == outer ? InliningChain{inner} : InliningChain{inner, outer}, " in ");
  std::string result;
  if (traffic.bank_conflicts != 0) {
    result += text("  {}: {}, {} wavefronts where {} would do\n", where,
                   counted(traffic.bank_conflicts, "bank conflict", "bank conflicts"), traffic.shared_wavefronts,
                   traffic.shared_wavefronts - traffic.bank_conflicts);
  }
  // A request cannot fetch less than one sector.
  const std::uint64_t used = (traffic.global_bytes_used + sector_bytes - 1) / sector_bytes;
  if (traffic.sectors_fetched > std::max(used, traffic.global_requests)) {
    result += text("  {}: {} sectors' worth used of {} fetched ({}%)\n", where, used, traffic.sectors_fetched,
                   100 * traffic.global_bytes_used / (sector_bytes * traffic.sectors_fetched));
  }
  return result;
}

std::string summary_of(const CheckReport& report) {
  const std::string work = text("{} and {}", counted(report.launches, "launch", "launches"),
                                counted(report.warp_instructions, "warp instruction", "warp instructions"));
  switch (report.verdict()) {
    case Verdict::clean: return text("Clean: no findings in {}.\n", work);
    case Verdict::findings: return text("{} in {}.\n", counted(report.findings.size(), "finding", "findings"), work);
    case Verdict::none: break;
  }
  std::string result;
  for (const std::string& reason : report.no_verdict) result += text("No verdict: {}\n", reason);
  return result.empty() ? "No verdict: no kernel ran on the checker's stream, so nothing was checked.\n" : result;
}

Json line_json(const LineTraffic& line) {
  const Traffic& traffic = line.traffic;
  return {{"kernel", line.kernel},
          {"where", chain_json(line.where)},
          {"shared_requests", traffic.shared_requests},
          {"shared_wavefronts", traffic.shared_wavefronts},
          {"bank_conflicts", traffic.bank_conflicts},
          {"global_requests", traffic.global_requests},
          {"global_bytes_used", traffic.global_bytes_used},
          {"sectors_fetched", traffic.sectors_fetched}};
}

}  // namespace

std::string_view name_of(FindingKind kind) {
  constexpr std::array names{
      "race", "async-hazard",   "uninitialized-read", "out-of-bounds", "misaligned",          "deadlock",
      "trap", "secret-address", "secret-branch",      "residue",       "secret-in-workspace", "secret-printed"};
  return names.at(static_cast<std::size_t>(kind));
}

std::string_view name_of(Verdict verdict) {
  constexpr std::array names{"clean", "findings", "none"};
  return names.at(static_cast<std::size_t>(verdict));
}

Traffic& Traffic::operator+=(const Traffic& other) {
  shared_requests += other.shared_requests;
  shared_wavefronts += other.shared_wavefronts;
  bank_conflicts += other.bank_conflicts;
  global_requests += other.global_requests;
  global_bytes_used += other.global_bytes_used;
  sectors_fetched += other.sectors_fetched;
  return *this;
}

Verdict CheckReport::verdict() const {
  if (launches == 0 || !no_verdict.empty()) return Verdict::none;
  return findings.empty() ? Verdict::clean : Verdict::findings;
}

void CheckReport::require_clean() const {
  if (verdict() == Verdict::findings) throw DeviceError(text());
  if (verdict() == Verdict::none) throw NoVerdict(text());
}

std::string CheckReport::text() const {
  std::string result, waste;
  for (std::size_t index = 0; index < std::min(findings.size(), findings_shown); ++index) {
    result += finding_text(findings[index]) + "\n";
  }
  if (findings.size() > findings_shown) {
    result += stile::text("The JSON report has {} more.\n\n", findings.size() - findings_shown);
  }
  for (const LineTraffic& line : lines) waste += waste_text(line);
  if (!waste.empty()) result += stile::text("Wasted bandwidth (not findings):\n{}\n", waste);
  for (const std::string& note : notes) result += stile::text("Note: {}\n", note);
  return result + summary_of(*this);
}

std::string CheckReport::json() const {
  Json report{{"version", format_version},
              {"verdict", name_of(verdict())},
              {"findings", Json::array()},
              {"no_verdict", no_verdict},
              {"notes", notes},
              {"launches", launches},
              {"warp_instructions", warp_instructions},
              {"lines", Json::array()}};
  for (const Finding& finding : findings) report["findings"].push_back(finding_json(finding));
  for (const LineTraffic& line : lines) report["lines"].push_back(line_json(line));
  return dumped(report);
}

}  // namespace stile
