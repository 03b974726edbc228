#include "tile/emit/combiner.hpp"

#include <algorithm>
#include <limits>

#include "tile/ir/kinds.hpp"

namespace stile::tile {
namespace {

// Of an op that commutes.
std::optional<Operand> identity_of(const Op& op) {
  const Type& type = op.result()->type;
  const auto number = [&](double real, std::uint64_t whole) {
    return type.is_real() ? real_immediate(real, type.element)
                          : immediate(static_cast<std::int64_t>(whole), width_of(type));
  };
  const std::uint64_t lowest = least_of(type);
  // Unless NaN propagates, it loses to everything.
  const double beyond = op.attributes.flag("propagate_nan") ? std::numeric_limits<double>::infinity()
                                                            : std::numeric_limits<double>::quiet_NaN();
  switch (op.code) {
    case Opcode::add:
    case Opcode::bit_or:
    case Opcode::bit_xor: return number(-0.0, 0);
    case Opcode::multiply: return number(1, 1);
    case Opcode::bit_and: return number(0, ~std::uint64_t{0});
    case Opcode::minimum: return number(beyond, ~lowest);
    case Opcode::maximum: return number(-beyond, lowest);
    default: return std::nullopt;
  }
}

}  // namespace

Combiner::Combiner(Emitter& emitter, const Op& op, const Distribution& distribution, bool has_padding)
    : emitter_(emitter), op_(op), distribution_(distribution), has_padding_(has_padding) {
  const Block& block = op.blocks[0];
  for (std::size_t i = 0; i < op.operands.size(); ++i) {
    types_.push_back(op.operands[i]->type);
    const Op* last = block.results[i]->definition;
    const Values sides{block.arguments[i], block.arguments[op.operands.size() + i]};
    const auto identity =
        last && std::ranges::is_permutation(last->operands, sides) ? identity_of(*last) : std::nullopt;
    is_symmetric_ = is_symmetric_ && identity;
    identities_.push_back(identity.value_or(Operand{}));
  }
  if (has_padding && !is_symmetric_) types_.push_back({DType::boolean});
}

Tiles Combiner::operands() const {
  Tiles tiles;
  for (const Value* operand : op_.operands) tiles.push_back(emitter_.get(operand, distribution_));
  if (!has_padding_) return tiles;
  if (!is_symmetric_) tiles.emplace_back();
  for (int value = 0; value < distribution_.values(); ++value) {
    const Operand inside = emitter_.is_inside(distribution_, value, static_cast<int>(op_.attributes.integer("axis")));
    if (!is_symmetric_) tiles.back().push_back(inside);
    for (std::size_t i = 0; is_symmetric_ && i < tiles.size(); ++i) {
      tiles[i][value] = emitter_.ptx.select(inside, tiles[i][value], identities_[i]);
    }
  }
  return tiles;
}

// Both arms of a branch are computed.
void Combiner::run(const Block& block, std::unordered_map<const Value*, Operands>& values, int count) const {
  const auto get = [&](const Value* value) {
    return values.contains(value) ? values[value] : Operands(count, emitter_.scalar(value));
  };
  for (const Op* op : block.ops) {
    Tiles operands, results;
    for (const Value* operand : op->operands) operands.push_back(get(operand));
    if (op->code == Opcode::branch) {
      for (const Block& arm : op->blocks) run(arm, values, count);
      for (std::size_t i = 0; i < op->results.size(); ++i) {
        Operands& result = results.emplace_back(get(op->blocks[0].results[i]));
        const Operands other = get(op->blocks[1].results[i]);
        for (int k = 0; k < count; ++k) result[k] = emitter_.ptx.select(operands[0][k], result[k], other[k]);
      }
    } else if (op->blocks.empty()) {
      results = apply_elementwise(emitter_, *op, operands, count);
    } else {
      fail_at(op->location, "the function that combines elements cannot have a loop, unless it is a static one");
    }
    for (std::size_t i = 0; i < results.size(); ++i) values[op->results[i]] = std::move(results[i]);
  }
  for (const Value* result : block.results) values[result] = get(result);
}

Tiles Combiner::operator()(const Tiles& left, const Tiles& right) const {
  Ptx& ptx = emitter_.ptx;
  const Block& block = op_.blocks[0];
  const std::size_t operands = op_.operands.size();
  std::unordered_map<const Value*, Operands> values;
  for (std::size_t i = 0; i < operands; ++i) {
    values[block.arguments[i]] = left[i];
    values[block.arguments[operands + i]] = right[i];
  }
  run(block, values, static_cast<int>(left[0].size()));
  Tiles results;
  for (const Value* result : block.results) results.push_back(values[result]);
  if (types_.size() == operands) return results;
  results.emplace_back();
  for (std::size_t k = 0; k < left[0].size(); ++k) {
    const Operand has_left = left.back()[k], has_right = right.back()[k];
    for (std::size_t i = 0; i < operands; ++i) {
      results[i][k] = ptx.select(has_right, ptx.select(has_left, results[i][k], right[i][k]), left[i][k]);
    }
    results.back().push_back(ptx.bit_or(has_left, has_right));
  }
  return results;
}

Tiles Combiner::shuffled(std::string_view mode, const Tiles& tiles, Operand lane) const {
  Tiles results;
  for (std::size_t i = 0; i < tiles.size(); ++i)
    results.push_back(shuffle(emitter_.ptx, mode, tiles[i], types_[i], lane));
  return results;
}

Tiles Combiner::selected(Operand condition, const Tiles& a, const Tiles& b) const {
  Tiles results = a;
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t k = 0; k < a[i].size(); ++k) results[i][k] = emitter_.ptx.select(condition, a[i][k], b[i][k]);
  }
  return results;
}

Tiles slice_at(const Tiles& tiles, std::span<const Digit> digits, std::size_t digit, int index) {
  std::size_t below = 1;
  for (std::size_t i = 0; i < digit; ++i) below *= digits[i].extent;
  Tiles slices(tiles.size());
  for (std::size_t i = 0; i < tiles.size(); ++i) {
    for (std::size_t first = index * below; first < tiles[i].size(); first += below * digits[digit].extent) {
      slices[i].insert(slices[i].end(), tiles[i].begin() + first, tiles[i].begin() + first + below);
    }
  }
  return slices;
}

}  // namespace stile::tile
