#include "trust/manifest.hpp"

#include <limits>
#include <nlohmann/json.hpp>
#include <set>

#include "support/json_field.hpp"
#include "support/text.hpp"

namespace stile::trust {
namespace {

using Json = nlohmann::ordered_json;

constexpr std::string_view statement_type = "https://in-toto.io/Statement/v1";
constexpr std::string_view predicate_type = "urn:stile:bundle:v1";
constexpr std::uint64_t most = std::numeric_limits<std::int64_t>::max();

Json json_of(const Manifest::Module& module) {
  Json kernels = Json::array();
  for (const KernelResources& kernel : module.kernels) {
    kernels.push_back({{"name", kernel.name}, {"registers", kernel.registers}, {"spill_bytes", kernel.spill_bytes}});
  }
  return {{"name", module.name},           {"id", module.id},
          {"options", module.options},     {"scrub", module.scrub},
          {"target", module.target},       {"source", module.source},
          {"includes", module.includes},   {"ptx", module.ptx},
          {"cubin", module.cubin},         {"library_headers", module.library_headers},
          {"kernels", std::move(kernels)}, {"written_by", module.written_by}};
}

void require_type(const JsonField& field, std::string_view type) {
  if (field.string() != type) field.refuse_value(text("{}, which is what this Stile reads", type));
}

std::map<std::string, std::string> strings_by_key(const JsonField& object) {
  std::map<std::string, std::string> strings;
  for (const auto& [key, value] : object.members()) strings[key] = value.string();
  return strings;
}

// A path that the statement does not bind would have no digest.
std::string bound_path(const JsonField& field, const std::set<std::string>& bound) {
  if (!bound.contains(field.string())) field.refuse_value("one of the statement's subjects");
  return field.string();
}

Manifest::Module module_at(const JsonField& field, const std::set<std::string>& bound) {
  Manifest::Module module{.name = field["name"].string(),
                          .id = field["id"].string(),
                          .options = {},
                          .scrub = field["scrub"].boolean(),
                          .target = field["target"].string(),
                          .source = bound_path(field["source"], bound),
                          .ptx = bound_path(field["ptx"], bound),
                          .cubin = bound_path(field["cubin"], bound),
                          .kernels = {},
                          .includes = strings_by_key(field["includes"]),
                          .library_headers = strings_by_key(field["library_headers"]),
                          .written_by = version_at(field.find("written_by"))};
  for (const JsonField& option : field["options"].elements()) module.options.push_back(option.string());
  for (const JsonField& kernel : field["kernels"].elements()) {
    const auto count = [&](std::string_view key) {
      return static_cast<int>(kernel[key].integer(0, std::numeric_limits<int>::max()));
    };
    module.kernels.push_back(
        {.name = kernel["name"].string(), .registers = count("registers"), .spill_bytes = count("spill_bytes")});
  }
  return module;
}

}  // namespace

std::string Manifest::statement() const {
  Json subjects = Json::array(), built = Json::array();
  for (const File& file : files) {
    subjects.push_back(
        {{"name", file.path}, {"digest", {{"sha256", file.sha256}}}, {"annotations", {{"bytes", file.bytes}}}});
  }
  for (const Module& module : modules) built.push_back(json_of(module));
  const Json root = {
      {"_type", statement_type},
      {"subject", std::move(subjects)},
      {"predicateType", predicate_type},
      {"predicate",
       {{"bundle_version", version}, {"compilers", compilers}, {"modules", std::move(built)}, {"audits", audits}}}};
  return root.dump(2, ' ', false, Json::error_handler_t::replace);
}

Manifest Manifest::parse(std::string_view statement, std::string_view file) {
  const JsonField root = JsonField::parse(statement, file);
  require_type(root["_type"], statement_type);
  require_type(root["predicateType"], predicate_type);
  Manifest manifest;
  std::set<std::string> bound;
  for (const JsonField& subject : root["subject"].elements()) {
    manifest.files.push_back({subject["name"].string(), subject["digest"]["sha256"].string(),
                              subject["annotations"]["bytes"].integer(0, most)});
    bound.insert(manifest.files.back().path);
  }
  const JsonField predicate = root["predicate"];
  manifest.version = static_cast<std::int64_t>(predicate["bundle_version"].integer(1, most));
  manifest.compilers = strings_by_key(predicate["compilers"]);
  for (const JsonField& module : predicate["modules"].elements()) manifest.modules.push_back(module_at(module, bound));
  for (const JsonField& audit : predicate["audits"].elements()) manifest.audits.push_back(bound_path(audit, bound));
  return manifest;
}

}  // namespace stile::trust
