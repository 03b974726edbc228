// Which bits of which lanes of a warp's registers are secret.
#pragma once

#include <array>
#include <optional>
#include <span>

#include "audit/track/paths.hpp"
#include "sim/instruction.hpp"

namespace stile::audit {

using sim::Mask;

// Lanes that hold a secret, and the path of one of them.
struct SecretLanes {
  Mask lanes = 0;
  Label label = untouched;

  explicit operator bool() const { return lanes != 0; }
  bool has(unsigned lane) const { return (lanes >> lane & 1) != 0; }
  SecretLanes within(Mask mask) const { return {lanes & mask, label}; }
  // All the lanes, if any is secret.
  SecretLanes spread() const { return {lanes != 0 ? sim::all_lanes : 0, label}; }

  // The first path stays.
  SecretLanes& operator|=(SecretLanes other) {
    if (lanes == 0) label = other.label;
    lanes |= other.lanes;
    return *this;
  }
};

inline SecretLanes operator|(SecretLanes first, SecretLanes second) { return first |= second; }

// One row of registers.
struct Taint {
  std::array<Mask, 4> bytes{};
  Label label = untouched;
  std::uint32_t public_bits = 0;  // in every lane, even in the bytes that are secret

  // To add bits to.
  static Taint blank() { return {.public_bits = ~0U}; }

  static Taint whole(SecretLanes secret) {
    return {{secret.lanes, secret.lanes, secret.lanes, secret.lanes}, secret.label};
  }

  SecretLanes any() const { return {bytes[0] | bytes[1] | bytes[2] | bytes[3], label}; }
  SecretLanes byte(unsigned index) const { return {bytes[index], label}; }

  void add(unsigned index, SecretLanes secret) {
    label = (any() | secret).label;
    bytes[index] |= secret.lanes;
    if (secret) public_bits &= ~(0xffU << 8 * index);
  }

  void add_bits(std::uint32_t bits, SecretLanes secret) {
    if (label == untouched) label = secret.label;
    for (unsigned index = 0; index < 4; ++index) bytes[index] |= (bits >> 8 * index & 0xff) != 0 ? secret.lanes : 0;
    public_bits &= ~bits;
  }

  // The bytes that are secret in just those lanes, as a mask of their bits.
  std::uint32_t bytes_secret_in(Mask lanes) const {
    std::uint32_t bits = 0;
    for (unsigned index = 0; index < 4; ++index) bits |= bytes[index] == lanes ? 0xffU << 8 * index : 0;
    return bits;
  }

  void add(SecretLanes secret) {
    label = (any() | secret).label;
    for (Mask& each : bytes) each |= secret.lanes;
    if (secret) public_bits = 0;
  }

  // The secret bits of `lanes`, if they are the same in each.
  std::optional<std::uint32_t> bits_alike_in(Mask lanes) const {
    if ((bytes[0] & bytes[1] & bytes[2] & bytes[3] & lanes) == lanes) return ~public_bits;
    std::uint32_t bits = 0;
    for (unsigned index = 0; index < 4; ++index) {
      const Mask secret = bytes[index] & lanes;
      if (secret == lanes) {
        bits |= 0xffU << 8 * index;
      } else if (secret != 0) {
        return std::nullopt;
      }
    }
    return bits & ~public_bits;
  }

  static Taint in_all_lanes(std::uint32_t bits, Label path) {
    if (bits == ~0U) return whole({sim::all_lanes, path});
    const auto lanes = [=](std::uint32_t byte) { return (bits & byte) != 0 ? sim::all_lanes : 0; };
    return {{lanes(0xff), lanes(0xff00), lanes(0xff0000), lanes(0xff000000)}, path, ~bits};
  }

  // Takes `lanes` from `value`.
  [[gnu::always_inline]] void assign(Mask lanes, const Taint& value) {
    if (lanes == sim::all_lanes) {
      *this = value;
      return;
    }
    if (value.any().within(lanes)) {
      label = value.label;
      public_bits = value.public_bits & (any().within(~lanes) ? public_bits : ~0U);
    }
    for (unsigned index = 0; index < 4; ++index) bytes[index] = (bytes[index] & ~lanes) | (value.bytes[index] & lanes);
  }
};

// One warp's rows.
class WarpTaint {
 public:
  explicit WarpTaint(Taint* rows) : rows_(rows) {}

  Taint& operator[](sim::Row row) const { return rows_[row]; }
  // One word of an operand, which may be a constant.
  const Taint& word(const sim::OperandValue& value, unsigned index) const {
    return rows_[index < value.rows ? value.reg.low + index : sim::zero_row];
  }

  SecretLanes any(std::span<const sim::Row> rows, Mask lanes) const {
    SecretLanes secret;
    for (const sim::Row row : rows) secret |= rows_[row].any().within(lanes);
    return secret;
  }

  SecretLanes any(std::span<const sim::OperandValue> values, Mask lanes) const {
    SecretLanes secret;
    for (const sim::OperandValue& value : values) {
      for (unsigned index = 0; index < value.rows; ++index) secret |= word(value, index).any().within(lanes);
    }
    return secret;
  }

  void assign(std::span<const sim::Row> rows, Mask lanes, SecretLanes secret) const {
    for (const sim::Row row : rows) rows_[row].assign(lanes, Taint::whole(secret));
  }

 private:
  Taint* rows_;
};

}  // namespace stile::audit
