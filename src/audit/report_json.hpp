// The parts of the JSON report that the SARIF one repeats.
#pragma once

#include <nlohmann/json.hpp>
#include <vector>
#include "sim/check/report_parts.hpp"
#include "stile/audit.hpp"

namespace stile::audit {

using sim::check::Json;

template <class T, class Convert>
Json list_of(const std::vector<T>& items, Convert convert) {
  Json list = Json::array();
  for (const T& item : items) list.push_back(convert(item));
  return list;
}

Json launch_json(const AuditedLaunch& launch);
Json checklist_json(const ChecklistLine& line);

}  // namespace stile::audit
