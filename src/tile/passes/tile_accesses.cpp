// A box of an array, as pointers and a mask.
#include <algorithm>
#include <limits>

#include "tile/passes/passes.hpp"
#include "tile/passes/rewriting.hpp"

namespace stile::tile {
namespace {

// Spreads a tile of one axis along `axis` of `shape`.
Value* along(const Builder& builder, Value* line, int axis, const Shape& shape) {
  Shape thin(shape.size(), 1);
  thin[axis] = shape[axis];
  Value* placed = builder.value(Opcode::reshape, {line}, line->type.with_shape(thin));
  return builder.value(Opcode::broadcast, {placed}, line->type.with_shape(shape));
}

void lower(Function& function, Block& block) {
  for (Op* op : std::exchange(block.ops, {})) {
    for (Block& inner : op->blocks) lower(function, inner);
    if (op->code == Opcode::load_tile || op->code == Opcode::store_tile) {
      const Builder builder{&function, &block, op->location};
      const auto [pointers, mask] = tile_pointers(builder, *op);
      Values operands{pointers};
      if (op->code == Opcode::store_tile) operands.push_back(op->operands.back());
      if (mask) operands.push_back(mask);
      if (op->code == Opcode::load_tile) {
        const bool pads_nan = op->attributes.flag("pad_nan") && op->result()->type.is_real();
        if (const Type& type = op->result()->type; mask) {
          operands.push_back(pads_nan ? builder.constant(type, std::numeric_limits<double>::quiet_NaN())
                                      : builder.constant(type, std::int64_t{0}));
        }
        op->code = Opcode::load;
      } else if (op->attributes.find("operation")) {
        op->code = Opcode::atomic;
        op->attributes.set("order", "relaxed");
        op->attributes.set("scope", "gpu");
        op->results.emplace_back(function.new_value(operands[1]->type))->definition = op;
      } else {
        op->code = Opcode::store;
      }
      op->operands = operands;
      std::erase_if(op->attributes,
                    [](const auto& item) { return item.first == "checked" || item.first == "pad_nan"; });
    }
    block.ops.push_back(op);
  }
}

}  // namespace

std::pair<Value*, Value*> tile_pointers(const Builder& builder, const Op& access) {
  const Shape& shape = (access.code == Opcode::load_tile ? access.result() : access.operands.back())->type.shape;
  const int rank = static_cast<int>(shape.size());
  const auto apply = [&](Opcode code, Value* a, Value* b) { return a ? tile::apply(builder, code, a, b) : b; };
  Value *base = access.operands[0], *offsets = nullptr, *mask = nullptr;
  for (int axis = 0; axis < rank; ++axis) {
    Value *extent = access.operands[1 + axis], *origin = access.operands[1 + 2 * rank + axis];
    Value* stride = converted(builder, access.operands[1 + rank + axis], DType::int64);
    const auto spread = [&](Value* scalar) {
      return builder.value(Opcode::splat, {scalar}, scalar->type.with_shape({shape[axis]}));
    };
    const auto range = [&](DType element) {
      return builder.value(Opcode::range, {}, {element, {shape[axis]}}, {{"start", std::int64_t{0}}});
    };
    base = apply(Opcode::pointer_add, base, apply(Opcode::multiply, converted(builder, origin, DType::int64), stride));
    Value* steps = range(DType::int64);
    offsets = apply(Opcode::add, offsets, along(builder, apply(Opcode::multiply, steps, spread(stride)), axis, shape));

    if (std::ranges::count(access.attributes.list("checked"), axis) == 0) continue;
    const bool is_short = extent->type.element == DType::int32 && origin->type.element == DType::int32;
    const DType element = is_short ? DType::int32 : DType::int64;
    Value* index = range(element);
    index = apply(Opcode::add, index, spread(converted(builder, origin, element)));
    Value* from_start = apply(Opcode::less_equal, builder.constant(index->type, std::int64_t{0}), index);
    Value* before_end = apply(Opcode::less, index, spread(converted(builder, extent, element)));
    mask = apply(Opcode::bit_and, mask, along(builder, apply(Opcode::bit_and, from_start, before_end), axis, shape));
  }
  if (!offsets) return {base, nullptr};
  return {apply(Opcode::pointer_add, builder.value(Opcode::splat, {base}, base->type.with_shape(shape)), offsets),
          mask};
}

void lower_tile_accesses(Compilation& unit) { lower(unit.function, unit.function.body()); }

}  // namespace stile::tile
