// What the reports of the checks and of the audit have in common.
#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "sim/observer.hpp"
#include "stile/check.hpp"

namespace stile::sim::check {

using Json = nlohmann::ordered_json;

FindingKind kind_of(event::Fault::Kind kind);
InliningChain chain_of(const ptx::Program& program, const ptx::Instruction& instruction);

// As "2 launches".
std::string counted(std::uint64_t count, std::string_view one, std::string_view many);
std::string chain_text(const InliningChain& chain, std::string_view separator);
std::string finding_text(const Finding& finding);

Json chain_json(const InliningChain& chain);
Json finding_json(const Finding& finding);
// Names that are not UTF-8 do not stop it.
std::string dumped(const Json& report);

}  // namespace stile::sim::check
