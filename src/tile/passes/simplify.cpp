// Rebuilds each block in order. Every op is folded, or found among those before it, or put as far out as it can go.
#include <algorithm>
#include <bit>
#include <map>

#include "support/text.hpp"
#include "tile/passes/constants.hpp"
#include "tile/passes/passes.hpp"
#include "tile/passes/rewriting.hpp"

namespace stile::tile {
namespace {

bool commutes(Opcode code) {
  using enum Opcode;
  constexpr Opcode codes[] = {add,     multiply, multiply_high, minimum, maximum,
                              bit_and, bit_or,   bit_xor,       equal,   not_equal};
  return std::ranges::count(codes, code) > 0;
}

// Ops with the same key give the same results.
std::string key_of(const Op& op) {
  std::string key(name_of(op.code));
  for (const Value* operand : op.operands) key += text(" {}", operand->id);
  for (const Value* result : op.results) key += ' ' + to_string(result->type);
  if (op.code == Opcode::constant) return key + std::to_string(constant_bits(op));
  for (const auto& [name, attribute] : op.attributes) {
    key += ' ' + name + '=';
    if (const auto* whole = std::get_if<std::int64_t>(&attribute)) key += std::to_string(*whole);
    if (const auto* real = std::get_if<double>(&attribute)) key += std::to_string(std::bit_cast<std::int64_t>(*real));
    if (const auto* words = std::get_if<std::string>(&attribute)) key += text("{}:{}", words->size(), *words);
    if (const auto* list = std::get_if<std::vector<int>>(&attribute)) {
      for (const int item : *list) key += text("{},", item);
    }
  }
  return key;
}

class Simplifier {
 public:
  explicit Simplifier(Function& function) : function_(function) {}

  void rebuild(Block& block, const Op* parent) {
    scopes_.push_back({&block, parent, {}});
    for (const Value* argument : block.arguments) depths_[argument] = depth();
    for (Op* op : std::exchange(block.ops, {})) visit(*op);
    substitute(block.results);
    scopes_.pop_back();
  }

 private:
  struct Scope {
    Block* block;
    const Op* parent;
    std::unordered_map<std::string, Op*> known;
  };

  int depth() const { return static_cast<int>(scopes_.size()) - 1; }

  void substitute(Values& values) const {
    for (Value*& value : values) {
      if (const auto found = replaced_.find(value); found != replaced_.end()) value = found->second;
    }
  }

  void replace(const Values& old, const Values& with) {
    for (std::size_t i = 0; i < old.size(); ++i) replaced_[old[i]] = with[i];
  }

  void append(Op& op, int at) {
    scopes_[at].block->ops.push_back(&op);
    for (const Value* result : op.results) depths_[result] = at;
  }

  void visit(Op& op) {
    substitute(op.operands);
    location_ = op.location;
    if (effect_of(op.code) == Effect::control && resolve_control(op)) return;
    for (Block& block : op.blocks) rebuild(block, &op);
    drop_true_mask(op);
    const bool is_pure = effect_of(op.code) == Effect::pure || effect_of(op.code) == Effect::elementwise;
    if (!is_pure || !op.blocks.empty() || op.code == Opcode::dot || has_side_effects(op)) return append(op, depth());
    const Values results = place(op);
    if (results != op.results) replace(op.results, results);
  }

  Values place(Op& op) {
    if (Value* simpler = op.results.size() == 1 ? rewrite(op) : nullptr) return {simpler};
    std::string key = key_of(op);
    for (const Scope& scope : scopes_) {
      if (const auto found = scope.known.find(key); found != scope.known.end()) return found->second->results;
    }
    int deepest = 0, at = depth();
    for (const Value* operand : op.operands) deepest = std::max(deepest, depths_.at(operand));
    for (int level = depth(); level > deepest; --level) {
      const Op& parent = *scopes_[level].parent;
      if (is_loop(parent)) at = level - 1;
      if (!is_loop(parent) && parent.code != Opcode::branch) break;
    }
    append(op, at);
    scopes_[at].known.emplace(std::move(key), &op);
    return op.results;
  }

  Value* make(Opcode code, Values operands, Type type, Attributes attributes = {}) {
    Block nowhere;
    const Builder builder{&function_, &nowhere, location_};
    return place(*builder.value(code, std::move(operands), std::move(type), std::move(attributes))->definition).front();
  }

  Value* constant(Type type, Attribute value) {
    return make(Opcode::constant, {}, std::move(type), {{"value", std::move(value)}});
  }

  // Of a uniform tile.
  Value* scalar_of(Value* value) {
    const Op& op = *value->definition;
    return op.code == Opcode::splat ? op.operands[0]
                                    : constant(value->type.with_shape({}), *op.attributes.find("value"));
  }

  Value* spread(Value* scalar, const Type& type) {
    return type.is_scalar() ? scalar : make(Opcode::splat, {scalar}, type);
  }

  Value* rewrite(Op& op) {
    const Type& type = op.result()->type;
    Value* x = op.operands.empty() ? nullptr : op.operands[0];
    switch (op.code) {
      case Opcode::splat:
        return defined_by(x, Opcode::constant) ? constant(type, *x->definition->attributes.find("value")) : nullptr;
      case Opcode::broadcast:
      case Opcode::reshape:
        if (x->type == type) return x;
        if (defined_by(x, op.code)) return make(op.code, x->definition->operands, type);
        [[fallthrough]];
      case Opcode::expand_dims:
      case Opcode::transpose:
        if (x->type.is_scalar()) return spread(x, type);
        return is_uniform(x) ? spread(scalar_of(x), type) : nullptr;
      case Opcode::hint: return defined_by(x, Opcode::constant) ? x : nullptr;
      case Opcode::assembly: return nullptr;
      default: return effect_of(op.code) == Effect::elementwise ? rewrite_elementwise(op) : nullptr;
    }
  }

