#include "sim/exec/reduction.hpp"

#include <cstring>

#include "sim/exec/arithmetic.hpp"
#include "sim/numerics/arithmetic.hpp"

namespace stile::sim {
namespace {

using Operation = Reduction::Operation;

// A packed pair is two elements.
Type element_of(Type type) { return type == Type::f16x2 ? Type::f16 : type == Type::bf16x2 ? Type::bf16 : type; }

std::uint64_t combine_floats(const Reduction& reduction, Type type, std::uint64_t old, std::uint64_t operand) {
  const Format format = Floats::of(type).format;
  if (reduction.operation == Operation::min) return numerics::minimum(format, old, operand);
  if (reduction.operation == Operation::max) return numerics::maximum(format, old, operand);
  return numerics::add(format, old, operand, {.ftz = reduction.flushes_subnormals && type == Type::f32});
}

std::uint64_t combine_integers(Operation operation, Type type, std::uint64_t old, std::uint64_t operand) {
  // Flipping the sign bit makes signed values compare as unsigned ones.
  const std::uint64_t sign = ptx::is_signed(type) ? std::uint64_t{1} << (ptx::bits_of(type) - 1) : 0;
  switch (operation) {
    case Operation::min: return (old ^ sign) < (operand ^ sign) ? old : operand;
    case Operation::max: return (old ^ sign) > (operand ^ sign) ? old : operand;
    case Operation::inc: return old >= operand ? 0 : old + 1;
    case Operation::dec: return old == 0 || old > operand ? operand : old - 1;
    case Operation::bit_and: return old & operand;
    case Operation::bit_or: return old | operand;
    case Operation::bit_xor: return old ^ operand;
    default: return old + operand;
  }
}

}  // namespace

Operation Reduction::take_operation(Decoder& d) {
  return static_cast<Operation>(d.choice({"add", "min", "max", "inc", "dec", "and", "or", "xor", "exch", "cas"}));
}

Reduction Reduction::take(Decoder& d) {
  d.flag("noftz");
  const Reduction reduction{take_operation(d), d.type()};
  if (!reduction.is_defined()) d.malformed("the operation is not defined for this type");
  return reduction;
}

bool Reduction::is_defined() const {
  const Type element = element_of(type);
  if (operation >= Operation::exch) return !ptx::is_float(type) && ptx::bits_of(type) >= 16;
  if (element == Type::f16 || element == Type::bf16) return operation <= Operation::max;
  if (type == Type::f32 || type == Type::f64) return operation == Operation::add;
  return type == Type::b32 || type == Type::u32 || type == Type::s32 || ptx::bits_of(type) == 64;
}

std::uint64_t Reduction::combine(std::uint64_t old, std::uint64_t operand) const {
  return ptx::is_float(type) ? combine_floats(*this, element_of(type), old, operand)
                             : combine_integers(operation, type, old, operand);
}

void Reduction::apply(std::byte* memory, const std::byte* operand, std::size_t bytes) const {
  const unsigned size = ptx::bytes_of(element_of(type));
  for (std::size_t at = 0; at + size <= bytes; at += size) {
    std::uint64_t old = 0, value = 0;
    std::memcpy(&old, memory + at, size);
    std::memcpy(&value, operand + at, size);
    const std::uint64_t result = combine(old, value);
    std::memcpy(memory + at, &result, size);
  }
}

}  // namespace stile::sim
