#include "audit/track/wires.hpp"

#include <algorithm>
#include <string_view>

namespace stile::audit {
namespace {

using sim::OperandValue;

class Wiring {
 public:
  explicit Wiring(const sim::Instruction& instruction)
      : source_(*instruction.source), in_(instruction.operands->sources), out_(instruction.operands->destinations) {}

  // False if the instruction is none of those that wires describe.
  bool connect_all() {
    const std::string_view opcode = source_.opcode, name = source_.name();
    if (in_.empty() || out_.empty() || out_[0].type == ptx::Type::pred) return false;
    if (name == "mov") return move();
    if (name == "and" || name == "or" || name == "xor" || name == "not") return logic(name == "and");
    if (name == "shl" || name == "shr") return shift(name == "shl");
    if (name == "bfe") return extract();
    if (name == "bfi") return insert();
    if (opcode == "prmt.b32") return permute();
    return name == "cvt" && std::count(opcode.begin(), opcode.end(), '.') == 2 && convert();
  }

  std::vector<Wire> wires;

 private:
  std::optional<std::uint64_t> constant(std::size_t source) const {
    const ptx::Operand& operand = source_.operands[source + 1];
    return operand.kind == ptx::Operand::Kind::integer ? std::optional(operand.value) : std::nullopt;
  }

  unsigned bits() const { return ptx::bits_of(out_[0].type); }

  // Bit `to` of the rows written depends on bit `bit` of `from`.
  void connect(unsigned to, const OperandValue& from, unsigned bit) {
    if (bit / 32 >= from.rows) return;
    const auto narrow = [](unsigned value) { return static_cast<std::uint8_t>(value); };
    const Wire wire{from.reg.low + bit / 32, narrow(bit / 8 % 4), narrow(to / 32), narrow(to / 8 % 4)};
    if (wires.empty() || wires.back() != wire) wires.push_back(wire);
  }

  // The result is `length` bits of the first source from `start` on, extended.
  void connect_field(unsigned start, unsigned length, bool is_signed, unsigned result_bits) {
    for (unsigned bit = 0; bit < (is_signed ? result_bits : length); ++bit) {
      connect(bit, in_[0], start + std::min(bit, length - 1));
    }
  }

  bool move() {
    const unsigned in_bits = ptx::bits_of(in_[0].type);
    unsigned position = 0, row = 0;
    for (const OperandValue& out : out_) {
      for (unsigned bit = 0; bit < bits(); bit += 8, position += 8) {
        if (out.rows > 0) connect(32 * row + bit, in_[position / in_bits], position % in_bits);
      }
      row += out.rows;
    }
    return row <= most_wired_rows;
  }

  bool logic(bool masks) {
    for (unsigned bit = 0; bit < bits(); bit += 8) {
      const auto clears = [&](std::size_t source) { return (constant(source).value_or(~0ULL) >> bit & 0xff) == 0; };
      if (masks && (clears(0) || clears(1))) continue;
      for (const OperandValue& in : in_) connect(bit, in, bit);
    }
    return true;
  }

  bool shift(bool left) {
    const std::optional<std::uint64_t> count = constant(1);
    if (!count || *count >= bits()) return false;
    if (!left) connect_field(*count, bits() - *count, ptx::is_signed(out_[0].type), bits());
    for (unsigned bit = *count; left && bit < bits(); ++bit) connect(bit, in_[0], bit - *count);
    return true;
  }

  bool extract() {
    const std::optional<std::uint64_t> start = constant(1), length = constant(2);
    if (!start || !length || *start >= bits() || *length == 0 || *length > bits() - *start) return false;
    connect_field(*start, *length, ptx::is_signed(out_[0].type), bits());
    return true;
  }

  bool insert() {
    const std::optional<std::uint64_t> start = constant(2), length = constant(3);
    if (!start || !length || *start >= bits() || *length > bits()) return false;
    for (unsigned bit = 0; bit < bits(); ++bit) {
      const bool in_field = bit >= *start && bit - *start < *length;
      connect(bit, in_[in_field ? 0 : 1], in_field ? bit - *start : bit);
    }
    return true;
  }

  bool permute() {
    const std::optional<std::uint64_t> selectors = constant(2);
    for (unsigned byte = 0; selectors && byte < 4; ++byte) {
      const unsigned chosen = *selectors >> 4 * byte & 7;
      connect(8 * byte, in_[chosen / 4], 8 * (chosen % 4));
    }
    return selectors.has_value();
  }

  // The result fills its register, which may be wider than its type.
  bool convert() {
    const ptx::Type to = out_[0].type, from = in_[0].type;
    if (ptx::is_float(to) || ptx::is_float(from)) return false;
    const bool widens = ptx::bits_of(from) < bits();
    connect_field(0, std::min(ptx::bits_of(from), bits()), ptx::is_signed(widens ? from : to), 32 * out_[0].rows);
    return true;
  }

  const ptx::Instruction& source_;
  std::span<const OperandValue> in_, out_;
};

}  // namespace

std::optional<std::vector<Wire>> wires_of(const sim::Instruction& instruction) {
  Wiring wiring(instruction);
  if (instruction.writes.empty() || !wiring.connect_all()) return std::nullopt;
  return std::move(wiring.wires);
}

}  // namespace stile::audit
