// Loads, stores and atomics.
#include <algorithm>
#include <numeric>

#include "support/text.hpp"
#include "tile/emit/numbers.hpp"
#include "tile/emit/ops.hpp"

namespace stile::tile {
namespace {

// The registers that an instruction moves, and its type: ".v4.b32".
std::pair<Operands, std::string> moved_as(Ptx& ptx, const Operands& elements, int bytes) {
  const int total = bytes * static_cast<int>(elements.size());
  const Operands registers = elements.size() == 1 || bytes >= 4 ? elements : ptx.pack(elements, bytes);
  const std::string vector = registers.size() > 1 ? text(".v{}", registers.size()) : "";
  return {registers, text("{}.b{}", vector, 8 * total / static_cast<int>(registers.size()))};
}

std::string listed(int first, std::size_t count) {
  return count > 1 ? vector_pattern(first, static_cast<int>(count)) : text("${}", first);
}

// An op's operands, in the distribution in which it touches memory, and cut into vectors.
struct GlobalAccess {
  GlobalAccess(Emitter& emitter, const Op& op, int longest)
      : emitter(emitter),
        op(op),
        type(op.operands[0]->type.with_element(op.operands[0]->type.element)),
        distribution(type.is_scalar() ? emitter.distribution(op.operands[0]) : emitter.assignment.accesses.at(&op)) {
    for (const Value* operand : op.operands) operands.push_back(emitter.get(operand, distribution));
    if (mask_of(op)) mask = emitter.get(mask_of(op), distribution);
    int axis = 0, length = 1;
    for (int other = 0; other < type.rank(); ++other) {
      const int fits =
          std::gcd(emitter.facts.vector_length(op.operands[0], mask_of(op), other), distribution.run(other));
      if (fits > length) axis = other;
      length = std::max(length, fits);
    }
    vectors = distribution.vectors(axis, std::min(length, longest));
  }

  // `once` says that of the threads with replicas only one takes part.
  void announce(Access kind, bool once) const {
    const Value* pointers = op.operands[0];
    // One thread makes every access to a scalar, in order, wherever it points.
    const bool is_scattered = !type.is_scalar() && emitter.facts.contiguous_axis(pointers) < 0;
    const Owners owners{distribution, type.is_scalar() ? nullptr : pointers, is_scattered};
    emitter.memory.access_global(emitter.facts[pointers].origin, kind,
                                 once || !distribution.has_replicas() ? owners : Owners{});
  }

  Operand guard(int value, bool once) const {
    Ptx& ptx = emitter.ptx;
    const Operand exists =
        ptx.bit_and(emitter.is_inside(distribution, value), once ? emitter.is_owner(distribution) : always);
    return mask.empty() ? exists : ptx.bit_and(exists, mask[value]);
  }

  // Gives every replica what its owner alone has read.
  void set_shared_result(const Operands& elements) const {
    if (emitter.uses(op.result()) == 0) return;
    if (!distribution.has_replicas()) return emitter.set(op.result(), elements, distribution);
    const Distribution held = emitter.distribution(op.result());
    emitter.set(op.result(), exchange(emitter, {elements}, {&type, 1}, distribution, held).front(), held);
  }

