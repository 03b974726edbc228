// Reductions and scans.
#include <algorithm>

#include "tile/language/rules.hpp"

namespace stile::tile::language {
namespace {

void check_inputs(std::string_view name, const Tiles& inputs) {
  if (inputs.empty()) refuse("{} needs at least one input", name);
  for (const Tile& input : inputs) {
    if (input.shape() != inputs[0].shape()) {
      refuse("the inputs of {} must have one shape, but they are {} and {}", name, describe(inputs[0]),
             describe(input));
    }
  }
}

Tiles combining_op(Opcode code, const Tiles& inputs, const Shape& shape, const Combiner& combine,
                   Attributes attributes) {
  Values arguments, results;
  for (std::size_t i = 0; i < 2 * inputs.size(); ++i) {
    arguments.push_back(builder().function->new_value(inputs[i % inputs.size()].type().with_shape({})));
  }
  const Location* line = builder().location;
  Block block = record([&] {
    const Tiles combined = combine(tiles_of(arguments));
    builder().location = line;
    if (combined.size() != inputs.size()) {
      refuse("the combining function gives {} values for {} inputs", combined.size(), inputs.size());
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const Type& type = arguments[i]->type;
      // maximum and minimum widen bfloat16, without changing its value.
      const bool widened = type.element == DType::bfloat16 && combined[i].type() == Type{DType::float32};
      if (combined[i].type() != type && !widened) {
        refuse("the combining function gives {} for inputs of {}", describe(combined[i]), to_string(type));
      }
      results.push_back(cast(combined[i], type).value());
    }
  });
  block.arguments = arguments;
  block.results = results;
  std::vector<Type> types;
  for (const Tile& input : inputs) types.push_back(input.type().with_shape(shape));
  Op* op = builder().op(code, values_of(inputs), types, std::move(attributes));
  op->blocks.push_back(std::move(block));
  return tiles_of(op->results);
}

Combiner pairwise(Tile (*combine)(const Tile&, const Tile&)) {
  return [combine](const Tiles& pair) { return Tiles{combine(pair[0], pair[1])}; };
}

Tile larger(const Tile& a, const Tile& b) { return maximum(a, b); }
Tile smaller(const Tile& a, const Tile& b) { return minimum(a, b); }

Tile for_summing(const Tile& x, std::optional<DType> dtype) {
  if (dtype) return cast(x, *dtype);
  return is_whole(x.type()) && x.type().bits() < 32 ? cast(x, integer_of(32, x.type().is_signed())) : x;
}

Tile for_bits(std::string_view name, const Tile& x) {
  if (!is_whole(x.type())) refuse("{} takes integers or bool, not {}", name, describe(x));
  return x;
}

std::pair<Tile, Tile> best_with_index(const Tile& x, Axis axis, bool keep_dims, bool largest) {
  const Tile indices = axis ? coordinates(x.shape(), checked_axis("a reduction", *axis, x.rank()))
                            : reshape(arange(0, x.type().elements()), x.shape());
  const auto choose = [&](const Tiles& both) {
    const Tile &left = both[0], &left_index = both[1], &right = both[2], &right_index = both[3];
    const Tile tie = (left == right) & (left_index < right_index);
    const Tile wins = (largest ? left > right : left < right) | tie;
    return Tiles{where(wins, left, right), where(wins, left_index, right_index)};
  };
  const Tiles best = reduce({widen_bfloat16(x), indices}, axis, choose, keep_dims);
  // The indices settle ties, so threads may combine in any order.
  Op* op = best[0].value()->definition;
  while (op->code != Opcode::reduce) op = op->operands[0]->definition;
  op->attributes.set("commutes", 1);
  return {best[0], best[1]};
}

}  // namespace

Tiles reduce(const Tiles& inputs, Axis axis, const Combiner& combine, bool keep_dims) {
  check_inputs("a reduction", inputs);
  const int rank = inputs[0].rank();
  if (!axis) {
    Tiles flat;
    for (const Tile& input : inputs) flat.push_back(reshape(input, {input.type().elements()}));
    Tiles results = reduce(flat, 0, combine);
    for (Tile& result : results) result = broadcast_to(result, Shape(keep_dims ? rank : 0, 1));
    return results;
  }
  const int along = checked_axis("a reduction", *axis, rank);
  Shape shape = inputs[0].shape();
  shape.erase(shape.begin() + along);
  Tiles results = combining_op(Opcode::reduce, inputs, shape, combine, {{"axis", along}});
  for (Tile& result : results) result = keep_dims ? expand_dims(result, along) : result;
  return results;
}

Tiles scan(const Tiles& inputs, int axis, const Combiner& combine, bool reverse) {
  check_inputs("a scan", inputs);
  Attributes attributes{{"axis", checked_axis("a scan", axis, inputs[0].rank())}};
  if (reverse) attributes.set("reverse", 1);
  return combining_op(Opcode::scan, inputs, inputs[0].shape(), combine, attributes);
}

Tile sum(const Tile& x, Axis axis, bool keep_dims, std::optional<DType> dtype) {
  return reduce({for_summing(x, dtype)}, axis, pairwise(operator+), keep_dims)[0];
}

Tile max(const Tile& x, Axis axis, bool keep_dims) {
  return reduce({for_comparing(x)}, axis, pairwise(larger), keep_dims)[0];
}

Tile min(const Tile& x, Axis axis, bool keep_dims) {
  return reduce({for_comparing(x)}, axis, pairwise(smaller), keep_dims)[0];
}

std::pair<Tile, Tile> max_with_index(const Tile& x, Axis axis, bool keep_dims) {
  return best_with_index(x, axis, keep_dims, true);
}

std::pair<Tile, Tile> min_with_index(const Tile& x, Axis axis, bool keep_dims) {
  return best_with_index(x, axis, keep_dims, false);
}

Tile xor_sum(const Tile& x, Axis axis, bool keep_dims) {
  return reduce({for_bits("xor_sum", x)}, axis, pairwise(operator^), keep_dims)[0];
}

Tile or_sum(const Tile& x, Axis axis, bool keep_dims) {
  return reduce({for_bits("reduce_or", x)}, axis, pairwise(operator|), keep_dims)[0];
}

Tile cumsum(const Tile& x, int axis, bool reverse, std::optional<DType> dtype) {
  return scan({for_summing(widen_bfloat16(x), dtype)}, axis, pairwise(operator+), reverse)[0];
}

Tile cumprod(const Tile& x, int axis, bool reverse) {
  return scan({widen_bfloat16(x)}, axis, pairwise(operator*), reverse)[0];
}

Tile histogram(const Tile& x, int bins, const MaybeTile& mask) {
  if (x.rank() != 1 || !is_whole(x.type())) refuse("histogram takes integers on one axis, not {}", describe(x));
  if (bins < 1 || bins > max_elements) refuse("histogram cannot have {} bins", bins);
  Tile values =
      x.type().bits() < 64 ? cast(x, DType::int32) : cast(where((x >= 0) & (x < bins), x, bins), DType::int32);
  if (mask) values = where(broadcast_to(*mask, x.shape()), values, -1);
  return make(Opcode::histogram, {values}, {DType::int32, {bins}});
}

Tile softmax(const Tile& x, int axis) {
  const Tile weights = math("fast_expf", {x - max(x, axis, true)});
  return weights / sum(weights, axis, true);
}

}  // namespace stile::tile::language
