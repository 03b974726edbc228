#include "trust/workload.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "runtime/compiler/cache.hpp"
#include "runtime/compiler/compiler.hpp"
#include "runtime/trust.hpp"
#include "support/extension.hpp"
#include "support/json_field.hpp"
#include "support/staged_files.hpp"
#include "support/text.hpp"
#include "support/text_file.hpp"
#include "trust/signing.hpp"

namespace stile::detail {
namespace {

using Json = nlohmann::ordered_json;

constexpr int workload_format_version = 1;
constexpr std::size_t most_workload_bytes = std::size_t{1} << 30;

// With LF for CRLF, and without PTX's table of file names.
std::string portable_text(const Source& source) {
  std::string_view rest = plain_text(source.text, source.name);
  const bool is_ptx = holds_ptx(source);
  std::string kept;
  while (!rest.empty()) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    if (line.ends_with('\r')) line.remove_suffix(1);
    if (is_ptx && line.substr(std::min(line.find_first_not_of(" \t"), line.size())).starts_with(".file")) continue;
    kept.append(line).push_back('\n');
  }
  return kept;
}

}  // namespace

bool holds_ptx(const Source& source) { return has_extension(source.name, ".ptx"); }

Source ptx_source(std::string_view ptx, std::string_view name) {
  Source source{.text = std::string(plain_text(ptx, name)), .name = std::string(name)};
  if (!holds_ptx(source)) source.name += ".ptx";
  return source;
}

std::string source_id(const Source& source) {
  cache::Key key;
  key.add(holds_ptx(source) ? "ptx" : "cu").add(source.scrub ? "scrub" : "").add(portable_text(source));
  for (const std::string& option : source.options) {
    if (!option.empty()) key.add(option);
  }
  return key.digest();
}

void Workload::add(const Source& source, std::string_view target) {
  std::string key = text("{} {} {}", source.name, source_id(source), target);
  const std::lock_guard lock(mutex_);
  if (!entries_.contains(key)) entries_.emplace(std::move(key), Entry{source, std::string(target)});
}

void Workload::add_file(const std::string& path) {
  const JsonField root = JsonField::read(path, most_workload_bytes);
  root["version"].require_version(workload_format_version);
  root.allow_only({"version", "modules"});
  for (const JsonField& module : root["modules"].elements()) {
    module.allow_only({"name", "target", "options", "scrub", "text_base64"});
    Source source{.text = trust::from_base64(module["text_base64"]), .name = module["name"].string()};
    for (const JsonField& option : module["options"].elements()) source.options.push_back(option.string());
    source.scrub = module["scrub"].boolean();
    add(source, module["target"].string());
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
                       {"text_base64", trust::to_base64(entry.source.text)}});
  }
  const Json root = {{"version", workload_format_version}, {"modules", std::move(modules)}};
  replace_file(path, root.dump(2, ' ', false, Json::error_handler_t::replace) + '\n');
}

}  // namespace stile::detail
