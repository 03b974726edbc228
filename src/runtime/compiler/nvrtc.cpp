// CUDA C++ to PTX.
#include <sys/mman.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <memory>
#include <optional>
#include <vector>

#include "ptx/scrub.hpp"
#include "runtime/compiler/cache.hpp"
#include "runtime/compiler/compiler.hpp"
#include "runtime/compiler/headers.hpp"
#include "runtime/compiler/log.hpp"
#include "runtime/compiler/toolkit.hpp"
#include "runtime/trust.hpp"
#include "stile/error.hpp"
#include "support/extension.hpp"
#include "support/files.hpp"
#include "support/shared_library.hpp"
#include "support/text.hpp"
#include "support/text_file.hpp"

namespace stile {
namespace {

namespace fs = std::filesystem;

using Program = void*;
using Strings = const char* const*;

SharedLibrary load_nvrtc(const std::string& path) {
  // NVRTC opens its built-ins by name alone, which the loader would not find in a wheel's folder.
  for (const auto& file : fs::directory_iterator(fs::path(toolkit::nvrtc().path).parent_path())) {
    if (file.path().filename().native().starts_with("libnvrtc-builtins.so.13.")) {
      [[maybe_unused]] const SharedLibrary builtins(file.path(), toolkit::remedy);
    }
  }
  const SharedLibrary library(path, toolkit::remedy);
  // While it parses, NVRTC takes over SIGINT and SIGTERM, on which it ends the process. It then puts the application's
  // handlers back without their flags.
  library.redirect("signal", reinterpret_cast<void*>(+[](int, sighandler_t) { return SIG_DFL; }));
  return library;
}

// Each function returns zero for success.
struct Nvrtc {
  SharedLibrary library;
  STILE_IMPORT(version, nvrtcVersion, int(int*, int*));
  STILE_IMPORT(describe, nvrtcGetErrorString, const char*(int));
  STILE_IMPORT(create, nvrtcCreateProgram, int(Program*, const char*, const char*, int, Strings, Strings));
  STILE_IMPORT(destroy, nvrtcDestroyProgram, int(Program*));
  STILE_IMPORT(compile, nvrtcCompileProgram, int(Program, int, Strings));
  STILE_IMPORT(log_size, nvrtcGetProgramLogSize, int(Program, std::size_t*));
  STILE_IMPORT(log, nvrtcGetProgramLog, int(Program, char*));
  STILE_IMPORT(ptx_size, nvrtcGetPTXSize, int(Program, std::size_t*));
  STILE_IMPORT(ptx, nvrtcGetPTX, int(Program, char*));
};

const Nvrtc& nvrtc() {
  static const Nvrtc api{load_nvrtc(toolkit::nvrtc().path)};
  return api;
}

// `names` are without dashes.
bool has_option(const Source& source, std::initializer_list<std::string_view> names) {
  return std::ranges::any_of(source.options, [&](std::string_view option) {
    option.remove_prefix(std::min(option.find_first_not_of(" -"), option.size()));
    return std::ranges::any_of(names, [&](std::string_view name) { return option.starts_with(name); });
  });
}

// Once NVRTC has compiled with less optimisation, it makes worse code for the rest of the process, which the disk cache
// would keep. So those options go to a second copy of the library.
const Nvrtc& nvrtc_for(const Source& source) {
  if (!has_option(source, {"G", "device-debug", "O"})) return nvrtc();
  static const Nvrtc second = [] {
    const std::string copy = text("/proc/self/fd/{}", memfd_create("nvrtc", MFD_CLOEXEC));
    write_file(copy, read_file(toolkit::nvrtc().path));
    return Nvrtc{load_nvrtc(copy)};
  }();
  return second;
}

std::string fetch_text(Program program, int (*get_size)(Program, std::size_t*), int (*get_text)(Program, char*)) {
  std::size_t size = 0;
  if (get_size(program, &size) != 0 || size == 0) return {};
  std::string result(size, '\0');
  get_text(program, result.data());
  result.pop_back();  // the terminator
  return result;
}

// The user's options come last, and so win.
std::vector<std::string> options_for(const Source& source, std::string_view target) {
  std::vector<std::string> options = {"--std=c++20", "--generate-line-info", "--device-as-default-execution-space",
                                      "--no-cache", "--modify-stack-limit=false"};
  // NVRTC would keep the first architecture's suffix, and join it to the second's number.
  if (!has_option(source, {"arch", "gpu-architecture"})) {
    options.push_back(text("--gpu-architecture=compute_{}", target.substr(3)));
  }
  options.insert(options.end(), source.options.begin(), source.options.end());
  return options;
}

std::optional<std::string> cache_digest(const Source& source, const std::vector<std::string>& options) {
  cache::Key key;
  key.add("ptx").add(toolkit::nvrtc().fingerprint).add(detail::embedded_headers_digest());
  key.add(source.name).add(source.text).add(std::to_string(options.size()));
  for (const std::string& option : options) key.add(option);
  if (!detail::add_included_files(key, source)) return {};
  return key.digest();
}

// NVRTC puts the working folder before each relative name, which would tie a cached entry to it.
std::string with_relative_file_names(std::string ptx) {
  std::error_code error;
  std::string prefix = "\"";
  const std::string folder = fs::current_path(error) / "";
  for (const unsigned char byte : folder) prefix += byte < 0x80 ? std::string(1, byte) : text("\\{:o}", byte);
  if (error) return ptx;
  for (std::size_t at = ptx.find("\n\t.file\t"); at != std::string::npos; at = ptx.find("\n\t.file\t", at + 1)) {
    const std::size_t quote = ptx.find('"', at);
    if (ptx.compare(quote, prefix.size(), prefix) == 0) ptx.erase(quote + 1, prefix.size() - 1);
  }
  return ptx;
}

std::string run_nvrtc(const Source& source, std::vector<std::string> options) {
  const Nvrtc& api = nvrtc_for(source);
  std::vector<const char*> names, texts, arguments;
  for (const detail::EmbeddedHeader& header : detail::embedded_headers()) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  for (const std::string& folder : toolkit::include_folders()) options.push_back("-I" + folder);
  arguments.reserve(options.size());
  for (const std::string& option : options) arguments.push_back(option.c_str());

  const std::string code(plain_text(source.text, source.name));
  Program program = nullptr;
  int status = api.create(&program, code.c_str(), source.name.c_str(), static_cast<int>(names.size()), texts.data(),
                          names.data());
  const std::unique_ptr<Program, int (*)(Program*)> owner(&program, api.destroy);
  ++detail::ptx_compilations;
  if (status == 0) status = api.compile(program, static_cast<int>(arguments.size()), arguments.data());
  if (status != 0) {
    const std::string log = detail::with_layouts_in_short(fetch_text(program, api.log_size, api.log));
    fail<CompileError>("{} does not compile:\n{}", source.name, log.empty() ? api.describe(status) : log);
  }
  std::string ptx = fetch_text(program, api.ptx_size, api.ptx);
  if (ptx.empty()) {
    fail<InvalidArgument>("{}: NVRTC makes no PTX with these options; leave out those such as -dlto", source.name);
  }
  return with_relative_file_names(std::move(ptx));
}

std::string ptx_of(const Source& source, std::string_view target) {
  if (has_extension(source.name, ".ptx")) return std::string(plain_text(source.text, source.name));
  // NVRTC copies the name into the PTX's line table as it is.
  if (source.name.find_first_of("\"\r\n") != std::string::npos) {
    fail<InvalidArgument>("source name is '{}'; rename it without quotation marks and line breaks", source.name);
  }
  const std::vector<std::string> options = options_for(source, target);
  const std::optional<std::string> digest = cache_digest(source, options);
  if (!digest) return run_nvrtc(source, options);
  if (std::optional<std::string> ptx = cache::load(*digest)) return std::move(*ptx);

  std::string ptx = run_nvrtc(source, options);
  // A header may have been saved while the compiler ran.
  if (cache_digest(source, options) == digest) cache::store(*digest, ptx);
  return ptx;
}

}  // namespace

std::string detail::nvrtc_version() {
  int major = 0, minor = 0;
  nvrtc().version(&major, &minor);
  return text("{}.{}", major, minor);
}

std::string compile_to_ptx(const Source& source, std::string_view target) {
  detail::refuse_in_production("compiling " + source.name);
  detail::check_target(target);
  std::string ptx = ptx_of(source, target);
  return source.scrub ? ptx::with_scrub(ptx, source.name) : ptx;
}

}  // namespace stile
