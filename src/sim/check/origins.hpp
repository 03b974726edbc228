// Which static shared array each address is made from. Only ptxas knows where the arrays lie, so no correct kernel
// reaches one from the address of another.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "ptx/program.hpp"

namespace stile::sim::check {

// A register has an origin if every instruction that writes it moves that one array's address, or adds an offset to it.
class Origins {
 public:
  Origins(const ptx::Program& program, const ptx::Function& function);

  // An index of Program::variables, for an operand in brackets.
  std::optional<std::size_t> array_of(const ptx::Operand& address) const;

 private:
  // A variable's index, or one of these.
  using Origin = std::size_t;
  static constexpr Origin unknown = ~Origin{0}, unwritten = unknown - 1;

  static Origin common(Origin a, Origin b);
  Origin origin_of(const ptx::Operand& operand) const;
  Origin origin_of(const ptx::Instruction& instruction) const;
  bool involves_address(const ptx::Operand& operand) const;

  const ptx::Program& program_;
  // By register. What involves an address, such as the distance between two arrays, is not taken for an offset.
  std::vector<bool> involves_address_;
  std::vector<Origin> origins_;
};

}  // namespace stile::sim::check
