#include "sim/module.hpp"

#include <cxxabi.h>
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "sim/h100.hpp"
#include "sim/memory.hpp"
#include "stile/error.hpp"
#include "support/text.hpp"

namespace stile::sim {
namespace {

// Member function pointers keep a flag in their low bit.
constexpr std::uint64_t function_spacing = 16;
constexpr std::uint64_t max_global_bytes = std::uint64_t{1} << 30;

}  // namespace

LoadedModule::LoadedModule(std::string text, std::string_view name)
    : ptx(std::move(text)), program(ptx::parse(ptx, name)), addresses_(program.variables.size()) {
  check_target();
  std::uint64_t global_bytes = 0;
  for (const ptx::Variable& variable : program.variables) {
    if (variable.space == ptx::Space::global) global_bytes += variable.bytes;
    if (global_bytes <= max_global_bytes) continue;
    fail<NoVerdict>("{}:{}: with `{}`, .global variables take {} bytes; the simulator allows {}, so pass a buffer",
                    program.name, variable.line, variable.name, global_bytes, max_global_bytes);
  }
  for (std::size_t index = 0; index < addresses_.size(); ++index) place(index);
  for (std::size_t index = 0; index < addresses_.size(); ++index) initialise(index);
}

std::uint64_t LoadedModule::address_of(const ptx::Operand& symbol) const {
  if (symbol.kind == ptx::Operand::Kind::variable) return addresses_[symbol.value] + symbol.offset;
  const std::uint64_t function = program.functions[symbol.value].alias_of.value_or(symbol.value);
  return generic_address(Window::code, function * function_spacing);
}

std::string source_name(std::string_view symbol) {
  std::string name(symbol);
  if (!name.starts_with("_Z")) return name;
  const std::unique_ptr<char, void (*)(void*)> demangled(abi::__cxa_demangle(name.c_str(), nullptr, nullptr, nullptr),
                                                         std::free);
  if (demangled) name = demangled.get();
  return name.substr(name.rfind(':') + 1);
}

std::uint64_t function_at(std::uint64_t address) {
  const std::uint64_t offset = address - generic_address(Window::code, 0);
  return offset % function_spacing == 0 ? offset / function_spacing : UINT64_MAX;
}

void LoadedModule::check_target() const {
  if (program.capability > h100::compute_capability) {
    fail<NoVerdict>("{}: the target is {}, but the simulator is an H100; compile for sm_90a or lower", program.name,
                    program.target);
  }
}

void LoadedModule::place(std::size_t index) {
  const ptx::Variable& variable = program.variables[index];
  if (variable.space == ptx::Space::global) {
    buffers_.push_back(allocate_global(variable.bytes, variable.name));
    addresses_[index] = reinterpret_cast<std::uintptr_t>(buffers_.back().get());
  } else if (variable.space == ptx::Space::constant) {
    addresses_[index] = align_up(constants.size(), variable.alignment);
    if (addresses_[index] + variable.bytes > h100::constant_bytes) {
      fail<InvalidArgument>("{}:{}: with `{}`, .const variables take {} bytes; the limit is {}", program.name,
                            variable.line, variable.name, addresses_[index] + variable.bytes, h100::constant_bytes);
    }
    constants.resize(addresses_[index] + variable.bytes);
    constant_variables.push_back({variable.name, addresses_[index], variable.bytes});
  }
}

void LoadedModule::initialise(std::size_t index) {
  const ptx::Variable& variable = program.variables[index];
  if (variable.initial.empty()) return;
  std::byte* host = variable.space == ptx::Space::global
                        ? host_range(reinterpret_cast<void*>(addresses_[index]), variable.initial.size())
                        : &constants[addresses_[index]];
  std::copy(variable.initial.begin(), variable.initial.end(), host);
  for (const ptx::Variable::Relocation& relocation : variable.relocations) {
    std::uint64_t address = address_of(relocation.symbol);
    if (relocation.generic && relocation.symbol.kind == ptx::Operand::Kind::variable &&
        program.variables[relocation.symbol.value].space == ptx::Space::constant) {
      address = generic_address(Window::constant, address);
    }
    address >>= relocation.shift;
    std::memcpy(host + relocation.at, &address, relocation.bytes);
  }
}

}  // namespace stile::sim
