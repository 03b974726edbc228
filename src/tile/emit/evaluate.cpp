// The ops that can give their result in any distribution.
#include <numeric>

#include "tile/emit/ops.hpp"
#include "tile/emit/shared_tiles.hpp"

namespace stile::tile {
namespace {

Operands count_up(Emitter& emitter, const Op& op, const Distribution& wanted) {
  Ptx& ptx = emitter.ptx;
  const Operand first = ptx.resize(emitter.coordinate(wanted, 0, 0), width_of(op.result()->type), false);
  Operands elements;
  for (int value = 0; value < wanted.values(); ++value) {
    elements.push_back(ptx.add(first, op.attributes.integer("start") + wanted.value_coordinate(value, 0)));
  }
  return elements;
}

Operands stretch(const Operands& source, const Distribution& from, const Distribution& to) {
  Operands elements;
  for (int value = 0; value < to.values(); ++value) {
    std::vector<int> at = to.value_coordinates(value);
    for (int axis = 0; axis < to.rank(); ++axis) at[axis] = from.shape()[axis] == 1 ? 0 : at[axis];
    elements.push_back(source[from.value_at(at)]);
  }
  return elements;
}

Operands join(Emitter& emitter, const Op& op, const Distribution& wanted) {
  const Distribution halves = operand_distribution(op, wanted).value_or(emitter.distribution(op.operands[0]));
  const Operands first = emitter.get(op.operands[0], halves), second = emitter.get(op.operands[1], halves);
  Operands pairs;
  for (std::size_t i = 0; i < first.size(); ++i) pairs.insert(pairs.end(), {first[i], second[i]});
  return redistribute(emitter, pairs, op.result()->type, halves.joined(), wanted);
}

Tiles split(Emitter& emitter, const Op& op, const Distribution& wanted) {
  const Operands pairs = emitter.get(op.operands[0], wanted.joined());
  Tiles halves(2);
  for (std::size_t i = 0; i < pairs.size(); ++i) halves[i % 2].push_back(pairs[i]);
  return halves;
}

Operands rearrange(Emitter& emitter, const Op& op, const Distribution& wanted) {
  const Value* source = op.operands[0];
  if (const auto needed = operand_distribution(op, wanted)) return emitter.get(source, *needed);
  const Distribution held = emitter.distribution(source);
  return exchange(emitter, {emitter.get(source, held)}, {&source->type, 1}, held, wanted).front();
}

// Of neighbours that are known to be equal, only the first is used, and so only the first is computed.
void share_equal_elements(Operands& elements, const ValueFacts& facts, const Distribution& distribution) {
  for (int axis = 0; axis < distribution.rank(); ++axis) {
    const int run = std::gcd(facts.axes[axis].constant, distribution.run(axis));
    if (run == 1) continue;
    for (const std::vector<int>& equal : distribution.vectors(axis, run)) {
      for (const int value : equal) elements[value] = elements[equal.front()];
    }
  }
}

}  // namespace

Tiles evaluate(Emitter& emitter, const Op& op, const Distribution& wanted) {
  switch (op.code) {
    case Opcode::range: return {count_up(emitter, op, wanted)};
    case Opcode::splat: return {Operands(wanted.values(), emitter.scalar(op.operands[0]))};
    case Opcode::broadcast: {
      const Distribution source = wanted.collapsed(op.operands[0]->type.shape);
      return {stretch(emitter.get(op.operands[0], source), source, wanted)};
    }
    case Opcode::expand_dims:
    case Opcode::reshape:
    case Opcode::transpose:
    case Opcode::pin: return {rearrange(emitter, op, wanted)};
    case Opcode::join: return {join(emitter, op, wanted)};
    case Opcode::split: return split(emitter, op, wanted);
    case Opcode::gather: return {gather(emitter, op, wanted)};
    case Opcode::histogram: return {histogram(emitter, op, wanted)};
    default: break;
  }
  Tiles operands;
  for (const Value* operand : op.operands) operands.push_back(emitter.get(operand, wanted));
  Tiles results = apply_elementwise(emitter, op, operands, wanted.values());
  const Type& type = op.result()->type;
  if (!type.is_scalar() && (type.is_bool() || op.code == Opcode::divide || op.code == Opcode::shift_right)) {
    share_equal_elements(results[0], emitter.facts[op.result()], wanted);
  }
  return results;
}

}  // namespace stile::tile
