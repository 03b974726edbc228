// Compiling a workload into a bundle.
#include <algorithm>
#include <cctype>
#include <filesystem>
#include <set>

#include "runtime/compiler/compiler.hpp"
#include "runtime/compiler/headers.hpp"
#include "runtime/trust.hpp"
#include "stile/error.hpp"
#include "support/files.hpp"
#include "support/sha256.hpp"
#include "support/staged_files.hpp"
#include "support/text.hpp"
#include "trust/bundle.hpp"
#include "trust/signing.hpp"
#include "trust/source_id.hpp"
#include "trust/workload.hpp"

namespace stile {
namespace {

namespace fs = std::filesystem;
using trust::Manifest;

constexpr std::size_t most_audit_bytes = 256 << 20;

// A source's name is the user's text, so only its plain characters go into a path.
std::string file_stem(const Source& source, std::string_view id) {
  constexpr std::size_t longest = 64;
  std::string stem = fs::path(source.name).stem().string().substr(0, longest);
  std::ranges::replace_if(
      stem, [](unsigned char c) { return c > 0x7f || std::isalnum(c) == 0; }, '_');
  return text("{}-{}", stem, id.substr(0, 16));
}

void note_headers(const Source& source, Manifest::Module& module) {
  if (detail::holds_ptx(source)) return;
  std::vector<std::string> texts = source.options;
  texts.push_back(source.text);
  for (const std::string& path : detail::included_files(source)) {
    module.includes[path] = sha256(texts.emplace_back(read_file(path)));
  }
  module.library_headers = trust::library_headers_of(texts);
}

class Builder {
 public:
  explicit Builder(trust::Bundle& bundle) : bundle_(bundle) {}

  void add_module(const Source& source, const std::string& target, int written_by) {
    const std::string id = detail::source_id(source), stem = file_stem(source, id);
    const bool is_ptx = detail::holds_ptx(source);
    Manifest::Module module{.name = source.name,
                            .id = id,
                            .options = source.options,
                            .scrub = source.scrub,
                            .target = target,
                            .source = text("sources/{}.{}", stem, is_ptx ? "ptx" : "cu"),
                            .ptx = text("{}/{}.ptx", target, stem),
                            .cubin = text("{}/{}.cubin", target, stem),
                            .kernels = {},
                            .written_by = written_by};
    note_headers(source, module);
    if (is_repeat(module)) return;
    try {
      const std::string& ptx = bundle_.files[module.ptx] = compile_to_ptx(source, target);
      Assembly assembly = assemble(ptx, target, source.name);
      bundle_.files[module.cubin] = std::move(assembly.cubin);
      module.kernels = std::move(assembly.kernels);
    } catch (const CompileError& error) {
      fail<CompileError>("for {}, {}\nIf it was recorded for another card, record it again in a dry run for this one.",
                         target, error.what());
    }
    bundle_.files[module.source] = source.text;
    if (!is_ptx) bundle_.manifest.compilers["nvrtc"] = detail::nvrtc_version();
    bundle_.manifest.modules.push_back(std::move(module));
  }

  void add_audit(const std::string& path) {
    std::string report = read_at_most(path, most_audit_bytes);
    const std::vector<std::string> audited = trust::AuditResult(report, path).modules;
    if (std::ranges::none_of(bundle_.manifest.modules, [&](const Manifest::Module& module) {
          return std::ranges::count(audited, sha256(bundle_.files.at(module.ptx))) != 0;
        })) {
      fail<InvalidArgument>("{}: that audit ran none of the bundle's PTX; audit the same sources, by the same names",
                            path);
    }
    bundle_.manifest.audits.push_back(text("audits/{}.json", bundle_.manifest.audits.size() + 1));
    bundle_.files[bundle_.manifest.audits.back()] = std::move(report);
  }

 private:
  // The same text in two folders may include different headers, and a program could not say which one it wants.
  bool is_repeat(const Manifest::Module& module) {
    std::set<std::string> headers;
    for (const auto& [path, digest] : module.includes) headers.insert(digest);
    const auto [first, is_new] = seen_.try_emplace(module.id + module.target, Seen{module.name, headers});
    if (!is_new && first->second.headers != headers) {
      fail<InvalidArgument>("{} and {} have the same text and options but include different headers; make one differ",
                            first->second.name, module.name);
    }
    return !is_new;
  }

  struct Seen {
    std::string name;
    std::set<std::string> headers;
  };

  trust::Bundle& bundle_;
  std::map<std::string, Seen> seen_;
};

// The folder appears under its name only when it is whole.
void write_folder(const fs::path& folder, const std::map<std::string, std::string>& files) {
  const fs::path staged = staging_path(folder);
  try {
    for (const auto& [path, contents] : files) {
      fs::create_directories((staged / path).parent_path());
      write_file(staged / path, contents);
    }
    fs::rename(staged, folder);
  } catch (const std::runtime_error& error) {
    std::error_code ignored;
    fs::remove_all(staged, ignored);
    fail<InvalidArgument>("{}: cannot write the bundle: {}", folder.string(), error.what());
  }
}

}  // namespace

BundleSummary make_bundle(const std::vector<std::string>& workloads, const std::string& folder,
                          const BundleOptions& options) {
  detail::refuse_in_production("making a bundle");
  if (options.version < 1) fail<InvalidArgument>("bundle: version is {}; it must be at least 1", options.version);
  if (std::error_code error; folder.empty() || (fs::exists(folder, error) &&
                                                !(fs::is_directory(folder, error) && fs::is_empty(folder, error)))) {
    fail<InvalidArgument>("bundle: '{}' is in use; name a new or empty folder", folder);
  }
  for (const std::string& target : options.targets) detail::check_target(target);
  const trust::SigningKey key(options.key);
  detail::Workload workload;
  for (const std::string& path : workloads) workload.add_file(path);
  const std::vector<detail::Workload::Entry> entries = workload.entries();
  if (entries.empty()) fail<InvalidArgument>("bundle: the workload has no modules; record one that calls an op");

  trust::Bundle bundle{{}, {}, key.id()};
  Manifest& manifest = bundle.manifest;
  manifest.version = options.version;
  manifest.compilers["ptxas"] = detail::ptxas_version();
  Builder builder(bundle);
  for (const auto& [source, recorded, written_by] : entries) {
    for (const std::string& target : options.targets.empty() ? std::vector{recorded} : options.targets) {
      builder.add_module(source, target, written_by);
    }
  }
  for (const std::string& audit : options.audits) builder.add_audit(audit);
  for (const auto& [path, contents] : bundle.files) manifest.files.push_back({path, sha256(contents), contents.size()});
  bundle.files[std::string(trust::manifest_name)] = key.seal(manifest.statement());
  write_folder((fs::absolute(folder) / "").lexically_normal().parent_path(), bundle.files);
  return bundle.summary();
}

}  // namespace stile
