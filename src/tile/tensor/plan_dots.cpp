#include <algorithm>
#include <unordered_set>

#include "tile/ir/kinds.hpp"
#include "tile/passes/passes.hpp"
#include "tile/passes/rewriting.hpp"
#include "tile/tensor/dots.hpp"
#include "tile/tensor/explicit_level.hpp"
#include "tile/tensor/product.hpp"

namespace stile::tile {
namespace {

// `sum += dot(a, b)` becomes `dot(a, b, sum)`. Not for FP8, whose sums the tensor cores keep to fewer bits: there the
// first form is how an author asks for float32.
void fuse_sums(Function& function) {
  const std::vector<int> uses = count_uses(function);
  const Outline outline(function);
  for (Op* add : ops_with(function.body(), Opcode::add)) {
    for (const int side : {1, 0}) {
      const Op* dot = defined_by(add->operands[side], Opcode::dot);
      if (!dot || uses[dot->result()->id] != 1 || !is_zero(dot->operands[2])) continue;
      if (is_fp8(dot->operands[0]->type.element) || outline.parent(*dot) != outline.parent(*add)) continue;
      add->operands = {dot->operands[0], dot->operands[1], add->operands[1 - side]};
      add->code = Opcode::dot;
      add->attributes = dot->attributes;
      add->location = dot->location;
      break;
    }
  }
}

Value* tf32_dot(const Builder& builder, Value* a, Value* b, Value* sum) {
  return builder.value(Opcode::dot, {a, b, sum}, sum->type, {{"precision", "tf32"}});
}

// Each operand is its rounding to tf32 plus a remainder. The product of the two remainders is too small to matter.
Value* three_tf32_dots(const Builder& builder, Value* a, Value* b, Value* sum) {
  const auto rounded = [&](Value* x) {
    return builder.value(Opcode::assembly, {x}, x->type,
                         {{"text", "cvt.rna.tf32.f32 $0, $1;"}, {"constraints", "=r,r"}, {"pack", 1}});
  };
  Value *a_high = rounded(a), *b_high = rounded(b), *zero = builder.constant(sum->type, 0.0);
  Value* small = tf32_dot(builder, apply(builder, Opcode::subtract, a, a_high), b_high, zero);
  small = tf32_dot(builder, a_high, apply(builder, Opcode::subtract, b, b_high), small);
  // The remainder of an infinity is NaN.
  small = select(builder, apply(builder, Opcode::equal, small, small), small, zero);
  return apply(builder, Opcode::add, sum, tf32_dot(builder, a_high, b_high, small));
}

void expand(Compilation& unit, Block& block, Op& dot) {
  const Insertion at = Insertion::before(unit.function, block, dot);
  Value *a = dot.operands[0], *b = dot.operands[1], *sum = dot.operands[2];
  const DType result = sum->type.element;
  if (is_fp8(a->type.element) && unit.card.compute_capability < 89) {
    a = converted(at, a, DType::float16);
    b = converted(at, b, DType::float16);
  }
  if (size_of(result) < 4) sum = converted(at, sum, sum->type.is_real() ? DType::float32 : DType::int32);
  const bool in_three = a->type.element == DType::float32 && sum->type.element == DType::float32 &&
                        dot.attributes.text("precision", "") == "tf32x3" && unit.card.compute_capability >= 80;
  sum = in_three ? three_tf32_dots(at, a, b, sum) : at.value(Opcode::dot, {a, b, sum}, sum->type, dot.attributes);
  replace_uses(block, {{dot.result(), converted(at, sum, result)}});
}

// Whether some dot's a follows, element by element, from another's sum.
bool has_chain(const Block& body) {
  std::unordered_set<const Value*> sums;
  bool chained = false;
  walk(body, [&](const Op& op) {
    const auto is_sum = [&](const Value* value) { return sums.contains(value); };
    if (op.code == Opcode::dot) chained = chained || is_sum(op.operands[0]);
    if (op.code == Opcode::dot ||
        (effect_of(op.code) == Effect::elementwise && std::ranges::any_of(op.operands, is_sum))) {
      sums.insert(op.results.begin(), op.results.end());
    }
  });
  return chained;
}

}  // namespace

void plan_dots(Compilation& unit) {
  Function& function = unit.function;
  fuse_sums(function);
  const Outline before(function);
  for (Op* dot : ops_with(function.body(), Opcode::dot)) expand(unit, before.block_of(*dot), *dot);
  simplify(unit);

  const Outline outline(function);
  const bool chained = has_chain(function.body());
  for (Op* dot : ops_with(function.body(), Opcode::dot)) {
    Product product(*dot, outline.warps(*dot, unit.group.warps));
    const bool may_round = product.a == DType::float32 && dot->attributes.text("precision", "ieee") != "ieee";
    product.choose_unit(unit.card.compute_capability, may_round);
    product.choose_grid(chained);
    if (product.least_registers() > register_limit(unit, outline, *dot)) {
      product.unit = Product::Unit::mma_sync;
      product.choose_grid(chained);
    }
    product.record(*dot);
  }
}

}  // namespace stile::tile
