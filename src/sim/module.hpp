// A parsed module with its .global and .const variables in place.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "ptx/program.hpp"
#include "sim/observer.hpp"

namespace stile::sim {

constexpr std::uint64_t align_up(std::uint64_t value, std::uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

// "_ZZ6kernelE4tile" is kernel::tile, which gives "tile".
std::string source_name(std::string_view symbol);

class LoadedModule {
 public:
  LoadedModule(std::string ptx, std::string_view name);

  // Of a function, or of a .global or .const variable in its own state space. The operand's offset is included.
  std::uint64_t address_of(const ptx::Operand& symbol) const;

  const std::string ptx;
  const ptx::Program program;
  std::vector<std::byte> constants;
  std::vector<Placed> constant_variables;

 private:
  void check_target() const;
  void place(std::size_t index);
  void initialise(std::size_t index);

  std::vector<std::uint64_t> addresses_;  // by variable
  std::vector<std::shared_ptr<void>> buffers_;
};

// The index in Program::functions for a function pointer, which may be out of range.
std::uint64_t function_at(std::uint64_t address);

}  // namespace stile::sim
