// The report as SARIF 2.1.0.
#include <algorithm>
#include <cctype>
#include "audit/report_json.hpp"
#include "audit/wording.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

using audit::checklist_json, audit::launch_json, audit::list_of;
using sim::check::Json;

// SARIF reads brackets as links, and braces as placeholders.
Json message(std::string_view words) {
  std::string plain;
  for (const char letter : words) {
    if (letter == '[' || letter == ']' || letter == '\\') plain += '\\';
    if (letter == '{' || letter == '}') plain += letter;
    plain += letter;
  }
  return {{"text", plain}};
}

std::string uri_of(std::string_view path) {
  std::string uri = path.starts_with('/') ? "file://" : "";
  for (const unsigned char letter : path) {
    const bool is_plain =
        letter < 0x80 && (std::isalnum(letter) != 0 ||
                          std::string_view("/-._~").find(static_cast<char>(letter)) != std::string_view::npos);
    uri += is_plain ? std::string(1, static_cast<char>(letter)) : text("%{:02X}", letter);
  }
  return uri;
}

Json location(const SourceLine& at) {
  return {{"physicalLocation",
           {{"artifactLocation", {{"uri", uri_of(at.file)}}}, {"region", {{"startLine", std::max(at.line, 1)}}}}}};
}

// It points to the kernel's own line. The lines that were inlined there are related locations.
Json result_at(std::string_view rule, std::string_view level, const std::string& words, const InliningChain& chain) {
  Json result{{"ruleId", rule}, {"level", level}, {"message", message(words)}, {"locations", Json::array()}};
  if (!chain.empty()) result["locations"].push_back(location(chain.back()));
  for (std::size_t index = 0; index + 1 < chain.size(); ++index) {
    Json inlined = location(chain[index]);
    inlined["id"] = index;
    result["relatedLocations"].push_back(std::move(inlined));
  }
  return result;
}

Json leak_result(const Leak& leak) {
  const std::string witness = leak.witness ? " Witness: " + audit::sentence_of(*leak.witness) : "";
  Json result = result_at(name_of(leak.kind), leak.fails ? "error" : "note",
                          text("In {}, {}{}", leak.kernel, leak.message, witness),
                          leak.parties.empty() ? InliningChain() : leak.parties.front().where);
  if (leak.path.empty()) return result;
  const Json steps = list_of(leak.path, [](const Finding::Party& step) {
    Json at = location(step.where.back());
    at["message"] = message(step.opcode);
    return Json{{"location", at}};
  });
  const Json flow{{"message", message(text("The path from '{}'", leak.secret))},
                  {"threadFlows", Json::array({{{"locations", steps}}})}};
  result["codeFlows"] = Json::array({flow});
  return result;
}

Json sarif_rules() {
  constexpr std::pair<std::string_view, std::string_view> rules[] = {
      {"secret-address", "An address is computed from a secret."},
      {"secret-branch", "A secret decides a branch, or whether memory is accessed."},
      {"residue", "Bytes made from a secret remain in shared memory when a block exits."},
      {"secret-in-workspace", "Bytes made from a secret remain in a workspace."},
      {"secret-printed", "A kernel prints a value made from a secret."},
      {"declassified", "A kernel declares that a value made from a secret is public."}};
  Json list = Json::array();
  for (const auto& [id, description] : rules) list.push_back({{"id", id}, {"shortDescription", message(description)}});
  return list;
}

}  // namespace

std::string AuditReport::sarif() const {
  Json results = list_of(findings, leak_result);
  for (const Declassification& line : declassified) {
    results.push_back(result_at("declassified", "note",
                                stile::text("{} declassifies a value made from '{}'.", line.kernel, line.secret),
                                line.where));
  }
  const bool has_verdict = verdict() != Verdict::none;
  Json notifications = list_of(notes, [](const std::string& note) {
    return Json{{"level", "note"}, {"message", message(note)}};
  });
  if (!has_verdict) notifications.push_back({{"level", "error"}, {"message", message(audit::summary_of(*this))}});
  const Json invocation{{"executionSuccessful", has_verdict}, {"toolExecutionNotifications", notifications}};
  const Json run{{"tool", {{"driver", {{"name", "stile audit"}, {"rules", sarif_rules()}}}}},
                 {"invocations", Json::array({invocation})},
                 {"results", results},
                 {"properties",
                  {{"secrets", secrets},
                   {"extents", list_of(extents, launch_json)},
                   {"checklist", list_of(checklist(), checklist_json)}}}};
  return sim::check::dumped({{"$schema", "https://json.schemastore.org/sarif-2.1.0.json"},
                             {"version", "2.1.0"},
                             {"runs", Json::array({run})}});
}

}  // namespace stile
