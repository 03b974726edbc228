// Reading and verifying a bundle.
#include "trust/bundle.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "stile/error.hpp"
#include "support/files.hpp"
#include "support/json_field.hpp"
#include "support/sha256.hpp"
#include "support/text.hpp"
#include "support/text_file.hpp"
#include "trust/signing.hpp"

namespace stile {
namespace trust {
namespace {

namespace fs = std::filesystem;

constexpr int audit_format_version = 1;

// Nothing else is opened, so a manifest cannot lead out of the folder, nor a pipe keep us waiting.
std::set<std::string> files_in(const fs::path& folder) {
  std::set<std::string> paths;
  try {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(folder)) {
      if (entry.is_regular_file()) paths.insert(entry.path().lexically_relative(folder));
    }
  } catch (const fs::filesystem_error& error) {
    fail<InvalidArgument>("{}: cannot read the bundle's folder: {}", folder.string(), error.code().message());
  }
  return paths;
}

std::string described(const Manifest::Module& module) {
  std::vector<std::string_view> names;
  names.reserve(module.kernels.size());
  for (const KernelResources& kernel : module.kernels) names.push_back(kernel.name);
  return text("{} of {}", fmt::join(names, ", "), module.name);
}

// As " (kernel scale of scale.cu)"; empty for a file that is no module's.
std::string kernels_in(const Manifest& manifest, const std::string& path) {
  for (const Manifest::Module& module : manifest.modules) {
    if (path == module.source || path == module.ptx || path == module.cubin) {
      return text(" (kernel {})", described(module));
    }
  }
  return {};
}

void read_files(Bundle& bundle, const fs::path& folder, std::set<std::string> unread) {
  for (const Manifest::File& file : bundle.manifest.files) {
    const std::string path = folder / file.path;
    const auto refuse = [&](std::string_view cause) {
      fail<InvalidArgument>("{}{} {}; fetch the bundle again", path, kernels_in(bundle.manifest, file.path), cause);
    };
    if (unread.erase(file.path) == 0) refuse("is missing");
    std::error_code gone;
    std::string contents = fs::file_size(path, gone) == file.bytes ? read_at_most(path, file.bytes) : "";
    if (sha256(contents) != file.sha256) refuse("has changed since it was signed");
    bundle.files[file.path] = std::move(contents);
  }
  if (!unread.empty()) {
    fail<InvalidArgument>("{} is not in the bundle's manifest; remove it", (folder / *unread.begin()).string());
  }
}

// A debug build says so in its header, as ".target sm_90a, debug".
bool is_debug(std::string_view ptx) {
  for (std::size_t at = ptx.find(".target"); at != std::string_view::npos; at = ptx.find(".target", at + 1)) {
    if (ptx.substr(at, ptx.find('\n', at) - at).find("debug") != std::string_view::npos) return true;
  }
  return false;
}

void refuse_debugging(const Bundle& bundle, const std::string& folder) {
  for (const Manifest::Module& module : bundle.manifest.modules) {
    const std::string& ptx = bundle.files.at(module.ptx);
    const bool prints = ptx.find("vprintf") != std::string::npos;
    if (!prints && !is_debug(ptx)) continue;
    fail<InvalidArgument>("{}: kernel {} {}, which a production policy forbids; bundle it without {}", folder,
                          described(module), prints ? "calls printf" : "is a debug build", prints ? "that" : "-G");
  }
}

void refuse_findings(const Bundle& bundle, const fs::path& folder, const Policy& policy) {
  for (const std::string& audit : bundle.manifest.audits) {
    const std::string path = folder / audit;
    for (const std::string& kind : AuditResult(bundle.files.at(audit), path).finding_kinds) {
      if (!policy.fails(kind)) continue;
      fail<InvalidArgument>("{}: the audit found {}, which fails under \"{}\"; fix the kernel and bundle it again",
                            path, kind, policy.threat());
    }
  }
}

}  // namespace

AuditResult::AuditResult(std::string_view report, std::string_view file) {
  const JsonField root = JsonField::parse(plain_text(report, file), file);
  root["version"].require_version(audit_format_version);
  if (root["verdict"].string() == "none") root.refuse("the audit gave no verdict; run one that does");
  for (const JsonField& module : root["modules"].elements()) modules.push_back(module.string());
  for (const JsonField& finding : root["findings"].elements()) finding_kinds.push_back(finding["kind"].string());
}

Bundle Bundle::read_verified(const std::string& folder, const Policy& policy) {
  std::set<std::string> present = files_in(folder);
  const std::string manifest_path = fs::path(folder) / manifest_name;
  if (present.erase(std::string(manifest_name)) == 0) {
    fail<InvalidArgument>("{} is missing; name a folder that `stile bundle` wrote", manifest_path);
  }
  const Unsealed unsealed = unseal(manifest_path, policy.signers);
  Bundle bundle{Manifest::parse(unsealed.statement, manifest_path), {}, unsealed.signer};
  if (bundle.manifest.version < policy.lowest_bundle_version) {
    fail<InvalidArgument>("{}: the bundle's version is {}, older than the lowest allowed, {}; fetch a newer one",
                          folder, bundle.manifest.version, policy.lowest_bundle_version);
  }
  read_files(bundle, folder, std::move(present));
  if (policy.production) refuse_debugging(bundle, folder);
  refuse_findings(bundle, folder, policy);
  return bundle;
}

BundleSummary Bundle::summary() const {
  std::set<std::string> audited, kinds;
  for (const std::string& audit : manifest.audits) {
    const AuditResult result(files.at(audit), audit);
    audited.insert(result.modules.begin(), result.modules.end());
    kinds.insert(result.finding_kinds.begin(), result.finding_kinds.end());
  }
  BundleSummary summary{manifest.version, signer, {}, {kinds.begin(), kinds.end()}};
  for (const Manifest::Module& module : manifest.modules) {
    summary.modules.push_back({module.name,
                               module.target,
                               {},
                               audited.contains(sha256(files.at(module.ptx))),
                               !are_current(module.library_headers) || !is_current(module.written_by)});
    for (const KernelResources& kernel : module.kernels) summary.modules.back().kernels.push_back(kernel.name);
  }
  return summary;
}

}  // namespace trust

bool BundleSummary::stale() const { return std::ranges::any_of(modules, &Module::stale); }

std::string BundleSummary::text() const {
  std::string lines;
  for (const Module& module : modules) {
    lines += stile::text("{:<7} {:<12} {}: {}\n", module.target,
                         module.stale     ? "stale"
                         : module.audited ? "audited"
                                          : "not audited",
                         module.name, fmt::join(module.kernels, ", "));
  }
  if (stale()) {
    lines +=
        "Stale modules are from another version of Stile, so production may refuse their calls; record and bundle them "
        "again.\n";
  }
  if (!finding_kinds.empty()) lines += stile::text("Its audits found {}.\n", fmt::join(finding_kinds, ", "));
  return lines + stile::text("Version {}, {} module{} of which {} audited, signed by {}\n", version, modules.size(),
                             modules.size() == 1 ? "" : "s", std::ranges::count_if(modules, &Module::audited), signer);
}

BundleSummary verify_bundle(const std::string& folder, const Policy& policy) {
  return trust::Bundle::read_verified(folder, policy).summary();
}

}  // namespace stile
