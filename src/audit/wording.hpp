// Sentences that several forms of the report share.
#pragma once

#include <string>
#include <string_view>

#include "sim/check/report_parts.hpp"
#include "stile/audit.hpp"

namespace stile::audit {

std::string summary_of(const AuditReport& report);
// As "grid (6, 1, 1), block (32, 1, 1); out 768 bytes, tokens 24 bytes".
std::string extents_of(const AuditedLaunch& launch);
std::string sentence_of(const Witness& witness);
// "pass", "fail" or "not checked".
std::string_view status_of(const ChecklistLine& line);
// The innermost line outside Stile's building blocks and, if it was inlined or called, the outermost.
InliningChain end_lines(const InliningChain& chain);
std::string ends_of(const InliningChain& chain);

}  // namespace stile::audit
