#include "sim/check/report_parts.hpp"

#include <nlohmann/json.hpp>

#include "ptx/program.hpp"
#include "support/text.hpp"

namespace stile::sim::check {

FindingKind kind_of(event::Fault::Kind kind) {
  switch (kind) {
    case event::Fault::Kind::out_of_bounds: return FindingKind::out_of_bounds;
    case event::Fault::Kind::misaligned: return FindingKind::misaligned;
    case event::Fault::Kind::deadlock: return FindingKind::deadlock;
    case event::Fault::Kind::trap: break;
  }
  return FindingKind::trap;
}

InliningChain chain_of(const ptx::Program& program, const ptx::Instruction& instruction) {
  InliningChain chain;
  for (const ptx::SourceLine& at : program.source_of(instruction)) chain.push_back({std::string(at.file), at.line});
  return chain;
}

std::string counted(std::uint64_t count, std::string_view one, std::string_view many) {
  return text("{} {}", count, count == 1 ? one : many);
}

std::string chain_text(const InliningChain& chain, std::string_view separator) {
  std::string result;
  for (const SourceLine& at : chain) result += text("{}{}:{}", result.empty() ? "" : separator, at.file, at.line);
  return result;
}

std::string finding_text(const Finding& finding) {
  std::string result = text("{} in {}: {}\n", name_of(finding.kind), finding.kernel, finding.message);
  for (const Finding::Party& party : finding.parties) {
    result += text("  {}\n    at {}\n", party.opcode, chain_text(party.where, "\n    inlined at "));
  }
  return result;
}

Json chain_json(const InliningChain& chain) {
  Json lines = Json::array();
  for (const SourceLine& at : chain) lines.push_back({{"file", at.file}, {"line", at.line}});
  return lines;
}

Json finding_json(const Finding& finding) {
  Json where = Json::array();
  for (std::size_t index = 0; index < finding.parties.size(); ++index) {
    for (Json& line : chain_json(finding.parties[index].where)) {
      line["party"] = index;
      line["opcode"] = finding.parties[index].opcode;
      where.push_back(std::move(line));
    }
  }
  return {{"kind", name_of(finding.kind)}, {"kernel", finding.kernel}, {"message", finding.message}, {"where", where}};
}

std::string dumped(const Json& report) { return report.dump(2, ' ', false, Json::error_handler_t::replace) + "\n"; }

}  // namespace stile::sim::check
