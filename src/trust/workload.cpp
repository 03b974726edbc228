#include "trust/workload.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "support/json_field.hpp"
#include "support/staged_files.hpp"
#include "support/text.hpp"
#include "support/text_file.hpp"
#include "trust/signing.hpp"
#include "trust/source_id.hpp"
#include "trust/staleness.hpp"

namespace stile::detail {
namespace {

using Json = nlohmann::ordered_json;

constexpr int workload_format_version = 1;
constexpr std::size_t most_workload_bytes = std::size_t{1} << 30;

}  // namespace

void Workload::add(const Source& source, std::string_view target, int written_by) {
  std::string key = text("{} {} {}", source.name, source_id(source), target);
  const std::lock_guard lock(mutex_);
  auto entry = entries_.find(key);
  if (entry == entries_.end()) entry = entries_.emplace(std::move(key), Entry{source, std::string(target)}).first;
  entry->second.written_by = std::max(entry->second.written_by, written_by);
}

void Workload::add_file(const std::string& path) {
  const JsonField root = JsonField::read(path, most_workload_bytes);
  root["version"].require_version(workload_format_version);
  root.allow_only({"version", "modules"});
  for (const JsonField& module : root["modules"].elements()) {
    module.allow_only({"name", "target", "options", "scrub", "written_by", "text_base64"});
    Source source{.text = trust::from_base64(module["text_base64"]), .name = module["name"].string()};
    for (const JsonField& option : module["options"].elements()) source.options.push_back(option.string());
    source.scrub = module["scrub"].boolean();
    add(source, module["target"].string(), trust::version_at(module.find("written_by")));
  }
}

std::vector<Workload::Entry> Workload::entries() const {
  const std::lock_guard lock(mutex_);
  std::vector<Entry> all;
  all.reserve(entries_.size());
  for (const auto& [key, entry] : entries_) all.push_back(entry);
  return all;
}

void Workload::save(const std::string& path) const {
  Json modules = Json::array();
  for (Entry& entry : entries()) {
    std::erase(entry.source.options, "");
    // A source need not be UTF-8, which JSON's strings must be.
    modules.push_back({{"name", entry.source.name},
                       {"target", entry.target},
                       {"options", entry.source.options},
                       {"scrub", entry.source.scrub},
                       {"written_by", entry.written_by},
                       {"text_base64", trust::to_base64(entry.source.text)}});
  }
  const Json root = {{"version", workload_format_version}, {"modules", std::move(modules)}};
  replace_file(path, root.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

}  // namespace stile::detail
