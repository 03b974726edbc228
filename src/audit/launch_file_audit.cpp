// Audits a launch file, by its "secret" and "workspace" keys.
#include <filesystem>

#include "launch/loaded.hpp"
#include "stile/audit.hpp"
#include "stile/error.hpp"
#include "support/extension.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

void mark(const detail::LoadedLaunch& launch, const Auditor& auditor) {
  const launch::Description description =
      launch::with_secrets_changed(launch.description, [](std::uint64_t bits) { return ~bits; });
  bool has_secret = false;
  for (std::size_t index = 0; index < description.buffers.size(); ++index) {
    const launch::BufferDescription& buffer = description.buffers[index];
    if (buffer.secret) auditor.mark_secret(launch.buffers[index], buffer.name);
    if (buffer.workspace) auditor.mark_workspace(launch.buffers[index], buffer.name);
    if (buffer.file.empty() && !buffer.secret && !buffer.workspace)
      auditor.mark_output(launch.buffers[index], buffer.name);
    has_secret = has_secret || (buffer.secret && launch.buffers[index].bytes() != 0);
  }

  // The bytes that the flips change are the secret ones, wherever a struct puts them.
  const std::vector<std::string> flipped = launch::pack_arguments(description.arguments, launch.buffers, Device::sim());
  for (std::size_t index = 0; index < flipped.size(); ++index) {
    for (std::size_t byte = 0; byte < flipped[index].size(); ++byte) {
      const std::size_t start = byte;
      while (byte < flipped[index].size() && flipped[index][byte] != launch.arguments[index][byte]) ++byte;
      if (byte == start) continue;
      auditor.mark_secret({launch.kernel.name(), index, start, byte - start}, text("args[{}]", index));
      has_secret = true;
    }
  }
  if (!has_secret) {
    fail<InvalidArgument>(
        R"({}: nothing is marked secret, so nothing could be found; add "secret": true to an argument, or to a buffer that is not empty)",
        launch.path);
  }
}

}  // namespace

AuditReport audit_launch_file(const std::string& path, std::optional<Policy> policy, SimulatorOptions options) {
  const Auditor auditor(policy, std::move(options));
  std::optional<detail::LoadedLaunch> launch;
  try {
    launch = launch::load(path, Device::sim());
  } catch (const NoVerdict& error) {
    // An instruction that the simulator lacks stops the kernel from loading.
    return {.no_verdict = {error.what()}, .policy = std::move(policy)};
  }
  mark(*launch, auditor);
  try {
    launch::run(*launch, auditor.stream());
  } catch (const NoVerdict&) {
    if (auditor.report().no_verdict.empty()) throw;
  } catch (const DeviceError&) {
    if (auditor.report().verdict() == Verdict::clean) throw;
  }
  AuditReport report = auditor.report();
  // A compiler names sources from where it ran, which is taken to be beside the PTX. Stile names them from here.
  const std::filesystem::path module = launch->description.module;
  report.source_folder = has_extension(module, ".ptx") ? module.parent_path().string() : "";
  return report;
}

}  // namespace stile
