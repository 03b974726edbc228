// A function of scalars, applied to every element. Both arms of its branches are computed.
#include <bit>

#include "tile/language/rules.hpp"

namespace stile::tile::language {
namespace {

// Repeats ops on scalars as ops on tiles of one shape.
class Widener {
 public:
  explicit Widener(Shape shape) : shape_(std::move(shape)) {}

  void bind(const Value* scalar, const Tile& tile) { tiles_[scalar] = tile.value(); }

  Tile wide(Value* scalar) const {
    const auto found = tiles_.find(scalar);
    return broadcast_to(Tile(found == tiles_.end() ? scalar : found->second), shape_);
  }

  void repeat(const Block& block) {
    for (Op* op : block.ops) {
      builder().location = op->location;
      if (op->code == Opcode::branch) {
        repeat_branch(*op);
      } else if (op->operands.empty() && !has_side_effects(*op)) {
        builder().block->ops.push_back(op);
      } else {
        repeat_elementwise(*op);
      }
    }
  }

 private:
  void repeat_branch(const Op& op) {
    for (const Block& arm : op.blocks) repeat(arm);
    for (std::size_t i = 0; i < op.results.size(); ++i) {
      bind(op.results[i], where(wide(op.operands[0]), wide(op.blocks[0].results[i]), wide(op.blocks[1].results[i])));
    }
  }

  void repeat_elementwise(const Op& op) {
    if (effect_of(op.code) != Effect::elementwise || has_side_effects(op) || !op.result()->type.is_scalar()) {
      refuse("a mapped function only computes with scalars and branches; it cannot use {}", name_of(op.code));
    }
    if (op.code == Opcode::hint) return bind(op.result(), wide(op.operands[0]));
    Values operands;
    std::vector<Type> types;
    for (Value* operand : op.operands) operands.push_back(wide(operand).value());
    for (const Value* result : op.results) types.push_back(result->type.with_shape(shape_));
    const Op* twin = builder().op(op.code, operands, types, op.attributes);
    for (std::size_t i = 0; i < types.size(); ++i) tiles_[op.results[i]] = twin->results[i];
  }

  Shape shape_;
  ValueMap tiles_;
};

}  // namespace

Tiles deal(const Tile& x, int count) {
  if (count == 1) return {x};
  Shape pairs = x.shape();
  pairs.back() /= 2;
  pairs.push_back(2);
  const auto [even, odd] = split(reshape(x, pairs));
  const Tiles evens = deal(even, count / 2), odds = deal(odd, count / 2);
  Tiles hands;
  for (int i = 0; i < count; ++i) hands.push_back((i % 2 == 0 ? evens : odds)[i / 2]);
  return hands;
}

Tiles collect(const Tiles& hands, int count) {
  if (count == 1) return hands;
  const int half = count / 2;
  Tiles merged;
  for (std::size_t first = 0; first < hands.size(); first += count) {
    for (int i = 0; i < half; ++i) merged.push_back(interleave(hands[first + i], hands[first + half + i]));
  }
  return collect(merged, half);
}

Tiles map_elementwise(const Tiles& inputs, const Combiner& function, int pack) {
  if (inputs.empty()) refuse("map_elementwise needs at least one input");
  const Tiles operands = broadcast(inputs);
  if (!std::has_single_bit(static_cast<unsigned>(pack)) || operands[0].type().elements() % pack != 0) {
    refuse("map_elementwise takes a pack that is a power of two and divides {}, not {}", describe(operands[0]), pack);
  }
  Tiles hands, scalars, results;
  for (const Tile& operand : operands) {
    const Tiles dealt = deal(pack == 1 ? operand : reshape(operand, {operand.type().elements()}), pack);
    hands.insert(hands.end(), dealt.begin(), dealt.end());
  }
  Widener widener(hands[0].shape());
  for (const Tile& hand : hands) {
    widener.bind(scalars.emplace_back(builder().function->new_value(hand.type().with_shape({}))).value(), hand);
  }
  Values given;
  const Location* line = builder().location;
  widener.repeat(record([&] { given = values_of(function(scalars)); }));
  builder().location = line;
  if (given.size() % pack != 0) refuse("the mapped function gives {} values for a pack of {}", given.size(), pack);

  hands.clear();
  for (Value* scalar : given) hands.push_back(widener.wide(scalar));
  for (const Tile& whole : collect(hands, pack)) results.push_back(reshape(whole, operands[0].shape()));
  return results;
}

}  // namespace stile::tile::language