  Emitter& emitter;
  const Op& op;
  Type type;
  Distribution distribution;
  Tiles operands;
  Operands mask;
  std::vector<std::vector<int>> vectors;
};

// PTX takes a cache operator or an eviction priority, but not both.
std::string with_hints(const Op& op, std::string_view name, std::string_view operators) {
  if (op.attributes.flag("volatile")) return text("{}.volatile.global", name);
  const std::string_view cache = op.attributes.text("cache", ""), eviction = op.attributes.text("eviction", "");
  if (!cache.empty() && operators.find(cache) != std::string_view::npos) return text("{}.global.{}", name, cache);
  return eviction.empty() ? text("{}.global", name) : text("{}.global.L1::{}", name, eviction);
}

std::string atomic_type(const Op& op, std::string_view operation, DType dtype) {
  const int bits = 8 * size_of(dtype);
  const bool is_real = Type{dtype}.is_real(),
             is_arithmetic = operation == "add" || operation == "min" || operation == "max";
  if (bits < (operation == "cas" || (is_real && operation == "add") ? 16 : 32) ||
      (is_real && is_arithmetic && operation != "add")) {
    fail_at(op.location, text("the card has no atomic {} of {}", operation, stile::name_of(dtype)));
  }
  if (!is_arithmetic) return text("b{}", bits);
  return operation == "add" && !is_real ? text("u{}", bits) : std::string(ptx_type(dtype));
}

// Before sm_90 bfloat16 has no atomic sum.
Operand add_by_swapping(Emitter& emitter, std::string_view prefix, Operand address, Operand value, Operand guard) {
  Ptx& ptx = emitter.ptx;
  const Operand seen = ptx.copy_of(immediate(0, Width::b16));
  emitter.when(guard, [&] {
    emitter.repeat({seen}, [&] {
      const Operand expected = ptx.copy_of(seen);
      const Operand sum = ptx.compute(Width::b16, "fma.rn.bf16", {value, real_immediate(1, DType::bfloat16), expected});
      ptx.emit(text("atom{}.cas.b16 $0, [$1], $2, $3", prefix), {seen}, {address, expected, sum});
      return ptx.compare("ne.b16", seen, expected);
    });
  });
  return seen;
}

}  // namespace

Operands to_stored(Ptx& ptx, Operands elements, const Type& type) {
  return type.is_bool() ? convert(ptx, 0, elements, DType::boolean, DType::uint8) : std::move(elements);
}

Operands from_stored(Ptx& ptx, Operands elements, const Type& type) {
  return type.is_bool() ? convert(ptx, 0, elements, DType::uint8, DType::boolean) : std::move(elements);
}

Operands load_vector(Ptx& ptx, std::string_view opcode, Operand address, const Operands& otherwise, int bytes,
                     Operand guard) {
  if (guard == never) return otherwise;
  auto [registers, type] = moved_as(ptx, otherwise, bytes);
  for (Operand& target : registers) target = guard == always ? ptx.variable(target.width) : ptx.copy_of(target);
  const std::string pattern = text("{}{} {}, [${}]", opcode, type, listed(0, registers.size()), registers.size());
  if (opcode.find("volatile") != std::string_view::npos) {
    ptx.emit(pattern, registers, {address}, guard);
  } else {
    ptx.emit_if_used(pattern, registers, {address}, guard);
  }
  if (otherwise.size() == 1 || bytes >= 4) return registers;
  Operands elements = ptx.unpack(registers, bytes);
  elements.resize(otherwise.size());
  return elements;
}

void store_vector(Ptx& ptx, std::string_view opcode, Operand address, const Operands& elements, int bytes,
                  Operand guard) {
  auto [registers, type] = moved_as(ptx, elements, bytes);
  const std::string pattern = text("{}{} [$0], {}", opcode, type, listed(1, registers.size()));
  registers.insert(registers.begin(), address);
  ptx.emit(pattern, {}, registers, guard);
}

void emit_load(Emitter& emitter, const Op& op) {
  Ptx& ptx = emitter.ptx;
  const GlobalAccess access(emitter, op, 16);
  // Replicas must agree, and memory that others are changing could tell each something else.
  const bool once = op.attributes.flag("volatile") || op.attributes.text("cache", "") == "cv";
  const std::string opcode = with_hints(op, "ld", "ca cg cs cv");
  const Operands zeros(access.distribution.values(), immediate(0, width_of(access.type)));
  Operands elements = to_stored(ptx, access.operands.size() > 2 ? access.operands[2] : zeros, access.type);
  access.announce(Access::read, once);
  for (const std::vector<int>& vector : access.vectors) {
    const Operands loaded = load_vector(ptx, opcode, access.operands[0][vector[0]], pick(elements, vector),
                                        access.type.element_bytes(), access.guard(vector[0], once));
    for (std::size_t i = 0; i < vector.size(); ++i) elements[vector[i]] = loaded[i];
  }
  elements = from_stored(ptx, elements, access.type);
  once ? access.set_shared_result(elements) : emitter.set(op.result(), elements, access.distribution);
}

void emit_store(Emitter& emitter, const Op& op) {
  const GlobalAccess access(emitter, op, 16);
  const std::string opcode = with_hints(op, "st", "wb cg cs wt");
  const Operands elements = to_stored(emitter.ptx, access.operands[1], access.type);
  access.announce(Access::write, true);
  for (const std::vector<int>& vector : access.vectors) {
    store_vector(emitter.ptx, opcode, access.operands[0][vector[0]], pick(elements, vector),
                 access.type.element_bytes(), access.guard(vector[0], true));
  }
}

void emit_atomic(Emitter& emitter, const Op& op) {
  Ptx& ptx = emitter.ptx;
  const GlobalAccess access(emitter, op, longest_atomic(op, emitter.compute_capability()));
  const DType dtype = access.type.element;
  const std::string_view operation = op.attributes.text("operation", "cas"), order = op.attributes.text("order");
  const std::string type = atomic_type(op, operation, dtype);
  // With its result unused, it has nothing to acquire.
  const bool only_writes =
      emitter.uses(op.result()) == 0 && operation != "cas" && operation != "exch" && order != "acquire";
  const bool releases = order == "release" || order == "acq_rel",
             adds_halves = size_of(dtype) == 2 && operation == "add";
  const std::string_view scope = op.attributes.text("scope");
  // A tile's own updates need no order among themselves, so one fence on each side serves them all.
  const bool uses_fences = access.vectors.size() > 1;
  const std::string prefix = text(".{}.{}.global",
                                  uses_fences               ? "relaxed"
                                  : only_writes && releases ? "release"
                                                            : order,
                                  scope);
  // One thread releases a flag on behalf of all.
  if (releases && access.type.elements() == 1) emitter.memory.publish_global();
  access.announce(Access::update, true);
  if (uses_fences && releases) ptx.emit(text("fence.acq_rel.{}", scope));

  Operands old(access.distribution.values());
  for (const std::vector<int>& vector : access.vectors) {
    const Operand address = access.operands[0][vector[0]], guard = access.guard(vector[0], true);
    Operands inputs = pick(access.operands[1], vector), outputs;
    if (adds_halves && dtype == DType::bfloat16 && emitter.compute_capability() < 90) {
      old[vector[0]] = add_by_swapping(emitter, prefix, address, inputs[0], guard);
      continue;
    }
    const bool is_paired = adds_halves && vector.size() > 1;
    if (is_paired) inputs = ptx.pack(inputs, 2);
    const std::size_t count = inputs.size();
    for (std::size_t i = 0; i < count && !only_writes; ++i)
      outputs.push_back(ptx.copy_of(immediate(0, inputs[i].width)));
    const int next = static_cast<int>(outputs.size());
    std::string pattern =
        text("{}{}.{}{}{}.{}{} {}[${}], {}", only_writes ? "red" : "atom", prefix, operation,
             adds_halves ? ".noftz" : "", count > 1 ? text(".v{}", count) : "", type, is_paired ? "x2" : "",
             only_writes ? "" : listed(0, count) + ", ", next, listed(next + 1, count));
    inputs.insert(inputs.begin(), address);
    if (op.code == Opcode::compare_and_swap) {
      inputs.push_back(access.operands[2][vector[0]]);
      pattern += ", $3";
    }
    ptx.emit(pattern, outputs, inputs, guard);
    if (is_paired) outputs = ptx.unpack(outputs, 2);
    for (std::size_t i = 0; i < outputs.size(); ++i) old[vector[i]] = outputs[i];
  }
  if (uses_fences && order.starts_with("acq") && !only_writes) ptx.emit(text("fence.acq_rel.{}", scope));
  access.set_shared_result(old);
}

}  // namespace stile::tile