  Value* rewrite_elementwise(Op& op) {
    const Type& type = op.result()->type;
    if (const auto folded = fold(op)) return constant(type, *folded);
    if (commutes(op.code) && defined_by(op.operands[0], Opcode::constant)) std::swap(op.operands[0], op.operands[1]);
    if (Value* same = identity(op)) return same;
    if (type.is_scalar() || !std::ranges::all_of(op.operands, is_uniform)) return nullptr;
    Values scalars;
    for (Value* operand : op.operands) scalars.push_back(scalar_of(operand));
    return spread(make(op.code, scalars, type.with_shape({}), op.attributes), type);
  }

  Value* identity(const Op& op) {
    const Type& type = op.result()->type;
    Value *a = op.operands.front(), *b = op.operands.back();
    const std::optional<std::int64_t> right = integer_constant(b);
    switch (op.code) {
      case Opcode::add:
      case Opcode::subtract:
      case Opcode::bit_xor:
      case Opcode::shift_left:
      case Opcode::shift_right:
      case Opcode::pointer_add: return right == 0 ? a : nullptr;
      case Opcode::multiply: return right == 0 ? b : right == 1 || real_constant(b) == 1.0 ? a : nullptr;
      case Opcode::divide: return right == 1 || real_constant(b) == 1.0 ? a : nullptr;
      case Opcode::remainder: return right == 1 ? constant(type, std::int64_t{0}) : nullptr;
      case Opcode::bit_and: return right == 0 ? b : a == b || (type.is_bool() && right) ? a : nullptr;
      case Opcode::bit_or: return right == 0 || a == b ? a : type.is_bool() && right ? b : nullptr;
      case Opcode::convert:
      case Opcode::bitcast: return a->type == type ? a : nullptr;
      case Opcode::select:
        if (const auto condition = integer_constant(a)) return op.operands[*condition != 0 ? 1 : 2];
        return op.operands[1] == b ? b : nullptr;
      default: return nullptr;
    }
  }

  static void drop_true_mask(Op& op) {
    if (op.code != Opcode::load && op.code != Opcode::store && op.code != Opcode::atomic) return;
    const std::size_t mask = op.code == Opcode::load ? 1 : 2;
    if (op.operands.size() > mask && integer_constant(op.operands[mask]) == 1) op.operands.resize(mask);
  }

  void inline_block(Op& op, Block& block, const Values& arguments) {
    replace(block.arguments, arguments);
    for (Op* inner : block.ops) visit(*inner);
    substitute(block.results);
    replace(op.results, block.results);
  }

  // Whether the op is gone, because it is known which of its blocks run, and at most once.
  bool resolve_control(Op& op) {
    if (op.code == Opcode::branch) {
      const auto condition = integer_constant(op.operands[0]);
      if (condition) inline_block(op, op.blocks[*condition != 0 ? 0 : 1], {});
      return condition.has_value();
    }
    if (!is_loop(op)) return false;
    for (const auto carried : carried_by(op)) {
      if (carried.next() != carried.argument() && carried.next() != carried.initial()) continue;
      for (Block& block : op.blocks) replaced_[carried.argument_of(block)] = carried.initial();
      replaced_[carried.result()] = carried.initial();
    }
    if (op.code != Opcode::for_loop || !op.operands[0]->type.is_signed()) return false;
    const auto start = integer_constant(op.operands[0]), end = integer_constant(op.operands[1]);
    const auto step = integer_constant(op.operands[2]);
    if (!start || !end || !step || *step <= 0 || *start < 0 || (*end > *start && *end - *start > *step)) return false;
    Values arguments(op.operands.begin() + 3, op.operands.end());
    if (*end <= *start) {
      replace(op.results, arguments);
    } else {
      arguments.insert(arguments.begin(), op.operands[0]);
      inline_block(op, op.blocks[0], arguments);
    }
    return true;
  }

  Function& function_;
  const Location* location_ = nullptr;
  std::vector<Scope> scopes_;
  ValueMap replaced_;
  std::unordered_map<const Value*, int> depths_;
};

}  // namespace

void simplify(Compilation& unit) {
  Simplifier(unit.function).rebuild(unit.function.body(), nullptr);
  remove_dead_code(unit.function);
}

void specialize(Compilation& unit) {
  Block& body = unit.function.body();
  Block ones;
  ValueMap replacements;
  for (std::size_t i = 0; i < body.arguments.size() && i < unit.specialization.facts.size(); ++i) {
    const Value* parameter = body.arguments[i];
    if (unit.specialization.facts[i] != Fact::one || !parameter->type.is_integer()) continue;
    replacements[parameter] = Builder{&unit.function, &ones}.constant(parameter->type, std::int64_t{1});
  }
  for (const Overlap& overlap : unit.specialization.overlaps) {
    Value *first = body.arguments.at(overlap.first), *second = body.arguments.at(overlap.second);
    if (overlap.same_address && first->type == second->type) replacements.emplace(second, mapped(replacements, first));
  }
  replace_uses(body, replacements);
  body.ops.insert(body.ops.begin(), ones.ops.begin(), ones.ops.end());
}

}  // namespace stile::tile
