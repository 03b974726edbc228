#include "stile/module.hpp"

#include <fmt/ranges.h>

#include <cxxabi.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/compiler/compiler.hpp"
#include "runtime/device_impl.hpp"
#include "runtime/loading.hpp"
#include "runtime/parameters.hpp"
#include "stile/error.hpp"
#include "support/extension.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace stile {
namespace {

// "_Z4fillIfEvPT_" is "void fill<float>(float*)", which gives "fill<float>".
std::string cpp_name(const std::string& symbol) {
  if (!symbol.starts_with("_Z")) return symbol;
  const std::unique_ptr<char, void (*)(void*)> demangled(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                                         std::free);
  if (!demangled) return symbol;
  std::string_view name = demangled.get();
  if (constexpr std::string_view result = "void "; name.starts_with(result)) name.remove_prefix(result.size());
  for (int depth = 0; name.ends_with(')') || (depth > 0 && !name.empty());) {
    depth += (name.back() == ')') - (name.back() == '(');
    name.remove_suffix(1);
  }
  return std::string(name);
}

std::string find_symbol(const std::vector<std::string>& symbols, std::string_view name) {
  if (std::find(symbols.begin(), symbols.end(), name) != symbols.end()) return std::string(name);
  std::vector<std::string> cpp_names, matches;
  for (const std::string& symbol : symbols) {
    if (cpp_names.emplace_back(cpp_name(symbol)) == name) matches.push_back(symbol);
  }
  if (matches.size() == 1) return matches.front();
  if (!matches.empty()) fail<InvalidArgument>("kernel '{}' is overloaded; use {}", name, fmt::join(matches, " or "));
  if (symbols.empty()) fail<InvalidArgument>("kernel '{}' is not in the module, which has no kernels", name);
  fail<InvalidArgument>("kernel '{}' is not in the module; it has {}", name, fmt::join(cpp_names, ", "));
}

}  // namespace

std::string target_of(Device device) { return detail::target_for(device.info().compute_capability); }

Module Module::compile(Device device, const Source& source) { return {device, detail::load_source(device, source)}; }

Module Module::from_ptx(Device device, std::string_view ptx, std::string_view name) {
  return {device, detail::load_ptx(device, ptx, name)};
}

Module Module::from_file(Device device, const std::string& path) {
  if (has_extension(path, ".ptx")) return from_ptx(device, read_file(path), path);
  if (has_extension(path, ".cu")) return compile(device, {.text = read_file(path), .name = path});
  fail<InvalidArgument>("{}: a module's name must end in .cu or .ptx", path);
}

Kernel Module::kernel(std::string_view name) const {
  const std::string symbol = find_symbol(kernel_names(), name);
  return {device_, impl_->kernel(symbol), detail::parameter_kinds(ptx(), symbol)};
}

std::vector<std::string> Module::kernel_names() const { return impl_->kernel_names(); }

const std::string& Module::ptx() const { return impl_->ptx(); }

}  // namespace stile
