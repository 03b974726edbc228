// Instructions that only move bits about. Following them bit by bit keeps a public field public beside a secret one.
#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "sim/instruction.hpp"

namespace stile::audit {

// Some bits of one word of a result depend on some bits of a register.
struct Wire {
  sim::Row from = 0;
  std::uint32_t from_bits = 0;
  std::uint32_t floods = 0;  // if any, the bits that each of those reaches, as a sign does
  std::uint8_t to = 0;       // indexes Instruction::writes
  std::uint8_t rotation = 0;
  bool carries = false;  // each also reaches all the bits above it

  std::uint32_t reached_by(std::uint32_t bits) const {
    if (floods != 0) return floods;
    const std::uint32_t moved = std::rotl(bits, rotation);
    return carries ? moved | -moved : moved;
  }
};

inline constexpr unsigned most_wired_rows = 16;

// For mov, logic, shifts, bfe, bfi, prmt, integer cvt, and the low half of integer sums and products.
class Wiring {
 public:
  static std::optional<Wiring> of(const sim::Instruction& instruction);

  // The sources that say where bits go, such as a shift's count; none if they are all constants.
  std::span<const sim::OperandValue> controls() const { return controls_; }
  // With no controls. A bit with no wire is public.
  std::span<const Wire> wires() const { return wires_; }
  // For these values of the controls.
  void connect(std::span<const std::uint32_t> controls, std::vector<Wire>& wires) const;

 private:
  enum class Kind : std::uint8_t;
  class Maker;

  Wiring(const sim::Instruction& instruction, Kind kind) : instruction_(&instruction), kind_(kind) {}

  const sim::Instruction* instruction_;
  Kind kind_;
  std::span<const sim::OperandValue> controls_;
  std::vector<Wire> wires_;
};

}  // namespace stile::audit
