// Questions that the tests ask of reports.
#pragma once

#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "stile/check.hpp"

namespace stile::testing {

inline std::set<std::string> kinds_in(const CheckReport& report) {
  std::set<std::string> kinds;
  for (const Finding& finding : report.findings) kinds.emplace(name_of(finding.kind));
  return kinds;
}

inline bool is_at(const Finding::Party& party, const std::string& file, int line) {
  return std::any_of(party.where.begin(), party.where.end(),
                     [&](const SourceLine& at) { return at.line == line && at.file.ends_with(file); });
}

// Whether one finding of that kind has a party at the one line, or different parties at the two.
inline bool has_finding(const CheckReport& report, const std::string& kind, const std::string& file,
                        const std::vector<int>& lines) {
  return std::any_of(report.findings.begin(), report.findings.end(), [&](const Finding& finding) {
    const auto& parties = finding.parties;
    for (std::size_t one = 0; one < parties.size() && name_of(finding.kind) == kind; ++one) {
      for (std::size_t other = 0; other < parties.size(); ++other) {
        if (is_at(parties[one], file, lines.front()) && is_at(parties[other], file, lines.back()) &&
            (lines.size() == 1 || one != other)) {
          return true;
        }
      }
    }
    return false;
  });
}

}  // namespace stile::testing
