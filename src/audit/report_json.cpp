#include "audit/report_json.hpp"

#include "audit/wording.hpp"

namespace stile {
namespace {

using audit::checklist_json, audit::launch_json, audit::list_of;
using sim::check::chain_json, sim::check::Json;

constexpr int format_version = 1;

Json leak_json(const Leak& leak) {
  Json json = sim::check::finding_json(leak);
  json["fails"] = leak.fails;
  json["secret"] = leak.secret;
  json["path"] = list_of(leak.path, [](const Finding::Party& step) {
    return Json{{"opcode", step.opcode}, {"where", chain_json(step.where)}};
  });
  json["witness"] = nullptr;
  if (const auto& witness = leak.witness) {
    json["witness"] = {{"first", witness->first}, {"second", witness->second}, {"difference", witness->difference}};
  }
  return json;
}

Json declassified_json(const Declassification& line) {
  return {{"kernel", line.kernel}, {"secret", line.secret}, {"where", chain_json(line.where)}};
}

}  // namespace

Json audit::launch_json(const AuditedLaunch& launch) {
  const auto dims = [](Dim3 dim) { return Json{dim.x, dim.y, dim.z}; };
  const auto buffer = [](const AuditedLaunch::Extent& extent) {
    return Json{{"name", extent.buffer}, {"bytes", extent.bytes}};
  };
  return {{"kernel", launch.kernel},
          {"grid", dims(launch.config.grid)},
          {"block", dims(launch.config.block)},
          {"cluster", dims(launch.config.cluster)},
          {"shared_bytes", launch.config.shared_bytes},
          {"buffers", list_of(launch.buffers, buffer)},
          {"times", launch.times}};
}

Json audit::checklist_json(const ChecklistLine& line) {
  return {{"question", line.question}, {"status", audit::status_of(line)}, {"detail", line.detail}};
}

std::string AuditReport::json() const {
  return sim::check::dumped({{"version", format_version},
                             {"verdict", name_of(verdict())},
                             {"findings", list_of(findings, leak_json)},
                             {"declassified", list_of(declassified, declassified_json)},
                             {"no_verdict", no_verdict},
                             {"notes", notes},
                             {"secrets", secrets},
                             {"launches", launches},
                             {"extents", list_of(extents, launch_json)},
                             {"modules", modules},
                             {"threat", policy ? Json(policy->threat()) : Json()},
                             {"checklist", list_of(checklist(), checklist_json)}});
}

}  // namespace stile
