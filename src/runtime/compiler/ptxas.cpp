// PTX to a cubin, and a cubin to SASS. Both go through NVIDIA's programs: nvJitLink, the library that can assemble,
// builds only relocatable code, in which ptxas ignores setmaxnreg.
#include <algorithm>
#include <charconv>

#include "runtime/compiler/cache.hpp"
#include "runtime/compiler/compiler.hpp"
#include "runtime/compiler/toolkit.hpp"
#include "runtime/trust.hpp"
#include "stile/error.hpp"
#include "stile/module.hpp"
#include "support/process.hpp"
#include "support/text.hpp"
#include "support/text_file.hpp"

namespace stile {
namespace {

constexpr std::size_t npos = std::string_view::npos;

// Empty if `marker` is not there.
std::string_view after(std::string_view line, std::string_view marker) {
  const std::size_t at = line.find(marker);
  return at == npos ? std::string_view() : line.substr(at + marker.size());
}

// Zero if `unit` is not there.
int number_before(std::string_view line, std::string_view unit) {
  const std::size_t end = line.find(unit);
  int number = 0;
  if (end != npos) std::from_chars(line.data() + line.rfind(' ', end - 1) + 1, line.data() + end, number);
  return number;
}

// Each kernel has these lines:
//   ptxas info    : Compiling entry function 'transpose' for 'sm_90a'
//   ptxas info    : Function properties for transpose
//       0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
//   ptxas info    : Used 32 registers, used 1 barriers, 4224 bytes smem
Assembly parse_report(std::string_view report) {
  Assembly assembly;
  std::string_view function;  // the one whose properties come next, which may be a callee
  while (!report.empty()) {
    const std::string_view line = report.substr(0, report.find('\n'));
    report.remove_prefix(std::min(line.size() + 1, report.size()));

    const std::string_view label = line.substr(0, line.find(": "));
    if (label.find("warning") != npos || after(line, ": ").starts_with("(C") ||
        line.find("Potential Performance Loss") != npos) {
      assembly.warnings.emplace_back(after(line, ": "));
    } else if (const std::string_view entry = after(line, "Compiling entry function '"); !entry.empty()) {
      assembly.kernels.push_back({.name = std::string(entry.substr(0, entry.find('\'')))});
    } else if (const std::string_view name = after(line, "Function properties for "); !name.empty()) {
      function = name;
    } else if (!assembly.kernels.empty() && assembly.kernels.back().name == function) {
      KernelResources& kernel = assembly.kernels.back();
      kernel.stack_bytes += number_before(line, " bytes stack frame");
      kernel.spill_bytes += number_before(line, " bytes spill stores") + number_before(line, " bytes spill loads");
      kernel.registers += number_before(line, " registers");
      kernel.static_shared_bytes += number_before(line, " bytes smem");
    }
  }
  return assembly;
}

// Returns the report, a zero byte and the cubin.
std::string run_ptxas(std::vector<std::string> command, std::string_view ptx, std::string_view name) {
  constexpr std::string_view input = "/proc/self/fd/0";
  command.insert(command.begin(), {toolkit::ptxas().path, std::string(input), "--output-file=/proc/self/fd/1"});
  ++detail::cubin_compilations;
  ProcessResult result = run_process(command, ptx);
  if (result.succeeded && !result.output.empty()) return result.errors + '\0' + result.output;
  for (std::size_t at = 0; (at = result.errors.find(input, at)) != npos; at += name.size()) {
    result.errors.replace(at, input.size(), name);
  }
  if (result.errors.find("Unsupported .version") != npos) {
    result.errors += text("{} is older than the compiler of this PTX; {}", toolkit::ptxas().path, toolkit::remedy);
  }
  fail<CompileError>("{} does not assemble:\n{}", name, result.errors);
}

}  // namespace

std::string detail::ptxas_version() {
  const std::string banner = run_process({toolkit::ptxas().path, "--version"}).output;
  const std::string_view release = after(banner, "release ");
  return std::string(release.substr(0, release.find(',')));
}

Assembly assemble(std::string_view ptx, std::string_view target, std::string_view name) {
  detail::refuse_in_production(text("assembling {}", name));
  detail::check_target(target);
  ptx = plain_text(ptx, name);
  const std::vector<std::string> options = {text("--gpu-name={}", target), "--verbose", "--generate-line-info"};

  cache::Key key;
  key.add("cubin").add(toolkit::ptxas().fingerprint).add(ptx);
  for (const std::string& option : options) key.add(option);
  const std::string digest = key.digest();
  std::optional<std::string> entry = cache::load(digest);
  if (!entry) {
    entry = run_ptxas(options, ptx, name);
    cache::store(digest, *entry);
  }

  const std::string_view report = std::string_view(*entry).substr(0, entry->find('\0'));
  Assembly assembly = parse_report(report);
  assembly.cubin = entry->substr(report.size() + 1);
  return assembly;
}

std::string disassemble(std::string_view cubin) {
  detail::refuse_in_production("disassembling");
  ProcessResult result = run_process({toolkit::nvdisasm(), "--print-code", "/proc/self/fd/0"}, cubin);
  if (!result.succeeded) fail<InvalidArgument>("cubin does not disassemble: {}", result.errors);
  return std::move(result.output);
}

}  // namespace stile
